//! `truetile rebuild`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::{
    Outcome, output,
    tiling::{Destination, ResourceArgs},
};
use crate::{
    Warning,
    build::{
        files::{self, SourceRoot},
        manifest::{self, Generator, Manifest},
        publish::Output,
        rebuild::{self, Change, Kind},
    },
};

/// Reproduce a tileset from its manifest and verify it, or bring it up to date
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  truetile rebuild tiles/manifest.json -o again\n  \
                        truetile rebuild tiles/manifest.json -o tiles --update --work cache")]
pub struct Args {
    /// A manifest.json, or the folder or .3tz that holds it
    manifest: PathBuf,
    #[command(flatten)]
    destination: Destination,
    /// Take changed, added and removed sources, and keep every file that they do not touch
    #[arg(long)]
    update: bool,
    /// With --update, a further source
    #[arg(long, value_name = "SOURCE", requires = "update")]
    add: Vec<PathBuf>,
    /// Where the manifest's source_root is now
    #[arg(long, value_name = "DIR")]
    sources: Option<PathBuf>,
    #[command(flatten)]
    resources: ResourceArgs,
}

#[derive(Serialize)]
struct Report {
    /// Whether the output was written.
    published: bool,
    sources: Vec<Change>,
    outputs: Vec<Change>,
    /// The first tiles, from the root down, whose content or error differs.
    tiles: Vec<String>,
    unchanged_outputs: usize,
    recorded_generator: Generator,
    generator: Generator,
    warnings: Vec<Warning>,
}

/// How many names a list shows in text.
const MOST_SHOWN: usize = 10;

pub fn run(args: Args) -> Result<Outcome> {
    let location = files::resolved(&args.manifest)?;
    let recorded = Manifest::open(&args.manifest)?;
    let default_root = manifest::folder_of(&location).join(&recorded.source_root);
    let root = SourceRoot::at(args.sources.as_ref().unwrap_or(&default_root))?;
    let destination = files::resolved(&args.destination.output)?;
    let is_in_place = args.update && (location == destination || location == destination.join(manifest::FILE_NAME));
    let output = Output::open(&destination, args.destination.force || is_in_place)?;

    let mut report = Report::new(&recorded);
    if !args.update {
        report.sources = rebuild::changed_sources(&recorded, &root)?;
    }
    if report.sources.is_empty() {
        let resources = args.resources.resources();
        let mut staged = if args.update {
            rebuild::update(&recorded, &args.add, &root, &output, &resources)
        } else {
            rebuild::reproduce(&recorded, &root, &output, &resources)
        }?;
        report.compare(&recorded, &staged.manifest);
        report.warnings = staged.warnings;
        if args.update && resources.work.is_none() {
            let message =
                "every tile was made again; give the build and its updates one --work DIR to redo only what changed";
            report.warnings.push(Warning::new("no-work-folder", message));
        }
        report.published = args.update || (report.sources.is_empty() && report.outputs.is_empty());
        if report.published {
            output.publish(&mut staged.manifest, &root)?;
        }
    }

    output::warn(&report.warnings);
    if args.destination.json { output::print_json(&report) } else { output::print(report.text(&args, &root)) }?;
    Ok(if report.published { Outcome::Passed } else { Outcome::FailedGate })
}

impl Report {
    fn new(recorded: &Manifest) -> Self {
        Self {
            published: false,
            sources: Vec::new(),
            outputs: Vec::new(),
            tiles: Vec::new(),
            unchanged_outputs: 0,
            recorded_generator: recorded.generator.clone(),
            generator: Generator::current(),
            warnings: Vec::new(),
        }
    }

    fn compare(&mut self, recorded: &Manifest, made: &Manifest) {
        self.sources = rebuild::changes(&recorded.sources, &made.sources);
        self.outputs = rebuild::changes(&recorded.outputs, &made.outputs);
        self.unchanged_outputs =
            made.outputs.len() - self.outputs.iter().filter(|file| file.change != Kind::Removed).count();
        let pairs = recorded.tiles.iter().zip(&made.tiles);
        let differing = pairs.filter(|(a, b)| (&a.uri, a.geometric_error) != (&b.uri, b.geometric_error));
        self.tiles = differing.map(|(tile, _)| tile.tile.clone()).take(MOST_SHOWN).collect();
    }

    fn text(&self, args: &Args, root: &SourceRoot) -> String {
        let (destination, kept) = (args.destination.output.display(), self.unchanged_outputs);
        let written = self.outputs.iter().filter(|file| file.change != Kind::Removed).count();
        match (self.published, args.update) {
            (true, true) => {
                format!("{}Updated {destination}: {written} files written, {kept} kept.", listed(&self.sources))
            }
            (true, false) => format!("Rebuilt {destination}: all {kept} files match the manifest."),
            _ if !self.sources.is_empty() => format!(
                "{}These sources in {} differ from the manifest, so nothing was written.\n\
                 Pass --update to take the changes, or --sources DIR if the files have moved.",
                listed(&self.sources),
                root.path().display()
            ),
            _ => format!(
                "{}The output differs from the manifest, so nothing was written.\n{}{}",
                listed(&self.outputs),
                if self.tiles.is_empty() {
                    String::new()
                } else {
                    format!("First tiles that differ: {}\n", self.tiles.join(", "))
                },
                self.cause()
            ),
        }
    }

    fn cause(&self) -> String {
        let name = |by: &Generator| format!("{} {} on {}", by.name, by.version, by.platform);
        let (recorded, current) = (name(&self.recorded_generator), name(&self.generator));
        if recorded == current {
            return format!(
                "Both are by {current}: the manifest was edited, or the two programs were compiled differently."
            );
        }
        format!("The manifest is by {recorded}, and this is {current}. Use that version, or pass --update.")
    }
}

fn listed(changes: &[Change]) -> String {
    let line = |Change { path, change }: &Change| format!("{}: {path}\n", format!("{change:?}").to_lowercase());
    let rest = changes.len().checked_sub(MOST_SHOWN).filter(|&rest| rest > 0).map(|rest| format!("and {rest} more\n"));
    changes.iter().take(MOST_SHOWN).map(line).chain(rest).collect()
}
