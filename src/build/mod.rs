//! The pipelines that write tilesets.
//!
//! ```text
//! sources → read → place and bin → subtree jobs → upper jobs → assign → check → publish
//! ```
//!
//! A job is a pure function of its inputs, named by their hash and kept in [`scratch`]. Memory
//! bounds, resuming, updates and clusters all follow from that. `emit` and `assign` bring their own
//! trees, and join at [`assemble`] and at [`publish`].

pub mod assemble;
pub mod assign;
mod bins;
mod bundles;
pub mod cluster;
pub mod emit;
pub mod files;
pub mod frame;
mod ingest;
mod lanes;
pub mod manifest;
pub mod options;
pub mod paint;
pub mod pipeline;
mod plan;
mod prune;
pub mod publish;
mod read;
pub mod rebuild;
mod schedule;
pub mod scratch;
mod sources;
mod subtree;
pub mod summary;
mod surfaces;
pub mod survey;
mod tile;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::{
    options::Options,
    pipeline::{Resources, Staged},
};

/// Builds a tileset from mesh files, folders or patterns, and publishes it at `output`.
///
/// With `force`, an earlier tileset there is replaced.
pub fn build(
    sources: &[PathBuf],
    output: &Path,
    force: bool,
    options: &Options,
    resources: &Resources,
) -> Result<Staged> {
    let (recipe, root) = pipeline::Recipe::new(sources, options)?;
    let output = publish::Output::open(output, force)?;
    let mut staged = pipeline::Build { recipe: &recipe, root: &root, frame: None, resources }.stage(&output)?;
    output.publish(&mut staged.manifest, &root)?;
    Ok(staged)
}
