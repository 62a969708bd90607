//! A bounding volume hierarchy over triangles: the nearest one to a point, and those that meet a box.
//!
//! Triangles are sorted along a Morton curve and split where their codes differ, eight ways at a node. Boxes are single
//! precision, about the mesh's centre; queries allow for that, and distances are double precision.

use std::{array::from_fn, ops::Range};

use fearless_simd::{dispatch, f32x8, prelude::*};

use super::{
    Aabb, Mesh, Point,
    triangle::{self, Triangle, simd_level, splat, sub},
};

/// Children of a node, and triangles of a leaf: one to a lane.
const WIDTH: usize = 8;
/// Bits per axis of a Morton code.
const GRID_BITS: u32 = 10;
/// Covers the rounding of a box and a query to single precision, as a share of their distance from the centre.
const ROUNDING: f64 = 1.0 / (1 << 20) as f64;

pub struct Bvh {
    /// The triangles in curve order. A place in this order is a slot.
    sorted: Mesh,
    original: Vec<u32>,
    /// Positions about the centre of `bounds`, padded to a vector.
    local: Vec<[f32; 4]>,
    /// The root is last.
    nodes: Vec<Node>,
    bounds: Aabb,
    radius: f64,
    largest_leaf: f32,
}

#[derive(Clone, Copy)]
struct Node {
    min: [[f32; WIDTH]; 3],
    max: [[f32; WIDTH]; 3],
    /// A node's index, or a leaf's first slot.
    child: [u32; WIDTH],
    /// A leaf's triangle count; 0 for a node.
    count: [u8; WIDTH],
    children: u8,
}

/// The triangle that a search found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// Its index in the mesh that the hierarchy was built from.
    pub triangle: u32,
    /// Its index in [`Bvh::sorted`].
    pub slot: u32,
    pub distance_squared: f64,
}

/// What may shorten a search.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// A slot to try first, such as the last hit's.
    pub hint: Option<u32>,
    /// Triangles farther than this are not found.
    pub within: f64,
    /// Any triangle this near ends the search.
    pub enough: f64,
}

impl Default for Search {
    fn default() -> Self {
        Self { hint: None, within: f64::INFINITY, enough: 0.0 }
    }
}

impl Bvh {
    pub fn new<T: Copy + Into<f64>>(mesh: &Mesh<[T; 3]>) -> Self {
        Self::over(mesh.positions.iter().map(|p| p.map(Into::into)).collect(), &mesh.triangles)
    }

    pub fn over(positions: Vec<Point>, triangles: &[[u32; 3]]) -> Self {
        let bounds = Aabb::around(positions.iter().copied());
        let centre = bounds.centre();
        let about_centre = |&position: &Point| {
            let [x, y, z] = sub(position, centre);
            [x as f32, y as f32, z as f32, 0.0]
        };
        let local: Vec<[f32; 4]> = positions.iter().map(about_centre).collect();
        let mut keys: Vec<u64> = (0..triangles.len() as u64).collect();
        let mut builder = Builder { local: &local, triangles, nodes: Vec::new(), largest_leaf: 0.0 };
        if !keys.is_empty() {
            builder.sort(&mut keys, bounds.map(|corner| sub(corner, centre).map(|c| c as f32)));
            builder.node(&mut keys, 0);
        }
        let Builder { nodes, largest_leaf, .. } = builder;
        let original: Vec<u32> = keys.iter().map(|&key| key as u32).collect();
        let sorted = Mesh::new(positions, original.iter().map(|&index| triangles[index as usize]).collect());
        Self { sorted, original, local, nodes, bounds, radius: bounds.diagonal() / 2.0, largest_leaf }
    }

    /// The mesh's positions, and its triangles by slot. Near slots hold near triangles.
    pub fn sorted(&self) -> &Mesh {
        &self.sorted
    }

    #[inline]
    pub fn corners(&self, slot: u32) -> Triangle {
        self.sorted.corners(slot as usize)
    }

    /// A slot's index in the mesh that the hierarchy was built from.
    pub fn original(&self, slot: u32) -> u32 {
        self.original[slot as usize]
    }

    /// The box around all positions.
    pub fn bounds(&self) -> Aabb {
        self.bounds
    }

    /// Each position less the centre of [`bounds`](Self::bounds), rounded.
    pub fn local_positions(&self) -> &[[f32; 4]] {
        &self.local
    }

    /// No triangle is longer than this.
    pub fn longest_triangle(&self) -> f64 {
        2.0 * f64::from(self.largest_leaf) + self.radius * ROUNDING
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.sorted.positions[..])
            + size_of_val(&self.sorted.triangles[..])
            + size_of_val(&self.original[..])
            + size_of_val(&self.local[..])
            + size_of_val(&self.nodes[..])
    }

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

    /// Visits runs of slots that include every triangle that meets `region`, in rising order.
    pub fn runs_in(&self, region: &Aabb, mut visit: impl FnMut(Range<u32>)) {
        let (centre, padding) = (self.bounds.centre(), self.radius * ROUNDING);
        let min = from_fn(|axis| (region.min[axis] - centre[axis] - padding) as f32);
        let max = from_fn(|axis| (region.max[axis] - centre[axis] + padding) as f32);
        if let Some(root) = self.nodes.last() {
            self.runs_under(root, &Aabb { min, max }, &mut visit);
        }
    }

    fn runs_under(&self, node: &Node, region: &Aabb<f32>, visit: &mut impl FnMut(Range<u32>)) {
        let mut meets = [true; WIDTH];
        for axis in 0..3 {
            for (lane, meets) in meets.iter_mut().enumerate() {
                *meets &= (node.min[axis][lane] <= region.max[axis]) & (region.min[axis] <= node.max[axis][lane]);
            }
        }
        let meets = meets.iter().rev().fold(0, |mask, &meets| mask << 1 | u64::from(meets));
        for lane in bits(meets & ((1 << node.children) - 1)) {
            match (node.child[lane], node.count[lane]) {
                (child, 0) => self.runs_under(&self.nodes[child as usize], region, visit),
                (first, count) => visit(first..first + u32::from(count)),
            }
        }
    }

    /// Visits the slot of each triangle whose box meets `region`, in rising order.
    pub fn slots_in(&self, region: &Aabb, mut visit: impl FnMut(u32)) {
        self.runs_in(region, |run| {
            run.filter(|&slot| Aabb::around(self.corners(slot)).intersects(region)).for_each(&mut visit);
        });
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

/// A key is a Morton code above a triangle's index.
struct Builder<'a> {
    local: &'a [[f32; 4]],
    triangles: &'a [[u32; 3]],
    nodes: Vec<Node>,
    largest_leaf: f32,
}

impl Builder<'_> {
    #[inline]
    fn corners(&self, key: u64) -> [[f32; 4]; 3] {
        let [a, b, c] = self.triangles[key as u32 as usize];
        [self.local[a as usize], self.local[b as usize], self.local[c as usize]]
    }

    #[inline]
    fn centre(&self, key: u64) -> [f32; 3] {
        let [a, b, c] = self.corners(key);
        from_fn(|axis| (a[axis] + b[axis] + c[axis]) * (1.0 / 3.0))
    }

    /// Gives each key the code of its triangle's centre on a grid over `bounds`, and sorts.
    fn sort(&self, keys: &mut [u64], bounds: Aabb<f32>) {
        const CELLS: usize = 1 << GRID_BITS;
        const SPREAD: [u32; CELLS] = {
            let mut table = [0; CELLS];
            let mut cell = 1;
            while cell < CELLS {
                table[cell] = table[cell >> 1] << 3 | (cell & 1) as u32;
                cell += 1;
            }
            table
        };
        let per_cell = ((CELLS - 1) as f64 / bounds.longest_side()) as f32;
        for key in keys.iter_mut() {
            let offset = sub(self.centre(*key), bounds.min);
            let [x, y, z] = offset.map(|c| SPREAD[(c * per_cell) as usize % CELLS]);
            *key = u64::from(x << 2 | y << 1 | z) << 32 | u64::from(*key as u32);
        }
        if keys.len() < CELLS / 4 {
            return keys.sort_unstable();
        }
        let mut spare = vec![0; keys.len()];
        sort_by_digit::<CELLS>(keys, &mut spare, 32);
        sort_by_digit::<CELLS>(&spare, keys, 32 + GRID_BITS);
        sort_by_digit::<CELLS>(keys, &mut spare, 32 + 2 * GRID_BITS);
        keys.copy_from_slice(&spare);
    }

    /// Where to divide sorted keys. Triangles that crowd one cell get a finer grid of their own.
    fn split(&self, keys: &mut [u64]) -> usize {
        let differing = |keys: &[u64]| (keys[0] ^ keys[keys.len() - 1]) >> 32;
        if differing(keys) == 0 && keys.len() > 2 * WIDTH {
            self.sort(keys, Aabb::around(keys.iter().map(|&key| self.centre(key))));
        }
        match differing(keys).checked_ilog2() {
            Some(bit) => keys.partition_point(|key| key >> (32 + bit) & 1 == 0),
            None => keys.len() / 2,
        }
    }

    /// Adds the node over `keys`, the first of which is in slot `first`, and returns its box.
    fn node(&mut self, keys: &mut [u64], first: usize) -> Aabb<f32> {
        let mut ends = [0; WIDTH + 1];
        ends[1] = keys.len();
        let mut children = 1;
        while children < WIDTH {
            let largest = (0..children).max_by_key(|&lane| ends[lane + 1] - ends[lane]).unwrap_or(0);
            let (start, end) = (ends[largest], ends[largest + 1]);
            if end - start <= WIDTH {
                break;
            }
            ends.copy_within(largest + 1..=children, largest + 2);
            ends[largest + 1] = start + self.split(&mut keys[start..end]);
            children += 1;
        }
        let (min, max) = ([[0.0; WIDTH]; 3], [[0.0; WIDTH]; 3]);
        let mut node = Node { min, max, child: [0; WIDTH], count: [0; WIDTH], children: children as u8 };
        let mut whole = Aabb::EMPTY;
        for lane in 0..children {
            let (keys, first) = (&mut keys[ends[lane]..ends[lane + 1]], first + ends[lane]);
            let bounds;
            if keys.len() <= WIDTH {
                bounds = self.leaf(keys);
                (node.child[lane], node.count[lane]) = (first as u32, keys.len() as u8);
            } else {
                bounds = self.node(keys, first);
                node.child[lane] = self.nodes.len() as u32 - 1;
            }
            for axis in 0..3 {
                (node.min[axis][lane], node.max[axis][lane]) = (bounds.min[axis], bounds.max[axis]);
            }
            whole = whole.union(bounds);
        }
        self.nodes.push(node);
        whole
    }

    fn leaf(&mut self, keys: &[u64]) -> Aabb<f32> {
        let (mut min, mut max) = ([f32::MAX; 4], [f32::MIN; 4]);
        for corner in keys.iter().flat_map(|&key| self.corners(key)) {
            min = from_fn(|axis| if corner[axis] < min[axis] { corner[axis] } else { min[axis] });
            max = from_fn(|axis| if corner[axis] > max[axis] { corner[axis] } else { max[axis] });
        }
        let bounds = Aabb { min: from_fn(|axis| min[axis]), max: from_fn(|axis| max[axis]) };
        self.largest_leaf = sub(bounds.max, bounds.min).into_iter().fold(self.largest_leaf, f32::max);
        bounds
    }
}

/// The places of a word's set bits, rising.
#[inline(always)]
pub fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

/// One stable pass of a radix sort.
fn sort_by_digit<const DIGITS: usize>(keys: &[u64], sorted: &mut [u64], shift: u32) {
    let digit = |key: u64| (key >> shift) as usize % DIGITS;
    let mut next = [0u32; DIGITS];
    keys.iter().for_each(|&key| next[digit(key)] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for &key in keys {
        let place = &mut next[digit(key)];
        sorted[*place as usize] = key;
        *place += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clumps of very different sizes, far from the origin, with repeats.
    fn clumps(random: &mut fastrand::Rng) -> Mesh {
        let mut mesh = Mesh::default();
        for (size, count) in [(1e3, 20), (1.0, 400), (1e-3, 400), (0.0, 40)] {
            let centre: Point = from_fn(|_| 4.5e6 + 100.0 * random.f64());
            for _ in 0..count {
                let first = mesh.positions.len() as u32;
                mesh.positions.extend((0..3).map(|_| centre.map(|c| c + size * random.f64())));
                mesh.triangles.push([first, first + 1, first + 2]);
            }
        }
        mesh
    }

    #[test]
    fn searches_agree_with_trying_every_triangle() {
        let mut random = fastrand::Rng::with_seed(3);
        let mesh = clumps(&mut random);
        let bvh = Bvh::new(&mesh);
        let mut hint = None;
        for case in 0..300 {
            let spread = [1e-3, 1.0, 300.0][case % 3];
            let point = mesh.positions[random.usize(..mesh.positions.len())].map(|c| c + spread * random.f64());
            let distance = |index: usize| triangle::closest(mesh.corners(index), point).distance_squared.sqrt();
            let least = (0..mesh.triangles.len()).map(distance).fold(f64::MAX, f64::min);
            let hit = bvh.nearest(point, Search { hint, ..Search::default() }).unwrap();
            assert!((hit.distance_squared.sqrt() - least).abs() < 1e-8);
            assert!((distance(hit.triangle as usize) - least).abs() < 1e-8);
            assert_eq!(bvh.nearest(point, Search { hint, within: least / 2.0, enough: 0.0 }), None);
            hint = Some(hit.slot);

            let region = Aabb { min: point.map(|c| c - spread), max: point };
            let mut found = Vec::new();
            bvh.slots_in(&region, |slot| found.push(bvh.original(slot) as usize));
            found.sort_unstable();
            let meets = |&index: &usize| Aabb::around(mesh.corners(index)).intersects(&region);
            assert_eq!(found, (0..mesh.triangles.len()).filter(meets).collect::<Vec<_>>());
        }
        assert_eq!(Bvh::new(&Mesh::<Point>::default()).nearest([0.0; 3], Search::default()), None);
    }
}
