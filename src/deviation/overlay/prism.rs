//! Makes origin triangles ready for the overlay, and works out what single precision can hide.

use fearless_simd::{f64x8, prelude::*};

use crate::{
    deviation::Surface,
    geometry::triangle::{self, Triangle, cross, dot, scale, splat, sub},
};

const LANES: usize = 8;
/// The relative rounding error of single precision.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

/// The space straight above and below a triangle whose sides have been drawn in a little.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Prism {
    /// A row for each axis. The columns are the first corner, about the target's centre; the gradients of the second
    /// and third barycentric weights; and the unit normal.
    pub frame: [[f32; 4]; 3],
    /// What rounding and drawing in may hide; infinite if the triangle is too thin or small to be overlaid.
    pub slack: f32,
    /// The longest side.
    pub size: f32,
}

/// Fills `prisms` from triangles `0..prisms.len()`. Heights up to `ceiling` plus a triangle's size are allowed for.
#[inline(always)]
pub fn prepare<S: Simd>(
    simd: S,
    origin: &impl Fn(usize) -> Triangle,
    target: &Surface,
    ceiling: f32,
    prisms: &mut [Prism],
) {
    let (centre, radius) = (splat(simd, target.bounds().centre()), target.bounds().diagonal() / 2.0);
    let beyond_size = target.bvh().longest_triangle() + f64::from(ceiling);
    let one = f64x8::splat(simd, 1.0);
    for (first, prisms) in (0..).step_by(LANES).zip(prisms.chunks_mut(LANES)) {
        let last = prisms.len() - 1;
        let [a, b, c] = triangle::gather(
            simd,
            #[inline(always)]
            |lane| origin(first + lane.min(last)),
        );
        let (ab, ac, bc, anchor) = (sub(b, a), sub(c, a), sub(c, b), sub(a, centre));
        let normal = cross(ab, ac);
        let size = dot(ab, ab).max(dot(ac, ac)).max(dot(bc, bc)).sqrt();
        let per_area = one / dot(normal, normal).sqrt();
        // How far single precision moves the two surfaces against each other. The least term stands for underflow.
        let moved = (anchor[0].abs() + anchor[1].abs() + anchor[2].abs() + size + radius) * ROUNDING + 1e-18;
        // Drawing the sides in by that much, and unevenly, keeps them clear of edges that both surfaces share.
        let inset = moved * size * per_area;
        let anchor = sub(sub(anchor, scale(ab, inset * -1.13)), scale(ac, inset * -1.29));
        let per_inner_area = per_area / (one - inset * 3.42);
        let normal = scale(normal, per_area);
        let (second, third) = (scale(cross(ac, normal), per_inner_area), scale(cross(normal, ab), per_inner_area));
        // A weight is off by a few roundings of a vertex's distance, and a thin triangle magnifies that along itself.
        let (farthest, thinness) = (size + size + beyond_size, size * size * per_inner_area);
        let slack = moved + inset * size * 2.5 + farthest * (thinness * 20.0 + 16.0) * ROUNDING;
        let is_sound = inset.simd_lt(1.0 / 64.0) & thinness.simd_lt(1e5);
        let slack = is_sound.select(slack, f64x8::splat(simd, f64::INFINITY));
        let mut values = [[0.0; LANES]; 14];
        for axis in 0..3 {
            for (column, vector) in [anchor, second, third, normal].iter().enumerate() {
                values[4 * axis + column] = single(vector[axis]);
            }
        }
        (values[12], values[13]) = (single(slack), single(size));
        for (lane, prism) in (0..LANES).zip(prisms) {
            for (value, values) in prism.frame.as_flattened_mut().iter_mut().zip(&values) {
                *value = values[lane];
            }
            (prism.slack, prism.size) = (values[12][lane], values[13][lane]);
        }
    }
}

#[inline(always)]
fn single<S: Simd>(vector: f64x8<S>) -> [f32; LANES] {
    let (low, high) = vector.split();
    low.narrow(high).to_array()
}
