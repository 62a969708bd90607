//! Camera paths from CSV or JSON, in the tileset's frame, in degrees or in any CRS. docs/stream.md has the format.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{Route, aimed, check_reach, table};
use crate::{
    geometry::{Aabb, Point},
    georef::{Declared, Heights, Placement, PlacementOptions, Placer},
    stream::{
        camera::{Pose, Vector},
        check_version, read_text,
        scene::Site,
    },
};

pub const FORMAT: &str = "truetile-path";
pub const VERSION: u32 = 1;
const GEOGRAPHIC: &str = "EPSG:4979";

#[derive(Clone, Debug, Default)]
pub struct PathOptions {
    /// Overrides the file's own.
    pub crs: Option<String>,
    pub heights: Option<Heights>,
}

/// One pose as a file gives it. Angles are in degrees.
#[derive(Debug, Deserialize)]
pub struct Key {
    #[serde(alias = "t")]
    pub time: Option<f64>,
    pub position: Option<Point>,
    #[serde(alias = "lon", alias = "lng")]
    pub longitude: Option<f64>,
    #[serde(alias = "lat")]
    pub latitude: Option<f64>,
    #[serde(alias = "alt", alias = "altitude")]
    pub height: Option<f64>,
    pub direction: Option<Point>,
    pub up: Option<Point>,
    pub target: Option<Point>,
    pub heading: Option<f64>,
    pub pitch: Option<f64>,
    pub roll: Option<f64>,
}

#[derive(Default, Deserialize)]
struct Document {
    format: Option<String>,
    version: Option<f64>,
    crs: Option<String>,
    #[serde(default)]
    poses: Vec<Key>,
}

impl Route {
    pub fn read(path: &Path, site: &Site, options: &PathOptions) -> Result<Self> {
        parse(path, &read_text(path)?, site, options).with_context(|| format!("cannot fly {}", path.display()))
    }
}

fn parse(path: &Path, text: &str, site: &Site, options: &PathOptions) -> Result<Route> {
    let is_named_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let (crs, keys) = match text.trim_start().chars().next() {
        Some('[') => from_json(Document { poses: serde_json::from_str(text)?, ..Document::default() })?,
        first if first == Some('{') || is_named_json => from_json(serde_json::from_str(text)?)?,
        _ => (None, table::read(text)?),
    };
    ensure!(!keys.is_empty(), "it holds no poses");
    let is_geographic = keys[0].1.position.is_none();
    let given = each(&keys, |_, key| key.given_position(is_geographic))?;
    let crs = options.crs.clone().or(crs).or(is_geographic.then(|| GEOGRAPHIC.into()));
    ensure!(crs.is_some() || options.heights.is_none(), "--heights needs --path-crs, or longitude and latitude");
    let is_converted = crs.as_ref().is_some_and(|crs| !crs.eq_ignore_ascii_case("EPSG:4978"));
    let placement = crs.map(|crs| placement(path, crs, options, &given)).transpose()?;
    let place = |point| placement.as_ref().map_or(Ok(point), |placement| placement.to_world(point)).map(Vector::from);
    let positions = each(&keys, |index, _| place(given[index]))?;
    check_reach(site, &positions).map_err(|error| match placement {
        Some(_) => error,
        None if site.frame.on_earth => anyhow::anyhow!("{error}. Name their system with --path-crs"),
        None => error,
    })?;

    let mut previous = (f64::NEG_INFINITY, None);
    let poses = each(&keys, |index, key| {
        ensure!(key.time.is_some() == keys[0].1.time.is_some(), "give a time for every pose or for none");
        let time = key.time.unwrap_or(index as f64);
        ensure!(time > previous.0, "the time {time} is not after {}", previous.0);
        let (position, axes) = (positions[index], site.axes_at(positions[index]));
        // Vectors beside map coordinates are east, north and up.
        let turn =
            |[x, y, z]: Point| if is_converted { axes[0] * x + axes[1] * y + axes[2] * z } else { [x, y, z].into() };
        let direction = key.target.map(place).transpose()?.map(|target| target - position).or(key.direction.map(turn));
        let pose = match direction {
            Some(direction) => Pose::new(position, direction, key.up.map_or_else(|| upright(direction, axes), turn))?,
            None => {
                let step = positions.get(index + 1).map(|next| next - position).filter(|step| step.norm() > 0.0);
                let travel = step.or(previous.1).unwrap_or(site.centre() - position);
                previous.1 = Some(travel);
                key.by_angles(position, axes, travel)
            }
        };
        previous.0 = time;
        Ok((time, pose))
    })?;
    Route::new(poses)
}

type Keys = Vec<(String, Key)>;

fn from_json(document: Document) -> Result<(Option<String>, Keys)> {
    if let Some(other) = document.format.filter(|format| format != FORMAT) {
        bail!("it is a {other:?} file and not a camera path");
    }
    check_version(document.version.unwrap_or(1.0), VERSION)?;
    Ok((document.crs, (1..).zip(document.poses).map(|(number, key)| (format!("pose {number}"), key)).collect()))
}

fn each<T>(keys: &Keys, mut convert: impl FnMut(usize, &Key) -> Result<T>) -> Result<Vec<T>> {
    keys.iter().enumerate().map(|(index, (place, key))| convert(index, key).with_context(|| place.clone())).collect()
}

fn placement(path: &Path, crs: String, options: &PathOptions, given: &[Point]) -> Result<Placement> {
    let options = PlacementOptions { heights: options.heights.clone(), ..PlacementOptions::default() };
    let declared = Declared { crs: Some(crs), ..Declared::default() };
    Placer::new(&options)?.place(path, &declared, &Aabb::around(given.iter().copied()))
}

/// Up, or north for a camera that looks straight up or down.
fn upright(direction: Vector, [_, north, up]: [Vector; 3]) -> Vector {
    if direction.cross(&up).norm() > 1e-6 * direction.norm() { up } else { north }
}

impl Key {
    fn given_position(&self, is_geographic: bool) -> Result<Point> {
        match (self.position, self.longitude, self.latitude, self.height) {
            (Some(position), None, None, _) if !is_geographic => Ok(position),
            (None, Some(longitude), Some(latitude), Some(height)) if is_geographic => {
                ensure!(latitude.abs() <= 90.0, "{latitude} is not a latitude; are longitude and latitude swapped?");
                Ok([longitude, latitude, height])
            }
            _ => bail!("give every pose either a position, or a longitude, a latitude and a height"),
        }
    }

    /// An angle that is not given follows the direction of travel.
    fn by_angles(&self, position: Vector, axes: [Vector; 3], travel: Vector) -> Pose {
        let [east, north, up] = axes.map(|axis| axis.dot(&travel));
        let heading = self.heading.map_or(libm::atan2(east, north), f64::to_radians);
        let climb = if self.heading.is_some() { 0.0 } else { libm::atan2(up, libm::hypot(east, north)) };
        aimed(
            position,
            axes,
            [heading, self.pitch.map_or(climb, f64::to_radians), self.roll.unwrap_or(0.0).to_radians()],
        )
    }
}
