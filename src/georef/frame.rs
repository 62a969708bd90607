//! The rigid frame that a tileset's content is stored in.

use std::array::from_fn;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ellipsoid;
use crate::geometry::Point;

pub(super) const XYZ: [Point; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

/// East, north and up at a place on Earth; anywhere else, a pure shift.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LocalFrame {
    /// In world coordinates, metres.
    pub origin: Point,
    /// The frame's x, y and z, as unit vectors in the world.
    pub axes: [Point; 3],
    /// The world is EPSG:4978.
    pub on_earth: bool,
}

impl LocalFrame {
    pub fn at(origin: Point, on_earth: bool) -> Self {
        let [longitude, latitude, _] = ellipsoid::to_geodetic(origin);
        let axes = if on_earth { ellipsoid::east_north_up(longitude, latitude) } else { XYZ };
        Self { origin, axes, on_earth }
    }

    /// The column-major matrix from this frame to the world.
    pub fn transform(&self) -> [f64; 16] {
        let columns = [self.axes[0], self.axes[1], self.axes[2], self.origin];
        from_fn(|i| if i % 4 < 3 { columns[i / 4][i % 4] } else { f64::from(i == 15) })
    }

    #[inline]
    pub fn to_local(&self, world: Point) -> Point {
        let shifted = from_fn(|i| world[i] - self.origin[i]);
        if self.on_earth { self.direction_to_local(shifted) } else { shifted }
    }

    #[inline]
    pub fn to_world(&self, local: Point) -> Point {
        let turned = combine(&self.axes, local);
        from_fn(|i| self.origin[i] + turned[i])
    }

    #[inline]
    pub(super) fn direction_to_local(&self, [x, y, z]: Point) -> Point {
        self.axes.map(|axis| axis[0] * x + axis[1] * y + axis[2] * z)
    }

    /// The origin's longitude and latitude in degrees, and its height above the ellipsoid in metres.
    pub fn place(&self) -> Option<[f64; 3]> {
        let [longitude, latitude, height] = ellipsoid::to_geodetic(self.origin);
        self.on_earth.then(|| [longitude.to_degrees(), latitude.to_degrees(), height])
    }
}

/// The sum of three vectors, each times its weight.
#[inline]
pub(super) fn combine<const N: usize>(vectors: &[[f64; N]; 3], [a, b, c]: [f64; 3]) -> [f64; N] {
    from_fn(|i| a * vectors[0][i] + b * vectors[1][i] + c * vectors[2][i])
}
