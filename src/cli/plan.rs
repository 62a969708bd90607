//! `truetile plan`, and the `job` command that its workflow calls.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Outcome, output, tiling::Destination};
use crate::{
    Memory,
    build::{
        Options,
        cluster::{Allowance, Stage, Workflow},
        pipeline::Recipe,
        publish::Output,
    },
};

/// Write a build as a Snakemake workflow, for a cluster with a shared file system
#[derive(clap::Args)]
#[command(after_help = "Example:\n  truetile plan blocks -o tiles --work /shared/work --jobs 100\n  \
                        snakemake --snakefile /shared/work/Snakefile --directory /shared/work --executor slurm --jobs 100")]
pub struct Args {
    /// As for build
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    /// A folder that every worker can reach, for the workflow and its scratch files
    #[arg(long, value_name = "DIR")]
    work: PathBuf,
    /// How many jobs each stage is divided into
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// The cores that each job asks for
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=4096))]
    job_threads: u16,
    /// The memory that each job asks for and stays within
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    memory: Memory,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<Outcome> {
    let (recipe, root) = Recipe::new(&args.sources, &args.options)?;
    let destination = Output::open(&args.destination.output, args.destination.force)?;
    destination.ensure_outside(&args.work)?;
    let allowance = Allowance { shares: args.jobs.into(), threads: args.job_threads.into(), memory: args.memory };
    let workflow = Workflow::new(recipe, root, &destination, allowance)?;
    let (snakefile, jobs) = (workflow.write(&args.work)?, workflow.jobs());
    if args.destination.json {
        output::print_json(&json!({ "snakefile": snakefile.to_string_lossy(), "jobs": jobs }))?;
    } else {
        output::print(format_args!(
            "Wrote {jobs} jobs to {}\nIn that folder, run `snakemake --cores all`, or `snakemake --executor slurm --jobs {}`.",
            snakefile.display(),
            args.jobs
        ))?;
    }
    Ok(Outcome::Passed)
}

/// Run one job of a workflow that plan wrote
#[derive(clap::Args)]
pub struct JobArgs {
    work: PathBuf,
    stage: Stage,
    share: usize,
}

pub fn run_job(JobArgs { work, stage, share }: JobArgs) -> Result<Outcome> {
    if let Some(published) = Workflow::open(&work)?.run(&work, stage, share)? {
        output::warn(&published.warnings);
    }
    Ok(Outcome::Passed)
}
