//! Reduces a photographed surface so that its *mean* distance from the finer one is least.
//!
//! A texture painted on the wrong depth slides as the camera moves, by the typical distance and not
//! the largest, which the detail term usually outweighs anyway. Edges collapse in passes, cheapest
//! first, to the point that best fits the planes around them and keeps the volume (Garland and
//! Heckbert 1997; Lindstrom and Turk 1998). Any topology will do: tiled scans overlap and crack.

use std::array::from_fn;

use fearless_simd::{Simd, dispatch, f32x8, prelude::*};
use rustc_hash::FxHashMap;

use super::quadric::{Quadric, TERMS, Vector};
use crate::geometry::{
    Aabb, LatticePoint, Mesh,
    adjacency::neighbours,
    triangle::{cross, dot, simd_level, sub},
    weld,
};

/// The share of the triangles that one pass may remove. More is quicker, but takes dearer collapses.
const PACE: f32 = 0.3;
/// The weight of the input's planes beside the present ones, which alone would let the surface drift.
const MEMORY: f32 = 0.3;
/// The weight of an open edge, per unit of its squared length.
const BORDER_WEIGHT: f32 = 1.5;

/// Keeps the locked vertices, and comes near `triangles` unless they prevent it. Cracks up to `gap` wide are closed.
pub fn fit(mesh: &Mesh<LatticePoint>, locked: &[bool], triangles: usize, gap: f64) -> Mesh<LatticePoint> {
    let origin = Aabb::around(mesh.positions.iter().copied()).centre().map(|steps| steps as i32);
    let mut draft = Draft {
        positions: mesh.positions.iter().map(|&position| sub(position, origin).map(|steps| steps as f32)).collect(),
        locked: locked.into(),
        triangles: mesh.triangles.clone(),
        materials: mesh.materials.clone(),
        history: Vec::new(),
        merged_into: (0..mesh.positions.len() as u32).collect(),
    };
    draft.close_cracks(gap as f32);
    let mut idle = 0;
    while draft.triangles.len() > triangles + triangles / 64 && idle < 4 {
        let before = draft.triangles.len();
        let wanted = (before - triangles).min((before as f32 * PACE) as usize + 2);
        draft.collapse_cheapest(wanted, idle);
        idle += u32::from(8 * (before - draft.triangles.len()) < wanted);
    }
    let snap = |position: &Vector| from_fn(|axis| libm::roundf(position[axis]) as i32 + origin[axis]);
    weld(Mesh { materials: draft.materials, ..Mesh::new(draft.positions.iter().map(snap).collect(), draft.triangles) })
}

struct Draft {
    positions: Vec<Vector>,
    locked: Vec<bool>,
    triangles: Vec<[u32; 3]>,
    /// Empty, or one per triangle.
    materials: Vec<u32>,
    /// The planes of the input that each vertex stands for.
    history: Vec<Quadric>,
    merged_into: Vec<u32>,
}

/// For each vertex, the far side of each of its triangles.
struct Rims {
    starts: Vec<u32>,
    sides: Vec<[u32; 2]>,
}

impl Rims {
    fn new(triangles: &[[u32; 3]], vertices: usize) -> Self {
        let mut starts = vec![0; vertices + 2];
        triangles.as_flattened().iter().for_each(|&vertex| starts[vertex as usize + 2] += 1);
        (2..starts.len()).for_each(|vertex| starts[vertex] += starts[vertex - 1]);
        let mut sides = vec![[0; 2]; 3 * triangles.len()];
        for &[a, b, c] in triangles {
            for (vertex, side) in [(a, [b, c]), (b, [c, a]), (c, [a, b])] {
                let next = &mut starts[vertex as usize + 1];
                sides[*next as usize] = side;
                *next += 1;
            }
        }
        Self { starts, sides }
    }

    #[inline]
    fn of(&self, vertex: u32) -> &[[u32; 2]] {
        &self.sides[self.starts[vertex as usize] as usize..self.starts[vertex as usize + 1] as usize]
    }

    /// Visits each edge once, with the third corner of its triangle if it is open.
    #[inline(always)]
    fn edges(&self, mut visit: impl FnMut([u32; 2], Option<u32>)) {
        let vertices = self.starts.len() - 2;
        let mut leads_to = vec![u32::MAX; vertices];
        for vertex in 0..vertices as u32 {
            self.of(vertex).iter().for_each(|&[_, last]| leads_to[last as usize] = vertex);
            for &[next, last] in self.of(vertex) {
                let is_open = leads_to[next as usize] != vertex;
                if is_open || vertex < next {
                    visit([vertex, next], is_open.then_some(last));
                }
            }
        }
    }
}

impl Draft {
    #[inline]
    fn position(&self, vertex: u32) -> Vector {
        self.positions[vertex as usize]
    }

    /// Merges each vertex on an open edge into an earlier one within `gap`.
    fn close_cracks(&mut self, gap: f32) {
        let mut is_open = vec![false; self.positions.len()];
        Rims::new(&self.triangles, self.positions.len())
            .edges(|[from, _], open| is_open[from as usize] |= open.is_some());
        let mut open: Vec<u32> = (0..is_open.len() as u32).filter(|&vertex| is_open[vertex as usize]).collect();
        open.sort_by_key(|&vertex| !self.locked[vertex as usize]);
        // Cells four gaps wide: most searches look in one or two.
        let cell = |position: Vector, shift: f32| position.map(|at| libm::floorf((at + shift) / (4.0 * gap)) as i32);
        let mut kept: FxHashMap<[i32; 3], Vec<u32>> = FxHashMap::default();
        for vertex in open {
            let position = self.position(vertex);
            let [low, high] = [-gap, gap].map(|shift| cell(position, shift));
            let cells = (low[0]..=high[0])
                .flat_map(|x| (low[1]..=high[1]).flat_map(move |y| (low[2]..=high[2]).map(move |z| [x, y, z])));
            let apart = |other: u32| sub(self.position(other), position);
            let near = cells
                .filter_map(|cell| kept.get(&cell))
                .flatten()
                .map(|&other| (dot(apart(other), apart(other)), other));
            match near.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((squared, other)) if squared <= gap * gap && !self.locked[vertex as usize] => {
                    self.merged_into[vertex as usize] = other
                }
                _ => kept.entry(cell(position, 0.0)).or_default().push(vertex),
            }
        }
        self.compact();
    }

    /// Applies the merges, and drops the triangles that are flat or repeated and the vertices left unused.
    fn compact(&mut self) {
        const UNUSED: u32 = u32::MAX;
        let mut renumbered = vec![UNUSED; self.positions.len()];
        let mut kept = Vec::with_capacity(self.positions.len());
        // The triangles so far are chained by their lowest vertex, to find repeats.
        let (mut newest, mut older) = (vec![UNUSED; self.positions.len()], Vec::with_capacity(self.triangles.len()));
        let mut triangles: Vec<[u32; 3]> = Vec::with_capacity(self.triangles.len());
        let mut materials = Vec::with_capacity(self.materials.len());
        for (index, triangle) in self.triangles.iter().enumerate() {
            let merged @ [a, b, c] = triangle.map(|vertex| self.merged_into[vertex as usize]);
            if a == b || b == c || c == a {
                continue;
            }
            let [a, b, c] = merged.map(|vertex| {
                if renumbered[vertex as usize] == UNUSED {
                    renumbered[vertex as usize] = kept.len() as u32;
                    kept.push(vertex as usize);
                }
                renumbered[vertex as usize]
            });
            let turned = if a < b && a < c {
                [a, b, c]
            } else if b < c {
                [b, c, a]
            } else {
                [c, a, b]
            };
            let first = newest[turned[0] as usize];
            let chain = std::iter::successors(Some(first), |&at| older.get(at as usize).copied());
            if !chain.take(16).any(|at| triangles.get(at as usize) == Some(&turned)) {
                older.push(first);
                newest[turned[0] as usize] = triangles.len() as u32;
                triangles.push(turned);
                materials.extend(self.materials.get(index));
            }
        }
        fn keep<T: Copy>(values: &[T], kept: &[usize]) -> Vec<T> {
            kept.iter().filter_map(|&vertex| values.get(vertex).copied()).collect()
        }
        *self = Self {
            positions: keep(&self.positions, &kept),
            locked: keep(&self.locked, &kept),
            history: keep(&self.history, &kept),
            merged_into: (0..kept.len() as u32).collect(),
            triangles,
            materials,
        };
    }

    /// Each vertex's error as a function of its offset, and its edges.
    fn survey(&mut self, rims: &Rims) -> (Vec<Quadric>, Vec<[u32; 2]>) {
        let mut quadrics = vec![Quadric::default(); self.positions.len()];
        for triangle in &self.triangles {
            let [a, b, c] = triangle.map(|vertex| self.position(vertex));
            let plane = Quadric::of_face(cross(sub(b, a), sub(c, a)));
            triangle.iter().for_each(|&vertex| quadrics[vertex as usize].add(&plane));
        }
        let mut edges = Vec::with_capacity(2 * self.triangles.len());

        let mut hold = |ends: [u32; 2], third: u32| {
            let [edge, other] = [ends[1], third].map(|to| sub(self.position(to), self.position(ends[0])));
            let wall = Quadric::of_wall(cross(cross(edge, other), edge), BORDER_WEIGHT * dot(edge, edge));
            ends.iter().for_each(|&vertex| quadrics[vertex as usize].add(&wall));
        };
        // The border between two materials is held in place as an open edge is.
        if !self.materials.is_empty() {
            for ((corners, across), own) in self.triangles.iter().zip(neighbours(&self.triangles)).zip(&self.materials)
            {
                for side in
                    (0..3).filter(|&side| self.materials.get(across[side] as usize).is_some_and(|other| other != own))
                {
                    hold([corners[side], corners[(side + 1) % 3]], corners[(side + 2) % 3]);
                }
            }
        }
        rims.edges(|ends, open| {
            if let Some(third) = open {
                hold(ends, third);
            }
            if !ends.iter().all(|&vertex| self.locked[vertex as usize]) {
                edges.push(ends);
            }
        });
        if self.history.is_empty() {
            self.history.clone_from(&quadrics);
        }

        quadrics.iter_mut().zip(&self.history).for_each(|(present, past)| present.blend(past, MEMORY));
        (quadrics, edges)
    }

    /// For each edge, the cost of collapsing it and where to.
    #[inline(always)]
    fn rate<S: Simd>(&self, simd: S, quadrics: &[Quadric], edges: &[[u32; 2]]) -> Vec<(f32, Vector)> {
        let mut choices = Vec::with_capacity(edges.len());
        // For each end of eight edges: its quadric, its position and whether it is locked.
        let mut columns = [[[0.0; 8]; TERMS + 4]; 2];
        for edges in edges.chunks(8) {
            for (lane, ends) in edges.iter().enumerate() {
                for (columns, &vertex) in columns.iter_mut().zip(ends) {
                    for (column, &term) in columns.iter_mut().zip(&quadrics[vertex as usize].terms) {
                        column[lane] = term;
                    }
                    let ([x, y, z], is_locked) = (self.position(vertex), self.locked[vertex as usize]);
                    for (column, value) in columns[TERMS..].iter_mut().zip([x, y, z, f32::from(u8::from(is_locked))]) {
                        column[lane] = value;
                    }
                }
            }
            let mut wide = [[f32x8::splat(simd, 0.0); TERMS + 4]; 2];
            for (wide, column) in wide.as_flattened_mut().iter_mut().zip(columns.as_flattened()) {
                *wide = f32x8::load_array_ref(simd, column);
            }
            let [[from @ .., x, y, z, from_locked], [to @ .., to_x, to_y, to_z, to_locked]] = wide;
            let half = [(to_x - x) * 0.5, (to_y - y) * 0.5, (to_z - z) * 0.5];
            let (cost, best) = Quadric { terms: from }.collapse(&Quadric { terms: to }, half, to_locked - from_locked);
            let [x, y, z] = [x + half[0] + best[0], y + half[1] + best[1], z + half[2] + best[2]];
            choices.extend((0..edges.len()).map(|lane| (cost[lane].abs(), [x[lane], y[lane], z[lane]])));
        }
        choices
    }

    /// Saves up to `wanted` triangles. No vertex takes part twice. The checks loosen after `idle` passes.
    fn collapse_cheapest(&mut self, wanted: usize, idle: u32) {
        let rims = Rims::new(&self.triangles, self.positions.len());
        let (quadrics, edges) = self.survey(&rims);
        let choices = dispatch!(simd_level(), simd => self.rate(simd, &quadrics, &edges));
        let mut order: Vec<u64> =
            (0..).zip(&choices).map(|(i, (cost, _))| u64::from(cost.to_bits()) << 32 | i).collect();
        let tried = ((wanted + wanted / 5 + 8) << idle).min(order.len());
        if tried < order.len() {
            order.select_nth_unstable(tried);
        }
        order[..tried].sort_unstable();

        let (mut is_busy, mut saved) = (vec![false; self.positions.len()], 0);
        for index in order[..tried].iter().map(|&key| key as u32 as usize) {
            let ends @ [from, to] = edges[index];
            if is_busy[from as usize] || is_busy[to as usize] || !choices[index].0.is_finite() {
                continue;
            }
            let [kept, gone] = if self.locked[to as usize] { [to, from] } else { [from, to] };
            let target = if self.locked[kept as usize] { self.position(kept) } else { choices[index].1 };
            let lost = rims.of(from).iter().filter(|side| side.contains(&to)).count();
            if saved + lost >= self.triangles.len() || self.would_harm(&rims, ends, target, idle) {
                continue;
            }
            let [mut history, other] =
                ends.map(|vertex| self.history[vertex as usize].seen_from(sub(target, self.position(vertex))));
            history.add(&other);
            (self.history[kept as usize], self.merged_into[gone as usize]) = (history, kept);
            for vertex in ends {
                (self.positions[vertex as usize], is_busy[vertex as usize]) = (target, true);
            }
            saved += lost;
            if saved >= wanted {
                break;
            }
        }
        self.compact();
    }

    /// Whether moving an edge's ends to `target` would fold a triangle over or take a seam's edge away.
    #[inline]
    fn would_harm(&self, rims: &Rims, [from, to]: [u32; 2], target: Vector, idle: u32) -> bool {
        [[from, to], [to, from]].into_iter().filter(|&[vertex, _]| !self.locked[vertex as usize]).any(
            |[vertex, other]| {
                let apex = self.position(vertex);
                rims.of(vertex).iter().any(|side| {
                    if side.contains(&other) {
                        // A locked edge lives on in the triangle that was beside this one, if there is one.
                        let third = side[0] ^ side[1] ^ other;
                        let is_seam = self.locked[other as usize] && self.locked[third as usize];
                        return is_seam
                            && !rims.of(vertex).iter().any(|side| side.contains(&third) && !side.contains(&other));
                    }
                    let [b, c] = side.map(|corner| self.position(corner));
                    let [before, after] = [apex, target].map(|a| cross(sub(b, a), sub(c, a)));
                    idle < 2 && dot(before, after) < 0.0
                })
            },
        )
    }
}
