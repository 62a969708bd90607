//! Axis-aligned boxes, in floating point or on the lattice.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

/// A closed box. The empty one has `min` above `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aabb<T = f64> {
    pub min: [T; 3],
    pub max: [T; 3],
}

pub trait Coordinate: Copy + PartialOrd + Into<f64> {
    const LOWEST: Self;
    const HIGHEST: Self;
}

impl Coordinate for f64 {
    const LOWEST: Self = f64::MIN;
    const HIGHEST: Self = f64::MAX;
}

impl Coordinate for f32 {
    const LOWEST: Self = f32::MIN;
    const HIGHEST: Self = f32::MAX;
}

impl Coordinate for i32 {
    const LOWEST: Self = i32::MIN;
    const HIGHEST: Self = i32::MAX;
}

impl<T: Coordinate> Aabb<T> {
    pub const EMPTY: Self = Self { min: [T::HIGHEST; 3], max: [T::LOWEST; 3] };
    pub const EVERYWHERE: Self = Self { min: [T::LOWEST; 3], max: [T::HIGHEST; 3] };

    pub fn around(points: impl IntoIterator<Item = [T; 3]>) -> Self {
        points.into_iter().fold(Self::EMPTY, Self::including)
    }

    #[inline]
    pub fn including(self, point: [T; 3]) -> Self {
        self.union(Self { min: point, max: point })
    }

    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self {
            min: from_fn(|i| if other.min[i] < self.min[i] { other.min[i] } else { self.min[i] }),
            max: from_fn(|i| if other.max[i] > self.max[i] { other.max[i] } else { self.max[i] }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.min[0] > self.max[0]
    }

    #[inline]
    pub fn contains(&self, point: [T; 3]) -> bool {
        (0..3).all(|i| self.min[i] <= point[i] && point[i] <= self.max[i])
    }

    pub fn encloses(&self, other: &Self) -> bool {
        self.contains(other.min) && self.contains(other.max)
    }

    pub fn intersects(&self, other: &Self) -> bool {
        (0..3).all(|i| self.min[i] <= other.max[i] && other.min[i] <= self.max[i])
    }

    pub fn size(&self) -> [f64; 3] {
        from_fn(|i| (self.max[i].into() - self.min[i].into()).max(0.0))
    }

    pub fn centre(&self) -> [f64; 3] {
        from_fn(|i| (self.min[i].into() + self.max[i].into()) / 2.0)
    }

    pub fn longest_side(&self) -> f64 {
        self.size().into_iter().fold(0.0, f64::max)
    }

    pub fn diagonal(&self) -> f64 {
        self.size().iter().map(|side| side * side).sum::<f64>().sqrt()
    }

    /// Maps both corners through a function that keeps their order.
    pub fn map<U>(self, convert: impl Fn([T; 3]) -> [U; 3]) -> Aabb<U> {
        Aabb { min: convert(self.min), max: convert(self.max) }
    }
}
