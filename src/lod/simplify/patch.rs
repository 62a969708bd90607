//! A piece of the draft under edit: some triangles, the samples they answer for, and the fan that would replace them.

use std::{array::from_fn, ops::Range};

use super::{
    draft::{Corner, Draft, Position},
    fan::{Fan, Ring},
};
use crate::geometry::triangle::{Closest, closest};

/// A vertex with more triangles is a hub, and is spared any work that grows with their square.
pub const MOST_CORNERS: usize = 48;

#[derive(Default)]
pub struct Patch {
    pub ring: Ring,
    pub fan: Fan,
    pub points: Vec<Position>,
    /// The sample behind each point.
    pub samples: Vec<u32>,
    /// After [`locate`](Self::locate), each point's squared distance and nearest triangle in the ring.
    pub nearest: Vec<(f32, u32)>,
}

impl Patch {
    pub fn clear(&mut self) {
        self.ring.clear();
        self.points.clear();
        self.samples.clear();
    }

    /// Adds the triangles at `vertex` that do not have `except`, and their samples.
    pub fn add_star(&mut self, draft: &Draft, vertex: u32, except: u32) {
        let start = self.ring.corners.len();
        self.ring.push_star(draft, vertex, except);
        self.add_star_samples(draft, vertex, start);
    }

    /// Adds the samples of a vertex whose triangles are the ring's from `start` on.
    #[inline]
    pub fn add_star_samples(&mut self, draft: &Draft, vertex: u32, start: usize) {
        if draft.is_at_home(vertex) {
            self.points.push(draft.position(vertex));
            self.samples.push(vertex);
        }
        self.add_samples(draft, start);
    }

    /// Adds the samples of the ring's triangles from `start` on.
    #[inline]
    pub fn add_samples(&mut self, draft: &Draft, start: usize) {
        for corner in &self.ring.corners[start..] {
            draft.for_samples(corner.face, |sample, point| {
                self.points.push(point);
                self.samples.push(sample);
            });
        }
    }

    /// The vertices at home that would lose their last triangle in a collapse `onto` another, and so become samples.
    pub fn orphans(&self, draft: &Draft, onto: u32) -> Vec<u32> {
        let corners = &self.ring.corners;
        let going = corners.iter().filter(|corner| corner.touches(onto)).flat_map(|corner| corner.rim);
        let is_orphan = |&vertex: &u32| {
            let own = || corners.iter().filter(|corner| corner.touches(vertex));
            own().all(|corner| corner.touches(onto)) && !draft.has_more_triangles(vertex, own().count())
        };
        let mut orphans: Vec<u32> = going.filter(|&v| v != onto && draft.is_at_home(v)).filter(is_orphan).collect();
        orphans.sort_unstable();
        orphans.dedup();
        orphans
    }

    pub fn add_orphans(&mut self, draft: &Draft, onto: u32) {
        for vertex in self.orphans(draft, onto) {
            self.points.push(draft.position(vertex));
            self.samples.push(vertex);
        }
    }

    /// Whether all the patch's vertices are in `region`, so that no other thread can touch it.
    pub fn is_within(&self, region: &Range<u32>) -> bool {
        self.ring.corners.iter().all(|corner| region.contains(&corner.rim[0]) & region.contains(&corner.rim[1]))
    }

    /// Whether the ring goes all the way round its apex, with one winding.
    pub fn is_closed(&self) -> bool {
        let mix = |vertex: u32| u64::from(vertex) * u64::from(vertex ^ 0x9E37_79B9);
        let unmatched =
            |sum: u64, corner: &Corner| sum.wrapping_add(mix(corner.rim[0])).wrapping_sub(mix(corner.rim[1]));
        self.ring.corners.iter().fold(0, unmatched) == 0
    }

    pub fn has_one_label(&self, draft: &Draft) -> bool {
        let corners = &self.ring.corners;
        !draft.has_labels || corners.iter().all(|corner| draft.label(corner.face) == draft.label(corners[0].face))
    }

    /// The largest squared distance from a sample to the fan, or `least` if that is more. Stops at `enough`.
    #[inline]
    pub fn missed(&mut self, least: f32, enough: f32) -> f32 {
        let (distance, index) = self.fan.farthest(&self.points, least, enough);
        if index > 0 {
            // The same point is likely to rule out the next fan too.
            self.points.swap(0, index);
            self.samples.swap(0, index);
        }
        distance
    }

    pub fn locate(&mut self) {
        self.fan.nearest(&self.points, &mut self.nearest);
    }

    /// The nearest place on the fan to a located point. The first weight is the apex's.
    pub fn foot(&self, draft: &Draft, apex: Position, point: usize) -> Closest {
        let [a, b] = self.ring.corners[self.nearest[point].1 as usize].rim.map(|vertex| draft.position(vertex));
        closest([apex, a, b].map(|p| p.map(f64::from)), self.points[point].map(f64::from))
    }

    /// Hands each sample, other than `staying`, to its nearest triangle of the fan.
    pub fn rehost(&mut self, draft: &Draft, staying: u32) {
        self.locate();
        self.ring.corners.iter().for_each(|corner| draft.clear_samples(corner.face));
        for (&sample, &(_, index)) in self.samples.iter().zip(&self.nearest) {
            if sample != staying {
                draft.host(self.ring.corners[index as usize].face, sample);
            }
        }
    }
}

/// The point with these weights on the triangle from `apex` to a corner's rim.
#[inline]
pub fn point_on(draft: &Draft, apex: Position, corner: &Corner, [of_a, of_b]: [f32; 2]) -> Position {
    let (a, b) = (draft.position(corner.rim[0]), draft.position(corner.rim[1]));
    from_fn(|i| apex[i] + of_a * (a[i] - apex[i]) + of_b * (b[i] - apex[i]))
}
