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
#[cfg(feature = "ktx2")]
mod ktx2;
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
pub use frame::{TEXELS_PER_TRIANGLE, texel_area, texels};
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
