//! From a map's coordinates to WGS 84 longitude and latitude.
//!
//! Where a datum has several operations, each position takes the best one whose area holds it,
//! as in PROJ, or else the nearest. The choice depends on the position alone, so files that touch still touch.

use anyhow::{Context, Result, ensure};
use proj_core::{AreaOfUse, AxisOrder, Coord, CrsDef, GeographicCrsDef, SelectionOptions, Transform};

use super::crs::{MapCrs, is_like_wgs84};

/// WGS 84, then ETRS89, which is all that some European datums are tied to.
const TARGETS: [u32; 2] = [4326, 4258];

pub struct Projection {
    pub crs: MapCrs,
    /// Best first; never empty.
    operations: Vec<Operation>,
}

pub struct Operation {
    pub name: String,
    pub accuracy_metres: Option<f64>,
    area: Option<AreaOfUse>,
    transform: Transform,
}

/// A position in degrees, and how it was found.
pub struct Located<'a> {
    pub longitude: f64,
    pub latitude: f64,
    pub operation: &'a Operation,
}

impl Projection {
    pub fn new(crs: MapCrs) -> Result<Self> {
        let horizontal = crs.horizontal.clone().with_axis_order(AxisOrder::EastNorth);
        let registered = || TARGETS.iter().map(|&code| registered(&horizontal, code)).find(|found| !found.is_empty());
        let operations = if horizontal.datum().declares_shift() {
            let transform = proj_wkt::transform_from_crs_strings_horizontal(&crs.horizontal_text, "EPSG:4326")?;
            vec![Operation::everywhere("the definition's own shift to WGS 84", None, transform)]
        } else if let Some(operations) = registered() {
            operations
        } else {
            // EPSG ties CGCS2000, among others, to nothing. Any older datum could be hundreds of metres out.
            ensure!(
                is_like_wgs84(&horizontal),
                "no shift from the datum of {} to WGS 84 is known: give --crs a PROJ string with +towgs84",
                crs.name
            );
            let own_datum = CrsDef::Geographic(GeographicCrsDef::new(0, proj_core::datum::WGS84, ""));
            let relabelled = horizontal.with_datum(proj_core::datum::WGS84);
            let transform = Transform::from_crs_defs(&relabelled, &own_datum)?;
            vec![Operation::everywhere("datum taken as WGS 84", None, transform)]
        };
        Ok(Self { crs, operations })
    }

    pub fn locate(&self, x: f64, y: f64) -> Result<Located<'_>> {
        // Any operation finds the place well enough to choose by.
        let rough = self.operations[0].run(x, y)?;
        let gap = |index: &usize| self.operations[*index].degrees_outside(&rough);
        match (0..self.operations.len()).min_by(|a, b| gap(a).total_cmp(&gap(b))) {
            None | Some(0) => Ok(rough),
            Some(best) => self.operations[best].run(x, y),
        }
    }
}

/// The EPSG operations that need no grid file, best first.
fn registered(source: &CrsDef, target_code: u32) -> Vec<Operation> {
    let target = proj_core::lookup_epsg(target_code).expect("the targets are in the registry");
    let candidates = proj_core::operation_candidates_between(source, &target).unwrap_or_default();
    let mut ranked: Vec<(bool, Operation)> = Vec::new();
    for candidate in candidates.into_iter().filter(|candidate| !candidate.uses_grids && !candidate.deprecated) {
        let options = candidate.id.into_iter().fold(SelectionOptions::new(), SelectionOptions::with_operation);
        let Ok(transform) = Transform::from_crs_defs_with_selection_options(source, &target, options) else { continue };
        let accuracy_metres = candidate.accuracy.map(|accuracy| accuracy.meters);
        let superseded = candidate.id.and_then(proj_core::lookup_operation).is_some_and(|known| known.superseded);
        let operation = match candidate.id {
            Some(id) => {
                let name = format!("{}, EPSG:{}", candidate.name, id.0);
                Operation { name, accuracy_metres, area: candidate.area_of_use, transform }
            }
            None => Operation::everywhere("no datum shift", accuracy_metres, transform),
        };
        ranked.push((superseded, operation));
    }
    let rank = |(superseded, operation): &(bool, Operation)| {
        (*superseded, operation.accuracy_metres.unwrap_or(f64::MAX), operation.square_degrees())
    };
    ranked.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("the registry holds no NaN"));
    ranked.into_iter().map(|(_, operation)| operation).collect()
}

impl Operation {
    fn everywhere(name: &str, accuracy_metres: Option<f64>, transform: Transform) -> Self {
        Self { name: name.into(), accuracy_metres, area: None, transform }
    }

    fn run(&self, x: f64, y: f64) -> Result<Located<'_>> {
        let north_first = self.transform.source_crs().axis_order() == Some(AxisOrder::NorthEast);
        let converted = self.transform.convert(if north_first { (y, x) } else { (x, y) });
        let (longitude, latitude) = converted.with_context(|| format!("cannot reproject ({x}, {y})"))?;
        Ok(Located { longitude, latitude, operation: self })
    }

    /// Roughly how far a place lies from this operation's area; 0 inside it.
    pub fn degrees_outside(&self, &Located { longitude, latitude, .. }: &Located) -> f64 {
        let Some(area) = &self.area else { return 0.0 };
        let across = match area.contains_point(Coord::new(longitude, area.south)) {
            true => 0.0,
            false => (area.west - longitude).rem_euclid(360.0).min((longitude - area.east).rem_euclid(360.0)),
        };
        across + (area.south - latitude).max(latitude - area.north).max(0.0)
    }

    fn square_degrees(&self) -> f64 {
        let width = |area: &AreaOfUse| area.east - area.west + if area.east < area.west { 360.0 } else { 0.0 };
        self.area.as_ref().map_or(0.0, |area| width(area) * (area.north - area.south))
    }
}
