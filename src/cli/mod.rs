//! The command line: one file per command, arguments in, report out.

mod assign;
mod build;
mod check;
mod decimate;
mod emit;
mod manual;
mod measure;
mod output;
mod plan;
mod rebuild;
mod stream;
mod tiling;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Turns meshes into OGC 3D Tiles whose geometricError is proven.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 success, 1 a failed gate, 2 could not run.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "one value exists per run")]
enum Command {
    Build(build::Args),
    Decimate(decimate::Args),
    Measure(measure::Args),
    Assign(assign::Args),
    Emit(emit::Args),
    Check(check::Args),
    Rebuild(rebuild::Args),
    Stream(stream::Args),
    View(view::Args),
    Plan(plan::Args),
    Completions(manual::CompletionArgs),
    Man(manual::ManArgs),
    #[command(hide = true)]
    Job(plan::JobArgs),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Passed,
    FailedGate,
}

/// Runs the command named by the process's arguments.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(Outcome::Passed) => ExitCode::SUCCESS,
        Ok(Outcome::FailedGate) => ExitCode::from(1),
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run(cli: Cli) -> Result<Outcome> {
    if let Some(threads) = cli.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global()?;
    }
    match cli.command {
        Command::Build(args) => build::run(args),
        Command::Decimate(args) => decimate::run(args),
        Command::Measure(args) => measure::run(args),
        Command::Assign(args) => assign::run(args),
        Command::Emit(args) => emit::run(args),
        Command::Check(args) => check::run(args),
        Command::Rebuild(args) => rebuild::run(args),
        Command::Stream(args) => stream::run(args),
        Command::View(args) => view::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Completions(args) => manual::completions(args),
        Command::Man(args) => manual::man(args),
        Command::Job(args) => plan::run_job(args),
    }
}
