//! Decides how each source is placed: flags first, then what the file declares, then its sidecars.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::{
    Declared, Heights, LOCAL_CRS, LocalFrame, Placement, PlacementOptions, Summary, Up,
    crs::Crs,
    ellipsoid,
    frame::combine,
    geoid::Geoid,
    hints,
    patch::Ground,
    placement::{Affine, Axes, Route},
    projection::Projection,
    sidecar::Finder,
};
use crate::{
    Warning,
    geometry::{Aabb, Point},
};

/// Places any number of sources, from any thread, reading each folder, sidecar, CRS and grid once.
pub struct Placer {
    options: PlacementOptions,
    finder: Finder,
    systems: Mutex<FxHashMap<String, System>>,
    chosen_geoid: Option<Arc<Geoid>>,
    egm96: Arc<Geoid>,
}

/// A [`Crs`], ready for use.
#[derive(Clone)]
enum System {
    Local { metres_per_unit: f64 },
    Tangent { place: [f64; 3], heading: f64 },
    EarthCentred,
    Map(Arc<Projection>),
}

/// What flags, file and sidecar say between them.
#[derive(Default)]
struct Reference {
    /// The definition, and what gave it.
    crs: Option<(String, String)>,
    offset: Point,
    axes: Axes,
    files: Vec<PathBuf>,
    warnings: Vec<Warning>,
}

impl Placer {
    /// Fails on a bad `--crs` or `--heights`, before any source is read.
    pub fn new(options: &PlacementOptions) -> Result<Self> {
        let placer = Self {
            options: options.clone(),
            finder: Finder::default(),
            systems: Mutex::default(),
            chosen_geoid: options.heights.as_ref().map(Geoid::open).transpose()?.map(Arc::new),
            egm96: Arc::new(Geoid::open(&Heights::Egm96)?),
        };
        options.crs.as_ref().map(|crs| placer.system(crs)).transpose().context("--crs")?;
        Ok(placer)
    }

    /// `bounds` holds the source's vertices as they were read.
    pub fn place(&self, source: &Path, declared: &Declared, bounds: &Aabb) -> Result<Placement> {
        let placement = self.reference(source, declared, bounds).and_then(|found| self.placement(found, bounds));
        placement.with_context(|| format!("cannot place {}", source.display()))
    }

    fn reference(&self, source: &Path, declared: &Declared, bounds: &Aabb) -> Result<Reference> {
        let options = &self.options;
        // OpenDroneMap keeps a map offset in CESIUM_RTC, with no height, and leaves its glTF Z up.
        let is_map_offset = declared.rtc_centre.is_some_and(|[x, y, z]| z == 0.0 && [x, y] != [0.0; 2]);
        let y_up = options.up.map_or(declared.y_up && !is_map_offset, |up| up == Up::Y);
        let axes = Axes { y_up, north_first: options.north_first };
        let mut found = Reference { axes, ..Reference::default() };
        if options.anchor.is_some() {
            return Ok(Reference { offset: options.offset.unwrap_or_default(), ..found });
        }
        let named = |crs: &str, by: &str| (crs.to_owned(), by.to_owned());
        let is_earth_centred = !is_map_offset && declared.rtc_centre.is_some_and(ellipsoid::is_near_surface);
        let own_crs = declared.crs.as_deref().or(is_earth_centred.then_some("EPSG:4978"));
        found.crs = options.crs.as_deref().map(|crs| named(crs, "--crs")).or(own_crs.map(|crs| named(crs, "the file")));
        let mut offset = options.offset.or(declared.rtc_centre);

        let is_local = options.crs.as_deref().is_some_and(|crs| crs.eq_ignore_ascii_case(LOCAL_CRS));
        let is_settled = own_crs.is_some() || is_local || (found.crs.is_some() && offset.is_some());
        if let Some(sidecar) = if is_settled { None } else { self.finder.find(source)? } {
            found.crs = found.crs.or(sidecar.crs.as_deref().map(|crs| named(crs, &sidecar.name)));
            found.files.clone_from(&sidecar.files);
            if offset.is_none() && hints::includes_offset(&moved(bounds, |point| axes.upright(point)), sidecar.offset) {
                let message =
                    format!("the coordinates already include the offset in {}: it was not added", sidecar.name);
                found.warnings.push(Warning::new("offset-already-applied", message));
            } else {
                offset = offset.or(Some(sidecar.offset));
            }
        }
        Ok(Reference { offset: offset.unwrap_or_default(), ..found })
    }

    fn system(&self, text: &str) -> Result<System> {
        let mut systems = self.systems.lock().expect("no holder of the lock panics");
        if let Some(system) = systems.get(text) {
            return Ok(system.clone());
        }
        let system = match Crs::parse(text)? {
            Crs::Local { metres_per_unit } => System::Local { metres_per_unit },
            Crs::Tangent { longitude, latitude } => System::Tangent { place: [longitude, latitude, 0.0], heading: 0.0 },
            Crs::EarthCentred => System::EarthCentred,
            Crs::Map(crs) => System::Map(Arc::new(Projection::new(*crs)?)),
        };
        systems.insert(text.into(), system.clone());
        Ok(system)
    }

    fn placement(&self, reference: Reference, bounds: &Aabb) -> Result<Placement> {
        let Reference { crs, offset, mut axes, mut files, mut warnings } = reference;
        let (system, named_by) = match (self.options.anchor, crs) {
            (Some(place), _) => {
                (System::Tangent { place, heading: self.options.heading.unwrap_or(0.0) }, Some("--anchor".into()))
            }
            (None, Some((text, by))) => {
                let system = self.system(&text).with_context(|| format!("{by} names a CRS that --crs must replace"))?;
                (system, Some(by))
            }
            (None, None) => (System::Local { metres_per_unit: 1.0 }, None),
        };
        if matches!(&system, System::Map(projection) if projection.crs.metres_per_unit().is_none()) {
            // Exports from CityGML keep EPSG's order, which shows wherever the second number is no latitude.
            let [first, second, _] = axes.upright(bounds.centre());
            axes.north_first |= offset == [0.0; 3] && first.abs() <= 90.0 && (90.0..=180.0).contains(&second.abs());
        }
        let (affine, metres_per_unit) = self.affine(&system, axes, offset);
        let up = if axes.y_up { Up::Y } else { Up::Z };
        let mut summary = Summary {
            crs: None,
            named_by,
            up,
            north_first: axes.north_first,
            metres_per_unit,
            offset,
            operation: None,
            accuracy: None,
            heights: None,
        };
        // An empty file among many has nothing to check, and lies wherever its offset does.
        let bounds = (!bounds.is_empty()).then(|| moved(bounds, |point| affine.apply(point)));
        let route = match system {
            System::Local { .. } => {
                if self.options.crs.is_none() {
                    warnings.extend(bounds.as_ref().and_then(hints::unplaced));
                }
                Route::Local
            }
            System::EarthCentred => {
                bounds.as_ref().map(hints::check_earth_centred).transpose()?;
                summary.crs = Some("EPSG:4978 (Earth-centred)".into());
                Route::EarthCentred
            }
            System::Tangent { place, heading } => {
                warnings.extend(bounds.as_ref().filter(|_| self.options.anchor.is_some()).and_then(hints::anchored));
                let [longitude, latitude, height] = place;
                summary.crs = Some(format!("east-north-up at {longitude}, {latitude}, {height}, heading {heading}"));
                Route::Tangent(tangent_frame(place, heading, &self.geoid(None, &mut summary))?)
            }
            System::Map(projection) => {
                if let Some(bounds) = &bounds {
                    let (centre, warning) = hints::check_map(bounds, &projection)?;
                    summary.operation = Some(centre.operation.name.clone());
                    summary.accuracy = centre.operation.accuracy_metres;
                    warnings.extend(warning);
                }
                summary.crs = Some(projection.crs.name.clone());
                let geoid = self.geoid(projection.crs.vertical.as_ref().map(|v| v.above_sea_level), &mut summary);
                Route::Map(Ground { projection, geoid })
            }
        };
        if self.options.heights.is_some() && summary.heights.is_none() {
            let message = "--heights has no effect on a source that is local or Earth-centred";
            warnings.push(Warning::new("heights-unused", message));
        }
        if let Some(Heights::Grid(path)) = &self.options.heights {
            files.push(path.clone());
        }
        Ok(Placement { affine, route, summary, files, warnings })
    }

    /// Gives x and y in a map's own unit and everything else in metres. Also returns the vertices' unit.
    fn affine(&self, system: &System, axes: Axes, offset: Point) -> (Affine, f64) {
        let given = self.options.units.map(|units| units.metres());
        if let System::Map(projection) = system {
            let (map_unit, height_unit) = (projection.crs.metres_per_unit(), projection.crs.metres_per_height_unit());
            let across = given.zip(map_unit).map_or(1.0, |(given, map_unit)| given / map_unit);
            let scale = [across, across, given.unwrap_or(height_unit)];
            let offset = [offset[0], offset[1], offset[2] * height_unit];
            return (Affine { axes, scale, offset }, given.or(map_unit).unwrap_or(height_unit));
        }
        let own = if let System::Local { metres_per_unit } = system { *metres_per_unit } else { 1.0 };
        let unit = given.unwrap_or(own);
        (Affine { axes, scale: [unit; 3], offset: offset.map(|along| along * own) }, unit)
    }

    /// Also notes the choice in `summary`.
    fn geoid(&self, crs_is_above_sea_level: Option<bool>, summary: &mut Summary) -> Arc<Geoid> {
        let (geoid, reason) = match (&self.chosen_geoid, crs_is_above_sea_level) {
            (Some(chosen), _) => (chosen.clone(), "as --heights says"),
            (None, Some(true)) => (self.egm96.clone(), "as the CRS says"),
            (None, Some(false)) => (Arc::new(Geoid::Ellipsoid), "as the CRS says"),
            (None, None) => (Arc::new(Geoid::Ellipsoid), "assumed (give --heights egm96 if they are above sea level)"),
        };
        summary.heights = Some(format!("{}, {reason}", geoid.describe()));
        geoid
    }
}

fn moved(bounds: &Aabb, convert: impl Fn(Point) -> Point) -> Aabb {
    Aabb::around([bounds.min, bounds.max].map(convert))
}

/// `heading` is in degrees, clockwise from north.
fn tangent_frame([longitude, latitude, height]: [f64; 3], heading: f64, geoid: &Geoid) -> Result<LocalFrame> {
    let height = height + geoid.height(longitude, latitude)?;
    let (longitude, latitude) = (longitude.to_radians(), latitude.to_radians());
    let (sin, cos) = libm::sincos(heading.to_radians());
    let level = ellipsoid::east_north_up(longitude, latitude);
    let axes = [[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]].map(|axis| combine(&level, axis));
    Ok(LocalFrame { origin: ellipsoid::to_ecef([longitude, latitude, height]), axes, on_earth: true })
}
