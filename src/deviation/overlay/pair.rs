//! How one target triangle lies over one origin triangle, for a vector of such pairs at a time.
//!
//! A target vertex is given as the origin's barycentric weights of its foot, and its height. The rounded weights are
//! taken as the exact homogeneous coordinates of a slightly different surface, which is as closed as the real one. Each
//! decision is then the sign of a weight or of a difference of two products. Rounding can make that difference zero but
//! never turn it over, so the decisions are exact, and a zero gives up.

use std::array::from_fn;

use fearless_simd::prelude::*;

use crate::geometry::triangle::{cross, dot, sub};

/// Pairs to a block: a multiple of every vector length.
pub const BLOCK: usize = 16;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Block {
    /// Each pair's [`Prism::frame`](super::prism::Prism::frame), by row.
    pub frames: [[[f32; 4]; BLOCK]; 3],
    pub corners: [[[f32; 4]; BLOCK]; 3],
    /// The greatest height where the two overlap: negative infinity if they do not, infinity if that cannot be told.
    pub heights: [f32; BLOCK],
    /// Bit `BLOCK × edge + pair` asks for the target triangle across that edge.
    pub wanted: u64,
    /// The pairs whose target triangle is over the origin's first corner.
    pub covers: u64,
}

/// Fills in the results for the first `pairs` pairs.
///
/// A triangle that overlaps the origin asks for its neighbours across the edges that meet the origin. One that does not
/// asks for the neighbour that leads towards it.
#[inline(always)]
pub fn compare<S: Simd>(simd: S, block: &mut Block, pairs: usize) {
    let (mut wanted, mut covering) = (0, 0);
    for first in (0..pairs).step_by(S::f32s::LEN) {
        let lanes = first..first + S::f32s::LEN;
        let x = columns(simd, &block.frames[0][lanes.clone()]);
        let y = columns(simd, &block.frames[1][lanes.clone()]);
        let z = columns(simd, &block.frames[2][lanes.clone()]);
        let frame: [[S::f32s; 3]; 4] = from_fn(|column| [x[column], y[column], z[column]]);
        let a = Vertex::<S>::new(simd, &frame, &block.corners[0][lanes.clone()]);
        let b = Vertex::new(simd, &frame, &block.corners[1][lanes.clone()]);
        let c = Vertex::new(simd, &frame, &block.corners[2][lanes.clone()]);
        let (ab, bc, ca) = (Edge::new(simd, &a, &b), Edge::new(simd, &b, &c), Edge::new(simd, &c, &a));

        let zero = S::f32s::splat(simd, 0.0);
        let mut height = ab.height.max(bc.height).max(ca.height);
        let highest = a.height.abs().max(b.height.abs()).max(c.height.abs());
        let widest = a.widest.max(b.widest).max(c.widest);
        // The sides are weights here, so their cancellation counts.
        let error = widest * widest * (8.0 * f32::EPSILON);
        let mut covers = [ab.meets; 3];
        for (corner, covers) in covers.iter_mut().enumerate() {
            *covers = !((ab.left[corner] ^ bc.left[corner]) | (bc.left[corner] ^ ca.left[corner]));
            let weights = [bc.sides[corner], ca.sides[corner], ab.sides[corner]];
            let sum = ((weights[0] + weights[1] + weights[2]).abs() - error).max(f32::MIN_POSITIVE);
            let there = (dot(weights, [a.height, b.height, c.height]).abs() + error * highest) / sum;
            height = height.max(covers.select(there.min(highest), zero));
        }
        let overlaps = ab.meets | bc.meets | ca.meets | covers[0];
        let height = overlaps.select(height, S::f32s::splat(simd, f32::NEG_INFINITY));
        let is_clear = ab.is_clear & bc.is_clear & ca.is_clear;
        is_clear.select(height, S::f32s::splat(simd, f32::INFINITY)).store_slice(&mut block.heights[lanes]);

        let facing = ab.centre_side + bc.centre_side + ca.centre_side;
        let behind = [ab.centre_side * facing, bc.centre_side * facing, ca.centre_side * facing];
        let by_ab = behind[0].simd_le(behind[1].min(behind[2]));
        let by_bc = !by_ab & behind[1].simd_le(behind[2]);
        let (by_ca, apart) = (!(by_ab | by_bc), !overlaps);
        let edges = (ab.meets | (apart & by_ab)).to_bitmask()
            | (bc.meets | (apart & by_bc)).to_bitmask() << BLOCK
            | (ca.meets | (apart & by_ca)).to_bitmask() << (2 * BLOCK);
        wanted |= edges << first;
        covering |= covers[0].to_bitmask() << first;
    }
    let used = (1 << pairs) - 1;
    (block.wanted, block.covers) = (wanted & (used | used << BLOCK | used << (2 * BLOCK)), covering & used);
}

struct Vertex<S: Simd> {
    weights: [S::f32s; 3],
    positive: [S::mask32s; 3],
    widest: S::f32s,
    height: S::f32s,
}

impl<S: Simd> Vertex<S> {
    #[inline(always)]
    fn new(simd: S, [anchor, second, third, normal]: &[[S::f32s; 3]; 4], positions: &[[f32; 4]]) -> Self {
        let [x, y, z, _] = columns(simd, positions);
        let offset = sub([x, y, z], *anchor);
        let (v, w) = (dot(offset, *second), dot(offset, *third));
        let u = -v - w + 1.0;
        Self {
            weights: [u, v, w],
            positive: [u.simd_gt(0.0), v.simd_gt(0.0), w.simd_gt(0.0)],
            widest: u.abs().max(v.abs()).max(w.abs()),
            height: dot(offset, *normal),
        }
    }
}

struct Edge<S: Simd> {
    /// Which side of the edge each corner of the origin is on.
    sides: [S::f32s; 3],
    left: [S::mask32s; 3],
    centre_side: S::f32s,
    is_clear: S::mask32s,
    meets: S::mask32s,
    /// The greatest height of the edge's start, if that is over the origin, and of its crossings.
    height: S::f32s,
}

impl<S: Simd> Edge<S> {
    #[inline(always)]
    fn new(simd: S, from: &Vertex<S>, to: &Vertex<S>) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        let sides = cross(from.weights, to.weights);
        let left = [sides[0].simd_gt(0.0), sides[1].simd_gt(0.0), sides[2].simd_gt(0.0)];
        let mut meets = from.positive[0] & from.positive[1] & from.positive[2];
        let mut height = meets.select(from.height.abs(), zero);
        for side in 0..3 {
            let crosses = (from.positive[side] ^ to.positive[side]) & (left[(side + 1) % 3] ^ left[(side + 2) % 3]);
            let (before, after) = (from.weights[side], to.weights[side]);
            let there = (before * to.height - after * from.height) / (before - after);
            height = height.max(crosses.select(there.abs(), zero));
            meets |= crosses;
        }
        let is_clear = sides[0].abs().min(sides[1].abs()).min(sides[2].abs()).simd_gt(0.0);
        Self { sides, left, centre_side: sides[0] + sides[1] + sides[2], is_clear, meets, height }
    }
}

/// One vector for each of the four columns of `rows`.
#[inline(always)]
fn columns<S: Simd>(simd: S, rows: &[[f32; 4]]) -> [S::f32s; 4] {
    let (values, lanes) = (rows.as_flattened(), S::f32s::LEN);
    let (first, second) =
        (S::f32s::from_slice(simd, &values[..lanes]), S::f32s::from_slice(simd, &values[lanes..2 * lanes]));
    let third = S::f32s::from_slice(simd, &values[2 * lanes..3 * lanes]);
    let fourth = S::f32s::from_slice(simd, &values[3 * lanes..4 * lanes]);
    let ((even, odd), (later_even, later_odd)) = (first.deinterleave(second), third.deinterleave(fourth));
    let ((x, z), (y, w)) = (even.deinterleave(later_even), odd.deinterleave(later_odd));
    [x, y, z, w]
}
