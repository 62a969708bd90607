//! The search for the triangle nearest to a point.

use std::ops::Range;

use fearless_simd::{dispatch, f32x8, prelude::*};

use super::{Bvh, Hit, Node, ROUNDING, Search, WIDTH};
use crate::geometry::{
    Point,
    triangle::{self, simd_level, splat, sub},
};

impl Bvh {
    /// The nearest triangle, if there is one that `search` allows. [`triangle::closest`] gives the point on it.
    pub fn nearest(&self, point: Point, search: Search) -> Option<Hit> {
        let root = self.nodes.last()?;
        let local = sub(point, self.bounds.centre());
        let mut query = Query {
            bvh: self,
            point,
            local: local.map(|c| c as f32),
            padding: (self.radius + triangle::length(local)) * ROUNDING,
            enough_squared: search.enough * search.enough,
            slot: None,
            distance_squared: f64::INFINITY,
            reach_squared: f32::INFINITY,
        };
        query.narrow((search.within * search.within).next_up());
        dispatch!(simd_level(), simd => {
            let first = search.hint.map(|hint| hint.saturating_sub(WIDTH as u32 / 2) as usize);
            if !first.is_some_and(|first| query.leaf(simd, first..self.original.len().min(first + WIDTH))) {
                query.node(simd, root);
            }
        });
        query.slot.map(|slot| Hit { triangle: self.original(slot), slot, distance_squared: query.distance_squared })
    }
}

struct Query<'a> {
    bvh: &'a Bvh,
    point: Point,
    local: [f32; 3],
    padding: f64,
    enough_squared: f64,
    slot: Option<u32>,
    distance_squared: f64,
    /// A box farther than this holds nothing nearer.
    reach_squared: f32,
}

impl Query<'_> {
    #[inline(always)]
    fn narrow(&mut self, distance_squared: f64) {
        let reach = distance_squared.sqrt() + self.padding;
        (self.distance_squared, self.reach_squared) = (distance_squared, (reach * reach) as f32);
    }

    /// Searches under `node`, nearest box first. True ends the whole search.
    fn node<S: Simd>(&mut self, simd: S, node: &Node) -> bool {
        simd.vectorize(
            #[inline(always)]
            || {
                let mut gaps = f32x8::splat(simd, 0.0);
                for axis in 0..3 {
                    let below = f32x8::load_array(simd, node.min[axis]) - self.local[axis];
                    let above = -f32x8::load_array(simd, node.max[axis]) + self.local[axis];
                    let gap = below.max(above).max(0.0);
                    gaps += gap * gap;
                }
                let mut pending = (1u64 << node.children) - 1;
                loop {
                    pending &= gaps.simd_le(self.reach_squared).to_bitmask();
                    if pending == 0 {
                        return false;
                    }
                    let is_pending = fearless_simd::mask32x8::from_bitmask(simd, pending);
                    let least = is_pending.select(gaps, f32x8::splat(simd, f32::INFINITY)).reduce_min();
                    let lane = (pending & gaps.simd_eq(least).to_bitmask()).trailing_zeros() as usize % WIDTH;
                    pending &= !(1 << lane);
                    let done = match (node.child[lane] as usize, usize::from(node.count[lane])) {
                        (child, 0) => self.node(simd, &self.bvh.nodes[child]),
                        (first, count) => self.leaf(simd, first..first + count),
                    };
                    if done {
                        return true;
                    }
                }
            },
        )
    }

    fn leaf<S: Simd>(&mut self, simd: S, slots: Range<usize>) -> bool {
        let mesh = &self.bvh.sorted;
        simd.vectorize(
            #[inline(always)]
            || {
                let corners = triangle::gather(
                    simd,
                    #[inline(always)]
                    |lane| mesh.corners((slots.start + lane).min(slots.end - 1)),
                );
                let distances = triangle::distances_squared(simd, corners, splat(simd, self.point));
                let least = distances.reduce_min();
                if least < self.distance_squared {
                    self.slot = Some(slots.start as u32 + distances.simd_eq(least).to_bitmask().trailing_zeros());
                    self.narrow(least);
                    return least <= self.enough_squared;
                }
                false
            },
        )
    }
}
