//! Thins a tile's locked border, and covers the gap that this opens to its neighbours.
//!
//! Each run of border edges that becomes one edge gets a gutter: a strip that slopes out and down to below the true
//! border, and a wall that rises from there to the true border's height. A neighbour's surface starts above the strip
//! and passes over or through the wall, so a ray that enters the gap from the front meets the gutter.

use std::array::from_fn;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::geometry::{
    Aabb, LatticePoint, Mesh, Point,
    connected::leaders,
    triangle::{add, area, closest, cross, distance_squared, dot, normal, scale, sub, unit},
    weld,
};

const GUTTER_TRIANGLES: usize = 4;

/// Border edges in a row: each is its first vertex and its triangle. `end` is the last edge's second vertex.
struct Chain {
    edges: Vec<(u32, u32)>,
    end: u32,
}

impl Chain {
    fn vertex(&self, index: usize) -> u32 {
        self.edges.get(index).map_or(self.end, |&(vertex, _)| vertex)
    }
}

pub struct Border<'a> {
    mesh: &'a Mesh<LatticePoint>,
    locked: &'a [bool],
    chains: Vec<Chain>,
    /// For each vertex, the diagonal of its connected part.
    part_sizes: Vec<f64>,
    /// No thinned edge is longer, so that the triangles behind it keep their shape.
    longest: f64,
}

/// How a border is to be thinned.
pub struct Thinning {
    /// Each a chain, and the first and last of its vertices that one edge will join.
    spans: Vec<(usize, usize, usize)>,
    /// Parts up to this size are unlocked whole.
    released: f64,
    /// The number of triangles that the border and its gutters will take.
    pub cost: usize,
}

pub struct Thinned {
    pub mesh: Mesh<LatticePoint>,
    /// The positions that must stay.
    pub held: FxHashSet<LatticePoint>,
    pub gutters: Mesh<LatticePoint>,
}

impl<'a> Border<'a> {
    pub fn new(mesh: &'a Mesh<LatticePoint>, locked: &'a [bool], budget: usize) -> Self {
        let leaders = leaders(mesh.positions.len(), &mesh.triangles);
        let mut bounds = vec![Aabb::EMPTY; leaders.len()];
        for (&leader, &position) in leaders.iter().zip(&mesh.positions) {
            bounds[leader as usize] = bounds[leader as usize].including(position);
        }
        let part_sizes = leaders.iter().map(|&leader| bounds[leader as usize].diagonal()).collect();
        let mut border = Self { mesh, locked, chains: chains(mesh, locked), part_sizes, longest: 0.0 };
        let edges = border.chains.iter().flat_map(|chain| (0..chain.edges.len()).map(move |edge| (chain, edge)));
        let length = |(chain, edge)| distance_squared(border.point(chain, edge), border.point(chain, edge + 1)).sqrt();
        let perimeter: f64 = edges.map(length).sum();
        let total_area: f64 = (0..mesh.triangles.len() as u32).map(|face| area(border.triangle(face))).sum();
        // Two typical edges, or whatever leaves the gutters a fair share of the budget.
        border.longest = (3.0 * (total_area / budget as f64).sqrt()).max(40.0 * perimeter / budget as f64);
        border
    }

    fn point(&self, chain: &Chain, index: usize) -> Point {
        self.mesh.positions[chain.vertex(index) as usize].map(f64::from)
    }

    fn triangle(&self, face: u32) -> [Point; 3] {
        self.mesh.corners(face as usize).map(|p| p.map(f64::from))
    }

    /// Thins within `tolerance`, by Douglas and Peucker's method, and unlocks the parts no larger than `released`.
    pub fn plan(&self, tolerance: f64, released: f64) -> Thinning {
        let is_held = |vertex: usize| self.locked[vertex] && self.part_sizes[vertex] > released;
        let mut cost = (0..self.locked.len()).filter(|&vertex| is_held(vertex)).count();
        let held = self.chains.iter().enumerate().filter(|(_, chain)| is_held(chain.end as usize));
        let mut pending: Vec<_> = held.map(|(index, chain)| (index, 0, chain.edges.len())).collect();
        let mut spans = Vec::new();
        while let Some((index, first, last)) = pending.pop() {
            if last - first <= GUTTER_TRIANGLES + 1 {
                continue;
            }
            let chain = &self.chains[index];
            let (a, b) = (self.point(chain, first), self.point(chain, last));
            let gaps = (first + 1..last).map(|at| (closest([a, b, b], self.point(chain, at)).distance_squared, at));
            let (gap, farthest) = gaps.max_by(|a, b| a.0.total_cmp(&b.0)).expect("the span has inner vertices");
            let is_too_long = a == b || distance_squared(a, b) > self.longest * self.longest;
            if is_too_long || gap > tolerance * tolerance {
                let split = if is_too_long { first.midpoint(last) } else { farthest };
                pending.extend([(index, first, split), (index, split, last)]);
            } else {
                cost = cost + GUTTER_TRIANGLES - (last - first - 1);
                spans.push((index, first, last));
            }
        }
        Thinning { spans, released, cost }
    }

    pub fn thin(&self, thinning: &Thinning) -> Thinned {
        let (mut mesh, mut gutters) = (self.mesh.clone(), Mesh::default());
        for &(index, first, last) in &thinning.spans {
            let chain = &self.chains[index];
            for at in first + 1..last {
                let end = if at - first < last - at { first } else { last };
                mesh.positions[chain.vertex(at) as usize] = self.mesh.positions[chain.vertex(end) as usize];
            }
            gutters.append(&self.gutter(chain, first, last));
        }
        let is_held = |&vertex: &usize| self.locked[vertex] && self.part_sizes[vertex] > thinning.released;
        let held = (0..self.locked.len()).filter(is_held).map(|vertex| mesh.positions[vertex]).collect();
        Thinned { mesh: weld(mesh), held, gutters }
    }

    fn gutter(&self, chain: &Chain, first: usize, last: usize) -> Mesh<LatticePoint> {
        let (start, end) = (self.point(chain, first), self.point(chain, last));
        let faces = || chain.edges[first..last].iter().map(|&(_, face)| face);
        let along = unit(sub(end, start));
        let out = unit(cross(along, faces().map(|face| normal(self.triangle(face))).fold([0.0; 3], add)));
        let axes = [along, out, cross(out, along)];
        let offsets = (first..=last).map(|at| axes.map(|axis| dot(axis, sub(self.point(chain, at), start))));
        let Aabb { min, max } = Aabb::around(offsets);
        // The neighbour's surface rises and falls too, between its border and the wall.
        let margin = 0.25 * (max[1] - min[1]).max(max[2] - min[2]) + 2.0;
        let (reach, low, high) = (max[1] + margin, min[2] - margin, max[2] + 0.5 * margin);
        let place = |offset: Point| (0..3).map(|i| scale(axes[i], offset[i])).fold(start, add);
        let [from, to] = [min[0] - margin, max[0] + margin];
        let outer = [[from, reach, low], [to, reach, low], [from, reach, high], [to, reach, high]].map(place);
        let positions = [start, end].into_iter().chain(outer).map(|p| p.map(|c| c.round() as i32)).collect();
        let triangles = vec![[1, 0, 2], [1, 2, 3], [3, 2, 4], [3, 4, 5]];

        let lender = chain.edges[first.midpoint(last)].1 as usize;
        let repeat = |value: Option<&u32>| value.map_or_else(Vec::new, |&value| vec![value; GUTTER_TRIANGLES]);
        let (materials, features) = (repeat(self.mesh.materials.get(lender)), repeat(self.mesh.features.get(lender)));
        let colour_at = |edge: usize, vertex: u32| {
            let face = chain.edges[edge].1 as usize;
            let corner = self.mesh.triangles[face].iter().position(|&corner| corner == vertex)?;
            Some(self.mesh.colours.get(face)?[corner])
        };
        let ends = colour_at(first, chain.vertex(first)).zip(colour_at(last - 1, chain.vertex(last)));
        let tint =
            |triangle: &[u32; 3]| ends.map(|(a, b)| from_fn(|i| if triangle[i].is_multiple_of(2) { a } else { b }));
        let colours = triangles.iter().filter_map(tint).collect();
        Mesh { colours, materials, features, ..Mesh::new(positions, triangles) }
    }
}

/// The open edges between locked vertices, joined wherever just one arrives and just one leaves.
fn chains(mesh: &Mesh<LatticePoint>, locked: &[bool]) -> Vec<Chain> {
    let sides = (0..).zip(&mesh.triangles).flat_map(|(face, &[a, b, c])| [(a, b, face), (b, c, face), (c, a, face)]);
    let mut edges: Vec<(u32, u32, u32)> = sides.filter(|&(a, b, _)| locked[a as usize] && locked[b as usize]).collect();
    let directed: FxHashSet<(u32, u32)> = edges.iter().map(|&(a, b, _)| (a, b)).collect();
    edges.retain(|&(a, b, _)| !directed.contains(&(b, a)));
    // How many edges arrive at a vertex, how many leave, and one that leaves.
    let mut junctions: FxHashMap<u32, (u32, u32, usize)> = FxHashMap::default();
    for (index, &(a, b, _)) in edges.iter().enumerate() {
        junctions.entry(b).or_default().0 += 1;
        let junction = junctions.entry(a).or_default();
        (junction.1, junction.2) = (junction.1 + 1, index);
    }
    let onward = |vertex: u32| if let (1, 1, edge) = junctions[&vertex] { Some(edge) } else { None };
    let mut is_taken = vec![false; edges.len()];
    let mut chains = Vec::new();
    // What is left after the chains that have ends is loops.
    for start in (0..edges.len()).filter(|&edge| onward(edges[edge].0).is_none()).chain(0..edges.len()) {
        let (mut chain, mut next) = (Chain { edges: Vec::new(), end: 0 }, Some(start));
        while let Some(edge) = next.filter(|&edge| !is_taken[edge]) {
            let (from, to, face) = edges[edge];
            chain.edges.push((from, face));
            (is_taken[edge], chain.end, next) = (true, to, onward(to));
        }
        chains.extend((!chain.edges.is_empty()).then_some(chain));
    }
    chains
}
