//! `truetile decimate`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{Outcome, output};
use crate::{
    Warning,
    deviation::{self, Deviation, Method, Metric, Settings, Surface},
    formats::{
        ReadOptions,
        export::{self, Format},
        source,
    },
    geometry::{Aabb, Mesh},
    georef::Units,
    lod::simplify::{Decimator, Effort, Goal},
};

/// Write a chain of ever coarser meshes, each with its certified deviation from the source
#[derive(clap::Args)]
#[command(after_help = "Examples:
  truetile decimate scan.ply -o lods
  truetile decimate scan.ply -o lods --max-error 0.01,0.05 --format glb")]
pub struct Args {
    /// A PLY, OBJ, STL, glTF or CityJSON file
    source: PathBuf,
    /// The folder for <stem>_lod1.ply onward
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The share of its triangles that each level passes to the next
    #[arg(long, default_value_t = 0.25, value_parser = ratio)]
    ratio: f64,
    /// The number of levels at that ratio
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    levels: u8,
    /// One level for each of these triangle counts
    #[arg(long, value_name = "N,...", value_delimiter = ',', conflicts_with_all = ["ratio", "levels", "max_error"],
        value_parser = count)]
    triangles: Vec<usize>,
    /// One level for each of these deviations, in metres, certified to meet it
    #[arg(long, value_name = "METRES,...", value_delimiter = ',', conflicts_with_all = ["ratio", "levels"],
        value_parser = distance)]
    max_error: Vec<f64>,
    /// The format of each level
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// How much time goes into lowering the deviation
    #[arg(long, value_enum, default_value_t)]
    effort: Effort,
    /// The unit of the source's vertices, which the levels keep
    #[arg(long, default_value = "m", ignore_case = true)]
    units: Units,
    /// Replace levels that are already there
    #[arg(long)]
    force: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn ratio(text: &str) -> Result<f64> {
    text.trim().parse().ok().filter(|&share| share > 0.0 && share < 1.0).context("expected a number between 0 and 1")
}

fn count(text: &str) -> Result<usize> {
    let is_count = |&count: &usize| count > 0 && !text.starts_with('0');
    text.trim().parse().ok().filter(is_count).context("expected a count above 0, with no thousands separator")
}

fn distance(text: &str) -> Result<f64> {
    let is_distance = |&metres: &f64| metres > 0.0 && metres.is_finite();
    text.trim().parse().ok().filter(is_distance).context("expected metres above 0, with a point for decimals")
}

#[derive(Serialize)]
struct Report {
    source_triangles: usize,
    levels: Vec<Level>,
    warnings: Vec<Warning>,
}

/// Lengths are in metres.
#[derive(Serialize)]
struct Level {
    path: PathBuf,
    triangles: usize,
    /// The larger upper bound.
    deviation: f64,
    to_source: deviation::Distance,
    from_source: deviation::Distance,
}

pub fn run(args: Args) -> Result<Outcome> {
    let paths = paths(&args)?;
    let loaded = source::load(&args.source, &ReadOptions { allow_missing_textures: true, ..ReadOptions::default() })?;
    let (mesh, mut warnings) = (&loaded.model.mesh, loaded.warnings);
    if loaded.model.materials.len() > 1 || loaded.model.is_textured() || !mesh.uvs.is_empty() {
        let message = "levels keep positions and vertex colours only; `truetile build` keeps materials and textures";
        warnings.push(Warning::new("materials-dropped", message));
    }
    output::warn(&warnings);
    let maker = Maker::new(mesh, loaded.declared.y_up, &args)
        .with_context(|| format!("{} has no triangles to simplify", args.source.display()))?;

    // Nothing is replaced until every level is whole.
    let cannot_write = || format!("cannot write to {}", args.output.display());
    fs::create_dir_all(&args.output).with_context(cannot_write)?;
    let staging = tempfile::tempdir_in(&args.output).with_context(cannot_write)?;
    let staged = |index: usize| staging.path().join(index.to_string());
    let mut levels = Vec::new();
    for (index, (goal, path)) in goals(&args, mesh.triangles.len()).into_iter().zip(paths).enumerate() {
        let (level, measured) = match goal {
            Goal::Triangles(_) => maker.level(goal)?,
            Goal::Distance(limit) => maker.within(limit)?,
        };
        export::write(&staged(index), args.format, &level)?;
        let measured = measured.scaled(args.units.metres());
        let (deviation, Deviation { to_source, from_source, .. }) = (measured.upper(Metric::TwoSided), measured);
        levels.push(Level { path, triangles: level.triangles.len(), deviation, to_source, from_source });
    }
    for (index, Level { path, .. }) in levels.iter().enumerate() {
        fs::rename(staged(index), path).with_context(|| format!("cannot write {}", path.display()))?;
    }

    let report = Report { source_triangles: mesh.triangles.len(), levels, warnings };
    if args.json { output::print_json(&report) } else { output::print(table(&args.source, &report)) }?;
    Ok(Outcome::Passed)
}

/// Where each level goes. Fails if one would replace a file unasked.
fn paths(args: &Args) -> Result<Vec<PathBuf>> {
    let listed = args.triangles.len() + args.max_error.len();
    let path = |level: usize| {
        let mut name = args.source.file_stem().unwrap_or_default().to_owned();
        name.push(format!("_lod{level}.{}", args.format.extension()));
        let path = args.output.join(name);
        ensure!(
            args.force || path.symlink_metadata().is_err(),
            "{} exists; pass --force to replace it",
            path.display()
        );
        Ok(path)
    };
    (1..=if listed > 0 { listed } else { args.levels.into() }).map(path).collect()
}

/// Finest first, with distances in the source's unit.
fn goals(args: &Args, source_triangles: usize) -> Vec<Goal> {
    let (mut counts, mut limits) = (args.triangles.clone(), args.max_error.clone());
    if counts.is_empty() && limits.is_empty() {
        let chain = std::iter::successors(Some(source_triangles as f64), |count| Some(count * args.ratio));
        counts = chain.skip(1).take(args.levels.into()).map(|count| count as usize).collect();
    }
    counts.sort_by(|a, b| b.cmp(a));
    limits.sort_by(f64::total_cmp);
    let distances = limits.into_iter().map(|metres| Goal::Distance(metres / args.units.metres()));
    counts.into_iter().map(Goal::Triangles).chain(distances).collect()
}

fn table(source: &Path, report: &Report) -> String {
    let first = [source.display().to_string(), report.source_triangles.to_string(), "".into(), "".into(), "".into()];
    let rows = report.levels.iter().map(|Level { path, triangles, to_source, from_source, .. }| {
        let [to, from, p95] =
            [to_source.upper, from_source.upper, to_source.p95.max(from_source.p95)].map(output::figure);
        [path.display().to_string(), triangles.to_string(), to, from, p95]
    });
    output::table(["mesh", "triangles", "to source (m)", "from source (m)", "p95 (m)"], [first].into_iter().chain(rows))
}

/// Makes levels from the source, never from one another, and measures them as they will be read back.
struct Maker<'a> {
    args: &'a Args,
    decimator: Decimator,
    source: Arc<Surface>,
    /// Distances below this are not told apart.
    floor: f64,
    is_single_precision: bool,
}

impl<'a> Maker<'a> {
    fn new(mesh: &Mesh, y_up: bool, args: &'a Args) -> Option<Self> {
        let (decimator, source) = rayon::join(|| Decimator::new(mesh, y_up), || Arc::new(Surface::new(mesh)));
        let floor = 1e-7 * Aabb::around(mesh.positions.iter().copied()).longest_side();
        let is_single_precision =
            mesh.positions.as_flattened().iter().all(|&c| f64::from(c as f32) == c && c.abs() < 4e7 * floor);
        Some(Self { args, decimator: decimator?, source, floor, is_single_precision })
    }

    fn level(&self, goal: Goal) -> Result<(Mesh, Deviation)> {
        let mut mesh = self.decimator.simplify(goal, self.args.effort);
        if self.is_single_precision {
            mesh.positions.as_flattened_mut().iter_mut().for_each(|c| *c = f64::from(*c as f32));
        }
        self.args.format.round(&mut mesh.positions);
        let floor = if let Goal::Distance(aim) = goal { self.floor.min(aim / 2.0) } else { self.floor };
        let measured =
            deviation::between(&Surface::new(&mesh), &self.source, &Settings::mesh(Method::Certified, floor))?;
        Ok((mesh, measured))
    }

    /// The smallest level found that is proven to be within `limit`.
    fn within(&self, limit: f64) -> Result<(Mesh, Deviation)> {
        const ATTEMPTS: u32 = 12;
        let (mut aim, mut best) = (limit / 1.5, None::<(Mesh, Deviation)>);
        for attempt in 0..ATTEMPTS {
            let (mesh, measured) = self.level(Goal::Distance(aim))?;
            let used = measured.upper(Metric::TwoSided) / limit;
            if used <= 1.0 && best.as_ref().is_none_or(|(best, _)| mesh.triangles.len() < best.triangles.len()) {
                best = Some((mesh, measured));
            }
            if let Some(level) = best.take_if(|_| attempt >= 2 || (0.8..=1.0).contains(&used)) {
                return Ok(level);
            }
            // Each failure aims lower by more, since the distance does not follow the aim closely.
            aim *= (0.92 / used).clamp(0.25, 1.5)
                * if used > 1.0 { 1.0 / (1.0 + 0.1 * f64::from(attempt * attempt)) } else { 1.0 };
        }
        let metres = limit * self.args.units.metres();
        bail!("--max-error {metres} is finer than the coordinates can be written; raise it, or check --units")
    }
}
