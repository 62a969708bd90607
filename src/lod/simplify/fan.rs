//! Distances from points to a fan of triangles, eight triangles at a time.
//!
//! Every edit replaces some triangles by a fan: the same rim edges, joined to a new apex. These distances only steer
//! the simplifier, so single precision will do. All are squared, and every instruction set gives the same bits.

use fearless_simd::{Level, dispatch, f32x8, prelude::*, u32x8};

use super::draft::{Corner, Draft, NONE, Position};
use crate::geometry::triangle::{cross, dot, scale, simd_level, sub};

const LANES: usize = 8;
/// A triangle whose normal turns by more than this cosine counts as folded over.
const FOLDED: f32 = 0.3;
/// A star is not smooth if a normal is farther than this cosine from the first.
const CREASED: f32 = 0.3;
/// The share of its squared length that an edge costs, so that flat ground thins evenly.
pub const EVENNESS: f32 = 1e-8;
/// Twice a triangle's area over its longest side squared, below which it shades badly.
const SLIVER: f32 = 0.02;
/// Keeps divisions finite.
const TINY: f32 = 1e-12;

type Scalars = [f32; LANES];
type Vectors = [Scalars; 3];
type Wide<S> = [f32x8<S>; 3];

/// Eight triangles as they are before an edit.
#[derive(Clone, Default)]
struct Before {
    apex: Vectors,
    rim: [Vectors; 2],
    rim_ids: [[u32; LANES]; 2],
}

/// The triangles that an edit would change.
#[derive(Clone, Default)]
pub struct Ring {
    pub corners: Vec<Corner>,
    lanes: Vec<Before>,
}

impl Ring {
    #[inline]
    pub fn clear(&mut self) {
        self.corners.clear();
    }

    /// Adds a triangle whose apex is now at `apex`.
    #[inline(always)]
    pub fn push(&mut self, draft: &Draft, corner: Corner, apex: Position) {
        let (group, lane) = (self.corners.len() / LANES, self.corners.len() % LANES);
        if group == self.lanes.len() {
            self.lanes.push(Before::default());
        }
        let lanes = &mut self.lanes[group];
        let rim = [draft.position(corner.rim[0]), draft.position(corner.rim[1])];
        for axis in 0..3 {
            lanes.apex[axis][lane] = apex[axis];
            lanes.rim[0][axis][lane] = rim[0][axis];
            lanes.rim[1][axis][lane] = rim[1][axis];
        }
        (lanes.rim_ids[0][lane], lanes.rim_ids[1][lane]) = corner.rim.into();
        self.corners.push(corner);
    }

    /// Adds the triangles at `vertex`, other than those that also have `except`.
    #[inline]
    pub fn push_star(&mut self, draft: &Draft, vertex: u32, except: u32) {
        let apex = draft.position(vertex);
        draft.walk_corners(
            vertex,
            #[inline(always)]
            |corner| {
                if !corner.touches(except) {
                    self.push(draft, corner, apex);
                }
                true
            },
        );
    }

    #[inline(always)]
    fn groups(&self) -> &[Before] {
        &self.lanes[..self.corners.len().div_ceil(LANES)]
    }

    /// The lanes of a group that hold no triangle.
    #[inline(always)]
    fn unused<S: Simd>(&self, simd: S, group: usize) -> <f32x8<S> as SimdBase<S>>::Mask {
        let used = (self.corners.len() - group * LANES) as u32;
        u32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]).simd_ge(used)
    }
}

/// Eight triangles, prepared for measuring from the apex.
#[derive(Clone, Default)]
struct After {
    spokes: [Vectors; 2],
    /// Dotted with a point, these give the weights of the two rim vertices.
    gradients: [Vectors; 2],
    normal: Vectors,
    /// One over the squared length of each spoke, and of the rim edge.
    reciprocals: Vectors,
    /// Infinite for a triangle that is left out, and otherwise 0.
    absent: Scalars,
}

pub struct Fan {
    level: Level,
    apex: Position,
    lanes: Vec<After>,
    groups: usize,
}

impl Default for Fan {
    fn default() -> Self {
        Self { level: simd_level(), apex: [0.0; 3], lanes: Vec::new(), groups: 0 }
    }
}

impl Fan {
    /// Joins the ring's rim to `apex`, leaving out the triangles that have the vertex `onto`.
    ///
    /// Returns what folds and slivers should cost: their size, so that they are shunned but can never cause a stall.
    pub fn span(&mut self, ring: &Ring, apex: Position, onto: u32) -> f32 {
        (self.apex, self.groups) = (apex, ring.groups().len());
        if self.lanes.len() < self.groups {
            self.lanes.resize(self.groups, After::default());
        }
        dispatch!(self.level, simd => self.span_with(simd, ring, onto))
    }

    #[inline(always)]
    fn span_with<S: Simd>(&mut self, simd: S, ring: &Ring, onto: u32) -> f32 {
        let (zero, one) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 1.0));
        let (apex, mut penalty) = (splat(simd, self.apex), zero);
        for (group, (before, after)) in ring.groups().iter().zip(&mut self.lanes).enumerate() {
            let (a, b, old_apex) = (load(simd, &before.rim[0]), load(simd, &before.rim[1]), load(simd, &before.apex));
            let (to_a, to_b, rim) = (sub(a, apex), sub(b, apex), sub(b, a));
            let (old_a, old_b) = (sub(a, old_apex), sub(b, old_apex));
            let (normal, old_normal) = (cross(to_a, to_b), cross(old_a, old_b));
            let (area, old_area) = (dot(normal, normal).sqrt(), dot(old_normal, old_normal).sqrt());
            let per_area = one / (area + TINY);
            let unit = scale(normal, per_area);
            let sides = [dot(to_a, to_a), dot(to_b, to_b), dot(rim, rim)];
            let absent = ring.unused(simd, group)
                | u32x8::load_array(simd, before.rim_ids[0]).simd_eq(onto)
                | u32x8::load_array(simd, before.rim_ids[1]).simd_eq(onto);

            let longest = sides[0].max(sides[1]).max(sides[2]);
            let old_longest = dot(old_a, old_a).max(dot(old_b, old_b)).max(sides[2]);
            let folds = dot(unit, old_normal).simd_lt(old_area * FOLDED);
            let thins = area.simd_lt(longest * SLIVER) & (area * old_longest * 4.0).simd_lt(old_area * longest);
            let cost = (folds | thins).select(area.max(old_area), zero);
            penalty = penalty.max(absent.select(zero, cost));

            after.spokes = [store(to_a), store(to_b)];
            after.gradients = [store(scale(cross(to_b, unit), per_area)), store(scale(cross(unit, to_a), per_area))];
            after.normal = store(unit);
            after.reciprocals = store([one / (sides[0] + TINY), one / (sides[1] + TINY), one / (sides[2] + TINY)]);
            after.absent = absent.select(f32x8::splat(simd, f32::INFINITY), zero).to_array();
        }
        penalty.reduce_max()
    }

    /// If the ring is a smooth star of at most 16 triangles, how far each one's first rim vertex is from their planes.
    ///
    /// Edges that cross miss each other by a good share of that, between the samples. Unused places are infinite.
    #[inline]
    pub fn lifts(&self, ring: &Ring) -> Option<[f32; 2 * LANES]> {
        dispatch!(self.level, simd => lifts(simd, ring))
    }

    /// Leaves out the triangles that `keep` refuses, and takes back the others.
    pub fn keep_only(&mut self, ring: &Ring, keep: impl Fn(&Corner) -> bool) {
        for (index, corner) in ring.corners.iter().enumerate() {
            self.lanes[index / LANES].absent[index % LANES] = if keep(corner) { 0.0 } else { f32::INFINITY };
        }
    }

    /// The largest distance from `points`, or `least` if that is more, and which point has it. Stops at `enough`.
    pub fn farthest(&self, points: &[Position], least: f32, enough: f32) -> (f32, usize) {
        dispatch!(self.level, simd => self.farthest_with(simd, points, least, enough))
    }

    #[inline(always)]
    fn farthest_with<S: Simd>(&self, simd: S, points: &[Position], least: f32, enough: f32) -> (f32, usize) {
        let mut worst = (least, 0);
        'points: for (index, &point) in points.iter().enumerate() {
            if worst.0 >= enough {
                break;
            }
            let point = splat(simd, sub(point, self.apex));
            let mut nearest = f32x8::splat(simd, f32::INFINITY);
            for lanes in &self.lanes[..self.groups] {
                nearest = nearest.min(lanes.over_faces(simd, point));
                if nearest.simd_le(worst.0).any_true() {
                    continue 'points;
                }
            }
            for lanes in &self.lanes[..self.groups] {
                nearest = nearest.min(lanes.to_edges(simd, point));
            }
            let distance = nearest.reduce_min();
            if distance > worst.0 {
                worst = (distance, index);
            }
        }
        worst
    }

    /// For each point, its distance and the nearest triangle's place in the ring.
    pub fn nearest(&self, points: &[Position], found: &mut Vec<(f32, u32)>) {
        found.clear();
        dispatch!(self.level, simd => self.nearest_with(simd, points, found));
    }

    #[inline(always)]
    fn nearest_with<S: Simd>(&self, simd: S, points: &[Position], found: &mut Vec<(f32, u32)>) {
        for &point in points {
            let point = splat(simd, sub(point, self.apex));
            let mut nearest = (f32::INFINITY, NONE);
            for (group, lanes) in self.lanes[..self.groups].iter().enumerate() {
                let distances = lanes.over_faces(simd, point).min(lanes.to_edges(simd, point));
                let least = distances.reduce_min();
                let index = (group * LANES) as u32 + distances.simd_eq(least).to_bitmask().trailing_zeros();
                nearest = if least < nearest.0 { (least, index) } else { nearest };
            }
            found.push(nearest);
        }
    }
}

impl After {
    /// The distance to each triangle that the point is straight above or below; infinite for the others.
    #[inline(always)]
    fn over_faces<S: Simd>(&self, simd: S, point: Wide<S>) -> f32x8<S> {
        let (s, t) = (dot(point, load(simd, &self.gradients[0])), dot(point, load(simd, &self.gradients[1])));
        let height = dot(point, load(simd, &self.normal));
        let is_inside = s.min(t).simd_gt(0.0) & (s + t).simd_le(1.0);
        is_inside.select(height * height + f32x8::load_array(simd, self.absent), f32x8::splat(simd, f32::INFINITY))
    }

    #[inline(always)]
    fn to_edges<S: Simd>(&self, simd: S, point: Wide<S>) -> f32x8<S> {
        let (a, b, per) = (load(simd, &self.spokes[0]), load(simd, &self.spokes[1]), load(simd, &self.reciprocals));
        let to_spokes = to_segment(point, a, per[0]).min(to_segment(point, b, per[1]));
        to_spokes.min(to_segment(sub(point, a), sub(b, a), per[2])) + f32x8::load_array(simd, self.absent)
    }
}

#[inline(always)]
fn to_segment<S: Simd>(point: Wide<S>, segment: Wide<S>, reciprocal: f32x8<S>) -> f32x8<S> {
    let miss = sub(point, scale(segment, (dot(point, segment) * reciprocal).max(0.0).min(1.0)));
    dot(miss, miss)
}

#[inline(always)]
fn lifts<S: Simd>(simd: S, ring: &Ring) -> Option<[f32; 2 * LANES]> {
    let groups = Some(ring.groups()).filter(|groups| (1..=2).contains(&groups.len()))?;
    let mut normals = [Vectors::default(); 2];
    for (group, before) in groups.iter().enumerate() {
        let apex = load(simd, &before.apex);
        let normal = cross(sub(load(simd, &before.rim[0]), apex), sub(load(simd, &before.rim[1]), apex));
        let unit = scale(normal, f32x8::splat(simd, 1.0) / (dot(normal, normal).sqrt() + TINY));
        normals[group] = store(unit);
        let first = splat(simd, [normals[0][0][0], normals[0][1][0], normals[0][2][0]]);
        if (dot(unit, first).simd_lt(CREASED) & !ring.unused(simd, group)).any_true() {
            return None;
        }
    }
    let mut lifts = [[f32::INFINITY; LANES]; 2];
    for (group, before) in groups.iter().enumerate() {
        let spokes = sub(load(simd, &before.rim[0]), load(simd, &before.apex));
        let mut lift = dot(spokes, spokes) * EVENNESS;
        for index in 0..ring.corners.len() {
            let ([x, y, z], lane) = (&normals[index / LANES % 2], index % LANES);
            let height = dot(spokes, splat(simd, [x[lane], y[lane], z[lane]]));
            lift = lift.max(height * height);
        }
        lifts[group] = ring.unused(simd, group).select(f32x8::splat(simd, f32::INFINITY), lift).to_array();
    }
    Some(bytemuck::cast(lifts))
}

#[inline(always)]
fn splat<S: Simd>(simd: S, [x, y, z]: Position) -> Wide<S> {
    [f32x8::splat(simd, x), f32x8::splat(simd, y), f32x8::splat(simd, z)]
}

#[inline(always)]
fn load<S: Simd>(simd: S, [x, y, z]: &Vectors) -> Wide<S> {
    [f32x8::load_array_ref(simd, x), f32x8::load_array_ref(simd, y), f32x8::load_array_ref(simd, z)]
}

#[inline(always)]
fn store<S: Simd>([x, y, z]: Wide<S>) -> Vectors {
    [x.to_array(), y.to_array(), z.to_array()]
}
