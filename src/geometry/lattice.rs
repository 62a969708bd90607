//! The grid that a whole tileset is snapped to, once.
//!
//! A vertex shared by several tiles then decodes identically in each, and encoding adds no error.

use std::array::from_fn;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Point;

/// A position in whole lattice steps.
pub type LatticePoint = [i32; 3];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lattice {
    /// The position of lattice point (0, 0, 0), in metres.
    pub origin: Point,
    /// The spacing in metres: a power of two, so that scaling by it is exact.
    pub step: f64,
}

impl Lattice {
    /// No coordinate is larger than this, so a sum of three still fits an `i32`.
    pub const REACH: i32 = 1 << 29;

    #[inline]
    pub fn snap(&self, point: Point) -> LatticePoint {
        let per_step = 1.0 / self.step;
        from_fn(|i| {
            let steps = (point[i] - self.origin[i]) * per_step;
            (steps + 0.5f64.copysign(steps)) as i32
        })
    }

    /// Metres from the origin.
    #[inline]
    pub fn offset(&self, point: LatticePoint) -> Point {
        point.map(|steps| f64::from(steps) * self.step)
    }
}
