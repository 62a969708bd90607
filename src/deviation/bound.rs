//! The state of one direction's branch and bound, and how threads share it.
//!
//! Work is cut into chunks of a fixed size. Each chunk raises its own copy of the bound and the copies are merged in
//! order, so the result does not depend on which thread ran first.

use anyhow::Result;
use rayon::prelude::*;

use super::{overlay::Estimate, surface::Found};
use crate::geometry::Point;

/// How many of the likeliest triangles are searched before the others.
pub(super) const LIKELIEST: usize = 32;
/// Doubtful triangles to a task.
pub(super) const CHUNK: usize = 128;
/// Triangles searched between two merges of the bound.
const ROUND: usize = 64 * CHUNK;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    tolerance: f64,
    /// A distance up to this is no news: it is under the floor, or one as large has been found.
    pub known: f64,
    /// The largest distance found, and where.
    pub lower: f64,
    pub worst: Point,
    /// The largest bound that any settled triangle was given.
    pub upper: f64,
    pub drops_parts: bool,
}

impl Bound {
    pub fn new(tolerance: f64, floor: f64, somewhere: Point) -> Self {
        let known = floor / (1.0 + tolerance);
        Self { tolerance, known, lower: 0.0, worst: somewhere, upper: 0.0, drops_parts: false }
    }

    /// The same, given that a distance up to `known` need not be found.
    pub fn knowing(mut self, known: f64) -> Self {
        self.known = self.known.max(known);
        self
    }

    /// What every triangle must be proven within.
    pub fn limit(&self) -> f64 {
        self.known * (1.0 + self.tolerance)
    }

    pub fn tolerance(&self) -> f64 {
        self.tolerance
    }

    pub fn raise(&mut self, Found { point, distance, doubt }: Found) {
        self.known = self.known.max(distance);
        // The misplacement lies in the sliver's plane, square to the true distance.
        let at_least = (distance * distance - doubt * doubt).max(0.0).sqrt();
        if at_least >= self.lower {
            (self.lower, self.worst) = (at_least, point);
        }
    }

    /// Accepts `upper` for some part of the surface if it is within the limit.
    pub fn settles(&mut self, upper: f64) -> bool {
        let is_within = upper <= self.limit();
        if is_within {
            self.accept(upper);
        }
        is_within
    }

    pub fn accept(&mut self, upper: f64) {
        if upper > self.upper {
            self.upper = upper;
        }
    }

    /// Settles the estimates that are within the limit, and returns the indices of the others.
    pub fn sift(&mut self, estimates: &[Estimate]) -> Vec<usize> {
        let (limit, mut upper, mut others) = (self.limit(), 0.0, Vec::new());
        for (index, estimate) in estimates.iter().enumerate() {
            if f64::from(estimate.upper) <= limit {
                upper = if estimate.upper > upper { estimate.upper } else { upper };
            } else {
                others.push(index);
            }
        }
        self.accept(upper.into());
        others
    }

    pub fn merge(&mut self, other: &Self) {
        if other.lower > self.lower {
            (self.lower, self.worst) = (other.lower, other.worst);
        }
        self.known = self.known.max(other.known);
        self.upper = self.upper.max(other.upper);
        self.drops_parts |= other.drops_parts;
    }

    /// Runs `work` on chunks of `items` in parallel, and returns what they leave over, in order.
    pub fn share<T: Sync, U: Send>(
        &mut self,
        items: &[T],
        work: impl Fn(&[T], &mut Self) -> Result<Vec<U>> + Sync,
    ) -> Result<Vec<U>> {
        let mut left_over = Vec::new();
        for round in items.chunks(ROUND) {
            let run = |chunk| {
                let mut own = *self;
                Ok((work(chunk, &mut own)?, own))
            };
            for outcome in round.par_chunks(CHUNK).map(run).collect::<Vec<Result<_>>>() {
                let (left, own) = outcome?;
                left_over.extend(left);
                self.merge(&own);
            }
        }
        Ok(left_over)
    }
}

/// The indices of the estimates most likely to hold the largest distance, likeliest first, from different places.
pub(super) fn likeliest(estimates: &[Estimate]) -> Vec<usize> {
    let stride = (estimates.len() / (8 * LIKELIEST)).max(1);
    let best_of = |(run, estimates): (usize, &[Estimate])| {
        let likelier = |best: (usize, f32), next: (usize, f32)| if next.1 > best.1 { next } else { best };
        run * stride + estimates.iter().map(|estimate| estimate.likely).enumerate().fold((0, 0.0), likelier).0
    };
    let mut best: Vec<usize> = estimates.chunks(stride).enumerate().map(best_of).collect();
    best.sort_by(|&a, &b| estimates[b].likely.total_cmp(&estimates[a].likely));
    best.truncate(LIKELIEST);
    best
}
