//! What every mesh reader is told, and where it sends what it finds.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{
    Warning,
    geometry::{Image, Model},
};

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Make a feature of each OBJ object and glTF node. City objects are always features.
    pub features: bool,
    /// Make a feature of each row of a tile's tables, even without `features`.
    pub attributes: bool,
    /// The CityJSON level of detail; the highest of each object when absent.
    pub lod: Option<String>,
    /// Leave a surface plain, with a warning, when its texture file is absent.
    pub allow_missing_textures: bool,
    /// Open no images: for callers that want only the surface.
    pub geometry_only: bool,
    /// The most bytes a reader may hold, and the folder where it spills the rest. Unbounded when absent.
    pub spill: Option<(u64, PathBuf)>,
}

/// Receives a source in batches, from any thread, so that no reader holds a whole mesh.
pub trait Sink: Sync {
    /// Takes some triangles, in the file's own coordinates, with valid indices and finite positions.
    ///
    /// `ordinal` rises in file order and need not be dense. Batches and their ordinals depend on
    /// the file's bytes alone, never on threads or memory.
    fn batch(&self, ordinal: u64, model: Model) -> Result<()>;

    /// Takes an encoded image, named for messages, and returns the handle for materials.
    fn image(&self, name: &str, encoded: Vec<u8>) -> Result<Image>;

    /// Notes a file other than the mesh itself that the result depends on, present or not.
    fn depends_on(&self, path: &Path);

    fn warn(&self, warning: Warning);
}
