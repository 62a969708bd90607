//! From a map's coordinates to EPSG:4978, at a few multiplications a vertex.
//!
//! The map is cut into fixed square cells. In each, the point of height zero and the upward
//! direction are biquadratics through nine exactly reprojected nodes. Over 512 m that is within a
//! micrometre of the exact value; a geoid's own creases are rounded off by a few millimetres.
//! Cells share the nodes on their edges, and the grid is fixed, so the result is continuous and
//! depends on the position alone.

use std::{array::from_fn, sync::Arc};

use anyhow::Result;
use nalgebra::Vector3;
use rustc_hash::FxHashMap;

use super::{ellipsoid, frame::combine, geoid::Geoid, projection::Projection};
use crate::geometry::Point;

const CELL_METRES: f64 = 512.0;
/// 434 m of latitude.
const CELL_DEGREES: f64 = 1.0 / 256.0;

/// A point of height zero, then the unit vector up from it.
type Column = [f64; 6];

/// A projection, with the surface that its heights stand on.
#[derive(Clone)]
pub struct Ground {
    pub projection: Arc<Projection>,
    pub geoid: Arc<Geoid>,
}

impl Ground {
    fn column(&self, x: f64, y: f64) -> Result<Column> {
        let place = self.projection.locate(x, y)?;
        let height = self.geoid.height(place.longitude, place.latitude)?;
        let (longitude, latitude) = (place.longitude.to_radians(), place.latitude.to_radians());
        let both =
            [ellipsoid::to_ecef([longitude, latitude, height]), ellipsoid::east_north_up(longitude, latitude)[2]];
        Ok(bytemuck::cast(both))
    }

    /// The directions of the map's x, y and z in the world, made orthonormal.
    fn axes(&self, x: f64, y: f64, step: f64) -> Result<[Point; 3]> {
        let (here, beside) = (self.projection.locate(x, y)?, self.projection.locate(x + step, y)?);
        let [from, to] = [&here, &beside].map(|place| [place.longitude.to_radians(), place.latitude.to_radians(), 0.0]);
        let up = Vector3::from(ellipsoid::east_north_up(from[0], from[1])[2]);
        let along_y = up.cross(&(Vector3::from(ellipsoid::to_ecef(to)) - Vector3::from(ellipsoid::to_ecef(from))));
        let along_y = along_y.normalize();
        Ok([along_y.cross(&up).into(), along_y.into(), up.into()])
    }
}

struct Patch {
    cell: [i64; 2],
    /// By row, then column. None where a node is off the map or the geoid grid: such a cell is reprojected exactly.
    nodes: Option<[[Column; 3]; 3]>,
}

/// The patches that one batch of vertices has touched.
pub struct Patches<'a> {
    ground: &'a Ground,
    cell_size: f64,
    patches: Vec<Patch>,
    indices: FxHashMap<[i64; 2], usize>,
    latest: usize,
}

impl<'a> Patches<'a> {
    pub fn new(ground: &'a Ground) -> Self {
        // A power of two, so that a position's place in its cell is exact.
        let in_units = |unit: f64| libm::exp2(libm::log2(CELL_METRES / unit).floor());
        let cell_size = ground.projection.crs.metres_per_unit().map_or(CELL_DEGREES, in_units);
        Self { ground, cell_size, patches: Vec::new(), indices: FxHashMap::default(), latest: 0 }
    }

    /// Takes x and y in the map's unit and a height in metres. Also returns the index of the patch used.
    #[inline]
    pub fn place(&mut self, [x, y, height]: Point) -> Result<(Point, usize)> {
        let in_cells = [x / self.cell_size, y / self.cell_size];
        // The cast truncates, and is much faster than `floor` without SSE4.1.
        let cell = in_cells.map(|along| (along as i64).saturating_sub(i64::from((along as i64 as f64) > along)));
        if self.patches.get(self.latest).is_none_or(|patch| patch.cell != cell) {
            self.enter(cell);
        }
        let column = match &self.patches[self.latest].nodes {
            Some(rows) => {
                let [across, up] = from_fn(|i| weights(in_cells[i] - cell[i] as f64));
                combine(&from_fn(|row| combine(&rows[row], across)), up)
            }
            None => self.ground.column(x, y)?,
        };
        Ok((from_fn(|i| column[i] + height * column[3 + i]), self.latest))
    }

    fn enter(&mut self, cell: [i64; 2]) {
        self.latest = *self.indices.entry(cell).or_insert(self.patches.len());
        if self.latest == self.patches.len() {
            self.patches.push(Patch { cell, nodes: self.nodes(cell).ok() });
        }
    }

    fn nodes(&self, cell: [i64; 2]) -> Result<[[Column; 3]; 3]> {
        let at = |axis: usize, halves: usize| (cell[axis] as f64 + halves as f64 / 2.0) * self.cell_size;
        let mut nodes = [[[0.0; 6]; 3]; 3];
        for (index, node) in nodes.as_flattened_mut().iter_mut().enumerate() {
            *node = self.ground.column(at(0, index % 3), at(1, index / 3))?;
        }
        Ok(nodes)
    }

    /// For each patch, the world directions of the map's axes at its centre.
    pub fn axes(&self) -> Result<Vec<[Point; 3]>> {
        let axes = |patch: &Patch| {
            let [x, y] = patch.cell.map(|index| (index as f64 + 0.5) * self.cell_size);
            self.ground.axes(x, y, self.cell_size / 512.0)
        };
        self.patches.iter().map(axes).collect()
    }
}

/// Lagrange weights of the nodes at 0, 1/2 and 1.
#[inline]
fn weights(t: f64) -> [f64; 3] {
    [(1.0 - t) * (1.0 - 2.0 * t), 4.0 * t * (1.0 - t), t * (2.0 * t - 1.0)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::georef::{Heights, crs::Crs};

    /// The largest gap between interpolated and exact positions around a place.
    fn worst_gap(crs: &str, heights: Heights, centre: [f64; 2], reach: f64) -> f64 {
        let Crs::Map(crs) = Crs::parse(crs).unwrap() else { panic!("{crs} is not a map") };
        let projection = Arc::new(Projection::new(*crs).unwrap());
        let ground = Ground { projection, geoid: Arc::new(Geoid::open(&heights).unwrap()) };
        let (mut patches, mut random) = (Patches::new(&ground), fastrand::Rng::with_seed(2));
        let gap = |_| {
            let [x, y] = centre.map(|middle| middle + reach * (2.0 * random.f64() - 1.0));
            let (exact, (placed, _)) = (ground.column(x, y).unwrap(), patches.place([x, y, 3000.0]).unwrap());
            (0..3).map(|i| (exact[i] + 3000.0 * exact[3 + i] - placed[i]).abs()).fold(0.0, f64::max)
        };
        (0..2000).map(gap).fold(0.0, f64::max)
    }

    #[test]
    fn interpolation_is_within_a_micrometre() {
        for (crs, centre, reach) in [
            ("EPSG:32618", [585_000.0, 4_511_000.0], 5e3),
            ("EPSG:2263", [990_000.0, 210_000.0], 2e4),
            ("EPSG:6677", [0.0, 0.0], 5e3),
            ("EPSG:3031", [0.0, 0.0], 5e3),
            ("EPSG:4326", [179.95, 89.95], 0.05),
        ] {
            let gap = worst_gap(crs, Heights::Ellipsoid, centre, reach);
            assert!(gap < 1e-6, "{crs}: {gap}");
        }
    }

    #[test]
    fn a_mountain_geoid_is_followed_within_five_millimetres() {
        let gap = worst_gap("EPSG:32632", Heights::Egm96, [400_000.0, 5_080_000.0], 3e4);
        assert!(gap < 0.005, "{gap}");
    }
}
