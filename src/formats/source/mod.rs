//! Mesh files in, batches of triangles out.
//!
//! Every reader gives its [`Sink`] compact, self-contained models of at most [`BATCH_TRIANGLES`]
//! triangles, in the file's own axes and units. Bad input is an error that names the file and the
//! place; whatever is skipped is a warning.

mod collect;
pub mod gltf;

use std::path::Path;

use anyhow::{Result, bail};
pub use collect::{Collector, Loaded};

use super::{ReadOptions, Sink};
use crate::georef::Declared;

/// The most triangles in one batch.
pub const BATCH_TRIANGLES: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Obj,
    Ply,
    Stl,
    Gltf,
    CityJson,
}

impl Format {
    /// By extension, in any letter case. Any `.json` may be CityJSON.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "obj" => Some(Self::Obj),
            "ply" => Some(Self::Ply),
            "stl" => Some(Self::Stl),
            "gltf" | "glb" => Some(Self::Gltf),
            "json" | "jsonl" | "cityjson" | "cityjsonl" => Some(Self::CityJson),
            _ => None,
        }
    }
}

/// Streams a mesh file into `sink`.
pub fn read(path: &Path, _options: &ReadOptions, _sink: &dyn Sink) -> Result<Declared> {
    bail!("{}: no reader", path.display())
}

/// Reads a mesh file as one model.
pub fn load(path: &Path, options: &ReadOptions) -> Result<Loaded> {
    Collector::gather(|sink| read(path, options, sink))
}
