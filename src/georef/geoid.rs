//! The surface that heights are measured from, as its height above the ellipsoid.

use std::{fs, path::Path, sync::Mutex};

use anyhow::{Context, Result, bail};
use proj_core::{GridDefinition, GridFormat, GridHandle, GridId, GridInterpolation};
use rustc_hash::FxHashMap;

use super::Heights;

/// The spacing of the published EGM96 grid, so that we interpolate between the same nodes as PROJ.
const EGM96_STEP_DEGREES: f64 = 0.25;

pub enum Geoid {
    Ellipsoid,
    /// The nodes met so far: each costs a sum over 65,000 harmonics.
    Egm96(Mutex<FxHashMap<[i32; 2], f64>>),
    Grid(Box<GridHandle>),
}

impl Geoid {
    pub fn open(heights: &Heights) -> Result<Self> {
        match heights {
            Heights::Ellipsoid => Ok(Self::Ellipsoid),
            Heights::Egm96 => Ok(Self::Egm96(Mutex::default())),
            Heights::Grid(path) => read_grid(path).with_context(|| format!("--heights {}", path.display())),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Ellipsoid => "above the ellipsoid".into(),
            Self::Egm96(_) => "above sea level (EGM96)".into(),
            Self::Grid(grid) => format!("above sea level ({})", grid.definition().name),
        }
    }

    /// In metres, at a place in degrees.
    pub fn height(&self, longitude: f64, latitude: f64) -> Result<f64> {
        match self {
            Self::Ellipsoid => Ok(0.0),
            Self::Egm96(nodes) => {
                let (x, y) = (longitude / EGM96_STEP_DEGREES, latitude / EGM96_STEP_DEGREES);
                let (column, row) = (x.floor(), y.floor());
                let mut nodes = nodes.lock().expect("no holder of the lock panics");
                let mut node = |east: i32, north: i32| {
                    *nodes.entry([column as i32 + east, row as i32 + north]).or_insert_with_key(egm96_node)
                };
                let mut along = |north| node(0, north) + (x - column) * (node(1, north) - node(0, north));
                let (south, north) = (along(0), along(1));
                Ok(south + (y - row) * (north - south))
            }
            Self::Grid(grid) => {
                let sample = grid.sample_vertical_offset_meters(longitude.to_radians(), latitude.to_radians()).ok();
                sample.map(|sample| sample.offset_meters).with_context(|| {
                    let name = &grid.definition().name;
                    format!("{name} has no height at longitude {longitude:.5}, latitude {latitude:.5}")
                })
            }
        }
    }
}

/// Rounded to 0.1 mm, which hides the differences between systems' maths libraries.
fn egm96_node(node: &[i32; 2]) -> f64 {
    let [longitude, latitude] = node.map(|steps| f64::from(steps) * EGM96_STEP_DEGREES);
    (egm96::egm96_compute_altitude_offset(latitude, longitude) * 1e4).round() / 1e4
}

fn read_grid(path: &Path) -> Result<Geoid> {
    let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("gtx") => GridFormat::Gtx,
        Some("tif" | "tiff") => GridFormat::GeoTiff,
        _ => bail!("expected ellipsoid, egm96, or a geoid grid as .gtx or .tif"),
    };
    let definition = GridDefinition {
        id: GridId(0),
        name: path.file_name().unwrap_or_default().to_string_lossy().into(),
        format,
        interpolation: GridInterpolation::Bilinear,
        area_of_use: None,
        resource_names: Default::default(),
    };
    Ok(Geoid::Grid(Box::new(GridHandle::from_bytes(definition, &fs::read(path)?)?)))
}
