//! Makes a tileset from the user's own tree and meshes.
//!
//! The meshes are read, placed, painted, written and measured by the code that builds; only the
//! partition and the simplification are the user's.

mod order;
mod tiles;
mod tree;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
pub use order::DecimationFault;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Resources, Staged,
    assemble::{self, Measured},
    files::SourceRoot,
    ingest::Ingest,
    manifest::{self, Manifest},
    options::{self, ErrorOptions, SourceOptions},
    pipeline::{self, Build},
    publish::Output,
    read::Images,
    scratch::{Key, Scratch},
};
use crate::{formats::content::ContentOptions, georef::PlacementOptions, texture::TextureOptions};

/// Those of a build's options that do not concern simplification.
#[derive(Clone, Debug, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "EmitOptions")]
pub struct Options {
    #[command(flatten, next_help_heading = "Tiles")]
    pub content: ContentOptions,
    #[command(flatten)]
    pub errors: ErrorOptions,
    #[command(flatten)]
    pub sources: SourceOptions,
    #[command(flatten)]
    pub placement: PlacementOptions,
    #[command(flatten)]
    pub texture: TextureOptions,
}

/// What to emit. Paths are relative to the source root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "EmitRecipe")]
pub struct Recipe {
    /// One tree file, or the meshes of a chain.
    pub inputs: Vec<String>,
    pub options: Options,
}

/// Emits a tree file, or a chain of meshes from finest to coarsest, and publishes it at `output`.
///
/// A chain whose errors are out of order fails with a [`DecimationFault`].
pub fn emit(
    inputs: &[PathBuf],
    output: &Path,
    force: bool,
    options: &Options,
    resources: &Resources,
) -> Result<Staged> {
    let root = SourceRoot::around(inputs.iter().map(PathBuf::as_path))?;
    let inputs = inputs.iter().map(|input| root.name(input)).collect::<Result<_>>()?;
    let options = Options { placement: options::recorded(&options.placement, &root)?, ..options.clone() };
    let output = Output::open(output, force)?;
    let mut staged = stage(&Recipe { inputs, options }, &root, &output, resources)?;
    output.publish(&mut staged.manifest, &root)?;
    Ok(staged)
}

pub fn stage(recipe: &Recipe, root: &SourceRoot, output: &Output, resources: &Resources) -> Result<Staged> {
    let mut nodes = tree::read(&recipe.inputs, root)?;
    let meshes: BTreeSet<&String> = nodes.iter().flat_map(|node| node.meshes.iter().chain(&node.sources)).collect();
    let files = meshes.iter().copied().chain(&recipe.inputs).map(|name| root.locate(name));
    files.chain(resources.work.clone()).try_for_each(|path| output.ensure_outside(&path))?;
    let Options { content, errors, sources, placement, texture } = recipe.options.clone();
    let options = options::Options { content, errors, sources, placement, texture, ..Default::default() };
    let reading = pipeline::Recipe { inputs: Vec::new(), meshes: meshes.into_iter().cloned().collect(), options };
    let build = Build { recipe: &reading, root, frame: None, resources };
    let scratch = Scratch::open(&resources.work.clone().unwrap_or_else(|| output.work_folder()))?;

    resources.memory.install(|| {
        let ingest = Ingest::verified(&build, &scratch)?;
        let images = Images::of(&scratch, ingest.sources());
        let tiler = build.tiler(&ingest, &images, &scratch);
        let maker = tiles::Maker::new(&ingest, &tiler);
        if tree::file(&recipe.inputs).is_none() {
            order::put_finest_last(&mut nodes, |node| maker.triangles(node))?;
        }
        // Only the reading is kept for later runs, so a killed run's tiles are the only ones to clear.
        scratch.keep_only(ingest.keys())?;
        let progress = resources.begin("tiling", nodes.len() as u64);
        let made = scratch.run(Key::of(&"emit"), |job| maker.make_all(job, &nodes, progress))?;
        let mut warnings = order::check(&nodes, &made, errors.metric, tiler.step)?;
        warnings.extend(tiles::leaking_boxes(&nodes, &made));

        let stage = |(node, tile): (&tree::Node, &tiles::Made)| {
            let finer = node.children.iter().map(|&child| &made[child]);
            Ok(Measured {
                id: node.id.clone(),
                parent: node.parent,
                content: assemble::stage_content(output, &scratch.read(tile.content)?, content.content)?,
                bounds: tile.bounds,
                triangles: tile.triangles,
                decoded_bytes: tile.decoded_bytes,
                terms: tile.terms(finer, errors.metric),
                deviation: tile.deviation(),
                texel_size: tile.texel_size,
            })
        };
        let measured = nodes.par_iter().zip(&made).map(stage).collect::<Result<Vec<_>>>()?;
        let mut manifest = Manifest::new(manifest::Recipe::Emit(recipe.clone()))?;
        (manifest.tiles, manifest.outputs) =
            assemble::assemble(output, &measured, &ingest.frame, content.content, errors)?;
        scratch.keep_only(ingest.keys())?;

        let kept = maker.kept_triangles();
        drop(tiler);
        warnings.extend(ingest.record(&mut manifest, kept));
        manifest.sources.extend(tree::file(&recipe.inputs).map(|name| root.record_named(name.into())).transpose()?);
        manifest.sources.sort();
        Ok(Staged { manifest, warnings })
    })
}
