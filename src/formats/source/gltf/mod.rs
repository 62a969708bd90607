//! glTF and GLB, as a source and as tile content.

use anyhow::{Result, bail};

use crate::{
    formats::{ReadOptions, Sink},
    georef::Declared,
};

/// Fetches an external buffer or image by its URI, exactly as the file spells it. Data URIs never reach it.
pub type Resolve<'a> = &'a (dyn Fn(&str) -> Result<Vec<u8>> + Sync);

/// What a client holds for one glTF, known without decoding its geometry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// As drawn: each instance counts.
    pub triangles: u64,
    pub lines: u64,
    pub points: u64,
    /// Decoded vertex and index data, each accessor once.
    pub geometry_bytes: u64,
    /// Textures as CesiumJS uploads them: enlarged to powers of two, and with mipmaps, where the sampler asks.
    pub texture_bytes: u64,
    /// Width and height of the image with the longest side, or zeros.
    pub largest_texture: [u32; 2],
    /// The geometry uses Draco or meshopt.
    pub compressed: bool,
}

/// Reads a glTF or GLB that is in memory. `name` is for messages.
pub fn read_bytes(
    _bytes: &[u8],
    name: &str,
    _resolve: Resolve,
    _options: &ReadOptions,
    _sink: &dyn Sink,
) -> Result<Declared> {
    bail!("{name}: no reader")
}

pub fn summary(_bytes: &[u8], name: &str, _resolve: Resolve) -> Result<Summary> {
    bail!("{name}: no reader")
}
