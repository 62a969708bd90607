//! Brings all the sources into one frame: reads them, places them, and sorts their triangles into bins.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::{
    bins::{Piece, sort_into_bins},
    bundles::bundles,
    files::FileRecord,
    frame::Frame,
    lanes,
    manifest::Manifest,
    options,
    pipeline::Build,
    read::{Source, read},
    scratch::{Job, Key, Scratch},
};
use crate::{
    Warning,
    formats::ReadOptions,
    georef::{Placement, Placer},
    texture,
};

/// Scratch bytes for each triangle of a plain mesh: as read, as binned, as measured and as content.
const SCRATCH_PER_TRIANGLE: u64 = 90;

/// A source or a batch of this many bytes is worth a job of its own.
const JOB_BYTES: f64 = 262_144.0;

pub struct Ingest {
    placed: Vec<Placed>,
    sidecars: Vec<FileRecord>,
    pub frame: Frame,
}

struct Placed {
    source: Source,
    placement: Placement,
    /// For each batch, the name of all that its binning depends on.
    batch_keys: Vec<Key>,
}

/// Batches that are binned together, each given by its source and its number there.
struct BinJob<'a> {
    key: Key,
    batches: Vec<(&'a Placed, usize)>,
}

/// Runs the reading jobs for whose numbers `is_mine` holds.
pub fn read_sources(
    build: &Build,
    scratch: &Scratch,
    trust: bool,
    is_mine: impl Fn(usize) -> bool,
) -> Result<Vec<Source>> {
    let size = |name: &str| build.root.locate(name).metadata().map_or(0, |file| file.len());
    let meshes: Vec<(&str, u64)> = build.recipe.meshes.par_iter().map(|name| (name.as_str(), size(name))).collect();
    let jobs = bundles(&meshes, |&(name, bytes)| (Key::of(&name), bytes as f64 / JOB_BYTES));
    let jobs = only(jobs, is_mine);
    let bytes_of = |job: &[(&str, u64)]| job.iter().map(|(_, bytes)| bytes).sum::<u64>();
    let bytes = jobs.iter().map(|job| bytes_of(job)).sum();
    // Only text with every attribute is larger than its scratch files; the exact count follows the reading.
    scratch.reserve(bytes)?;

    let at_once = rayon::current_num_threads().min(jobs.len()).max(1) as u64;
    let spill = Some((build.resources.memory.bytes() / 4 / at_once, scratch.folder().into()));
    let options = ReadOptions { spill, ..(&build.recipe.options.sources).into() };
    let progress = build.resources.begin("reading", bytes);
    let sources = lanes::map(&jobs, |job| {
        let names: Vec<&str> = job.iter().map(|&(name, _)| name).collect();
        read(scratch, build.root, &names, &options, trust).inspect(|_| progress.inc(bytes_of(job)))
    })?;
    Ok(sources.into_iter().flatten().collect())
}

fn only<T>(jobs: Vec<T>, is_mine: impl Fn(usize) -> bool) -> Vec<T> {
    jobs.into_iter().enumerate().filter(|(number, _)| is_mine(*number)).map(|(_, job)| job).collect()
}

impl Ingest {
    /// Reads every source that is not in scratch as it is now.
    pub fn verified(build: &Build, scratch: &Scratch) -> Result<Self> {
        Self::new(build, scratch, false)
    }

    /// For a stage that follows one in which the sources were verified.
    pub fn trusted(build: &Build, scratch: &Scratch) -> Result<Self> {
        Self::new(build, scratch, true)
    }

    fn new(build: &Build, scratch: &Scratch, trust: bool) -> Result<Self> {
        let (options, root) = (&build.recipe.options, build.root);
        let placer = Placer::new(&options::located(&options.placement, root))?;
        let sources = read_sources(build, scratch, trust, |_| true)?;
        let triangles: u64 = sources.iter().map(|source| source.survey.load.triangles).sum();
        if triangles == 0 {
            let named = if let [only] = &sources[..] {
                root.locate(&only.name).display().to_string()
            } else {
                "the sources".into()
            };
            bail!("no triangles in {named}; point clouds and lines cannot be tiled, so export a mesh");
        }
        scratch.reserve(triangles * SCRATCH_PER_TRIANGLE)?;

        let place = |source: &Source| placer.place(&root.locate(&source.name), &source.declared, &source.survey.bounds);
        let placements = lanes::map(&sources, place)?;
        let occupied: Vec<_> =
            placements.iter().zip(&sources).filter(|(_, source)| source.survey.load.triangles > 0).collect();
        let lying = |on_earth| occupied.iter().find(|(placement, _)| placement.is_on_earth() == on_earth);
        if let Some(((_, placed), (_, local))) = lying(true).zip(lying(false)) {
            bail!(
                "{} has a place on Earth and {} has none; give it a sidecar, or give all of them --crs",
                placed.name,
                local.name
            );
        }
        let surveyed: Vec<_> = occupied.iter().map(|&(placement, source)| (placement, &source.survey)).collect();
        let frame = build.frame.map_or_else(|| Frame::choose(&surveyed), Ok)?;
        if lying(frame.local.on_earth).is_none() {
            bail!("the sources have gained or lost their place on Earth; build afresh");
        }

        let paths: BTreeSet<_> = placements.iter().flat_map(Placement::files).collect();
        let sidecars: BTreeMap<_, _> =
            paths.into_iter().map(|path| Ok((path.clone(), root.record(path)?))).collect::<Result<_>>()?;
        let settings = serde_json::to_string(&(frame, &options.placement, &options.texture))?;
        let placed = sources.into_iter().zip(placements).map(|(source, placement)| {
            let own_sidecars: Vec<_> = placement.files().iter().map(|path| &sidecars[path]).collect();
            let inputs = Key::of(&("bin", source.key, &source.name, &source.files, own_sidecars, &settings));
            let batch_keys = (0..source.batches.len()).map(|batch| Key::of(&(inputs, batch))).collect();
            Placed { source, placement, batch_keys }
        });
        Ok(Self { placed: placed.collect(), sidecars: sidecars.into_values().collect(), frame })
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.placed.iter().map(|placed| &placed.source)
    }

    /// In the order of the recipe's meshes.
    pub fn placed(&self) -> impl Iterator<Item = (&Source, &Placement)> {
        self.placed.iter().map(|placed| (&placed.source, &placed.placement))
    }

    /// The jobs of reading and binning.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.sources().map(|source| source.key).chain(self.bin_jobs().into_iter().map(|job| job.key))
    }

    fn bin_jobs(&self) -> Vec<BinJob<'_>> {
        let batches =
            self.placed.iter().flat_map(|placed| (0..placed.batch_keys.len()).map(move |batch| (placed, batch)));
        let batches: Vec<_> = batches.collect();
        let key = |&(placed, batch): &(&Placed, usize)| placed.batch_keys[batch];
        let share = |&(placed, batch): &(&Placed, usize)| placed.source.batches[batch].length as f64 / JOB_BYTES;
        let jobs = bundles(&batches, |batch| (key(batch), share(batch))).into_iter();
        jobs.map(|job| BinJob { key: Key::of(&Vec::from_iter(job.iter().map(key))), batches: job.into() }).collect()
    }

    /// Runs the binning jobs for whose numbers `is_mine` holds.
    pub fn bin(&self, build: &Build, scratch: &Scratch, is_mine: impl Fn(usize) -> bool) -> Result<Vec<Piece>> {
        let jobs = only(self.bin_jobs(), is_mine);
        let progress = build.resources.begin("sorting", jobs.len() as u64);
        let bin = |job: &Job, &(Placed { source, placement, .. }, batch): &(&Placed, usize)| {
            let model = texture::cut_oversized(job.read_value(source.batches[batch])?, &build.recipe.options.texture);
            let snapped = self.frame.snap(model, placement).with_context(|| format!("cannot place {}", source.name))?;
            sort_into_bins(job, &snapped, self.frame.bin_shift)
        };
        let pieces = lanes::map(&jobs, |BinJob { key, batches }| {
            let pieces = scratch.run(*key, |job| batches.iter().map(|batch| bin(job, batch)).collect());
            pieces.map(|pieces: Vec<Vec<Piece>>| pieces.concat()).inspect(|_| progress.inc(1))
        })?;
        Ok(pieces.concat())
    }

    /// Fills in what the manifest says of the sources, and returns the warnings. `kept` triangles reached the leaves.
    pub fn record(self, manifest: &mut Manifest, kept: u64) -> Vec<Warning> {
        let (mut files, mut warnings) = (BTreeSet::from_iter(self.sidecars), BTreeSet::new());
        let mut read = 0;
        for Placed { source, placement, .. } in self.placed {
            if source.survey.load.triangles > 0 && !manifest.placements.contains(placement.summary()) {
                manifest.placements.push(placement.summary().clone());
            }
            read += source.survey.load.triangles;
            files.extend(source.files);
            warnings.extend(source.warnings.into_iter().chain(placement.warnings().iter().cloned()));
        }
        if kept < read {
            let (count, step) = (read - kept, self.frame.lattice.step);
            let message = format!(
                "{count} of {read} triangles have two corners at one lattice point ({step} m apart at most) and were left out"
            );
            warnings.insert(Warning::new("degenerate-triangles", message));
        }
        manifest.sources = files.into_iter().collect();
        (manifest.frame, manifest.place) = (Some(self.frame), self.frame.local.place());
        warnings.into_iter().collect()
    }
}
