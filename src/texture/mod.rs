//! Images and atlases: decoding, a bounded page cache, charts, packing, baking and encoding.
//!
//! A *page* is a source image. An *atlas* is an image made for one tile, and a *chart* is a piece of
//! surface that lies unbroken in it.

pub(crate) mod bake;
mod canvas;
pub(crate) mod charts;
mod cut;
mod decode;
mod encode;
mod frame;
pub(crate) mod islands;
mod options;
pub(crate) mod pack;
mod pages;
mod pixels;
mod raster;
mod sets;

use std::sync::Arc;

use anyhow::Result;
pub use cut::cut_oversized;
pub use decode::{Codec, decode, probe};
pub use encode::encode;
pub use frame::{texel_area, texels};
pub use options::{TextureFormat, TextureOptions};
pub use pages::Pages;
pub use pixels::{Encoding, Pixels};

use crate::geometry::ImageId;

/// Holds the source's encoded images.
pub trait ImageStore: Sync {
    fn encoded(&self, id: &ImageId) -> Result<Arc<Vec<u8>>>;

    /// What to call the image in a message.
    fn name(&self, id: &ImageId) -> String;
}

#[inline(always)]
pub fn knob(name: &'static str, default: f32) -> f32 {
    static KNOBS: std::sync::LazyLock<Vec<(String, f32)>> = std::sync::LazyLock::new(|| {
        std::env::vars().filter_map(|(k, v)| Some((k.strip_prefix("TT_")?.to_string(), v.parse().ok()?))).collect()
    });
    KNOBS.iter().find(|(k, _)| k == name).map_or(default, |k| k.1)
}
