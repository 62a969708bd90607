//! A build as a Snakemake workflow over a shared file system.
//!
//! The workflow is the same text for every build. What varies is data in `plan.json`, so no name
//! that the user gave is ever read as code.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::{
    files::{self, SourceRoot},
    ingest::{self, Ingest},
    manifest::Generator,
    pipeline::{Build, Recipe, Resources, Staged},
    publish::Output,
    read::Images,
    schedule,
    scratch::Scratch,
};
use crate::Memory;

const SNAKEFILE: &str = include_str!("Snakefile");
const PLAN: &str = "plan.json";
/// Where Snakemake notes the jobs that have finished.
const MARKERS: &str = "truetile-done";

#[derive(Serialize, Deserialize)]
pub struct Workflow {
    generator: Generator,
    executable: PathBuf,
    recipe: Recipe,
    root: SourceRoot,
    output: PathBuf,
    force: bool,
    /// Jobs to a stage.
    shares: usize,
    /// Jobs in the reading stage, which cannot be more than the sources.
    read_shares: usize,
    /// Jobs in the joining stage. The square root leaves each about as many tiles as the last stage has.
    join_shares: usize,
    threads: usize,
    memory: Memory,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Stage {
    Read,
    Bin,
    /// One job: divides bins that are too full, so that the next stage's workers do not each do it.
    Divide,
    Tile,
    /// Fewer jobs: builds the levels above those subtrees, which would otherwise all wait for the last job.
    Join,
    /// One job: builds the top tiles and publishes.
    Publish,
}

/// What each job of a workflow is given.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub shares: usize,
    pub threads: usize,
    pub memory: Memory,
}

impl Workflow {
    pub fn new(recipe: Recipe, root: SourceRoot, output: &Output, allowance: Allowance) -> Result<Self> {
        recipe.meshes.iter().try_for_each(|mesh| output.ensure_outside(&root.locate(mesh)))?;
        let Allowance { shares, threads, memory } = allowance;
        Ok(Self {
            generator: Generator::current(),
            executable: std::env::current_exe()?,
            read_shares: shares.min(recipe.meshes.len()),
            join_shares: shares.isqrt(),
            output: output.destination().into(),
            force: output.is_forced(),
            recipe,
            root,
            shares,
            threads,
            memory,
        })
    }

    pub fn jobs(&self) -> usize {
        self.read_shares + 2 * self.shares + self.join_shares + 2
    }

    /// Writes the workflow into `work`, and returns the Snakefile's path.
    pub fn write(&self, work: &Path) -> Result<PathBuf> {
        let work = files::resolved(Scratch::open(work)?.folder())?;
        let (snakefile, plan) = (work.join("Snakefile"), work.join(PLAN));
        let is_ours = Self::open(&work).is_ok() || !(snakefile.exists() || plan.exists());
        ensure!(is_ours, "{} holds another workflow; choose another --work", work.display());
        let attempt = || -> Result<()> {
            // The sources may have changed, so every job runs again. It reuses whatever still holds.
            if work.join(MARKERS).exists() {
                fs::remove_dir_all(work.join(MARKERS))?;
            }
            fs::write(&plan, serde_json::to_vec_pretty(self)?)?;
            Ok(fs::write(&snakefile, SNAKEFILE)?)
        };
        attempt().with_context(|| format!("cannot write the workflow in {}", work.display()))?;
        Ok(snakefile)
    }

    pub fn open(work: &Path) -> Result<Self> {
        let read = || -> Result<Self> { Ok(serde_json::from_slice(&fs::read(work.join(PLAN))?)?) };
        read().with_context(|| format!("cannot read the plan in {}; run truetile plan again", work.display()))
    }

    /// Runs one job. The last stage returns what it published.
    pub fn run(&self, work: &Path, stage: Stage, share: usize) -> Result<Option<Staged>> {
        ensure!(self.generator == Generator::current(), "another version or platform of truetile wrote this plan");
        let shares = if matches!(stage, Stage::Join) { self.join_shares } else { self.shares };
        ensure!(share < shares, "this plan has {shares} jobs in that stage");
        let resources = Resources { memory: self.memory, work: Some(work.into()), progress: ProgressBar::hidden() };
        let build = Build { recipe: &self.recipe, root: &self.root, frame: None, resources: &resources };
        let scratch = Scratch::open(work)?;
        let ingest = || Ingest::trusted(&build, &scratch);
        self.memory.install(|| {
            match stage {
                Stage::Read => {
                    drop(ingest::read_sources(&build, &scratch, false, |job| job % self.read_shares == share)?)
                }
                Stage::Bin => drop(ingest()?.bin(&build, &scratch, |job| job % self.shares == share)?),
                Stage::Divide => drop(build.plan(&ingest()?, &scratch)?),
                Stage::Tile | Stage::Join => {
                    let ingest = ingest()?;
                    let (plan, images) = (build.plan(&ingest, &scratch)?, Images::of(&scratch, ingest.sources()));
                    let tiler = build.tiler(&ingest, &images, &scratch);
                    schedule::run(&plan, &plan.shares(shares)[share], &scratch, &tiler, &resources.progress)?;
                }
                Stage::Publish => {
                    let output = Output::open(&self.output, self.force)?;
                    let mut staged = build.finish(ingest()?, &scratch, &output)?;
                    output.publish(&mut staged.manifest, &self.root)?;
                    return Ok(Some(staged));
                }
            }
            Ok(None)
        })
    }
}
