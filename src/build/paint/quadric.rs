//! Squared distances to planes, weighted by area, as a function of the offset from a vertex.
//!
//! Measuring from the vertex keeps the terms small, so single precision is enough.

use std::{
    array::from_fn,
    ops::{Add, Div, Mul, Sub},
};

use crate::geometry::triangle::{cross, dot, scale, sub};

pub type Vector = [f32; 3];

/// One number, or a vector of them that stands for several quadrics at once.
pub trait Number:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f32, Output = Self>
    + Mul<f32, Output = Self>
{
}

impl Number for f32 {}
impl<S: fearless_simd::Simd> Number for fearless_simd::f32x8<S> {}

/// At offset x the error is x·Ax + 2 b·x + c.
#[derive(Clone, Copy, Default)]
pub struct Quadric<T = f32> {
    /// xx, yy, zz, xy, xz and yz of A, then b, c, the sum of the faces' normals and the sum of their areas.
    pub terms: [T; TERMS],
}

pub const TERMS: usize = 14;
const B: usize = 6;
const C: usize = 9;
const NORMAL: usize = 10;
const AREA: usize = 13;

impl Quadric {
    /// A plane through the vertex, whose normal is as long as its weight.
    #[inline(always)]
    pub fn of_face(normal: Vector) -> Self {
        let area = dot(normal, normal).sqrt();
        let mut face = Self::of_wall(normal, area);
        face.terms[NORMAL..].copy_from_slice(&[normal[0], normal[1], normal[2], area]);
        face
    }

    /// A plane through the vertex that holds an open edge in place, and encloses no volume.
    #[inline(always)]
    pub fn of_wall(normal @ [x, y, z]: Vector, weight: f32) -> Self {
        let share = weight / (dot(normal, normal) + 1e-20);
        let products = [x * x, y * y, z * z, x * y, x * z, y * z];
        Self { terms: from_fn(|i| if i < B { products[i] * share } else { 0.0 }) }
    }

    /// Moves the error, but not the volume, `share` of the way to `other`'s.
    #[inline(always)]
    pub fn blend(&mut self, other: &Self, share: f32) {
        (0..NORMAL).for_each(|i| self.terms[i] += share * (other.terms[i] - self.terms[i]));
    }
}

impl<T: Number> Quadric<T> {
    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        for (term, &added) in self.terms.iter_mut().zip(&other.terms) {
            *term = *term + added;
        }
    }

    #[inline(always)]
    fn vector(&self, first: usize) -> [T; 3] {
        [self.terms[first], self.terms[first + 1], self.terms[first + 2]]
    }

    #[inline(always)]
    fn rows(&self) -> [[T; 3]; 3] {
        let [xx, yy, zz, xy, xz, yz, ..] = self.terms;
        [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]
    }

    /// The same error, measured from the point at `offset`.
    #[inline(always)]
    pub fn seen_from(&self, offset: [T; 3]) -> Self {
        let (mut moved, [x, y, z]) = (*self, self.rows());
        let slope = [dot(x, offset), dot(y, offset), dot(z, offset)];
        moved.terms[C] = self.terms[C] + dot(slope, offset) + dot(self.vector(B), offset) * 2.0;
        for (term, added) in moved.terms[B..].iter_mut().zip(slope) {
            *term = *term + added;
        }
        moved
    }

    /// The cost of merging with `other`, which lies at twice `half`, and the best offset from the middle.
    ///
    /// `pin` is -1 or 1 to hold the point at this vertex or the other, and otherwise 0.
    #[inline(always)]
    pub fn collapse(&self, other: &Self, half: [T; 3], pin: T) -> (T, [T; 3]) {
        // The weights, beside that of the planes, of keeping the volume and of staying near the middle.
        const VOLUME: f32 = 2.0;
        const PULL: f32 = 0.003;
        let mut sum = self.seen_from(half);
        sum.add(&other.seen_from([half[0] * -1.0, half[1] * -1.0, half[2] * -1.0]));
        let (normal @ [x, y, z], area) = (sum.vector(NORMAL), sum.terms[AREA] + 1e-3);
        let (one, pull) = (pin * 0.0 + 1.0, area * PULL);
        let per_area = one / area;
        // Moving by x from the middle sweeps this volume plus normal·x.
        let swept = dot(sub(self.vector(NORMAL), other.vector(NORMAL)), half);
        let ([u, v, w], depth) = (scale(normal, per_area * VOLUME), swept * per_area * VOLUME);
        let extra = [
            u * x + pull,
            v * y + pull,
            w * z + pull,
            u * y,
            u * z,
            v * z,
            u * swept,
            v * swept,
            w * swept,
            depth * swept,
        ];
        for (term, added) in sum.terms.iter_mut().zip(extra) {
            *term = *term + added;
        }
        // Scaled down, because the cubes of the terms would overflow.
        let [a, b, c] = sum.rows();
        let [a, b, c] = [scale(a, per_area), scale(b, per_area), scale(c, per_area)];
        let (inverse, slope) = ([cross(b, c), cross(c, a), cross(a, b)], sum.vector(B));
        let share = (one - pin * pin) * per_area / dot(a, inverse[0]);
        let uphill = [dot(inverse[0], slope), dot(inverse[1], slope), dot(inverse[2], slope)];
        let best = sub(scale(half, pin), scale(uphill, share));
        // Among equals, short edges go first.
        (sum.seen_from(best).terms[C] + pull * dot(half, half) * 0.1, best)
    }
}
