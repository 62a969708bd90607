//! `truetile measure`.

mod heat_map;
mod report;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use self::report::{Measured, Report, Screen};
use super::{Outcome, output};
use crate::{
    Warning,
    deviation::{self, Method, Metric, Settings, Surface},
    formats::{ReadOptions, export, source},
    geometry::{Aabb, Mesh, Point, triangle},
    georef::{Units, Up},
    tileset::DEFAULT_THRESHOLD,
};

/// Distances below this share of the source's diagonal are not told apart. Single precision resolves about as much.
const FLOOR: f64 = 1e-7;

/// Measure how far simplified meshes deviate from their source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  truetile measure scan.ply scan_lod1.ply scan_lod2.ply --max 0.05")]
pub struct Args {
    /// The full-detail mesh: PLY, OBJ, STL, glTF or CityJSON
    source: PathBuf,
    /// Its simplified meshes, finest first
    #[arg(required = true)]
    simplified: Vec<PathBuf>,
    /// Exit 1 unless every deviation is at most this
    #[arg(long, value_name = "METRES", value_parser = not_negative)]
    max: Option<f64>,
    /// Which distances make up the deviation
    #[arg(long, value_enum, default_value_t)]
    metric: Metric,
    /// How distances are found
    #[arg(long, value_enum, default_value_t)]
    method: Method,
    /// The axis that points up in every file [default: y for glTF, otherwise z, where that makes them fit]
    #[arg(long, ignore_case = true)]
    up: Option<Up>,
    /// The unit of the vertices
    #[arg(long, ignore_case = true, default_value = "m")]
    units: Units,
    /// Viewing distances at which to give the error in pixels [default: 1, 10 and 100 times the source's radius]
    #[arg(long, value_name = "METRES", value_delimiter = ',', value_parser = positive)]
    distance: Vec<f64>,
    /// The vertical field of view
    #[arg(long, value_name = "DEGREES", default_value_t = 60.0, value_parser = angle)]
    fov: f64,
    /// The error above which a client refines: its maximumScreenSpaceError
    #[arg(long, value_name = "PIXELS", default_value_t = DEFAULT_THRESHOLD, value_parser = positive)]
    max_sse: f64,
    /// Write the source coloured by its distance to the simplified mesh, as PLY, OBJ or GLB; with several, each gets
    /// its number before the extension
    #[arg(long, value_name = "FILE")]
    heat_map: Option<PathBuf>,
    /// Replace heat maps that exist
    #[arg(long, requires = "heat_map")]
    force: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let heat_maps = heat_map_files(&args)?;
    let (source, first) = rayon::join(|| File::load(&args.source), || File::load(&args.simplified[0]));
    let (source, mut first) = (source?, Some(first?));
    let (metres, bounds, y_up) =
        (args.units.metres(), Aabb::around(source.mesh.positions.iter().copied()), source.y_up);
    let screen = Screen::new(&args, bounds.diagonal() * metres / 2.0);
    // A gate under the floor would fail meshes that are exact.
    let floor = f64::min(FLOOR * bounds.diagonal(), args.max.map_or(f64::INFINITY, |max| max / metres));
    let settings = Settings::mesh(args.method, floor);
    let mut warnings = source.warnings;
    let mut prepare = |path: &Path| -> Result<Surface> {
        let mut file = first.take().map_or_else(|| File::load(path), Ok)?;
        if args.up.is_none() && file.y_up != y_up {
            file.turn_to_fit(path, &bounds);
        }
        warnings.append(&mut file.warnings);
        Ok(Surface::new(&file.mesh))
    };
    let (source, drawn) = rayon::join(move || Arc::new(Surface::new(&source.mesh)), || prepare(&args.simplified[0]));
    let mut ready = Some(drawn);

    let mut results: Vec<Measured> = Vec::new();
    for (index, path) in args.simplified.iter().enumerate() {
        let surface = ready.take().unwrap_or_else(|| prepare(path))?;
        let found = deviation::between(&surface, &source, &settings).with_context(|| path.display().to_string())?;
        if let Some((file, format)) = heat_maps.get(index) {
            export::write(file, *format, &heat_map::colour(&source, &surface, found.from_source.upper))?;
        }
        results.push(Measured::new(path, surface.triangles(), found, &args, &screen, results.last()));
    }
    let report = Report::new(&args, source.triangles(), results, warnings);
    if args.json {
        output::print_json(&report)?;
    } else {
        output::warn(&report.warnings);
        output::print(&report)?;
    }
    Ok(if report.passed { Outcome::Passed } else { Outcome::FailedGate })
}

struct File {
    mesh: Mesh,
    y_up: bool,
    warnings: Vec<Warning>,
}

impl File {
    fn load(path: &Path) -> Result<Self> {
        let loaded = source::load(path, &ReadOptions { geometry_only: true, ..ReadOptions::default() })?;
        let Mesh { mut positions, triangles, .. } = loaded.model.mesh;
        ensure!(!triangles.is_empty(), "{}: it has no triangles, and only surfaces can be measured", path.display());
        if let Some([x, y, z]) = loaded.declared.rtc_centre {
            let centre = if loaded.declared.y_up { [x, z, -y] } else { [x, y, z] };
            positions.iter_mut().for_each(|position| *position = triangle::add(*position, centre));
        }
        Ok(Self { mesh: Mesh::new(positions, triangles), y_up: loaded.declared.y_up, warnings: loaded.warnings })
    }

    /// Turns the mesh to the other up axis, unless it fits `source` better as it is: some converters between glTF and
    /// other formats turn a mesh, and some do not.
    fn turn_to_fit(&mut self, path: &Path, source: &Aabb) {
        let turn = |[x, y, z]: Point| if self.y_up { [x, -z, y] } else { [x, z, -y] };
        let misfit = |own: Aabb| {
            triangle::distance_squared(own.min, source.min) + triangle::distance_squared(own.max, source.max)
        };
        let own = Aabb::around(self.mesh.positions.iter().copied());
        if misfit(own) < misfit(Aabb::around([turn(own.min), turn(own.max)])) {
            let message = format!("{}: taken to have the source's up axis, as it fits better so", path.display());
            self.warnings.push(Warning::new("same-up-axis", message));
        } else {
            self.mesh.positions.iter_mut().for_each(|position| *position = turn(*position));
        }
    }
}

/// One for each simplified mesh, or none. Checked first, so that a mistake costs no measurement and no file.
fn heat_map_files(args: &Args) -> Result<Vec<(PathBuf, export::Format)>> {
    let Some(path) = &args.heat_map else { return Ok(Vec::new()) };
    let format = export::Format::of(path)
        .with_context(|| format!("{}: a heat map's name must end in .ply, .obj or .glb", path.display()))?;
    let inputs: Vec<PathBuf> =
        args.simplified.iter().chain([&args.source]).flat_map(|input| input.canonicalize()).collect();
    let file = |number: usize| {
        let numbered = || path.with_extension(format!("{number}.{}", format.extension()));
        let file = if args.simplified.len() == 1 { path.clone() } else { numbered() };
        if let Ok(existing) = file.canonicalize() {
            ensure!(
                !inputs.contains(&existing),
                "{}: this is an input; give the heat map another name",
                file.display()
            );
            ensure!(args.force, "{}: it exists; pass --force to replace it", file.display());
        }
        Ok((file, format))
    };
    (1..=args.simplified.len()).map(file).collect()
}

fn not_negative(text: &str) -> Result<f64> {
    let number: f64 = text.trim().parse()?;
    ensure!(number.is_finite() && number >= 0.0, "expected a number that is not negative");
    Ok(number)
}

fn positive(text: &str) -> Result<f64> {
    not_negative(text).ok().filter(|&number| number > 0.0).context("expected a number above 0")
}

fn angle(text: &str) -> Result<f64> {
    positive(text).ok().filter(|&degrees| degrees < 180.0).context("expected degrees between 0 and 180")
}
