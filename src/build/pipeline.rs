//! `build`, from sources to a staged tileset: read, place, bin, plan, tile, assemble.
//!
//! Every stage is a set of jobs kept in scratch. One machine runs them all; on a cluster each worker
//! runs its share of one stage and finds the earlier stages done.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail};
use bytesize::MIB;
use indicatif::ProgressBar;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    assemble::{self, Measured},
    files::SourceRoot,
    frame::Frame,
    ingest::Ingest,
    lanes,
    manifest::{self, Manifest},
    options::{self, Options},
    paint::Painter,
    plan::Plan,
    prune::{Kept, prune},
    publish::Output,
    read::Images,
    schedule,
    scratch::{Key, Scratch},
    sources,
    surfaces::Surfaces,
    tile::{Built, Frontier, Tiler},
};
use crate::{Memory, Warning};

/// What to build. Paths are relative to the source root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recipe {
    /// The files, folders and patterns that were named. An update looks through them again.
    pub inputs: Vec<String>,
    /// The meshes that they stood for.
    pub meshes: Vec<String>,
    pub options: Options,
}

impl Recipe {
    pub fn new(inputs: &[PathBuf], options: &Options) -> Result<(Self, SourceRoot)> {
        let root = SourceRoot::around(inputs.iter().map(PathBuf::as_path))?;
        let inputs: BTreeSet<String> = inputs.iter().map(|input| root.name(input)).collect::<Result<_>>()?;
        let inputs = Vec::from_iter(inputs);
        let meshes = sources::expand(&inputs, &root)?;
        let options = Options { placement: options::recorded(&options.placement, &root)?, ..options.clone() };
        Ok((Self { inputs, meshes, options }, root))
    }
}

/// How a build is run. None of it changes the output.
#[derive(Clone, Debug)]
pub struct Resources {
    pub memory: Memory,
    /// Where scratch files go, to be kept for later builds. By default they go beside the output and are removed.
    pub work: Option<PathBuf>,
    pub progress: ProgressBar,
}

impl Default for Resources {
    fn default() -> Self {
        Self { memory: Memory::default(), work: None, progress: ProgressBar::hidden() }
    }
}

impl Resources {
    pub(super) fn begin(&self, stage: &'static str, length: u64) -> &ProgressBar {
        self.progress.reset();
        self.progress.set_length(length);
        self.progress.set_message(stage);
        &self.progress
    }
}

/// A tileset that is ready to be published.
pub struct Staged {
    pub manifest: Manifest,
    pub warnings: Vec<Warning>,
}

pub struct Build<'a> {
    pub recipe: &'a Recipe,
    pub root: &'a SourceRoot,
    /// That of an earlier build, to be kept; otherwise one is chosen.
    pub frame: Option<Frame>,
    pub resources: &'a Resources,
}

impl Build<'_> {
    pub fn stage(&self, output: &Output) -> Result<Staged> {
        lanes::map(&self.recipe.meshes, |mesh| output.ensure_outside(&self.root.locate(mesh)))?;
        self.resources.work.iter().try_for_each(|work| output.ensure_outside(work))?;
        let scratch = Scratch::open(&self.resources.work.clone().unwrap_or_else(|| output.work_folder()))?;
        self.resources.memory.install(|| {
            let ingest = Ingest::verified(self, &scratch)?;
            self.finish(ingest, &scratch, output)
        })
    }

    pub(super) fn finish(&self, ingest: Ingest, scratch: &Scratch, output: &Output) -> Result<Staged> {
        let plan = self.plan(&ingest, scratch)?;
        let images = Images::of(scratch, ingest.sources());
        let tiler = self.tiler(&ingest, &images, scratch);
        let progress = self.resources.begin("tiling", 0);
        let frontier =
            schedule::run(&plan, &[plan.root()], scratch, &tiler, progress)?.expect("the root was asked for");
        let root_key = Key::of(&("root", plan.nodes[plan.root()].key));
        let root = crown(frontier, root_key, scratch, &tiler)?;
        drop(tiler);

        let Options { content, errors, .. } = self.recipe.options;
        let tiles = self.stage_content(&prune(&root, errors), scratch, output)?;
        let mut manifest = Manifest::new(manifest::Recipe::Build(self.recipe.clone()))?;
        (manifest.tiles, manifest.outputs) =
            assemble::assemble(output, &tiles, &ingest.frame, content.content, errors)?;
        if self.resources.work.is_some() {
            let tiling = plan.nodes.iter().map(|node| node.key).chain(plan.rebinning.iter().copied());
            scratch.keep_only(ingest.keys().chain(tiling).chain([root_key]))?;
        }
        let warnings = ingest.record(&mut manifest, plan.nodes[plan.root()].load.triangles);
        Ok(Staged { manifest, warnings })
    }

    pub(super) fn plan(&self, ingest: &Ingest, scratch: &Scratch) -> Result<Plan> {
        let pieces = ingest.bin(self, scratch, |_| true)?;
        if pieces.is_empty() {
            bail!("the sources have no triangles with any area");
        }
        let Options { max_triangles, effort, content, errors, texture, .. } = &self.recipe.options;
        let shaping =
            (max_triangles, effort, content, errors.metric, errors.method, texture, ingest.frame.lattice.step);
        let settings = Key::of(&serde_json::to_string(&shaping)?);
        Plan::new(scratch, &pieces, ingest.frame.bin_shift, self.recipe.options.tile_budget(), settings)
    }

    pub(super) fn tiler<'a>(&'a self, ingest: &Ingest, images: &'a Images, scratch: &Scratch) -> Tiler<'a> {
        let (options, memory) = (&self.recipe.options, self.resources.memory.bytes());
        // A thread seldom looks back further than a few jobs, so more would only be idle.
        let surfaces = (memory / 8).min(48 * MIB * rayon::current_num_threads() as u64);
        Tiler {
            options,
            step: ingest.frame.lattice.step,
            painter: Painter::new(&options.texture, images, memory / 4, scratch.folder()),
            surfaces: Surfaces::new(surfaces),
        }
    }

    fn stage_content(&self, root: &Kept, scratch: &Scratch, output: &Output) -> Result<Vec<Measured>> {
        let (mut order, mut pending) = (Vec::new(), vec![(None, root)]);
        while let Some((parent, kept)) = pending.pop() {
            pending.extend(kept.children.iter().rev().map(|child| (Some(order.len()), child)));
            order.push((parent, kept));
        }
        let progress = self.resources.begin("writing", order.len() as u64);
        let stage = |(parent, kept): (Option<usize>, &Kept)| {
            let &Built { content, bounds, triangles, decoded_bytes, deviation, texel_size, .. } = kept.tile;
            let content =
                assemble::stage_content(output, &scratch.read(content)?, self.recipe.options.content.content)?;
            progress.inc(1);
            let (id, terms) = (None, kept.terms);
            Ok(Measured { parent, id, content, bounds, triangles, decoded_bytes, terms, deviation, texel_size })
        };
        order.into_par_iter().map(stage).collect()
    }
}

/// The one tile above all of `frontier`.
fn crown(mut frontier: Frontier, key: Key, scratch: &Scratch, tiler: &Tiler) -> Result<Built> {
    if frontier.len() > 1 {
        return scratch.run(key, |job| Ok(tiler.parent(job, frontier)?.tile));
    }
    Ok(frontier.pop().context("a plan has at least one tile")?.tile)
}
