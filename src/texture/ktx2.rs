//! Writes KTX2 with Basis Universal's ETC1S, as KHR_texture_basisu specifies.
//!
//! The library writes its own container, whose codebooks and slices are moved into KTX2's unchanged.

use anyhow::{Result, anyhow, ensure};
use basis_universal::{BasisTextureFormat, ColorSpace, Compressor, CompressorParams};

use super::{Encoding, Pixels};

const IDENTIFIER: &[u8] = b"\xABKTX 20\xBB\r\n\x1A\n";
/// The header and an index of one level.
const HEADER_BYTES: usize = 104;
const BASIS_LZ: usize = 1;

pub fn encode(pixels: &Pixels, encoding: Encoding, quality: u8) -> Result<Vec<u8>> {
    let mut params = CompressorParams::new();
    params.set_basis_format(BasisTextureFormat::ETC1S);
    params.set_etc1s_quality_level(u32::from(quality) * 255 / 100);
    params.set_color_space(if encoding == Encoding::Srgb { ColorSpace::Srgb } else { ColorSpace::Linear });
    params.source_image_mut(0).init(pixels.texels.as_flattened(), pixels.width as u32, pixels.height as u32, 4);
    let mut compressor = Compressor::new(1);
    // SAFETY: the parameters hold one whole image, and a quality within the library's range.
    unsafe {
        ensure!(compressor.init(&params), "Basis Universal refused an atlas");
        compressor.process().map_err(|code| anyhow!("Basis Universal could not encode an atlas: {code:?}"))?;
    }
    Ok(repackage(compressor.basis_file(), pixels, encoding))
}

fn repackage(basis: &[u8], pixels: &Pixels, encoding: Encoding) -> Vec<u8> {
    // The offsets are those of `basis_file_header` and `basis_slice_desc`.
    let number =
        |at: usize, bytes: usize| basis[at..][..bytes].iter().rev().fold(0, |n, &byte| n << 8 | usize::from(byte));
    let section = |at: usize, length_bytes: usize| &basis[number(at, 4)..][..number(at + 4, length_bytes)];
    let (endpoints, selectors, tables) = (section(41, 3), section(50, 3), section(57, 4));
    let slice = |index: usize| if index < number(14, 3) { section(number(65, 4) + 23 * index + 13, 4) } else { &[] };
    let (colour, alpha) = (slice(0), slice(1));

    let counts = [number(39, 2) | number(48, 2) << 16, endpoints.len(), selectors.len(), tables.len(), 0];
    let image = [0, 0, colour.len(), if alpha.is_empty() { 0 } else { colour.len() }, alpha.len()];
    let global = [&words(&counts), &words(&image), endpoints, selectors, tables].concat();
    let descriptor = descriptor(encoding, !alpha.is_empty());
    let global_at = (HEADER_BYTES + descriptor.len()).next_multiple_of(8);
    let shape = [0, 1, pixels.width, pixels.height, 0, 0, 1, 1, BASIS_LZ];
    let index = [HEADER_BYTES, descriptor.len(), 0, 0, global_at, 0, global.len(), 0];
    let level = [global_at + global.len(), 0, colour.len() + alpha.len(), 0, 0, 0];
    let mut file = [IDENTIFIER, &words(&shape), &words(&index), &words(&level), &descriptor].concat();
    file.resize(global_at, 0);
    [&file, &global, colour, alpha].concat()
}

/// The Khronos data format descriptor of 4 by 4 blocks, with 64 bits of colour and perhaps 64 of alpha.
fn descriptor(encoding: Encoding, has_alpha: bool) -> Vec<u8> {
    const ETC1S: usize = 163;
    let (primaries, transfer) = if encoding == Encoding::Srgb { (1, 2) } else { (0, 1) };
    let samples = [[63 << 16, 0, 0, u32::MAX as usize], [64 | 63 << 16 | 15 << 24, 0, 0, u32::MAX as usize]];
    let samples = samples[..1 + usize::from(has_alpha)].as_flattened();
    let block_bytes = 24 + 4 * samples.len();
    let block = [block_bytes + 4, 0, 2 | block_bytes << 16, ETC1S | primaries << 8 | transfer << 16, 3 | 3 << 8, 0, 0];
    words(&[&block, samples].concat())
}

fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| (value as u32).to_le_bytes()).collect()
}
