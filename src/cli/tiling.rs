//! What the commands that write a tileset share: where it goes, how they run, and their report.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::output::{self, bytes, figure};
use crate::{
    Memory, Warning,
    build::{
        Resources, Staged,
        options::ErrorOptions,
        summary::{Level, Summary},
    },
    deviation::Method,
    georef,
};

#[derive(clap::Args)]
pub struct Destination {
    /// The folder to write, or a .3tz archive
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// Replace a tileset that truetile wrote there
    #[arg(long)]
    pub force: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Resources")]
pub struct ResourceArgs {
    /// The ceiling on resident memory, such as 2GiB [default: half of the machine's or the cgroup's]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Memory>,
    /// Keep scratch files here, so that an update redoes only what changed [default: beside the output, removed]
    #[arg(long, value_name = "DIR")]
    pub work: Option<PathBuf>,
}

impl ResourceArgs {
    /// Its progress bar shows only on a terminal, until it is dropped.
    pub fn resources(&self) -> Resources {
        let style = ProgressStyle::with_template("{spinner} {msg:8} {wide_bar} {percent:>3}% {elapsed}");
        let progress = ProgressBar::no_length().with_style(style.expect("a valid template"));
        if !progress.is_hidden() {
            progress.enable_steady_tick(Duration::from_millis(120));
        }
        let progress = progress.with_finish(ProgressFinish::AndClear);
        Resources { memory: self.memory.unwrap_or_default(), work: self.work.clone(), progress }
    }
}

#[derive(Serialize)]
pub struct Report<'a> {
    output: &'a Path,
    #[serde(flatten)]
    errors: ErrorOptions,
    place: Option<[f64; 3]>,
    placements: &'a [georef::Summary],
    lattice_step: Option<f64>,
    #[serde(flatten)]
    summary: Summary,
    warnings: &'a [Warning],
}

/// More distinct placements than this are left to the manifest.
const MOST_PLACEMENTS: usize = 3;

impl<'a> Report<'a> {
    pub fn new(output: &'a Path, Staged { manifest, warnings }: &'a Staged, errors: ErrorOptions) -> Self {
        Self {
            output,
            errors,
            place: manifest.place,
            placements: &manifest.placements,
            lattice_step: manifest.frame.map(|frame| frame.lattice.step),
            summary: Summary::of(manifest, errors.metric),
            warnings,
        }
    }

    pub fn print(&self, json: bool) -> Result<()> {
        output::warn(self.warnings);
        if json { output::print_json(self) } else { output::print(self.text()) }
    }

    fn text(&self) -> String {
        let Summary { tiles, bytes: total, levels, one_pixel_screen_space_error } = &self.summary;
        let plural = if *tiles == 1 { "" } else { "s" };
        let mut lines = vec![format!("Wrote {}: {tiles} tile{plural}, {}", self.output.display(), bytes(*total))];
        lines.extend(self.placements.iter().take(MOST_PLACEMENTS).map(ToString::to_string));
        if self.placements.len() > MOST_PLACEMENTS {
            lines.push(format!("The manifest lists {} more placements.", self.placements.len() - MOST_PLACEMENTS));
        }
        if let Some([longitude, latitude, height]) = self.place {
            lines.push(format!(
                "Centre: longitude {longitude:.6}, latitude {latitude:.6}, {height:.1} m above the ellipsoid"
            ));
        }
        lines.extend(self.lattice_step.map(|step| format!("Lattice step: {} mm", figure(step * 1000.0))));

        let deviation = if self.errors.method == Method::Certified { "deviation m" } else { "estimate m" };
        let row = |(depth, level): (usize, &Level)| {
            let [deviation, p95, error] = [level.deviation, level.p95, level.geometric_error].map(figure);
            [
                depth.to_string(),
                level.tiles.to_string(),
                level.triangles.to_string(),
                bytes(level.bytes),
                deviation,
                p95,
                error,
            ]
        };
        let header = ["level", "tiles", "triangles", "bytes", deviation, "p95 m", "geometricError"];
        lines.push(format!("\n{}", output::table(header, levels.iter().enumerate().map(row))));
        if let Some(threshold) = one_pixel_screen_space_error {
            lines.push(format!(
                "\nAt maximumScreenSpaceError {threshold:.1}, the typical deviation is about one pixel."
            ));
        }
        lines.join("\n")
    }
}
