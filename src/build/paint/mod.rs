//! Gives each tile its own images: leaves copy the source's texels, parents bake their children's.
//!
//! Plain models pass through unchanged.

mod atlases;
mod fit;
mod leaf;
mod parent;
mod quadric;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use parent::{for_simplifying, parent_triangles, reduce};
use serde::{Deserialize, Serialize};

use crate::{
    geometry::{Image, ImageId, LatticePoint, Model},
    texture::{ImageStore, Pages, Pixels, TextureOptions},
};

/// A tile's surface with the images that it is drawn with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Painted {
    pub model: Model<LatticePoint>,
    /// Encoded. A parent does not need them, so they may be taken once the content is written.
    pub images: Vec<(Image, Vec<u8>)>,
    /// The mean side of a texel, in lattice steps; 0 if plain.
    pub texel_size: f64,
    /// The images before encoding, so that compression's flaws do not build up from level to level.
    originals: Vec<(ImageId, Original)>,
    /// How many texels lie on the surface.
    texels: f64,
    textured_triangles: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Original {
    Atlas(Pixels),
    Page(Image),
}

impl Painted {
    fn plain(model: Model<LatticePoint>) -> Self {
        let (images, originals) = Default::default();
        Self { model, images, texel_size: 0.0, originals, texels: 0.0, textured_triangles: 0 }
    }

    pub fn heap_bytes(&self) -> usize {
        let mesh = &self.model.mesh;
        let surface = size_of_val(&*mesh.positions) + size_of_val(&*mesh.triangles);
        let corners = size_of_val(&*mesh.normals) + size_of_val(&*mesh.colours) + size_of_val(&*mesh.uvs);
        let originals = self.originals.iter().map(|(_, original)| match original {
            Original::Atlas(pixels) => size_of_val(&*pixels.texels),
            Original::Page(_) => 0,
        });
        let images: usize = self.images.iter().map(|(_, encoded)| encoded.len()).chain(originals).sum();
        surface + corners + size_of_val(&*mesh.materials) + size_of_val(&*mesh.features) + images
    }
}

pub struct Painter<'a> {
    options: TextureOptions,
    pages: Pages<'a>,
}

impl<'a> Painter<'a> {
    /// Holds at most `memory_budget` bytes of decoded pages, and the rest in a file in `spill_dir`.
    pub fn new(options: &TextureOptions, store: &'a dyn ImageStore, memory_budget: u64, spill_dir: &Path) -> Self {
        Self { options: options.clone(), pages: Pages::new(store, memory_budget, spill_dir) }
    }
}
