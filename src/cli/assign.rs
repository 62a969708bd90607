//! `truetile assign`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{
    Outcome,
    output::{self, figure},
    tiling::{Destination, ResourceArgs},
};
use crate::{
    Memory, Warning,
    build::{
        assign::{Assigned, Level, Options, assign},
        options::ErrorOptions,
    },
    deviation::Method,
};

/// Measure any tileset, and write a copy of it with true, strictly falling errors
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  truetile assign tiles -o measured\n  \
                        truetile assign tiles -o measured --source model.obj")]
pub struct Args {
    /// A tileset's JSON file, its folder, a .3tz, or an http(s) URL
    tileset: PathBuf,
    #[command(flatten)]
    destination: Destination,
    /// The ceiling on resident memory, such as 2GiB; --source needs more [default: half of the machine's or the cgroup's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Report<'a> {
    output: &'a Path,
    #[serde(flatten)]
    errors: ErrorOptions,
    top_level_before: f64,
    top_level_after: f64,
    levels: &'a [Level],
    warnings: &'a [Warning],
}

pub fn run(Args { tileset, destination, memory, options }: Args) -> Result<Outcome> {
    let resources = ResourceArgs { memory, work: None }.resources();
    let Assigned { staged, top_level, levels } =
        assign(&tileset, &destination.output, destination.force, &options, &resources)?;
    drop(resources);
    let report = Report {
        output: &destination.output,
        errors: options.errors,
        top_level_before: top_level[0],
        top_level_after: top_level[1],
        levels: &levels,
        warnings: &staged.warnings,
    };
    output::warn(report.warnings);
    if destination.json { output::print_json(&report) } else { output::print(report.text()) }?;
    Ok(Outcome::Passed)
}

impl Report<'_> {
    fn text(&self) -> String {
        let row = |(depth, level): (usize, &Level)| {
            [
                depth.to_string(),
                level.tiles.to_string(),
                level.understated.to_string(),
                figure(level.before),
                level.deviation.map_or("-".into(), figure),
                figure(level.detail),
                figure(level.after),
            ]
        };
        let deviation = if self.errors.method == Method::Certified { "deviation m" } else { "estimate m" };
        let header = ["level", "tiles", "understated", "before m", deviation, "detail m", "after m"];
        format!(
            "Wrote {}. Each length is the largest at its level.\n\n{}\n\nThe top-level error was {}, and is {}.",
            self.output.display(),
            output::table(header, self.levels.iter().enumerate().map(row)),
            figure(self.top_level_before),
            figure(self.top_level_after),
        )
    }
}
