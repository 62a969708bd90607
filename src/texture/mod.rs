//! Images and atlases: decoding, a bounded page cache, charts, packing, baking and encoding.
//!
//! A *page* is a source image. An *atlas* is an image made for one tile, and a *chart* is a piece of
//! surface that lies unbroken in it.

mod cut;
mod decode;
mod frame;
mod options;

use std::sync::Arc;

use anyhow::Result;
pub use cut::cut_oversized;
pub use decode::{decode, probe};
pub use frame::texels;
pub use options::{TextureFormat, TextureOptions};

use crate::geometry::ImageId;

/// Holds the source's encoded images.
pub trait ImageStore: Sync {
    fn encoded(&self, id: &ImageId) -> Result<Arc<Vec<u8>>>;

    /// What to call the image in a message.
    fn name(&self, id: &ImageId) -> String;
}
