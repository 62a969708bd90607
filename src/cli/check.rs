//! `truetile check`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use clap::ValueEnum;

use super::{Outcome, output, tiling::ResourceArgs};
use crate::{
    Memory,
    check::{self, Budgets, Code, Deep, Options, Severity, render},
    deviation::Metric,
    tileset::Tileset,
};

/// Find what makes a tileset stream wrongly; exits 1 on any error
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  truetile check tiles\n  \
                        truetile check tiles --deep --deny warnings --format sarif > tiles.sarif")]
pub struct Args {
    /// A tileset's JSON file, its folder, a .3tz, or an http(s) URL
    tileset: PathBuf,
    /// Decode the content: measure errors and volumes against it, and verify the manifest's hashes
    #[arg(long)]
    deep: bool,
    /// Leave out findings with these codes
    #[arg(long, value_name = "CODE", value_enum, value_delimiter = ',', hide_possible_values = true)]
    allow: Vec<Code>,
    /// Count findings with these codes as errors; "warnings" stands for all
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = denied)]
    deny: Vec<Denied>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// List every finding as text, not only the first few of each code
    #[arg(long)]
    all: bool,
    /// The most stored bytes in any one tile, such as 2MB
    #[arg(long, value_name = "SIZE", help_heading = "Budgets")]
    max_tile_bytes: Option<ByteSize>,
    /// The most triangles in any one tile
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_triangles: Option<u64>,
    /// The longest side of any texture, in texels
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_texture_size: Option<u32>,
    /// Which distances an error must cover [default: what the tileset records, or else two-sided]
    #[arg(long, value_enum, requires = "deep", help_heading = "With --deep")]
    metric: Option<Metric>,
    /// The ceiling on resident memory, such as 2GiB [default: half of the machine's or the cgroup's]
    #[arg(long, value_name = "SIZE", help_heading = "With --deep")]
    memory: Option<Memory>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, for test reports
    Junit,
}

#[derive(Clone)]
struct Denied(Vec<Code>);

/// How many findings of one code the text shows without `--all`.
const MOST_SHOWN: usize = 5;

fn denied(word: &str) -> Result<Denied> {
    let all = || Code::value_variants().iter().copied();
    let names = |code: &Code| word == code.to_string() || (word == "warnings" && code.severity() == Severity::Warning);
    let codes = Some(all().filter(names).collect::<Vec<_>>()).filter(|codes| !codes.is_empty());
    let known = || all().map(|code| code.to_string()).collect::<Vec<_>>().join(", ");
    codes.map(Denied).ok_or_else(|| anyhow!("expected warnings, {}", known()))
}

pub fn run(args: Args) -> Result<Outcome> {
    let tileset = Tileset::open(&args.tileset)?;
    let report = check::run(&tileset, &args.options())?;
    match if args.json { Format::Json } else { args.format } {
        Format::Text => output::print(render::text(&report, if args.all { usize::MAX } else { MOST_SHOWN })),
        Format::Json => output::print_json(&report),
        Format::Sarif => output::print_json(&render::sarif(&report, &tileset, &args.tileset)),
        Format::Junit => output::print(render::junit(&report, &Tileset::name(&args.tileset))),
    }?;
    // The process is about to end, and freeing a large tree tile by tile is slow.
    std::mem::forget(tileset);
    Ok(if report.passed { Outcome::Passed } else { Outcome::FailedGate })
}

impl Args {
    fn options(&self) -> Options {
        let deep = || {
            let resources = ResourceArgs { memory: self.memory, work: None }.resources();
            Deep {
                metric: self.metric,
                memory: resources.memory,
                progress: resources.progress.with_message("checking"),
            }
        };
        Options {
            deep: self.deep.then(deep),
            budgets: Budgets {
                stored_bytes: self.max_tile_bytes.map(|size| size.as_u64()),
                triangles: self.max_triangles,
                texture_side: self.max_texture_size,
            },
            allow: self.allow.clone(),
            deny: self.deny.iter().flat_map(|denied| denied.0.clone()).collect(),
        }
    }
}
