//! Writes an atlas in the chosen format.

use std::array::from_fn;

use anyhow::{Result, ensure};
use jpeg_encoder::{ChromaSubsamplingMethod, ImageBuffer, JpegColorType, QuantizationTableType, SamplingFactor};

use super::{Pixels, TextureFormat};
use crate::geometry::{Image, Map};

/// `quality` runs from 1 to 100. Alpha is kept only if some texel is not opaque.
pub fn encode(pixels: &Pixels, map: Map, format: TextureFormat, quality: u8) -> Result<(Image, Vec<u8>)> {
    let has_alpha = !pixels.is_opaque();
    let encoded = match format {
        TextureFormat::Jpeg if !has_alpha => jpeg(pixels, map, quality),
        TextureFormat::Jpeg | TextureFormat::Png => png(pixels, has_alpha),
        TextureFormat::Webp => webp(pixels, quality),
        #[cfg(feature = "ktx2")]
        TextureFormat::Ktx2 => super::ktx2::encode(pixels, super::Encoding::of(map), quality),
        #[cfg(not(feature = "ktx2"))]
        TextureFormat::Ktx2 => anyhow::bail!("this truetile cannot write KTX2; install it with `--features ktx2`"),
    }?;
    let (width, height) = (pixels.width as u32, pixels.height as u32);
    Ok((Image { id: blake3::hash(&encoded).into(), width, height, has_alpha }, encoded))
}

fn jpeg(pixels: &Pixels, map: Map, quality: u8) -> Result<Vec<u8>> {
    let mut encoded = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut encoded, quality);
    // The channels of these maps are separate measurements, not a colour.
    let full_chroma = quality >= 90 || matches!(map, Map::Normal | Map::MetallicRoughness);
    encoder.set_sampling_factor(if full_chroma { SamplingFactor::F_1_1 } else { SamplingFactor::F_2_2 });
    encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
    encoder.set_quantization_tables(steps(quality, 1.0), steps(quality, 0.8));
    encoder.set_optimized_huffman_tables(true);
    encoder.encode_image(Ycbcr(pixels))?;
    Ok(encoded)
}

/// Quantization steps that rise gently with frequency.
///
/// JPEG's usual tables suit an image seen at one texel per pixel. A texture is also magnified, when
/// its high frequencies show as much as its low ones.
fn steps(quality: u8, scale: f32) -> QuantizationTableType {
    let quality = f32::from(quality);
    let coarseness = if quality < 50.0 { 50.0 / quality } else { 2.0 - quality / 50.0 };
    let step = |index: usize| {
        let frequency = ((index % 8).pow(2) as f32 + (index / 8).pow(2) as f32).sqrt();
        scale * coarseness * (22.0 + 4.5 * frequency)
    };
    QuantizationTableType::Custom(Box::new(from_fn(|index| (step(index) + 0.5).clamp(1.0, 255.0) as u16)))
}

/// Converts colours a channel at a time, which the compiler can vectorise.
struct Ycbcr<'a>(&'a Pixels);

impl ImageBuffer for Ycbcr<'_> {
    fn get_jpeg_color_type(&self) -> JpegColorType {
        JpegColorType::Ycbcr
    }

    fn width(&self) -> u16 {
        self.0.width as u16
    }

    fn height(&self) -> u16 {
        self.0.height as u16
    }

    fn fill_buffers(&self, y: u16, [luma, blue, red, _]: &mut [Vec<u8>; 4]) {
        let row = &self.0.texels[usize::from(y) * self.0.width..][..self.0.width];
        // JFIF's weights in 15 bits.
        let channel = |weights: [i32; 3], offset: i32| {
            row.iter().map(move |&texel| {
                let texel = u32::from_le_bytes(texel);
                let part = |index: usize| (texel >> (8 * index) & 255) as i32 * weights[index];
                ((part(0) + part(1) + part(2) + (offset << 15) + 0x3FFF) >> 15) as u8
            })
        };
        luma.extend(channel([9798, 19235, 3735], 0));
        blue.extend(channel([-5529, -10855, 16384], 128));
        red.extend(channel([16384, -13720, -2664], 128));
    }
}

fn png(pixels: &Pixels, has_alpha: bool) -> Result<Vec<u8>> {
    let mut encoded = Vec::new();
    let mut encoder = png::Encoder::new(&mut encoded, pixels.width as u32, pixels.height as u32);
    encoder.set_color(if has_alpha { png::ColorType::Rgba } else { png::ColorType::Rgb });
    encoder.set_deflate_compression(png::DeflateCompression::Level(2));
    let mut writer = encoder.write_header()?;
    if has_alpha {
        writer.write_image_data(pixels.texels.as_flattened())?;
    } else {
        let colours: Vec<[u8; 3]> = pixels.texels.iter().map(|&[r, g, b, _]| [r, g, b]).collect();
        writer.write_image_data(colours.as_flattened())?;
    }
    writer.finish()?;
    Ok(encoded)
}

fn webp(pixels: &Pixels, quality: u8) -> Result<Vec<u8>> {
    let (width, height) = (pixels.width as i32, pixels.height as i32);
    let (texels, mut output) = (pixels.texels.as_flattened().as_ptr(), std::ptr::null_mut());
    // SAFETY: `texels` holds `height` rows of `4 * width` bytes.
    let length = unsafe { libwebp_sys::WebPEncodeRGBA(texels, width, height, 4 * width, quality.into(), &mut output) };
    ensure!(length > 0, "WebP cannot hold an image of {width} by {height} texels; choose another --texture");
    // SAFETY: libwebp has allocated `length` bytes at `output`, which are copied and then freed once.
    unsafe {
        let encoded = std::slice::from_raw_parts(output, length).to_vec();
        libwebp_sys::WebPFree(output.cast());
        Ok(encoded)
    }
}
