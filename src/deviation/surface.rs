//! Triangles made ready to be measured.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::parts::Parts;
use crate::geometry::{
    Aabb, Mesh, Point, VertexIndex,
    adjacency::{self, OPEN},
    bvh::{self, Bvh, Search, bits},
    triangle::{self, Triangle},
};

/// Triangles to each entry of the running area.
const AREA_BLOCK: usize = 32;
/// About how many triangles a region selects, at least. Enough regions to select them all are not worth searching for.
const TRIANGLES_TO_A_REGION: usize = 12;

/// A mesh's geometry alone. It need not be welded, manifold or free of degenerate triangles.
///
/// Inside the engine a triangle is named by its slot in the [`Bvh`].
pub struct Surface {
    bvh: Bvh,
    /// The area before each block of slots, then the whole.
    running_area: Vec<f64>,
    // Both are filled without rayon, as a thread that waits there may steal a task that needs the same cell.
    neighbours: OnceLock<Vec<[u32; 3]>>,
    parts: OnceLock<Parts>,
}

/// A surface without its positions, for scratch files.
#[derive(Serialize, Deserialize)]
pub struct PackedSurface {
    bvh: bvh::Packed,
    #[serde(with = "crate::geometry::raw")]
    running_area: Vec<f64>,
}

/// A point and its distance to a surface.
#[derive(Clone, Copy, Debug)]
pub(super) struct Found {
    pub point: Point,
    pub distance: f64,
    /// How far along a sliver the nearest point may have been misplaced.
    pub doubt: f64,
}

impl Surface {
    /// A mesh on the lattice is measured in steps.
    pub fn new<T: Copy + Into<f64>>(mesh: &Mesh<[T; 3]>) -> Self {
        Self::from(Bvh::new(mesh))
    }

    pub fn pack(&self) -> PackedSurface {
        PackedSurface { bvh: self.bvh.pack(), running_area: self.running_area.clone() }
    }

    /// Given the positions that it was made with, the surface that was packed. It measures the same to the bit.
    pub fn unpack<T: Copy + Into<f64>>(
        positions: &[[T; 3]],
        PackedSurface { bvh, running_area }: PackedSurface,
    ) -> Self {
        let bvh = Bvh::unpack(positions.iter().map(|position| position.map(Into::into)).collect(), bvh);
        Self { bvh, running_area, neighbours: OnceLock::new(), parts: OnceLock::new() }
    }

    pub fn bvh(&self) -> &Bvh {
        &self.bvh
    }

    pub fn bounds(&self) -> Aabb {
        self.bvh.bounds()
    }

    pub fn area(&self) -> f64 {
        self.running_area[self.running_area.len() - 1]
    }

    pub fn triangles(&self) -> usize {
        self.bvh.sorted().triangles.len()
    }

    /// Whether most triangles share no vertex, as in foliage.
    pub(super) fn is_loose(&self) -> bool {
        self.bvh.sorted().positions.len() > 5 * self.triangles() / 2
    }

    /// Includes the adjacency, which is made on first use.
    pub fn heap_bytes(&self) -> usize {
        self.bvh.heap_bytes() + size_of_val(&self.running_area[..]) + self.triangles() * size_of::<[u32; 3]>()
    }

    #[inline]
    pub(super) fn corners(&self, slot: u32) -> Triangle {
        self.bvh.corners(slot)
    }

    /// The slot across each edge, with vertices joined by position.
    pub(super) fn neighbours(&self) -> &[[u32; 3]] {
        self.neighbours.get_or_init(|| {
            let mesh = self.bvh.sorted();
            let by_index = adjacency::neighbours(&mesh.triangles);
            if !repeats_open_vertices(mesh, &by_index) {
                return by_index;
            }
            let mut joined = mesh.clone();
            VertexIndex::join_vertices(&mut joined);
            adjacency::neighbours(&joined.triangles)
        })
    }

    pub(super) fn parts(&self) -> &Parts {
        self.parts.get_or_init(|| Parts::new(self.bvh.sorted()))
    }

    /// The distance to `point`, or any distance to this surface that is at most `enough`. Updates `hint`.
    pub(super) fn find(&self, point: Point, enough: f64, hint: &mut u32) -> Found {
        let hit = self.bvh.nearest(point, Search { hint: Some(*hint), enough, ..Search::default() });
        let hit = hit.expect("a measured surface has triangles, at finite positions");
        *hint = hit.slot;
        Found { point, distance: hit.distance_squared.sqrt(), doubt: self.doubt() }
    }

    pub(super) fn doubt(&self) -> f64 {
        self.bvh.longest_triangle() / f64::from(1 << 24)
    }

    /// A random point of the triangle that lies `share` of the way through the area, and its slot.
    pub(super) fn sample(&self, share: f64, random: &mut fastrand::Rng) -> (u32, Point) {
        let blocks = &self.running_area[..self.running_area.len() - 1];
        let wanted = share * self.area();
        let block = blocks.partition_point(|&before| before <= wanted).max(1) - 1;
        let last = self.triangles().min((block + 1) * AREA_BLOCK) as u32 - 1;
        let mut area = blocks[block];
        let passes = |&slot: &u32| {
            area += triangle::area(self.corners(slot));
            area > wanted
        };
        let slot = ((block * AREA_BLOCK) as u32..last).find(passes).unwrap_or(last);
        let (v, w) = (random.f64(), random.f64());
        let (v, w) = if v + w > 1.0 { (1.0 - v, 1.0 - w) } else { (v, w) };
        (slot, triangle::point_at(self.corners(slot), [1.0 - v - w, v, w]))
    }

    /// Slots, in order, that include those of all triangles that meet any of `regions`.
    pub(super) fn slots_in(&self, regions: impl Iterator<Item = Aabb>) -> Vec<u32> {
        let mut regions: Vec<Aabb> = regions.filter(|region| region.intersects(&self.bounds())).collect();
        if regions.len() * TRIANGLES_TO_A_REGION > self.triangles() {
            regions = vec![regions.into_iter().fold(Aabb::EMPTY, Aabb::union)];
        }
        if regions.iter().any(|region| region.encloses(&self.bounds())) {
            return (0..self.triangles() as u32).collect();
        }
        let mut chosen = vec![0u64; self.triangles().div_ceil(64)];
        for region in &regions {
            self.bvh.slots_near(region, |slot| chosen[slot as usize / 64] |= 1 << (slot % 64));
        }
        (0..).step_by(64).zip(chosen).flat_map(|(first, word)| bits(word).map(move |bit| first + bit as u32)).collect()
    }
}

impl From<Bvh> for Surface {
    fn from(bvh: Bvh) -> Self {
        let mesh = bvh.sorted();
        let area = |&[a, b, c]: &[u32; 3]| {
            triangle::area([mesh.positions[a as usize], mesh.positions[b as usize], mesh.positions[c as usize]])
        };
        let mut running_area = vec![0.0];
        for block in mesh.triangles.chunks(AREA_BLOCK) {
            running_area.push(running_area[running_area.len() - 1] + block.iter().map(area).sum::<f64>());
        }
        Self { bvh, running_area, neighbours: OnceLock::new(), parts: OnceLock::new() }
    }
}

/// Whether two vertices that start open edges are in one place. If not, joining vertices would close no seam.
fn repeats_open_vertices(mesh: &Mesh, neighbours: &[[u32; 3]]) -> bool {
    let edges = mesh.triangles.as_flattened().iter().zip(neighbours.as_flattened());
    let open: Vec<u32> = edges.filter(|&(_, &across)| across == OPEN).map(|(&vertex, _)| vertex).collect();
    let mut index = VertexIndex::with_capacity(open.len());
    let mut first_there = Vec::new();
    open.into_iter().any(|vertex| {
        let place = index.insert(mesh.positions[vertex as usize]) as usize;
        if place == first_there.len() {
            first_there.push(vertex);
        }
        first_there[place] != vertex
    })
}
