//! A bounding volume hierarchy over triangles: the nearest one to a point, and those that meet a box.
//!
//! Boxes are single precision, about the mesh's centre. Queries allow for that, and distances are double precision.

mod build;
mod nearest;

use std::{array::from_fn, ops::Range};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch, f32x4, f32x8, prelude::*};
use serde::{Deserialize, Serialize};

use self::build::Builder;
use super::{
    Aabb, Mesh, Point,
    triangle::{self, Triangle, sub},
};

/// Children of a node, and triangles of a leaf: one to a lane.
const WIDTH: usize = 8;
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

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Node {
    min: [[f32; WIDTH]; 3],
    max: [[f32; WIDTH]; 3],
    /// A node's index, or a leaf's first slot.
    child: [u32; WIDTH],
    /// A leaf's triangle count; 0 for a node.
    count: [u8; WIDTH],
    children: u32,
}

/// A hierarchy without its positions, for scratch files. Unpacking is several times quicker than building.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    #[serde(with = "super::raw")]
    triangles: Vec<[u32; 3]>,
    #[serde(with = "super::raw")]
    nodes: Vec<Node>,
    largest_leaf: f32,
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
        let mut bvh = Self::unpack(positions, Packed { triangles: Vec::new(), nodes: Vec::new(), largest_leaf: 0.0 });
        let mut keys: Vec<u64> = (0..triangles.len() as u64).collect();
        let mut builder = Builder { local: &bvh.local, triangles, nodes: Vec::new(), largest_leaf: 0.0 };
        if !keys.is_empty() {
            builder.sort(&mut keys, bvh.bounds.map(|corner| sub(corner, bvh.bounds.centre()).map(|c| c as f32)));
            builder.node(&mut keys, 0);
        }
        (bvh.nodes, bvh.largest_leaf) = (builder.nodes, builder.largest_leaf);
        bvh.nodes.shrink_to_fit();
        bvh.original = keys.iter().map(|&key| key as u32).collect();
        bvh.sorted.triangles = bvh.original.iter().map(|&index| triangles[index as usize]).collect();
        bvh
    }

    pub fn pack(&self) -> Packed {
        Packed { triangles: self.sorted.triangles.clone(), nodes: self.nodes.clone(), largest_leaf: self.largest_leaf }
    }

    /// The packed hierarchy, given the same positions, as if it had been built from its [`sorted`](Self::sorted) mesh.
    pub fn unpack(positions: Vec<Point>, Packed { triangles, nodes, largest_leaf }: Packed) -> Self {
        let bounds = Aabb::around(positions.iter().copied());
        let centre = bounds.centre();
        let about_centre = |&position: &Point| {
            let [x, y, z] = sub(position, centre);
            [x as f32, y as f32, z as f32, 0.0]
        };
        let (local, original) = (positions.iter().map(about_centre).collect(), (0..triangles.len() as u32).collect());
        let (sorted, radius) = (Mesh::new(positions, triangles), bounds.diagonal() / 2.0);
        Self { sorted, original, local, nodes, bounds, radius, largest_leaf }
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

    /// Visits runs of slots that include every triangle that meets `region`, in rising order.
    pub fn runs_in(&self, region: &Aabb, mut visit: impl FnMut(Range<u32>)) {
        if let Some(root) = self.nodes.last() {
            self.runs_under(root, &self.to_local(region), &mut visit);
        }
    }

    /// Visits the slot of each triangle whose box meets `region`, and of some that miss it by a rounding, in rising
    /// order.
    pub fn slots_near(&self, region: &Aabb, mut visit: impl FnMut(u32)) {
        let local = self.to_local(region);
        self.runs_in(region, |run| {
            bits(self.meeting(run.clone(), &local)).for_each(|lane| visit(run.start + lane as u32))
        });
    }

    fn to_local(&self, region: &Aabb) -> Aabb<f32> {
        let (centre, padding) = (self.bounds.centre(), self.radius * ROUNDING);
        let min = from_fn(|axis| (region.min[axis] - centre[axis] - padding) as f32);
        Aabb { min, max: from_fn(|axis| (region.max[axis] - centre[axis] + padding) as f32) }
    }

    fn runs_under(&self, node: &Node, region: &Aabb<f32>, visit: &mut impl FnMut(Range<u32>)) {
        let meets = dispatch!(Level::baseline(), simd => {
            let along = |axis: usize| {
                f32x8::load_array_ref(simd, &node.min[axis]).simd_le(region.max[axis])
                    & f32x8::load_array_ref(simd, &node.max[axis]).simd_ge(region.min[axis])
            };
            (along(0) & along(1) & along(2)).to_bitmask()
        });
        for lane in bits(meets & ((1 << node.children) - 1)) {
            match (node.child[lane], node.count[lane]) {
                (child, 0) => self.runs_under(&self.nodes[child as usize], region, visit),
                (first, count) => visit(first..first + u32::from(count)),
            }
        }
    }

    /// A bit for each triangle of a leaf whose box meets `region`.
    #[inline]
    fn meeting(&self, run: Range<u32>, region: &Aabb<f32>) -> u64 {
        let triangles = &self.sorted.triangles[run.start as usize..run.end as usize];
        dispatch!(Level::baseline(), simd => {
            let (Aabb { min: [x, y, z], max: [u, v, w] }, mut meeting) = (*region, 0);
            let (min, max) = (f32x4::load_array(simd, [x, y, z, 0.0]), f32x4::load_array(simd, [u, v, w, 0.0]));
            for &[a, b, c] in triangles.iter().rev() {
                let a = f32x4::load_array(simd, self.local[a as usize]);
                let b = f32x4::load_array(simd, self.local[b as usize]);
                let c = f32x4::load_array(simd, self.local[c as usize]);
                let meets = a.min(b).min(c).simd_le(max) & min.simd_le(a.max(b).max(c));
                meeting = meeting << 1 | u64::from(meets.all_true());
            }
            meeting
        })
    }

    /// Visits the slot of each triangle whose box meets `region`, in rising order.
    pub fn slots_in(&self, region: &Aabb, mut visit: impl FnMut(u32)) {
        self.slots_near(region, |slot| {
            if triangle::bounds(self.corners(slot)).intersects(region) {
                visit(slot);
            }
        });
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
