//! Gives each tile its own images: leaves copy the source's texels, parents bake their children's.
//!
//! Plain models pass through unchanged.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    geometry::{Image, LatticePoint, Model},
    texture::{ImageStore, TextureOptions},
};

/// A tile's surface with the images that it is drawn with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Painted {
    pub model: Model<LatticePoint>,
    /// Encoded. A parent does not need them, so they may be taken once the content is written.
    pub images: Vec<(Image, Vec<u8>)>,
    /// The mean side of a texel, in lattice steps; 0 if plain.
    pub texel_size: f64,
    /// Atlas UVs may be rounded to this many steps per texel. Times an atlas's side, it fits 16 bits.
    pub uv_steps: u32,
}

impl Painted {
    pub fn heap_bytes(&self) -> usize {
        self.model.mesh.triangles.len() * 64
    }
}

pub struct Painter<'a> {
    _store: &'a dyn ImageStore,
}

impl<'a> Painter<'a> {
    /// Holds at most `memory_budget` bytes of decoded pages, and the rest in a file in `spill_dir`.
    pub fn new(_options: &TextureOptions, store: &'a dyn ImageStore, _memory_budget: u64, _spill_dir: &Path) -> Self {
        Self { _store: store }
    }

    pub fn leaf(&self, model: Model<LatticePoint>) -> Result<Painted> {
        ensure!(!model.is_textured(), "textures are not supported yet");
        Ok(Painted { model, images: Vec::new(), texel_size: 0.0, uv_steps: 1 })
    }

    pub fn parent(&self, drawn: Model<LatticePoint>, _children: &[&Painted]) -> Result<Painted> {
        self.leaf(drawn)
    }
}

/// A leaf's model as its parent simplifies it: no UVs, and textured materials that look alike made one.
pub fn for_simplifying(model: &Model<LatticePoint>) -> Model<LatticePoint> {
    model.clone()
}

/// The triangle count that balances a parent's texels; `None` if the children are plain.
pub fn parent_triangles(_children: &[&Painted]) -> Option<usize> {
    None
}
