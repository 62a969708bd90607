//! Connected parts of the source, and the rule that one counts for no more than its diameter.
//!
//! Triangles are connected if they share a vertex position, in one leaf or across several. A part is traced only when
//! a point of it is found far away, and only until it has proved longer than that distance.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    bound::Bound,
    diameter::Diameter,
    source::{Source, around},
    surface::{Found, Surface},
};
use crate::geometry::{Aabb, Mesh, Point, VertexIndex, connected};

/// Positions that round to one multiple of this are the same, as tiles with different transforms need.
/// Joining too much can only raise a distance.
pub(super) const SAME_PLACE: f64 = 1.0 / 65536.0;

fn place(position: Point) -> [i64; 3] {
    position.map(|c| (c / SAME_PLACE + 0.5f64.copysign(c)) as i64)
}

/// The connected parts of one mesh.
pub(super) struct Parts {
    /// By vertex; `u32::MAX` for one that no triangle uses.
    part: Vec<u32>,
    bounds: Vec<Aabb>,
    /// The vertices in use, by part.
    vertices: Vec<u32>,
    starts: Vec<u32>,
}

impl Parts {
    pub fn new(mesh: &Mesh) -> Self {
        let mut places = VertexIndex::with_capacity(mesh.positions.len());
        let joined: Vec<u32> = mesh.positions.iter().map(|&position| places.insert(place(position))).collect();
        let triangles: Vec<[u32; 3]> =
            mesh.triangles.iter().map(|vertices| vertices.map(|vertex| joined[vertex as usize])).collect();
        let leaders = connected::leaders(joined.len(), &triangles);
        let mut is_used = vec![false; joined.len()];
        mesh.triangles.as_flattened().iter().for_each(|&vertex| is_used[vertex as usize] = true);
        let (mut part, mut part_led_by) = (vec![u32::MAX; joined.len()], vec![u32::MAX; joined.len()]);
        let (mut bounds, mut starts) = (Vec::new(), Vec::new());
        for vertex in (0..joined.len()).filter(|&vertex| is_used[vertex]) {
            let id = &mut part_led_by[leaders[joined[vertex] as usize] as usize];
            if *id == u32::MAX {
                *id = bounds.len() as u32;
                bounds.push(Aabb::EMPTY);
                starts.push(0);
            }
            part[vertex] = *id;
            bounds[*id as usize] = bounds[*id as usize].including(mesh.positions[vertex]);
            starts[*id as usize] += 1;
        }
        // Each count becomes its part's end, then steps back to its start as the part is filled.
        let used = starts.iter_mut().fold(0, |before, count| {
            *count += before;
            *count
        });
        let mut vertices = vec![0; used as usize];
        for (vertex, &id) in (0..).zip(&part).filter(|&(_, &id)| id != u32::MAX) {
            starts[id as usize] -= 1;
            vertices[starts[id as usize] as usize] = vertex;
        }
        starts.push(used);
        Self { part, bounds, vertices, starts }
    }

    fn vertices(&self, part: u32) -> &[u32] {
        &self.vertices[self.starts[part as usize] as usize..self.starts[part as usize + 1] as usize]
    }
}

fn part_of(surface: &Surface, slot: u32) -> u32 {
    surface.parts().part[surface.bvh().sorted().triangles[slot as usize][0] as usize]
}

/// Settles the `triangles` whose parts are small and reach none of the leaf's `seams`, and removes them.
///
/// Where one part has been dropped there are many, and their distances need not be known. Elsewhere this does nothing.
pub(super) fn drop_small<T: Copy>(
    surface: &Surface,
    seams: &[Aabb],
    triangles: &mut Vec<T>,
    slot: impl Fn(T) -> u32,
    bound: &mut Bound,
) {
    if !bound.drops_parts || triangles.len() <= surface.triangles() / 16 {
        return;
    }
    let is_dropped =
        |bounds: &Aabb| !seams.iter().any(|seam| seam.intersects(bounds)) && drop_part(bounds.diagonal(), bound);
    let dropped: Vec<bool> = surface.parts().bounds.iter().map(is_dropped).collect();
    triangles.retain(|&triangle| !dropped[part_of(surface, slot(triangle)) as usize]);
}

/// What drawing nothing misses: the diameter of the largest part.
pub(super) fn largest(source: &Source, mut bound: Bound) -> Result<Bound> {
    let mut caps = Caps::new(source);
    for leaf in source.leaves() {
        let surface = source.surface(leaf)?;
        let parts = surface.parts();
        for part in 0..parts.bounds.len() as u32 {
            if caps.sizes.remove(&(leaf, part)).is_none() {
                let (lower, upper) = caps.size(leaf, &surface, part, f64::INFINITY, &bound)?;
                caps.sizes.remove(&(leaf, part));
                let point = surface.bvh().sorted().positions[parts.vertices(part)[0] as usize];
                bound.raise(Found { point, distance: lower, doubt: 0.0 });
                bound.accept(upper);
            }
        }
    }
    bound.drops_parts = true;
    Ok(bound)
}

/// Applies the rule, and remembers the sizes of the parts that it has traced.
pub(super) struct Caps<'a> {
    source: &'a Source<'a>,
    /// An interval around the diameter, by leaf and part.
    sizes: FxHashMap<(usize, u32), (f64, f64)>,
}

impl<'a> Caps<'a> {
    pub fn new(source: &'a Source<'a>) -> Self {
        Self { source, sizes: FxHashMap::default() }
    }

    /// Settles a triangle if its part is already known to be small enough.
    pub fn recalls(&self, leaf: usize, surface: &Surface, slot: u32, bound: &mut Bound) -> bool {
        let size = || self.sizes.get(&(leaf, part_of(surface, slot)));
        !self.sizes.is_empty() && size().is_some_and(|&(_, upper)| drop_part(upper, bound))
    }

    /// Raises `bound` by a point found on a triangle. True if the triangle's part is small enough to settle it.
    pub fn raise(
        &mut self,
        leaf: usize,
        surface: &Surface,
        slot: u32,
        found: Found,
        bound: &mut Bound,
    ) -> Result<bool> {
        let own_size = crate::geometry::triangle::bounds(surface.corners(slot)).longest_side();
        let (mut lower, mut upper) = (own_size, f64::INFINITY);
        if lower < found.distance {
            let part = part_of(surface, slot);
            (lower, upper) = self.sizes.get(&(leaf, part)).copied().unwrap_or((lower, upper));
            if lower < found.distance && upper > bound.limit() {
                (lower, upper) = self.size(leaf, surface, part, found.distance, bound)?;
            }
        }
        bound.raise(Found { distance: found.distance.min(lower), ..found });
        Ok(drop_part(upper, bound))
    }

    /// An interval around a part's diameter that starts at `enough` or above, ends within the limit, or is tight.
    /// It is remembered for each piece that was traced.
    fn size(&mut self, leaf: usize, surface: &Surface, part: u32, enough: f64, bound: &Bound) -> Result<(f64, f64)> {
        let mut pieces = vec![(leaf, part)];
        let mut traced = FxHashSet::default();
        let (mut diameter, mut extent) = (Diameter::new(bound.tolerance()), Aabb::EMPTY);
        for next in 0.. {
            let Some(&(piece, id)) = pieces.get(next) else { break };
            let loaded = if piece == leaf { None } else { Some(self.source.surface(piece)?) };
            let holder = loaded.as_deref().unwrap_or(surface);
            let (parts, positions) = (holder.parts(), &holder.bvh().sorted().positions);
            extent = extent.union(parts.bounds[id as usize]);
            if extent.longest_side() >= enough {
                break;
            }
            let points: Vec<Point> = parts.vertices(id).iter().map(|&vertex| positions[vertex as usize]).collect();
            let touching = self.touching(piece, &points, around(parts.bounds[id as usize], SAME_PLACE))?;
            pieces.extend(touching.into_iter().filter(|&other| other != (leaf, part) && traced.insert(other)));
            diameter.add(points);
        }
        let size = if extent.longest_side() >= enough {
            (extent.longest_side(), f64::INFINITY)
        } else if extent.diagonal() <= bound.limit() {
            (extent.longest_side(), extent.diagonal())
        } else {
            diameter.interval()
        };
        self.sizes.extend(pieces.into_iter().map(|piece| (piece, size)));
        Ok(size)
    }

    /// The parts of other leaves that have a vertex at one of `points`, which lie in `region`.
    fn touching(&self, leaf: usize, points: &[Point], region: Aabb) -> Result<Vec<(usize, u32)>> {
        let mut others = Vec::new();
        self.source.leaves_in(&region, &mut |other| others.extend((other != leaf).then_some(other)));
        let mut touching = Vec::new();
        for other in others {
            let reach = around(self.source[other].bounds, SAME_PLACE);
            let near = || points.iter().copied().filter(|&point| reach.contains(point));
            let places: FxHashSet<[i64; 3]> = near().map(place).collect();
            if !places.is_empty() {
                let surface = self.source.surface(other)?;
                surface.bvh().slots_in(&around(Aabb::around(near()), SAME_PLACE), |slot| {
                    if surface.corners(slot).iter().any(|&corner| places.contains(&place(corner))) {
                        touching.push((other, part_of(&surface, slot)));
                    }
                });
            }
        }
        Ok(touching)
    }
}

fn drop_part(size: f64, bound: &mut Bound) -> bool {
    let is_dropped = bound.settles(size);
    bound.drops_parts |= is_dropped;
    is_dropped
}
