//! Reads JPEG, PNG and WebP, a few rows at a time where the format allows it.

use std::{
    io::Cursor,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};
use image_webp::WebPDecoder;
use zune_jpeg::{
    JpegDecoder, ScanlineReadStatus,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use crate::geometry::{Image, Rgba};

const LONGEST_SIDE: u32 = 32_768;

#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    Jpeg,
    Png,
    Webp,
}

impl Codec {
    pub fn of(encoded: &[u8]) -> Result<Self> {
        match encoded {
            [0xFF, 0xD8, ..] => Ok(Self::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Ok(Self::Png),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Ok(Self::Webp),
            _ => bail!("it is not JPEG, PNG or WebP; convert it to one of those"),
        }
    }
}

/// Identifies an image and reads its header.
pub fn probe(name: &str, encoded: &[u8]) -> Result<Image> {
    header(encoded).with_context(|| format!("cannot read the texture {name}"))
}

fn header(encoded: &[u8]) -> Result<Image> {
    let ((width, height), has_alpha) = match Codec::of(encoded)? {
        Codec::Jpeg => {
            let (width, height) = jpeg(encoded)?.dimensions().context("it has no size")?;
            ((width as u32, height as u32), false)
        }
        Codec::Png => {
            let reader = png(encoded)?;
            (reader.info().size(), reader.output_color_type().0.samples() % 2 == 0)
        }
        Codec::Webp => {
            let decoder = WebPDecoder::new(Cursor::new(encoded))?;
            (decoder.dimensions(), decoder.has_alpha())
        }
    };
    ensure!(
        [width, height].iter().all(|side| (1..=LONGEST_SIDE).contains(side)),
        "it is {width} by {height} texels, and the limit is {LONGEST_SIDE} a side; export smaller pages"
    );
    Ok(Image { id: blake3::hash(encoded).into(), width, height, has_alpha })
}

fn jpeg(encoded: &[u8]) -> Result<JpegDecoder<ZCursor<&[u8]>>> {
    let options = DecoderOptions::default()
        .set_max_width(u16::MAX.into())
        .set_max_height(u16::MAX.into())
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(encoded), options);
    decoder.decode_headers()?;
    Ok(decoder)
}

fn png(encoded: &[u8]) -> Result<png::Reader<Cursor<&[u8]>>> {
    let mut decoder = png::Decoder::new(Cursor::new(encoded));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    Ok(decoder.read_info()?)
}

/// Hands each row to `take`, top first, as RGB, or as RGBA if the image has alpha.
pub fn decode(image: &Image, encoded: &[u8], take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (width, height) = (image.width as usize, image.height as usize);
    match Codec::of(encoded)? {
        Codec::Jpeg => {
            let mut decoder = jpeg(encoded)?;
            let _turn = (decoder.buffers_all_coefficients() == Some(true)).then(|| wait_if_large(image));
            let mut session = decoder.scanline_output();
            // One row of the tallest blocks.
            let mut rows = vec![0; 3 * width * 32];
            loop {
                match session.read_scanlines(&mut rows, 3 * width)? {
                    ScanlineReadStatus::RowsProcessed { rows: count } => {
                        rows.chunks(3 * width).take(count).try_for_each(&mut *take)?
                    }
                    ScanlineReadStatus::Complete => return Ok(()),
                    _ => bail!("it ends too soon"),
                }
            }
        }
        Codec::Png => {
            let mut reader = png(encoded)?;
            let channels = reader.output_color_type().0.samples();
            let mut take_colour = |row: &[u8]| match channels {
                1 => take(&row.iter().flat_map(|&grey| [grey; 3]).collect::<Vec<u8>>()),
                2 => take(row.chunks(2).map(|p| [p[0], p[0], p[0], p[1]]).collect::<Vec<Rgba>>().as_flattened()),
                _ => take(row),
            };
            if reader.info().interlaced {
                let _turn = wait_if_large(image);
                let mut whole = vec![0; channels * width * height];
                reader.next_frame(&mut whole)?;
                return whole.chunks(channels * width).try_for_each(take_colour);
            }
            (0..height).try_for_each(|_| take_colour(reader.next_row()?.context("it ends too soon")?.data()))
        }
        Codec::Webp => {
            let _turn = wait_if_large(image);
            let mut decoder = WebPDecoder::new(Cursor::new(encoded))?;
            let mut whole = vec![0; decoder.output_buffer_size().context("it is too large")?];
            decoder.read_image(&mut whole)?;
            whole.chunks(whole.len() / height).try_for_each(take)
        }
    }
}

/// Large images that must be decoded whole take turns, so that memory does not grow with the thread count.
fn wait_if_large(image: &Image) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    (image.width * image.height > 2048 * 2048).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}
