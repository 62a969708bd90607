//! The mesh while it is being simplified, with the points of the input that each triangle answers for.
//!
//! Any topology will do: a vertex only lists its corners. Edits go through `&self`, so that threads can work on regions
//! that share no triangle. Positions are lattice steps from the mesh's centre.

use std::{
    array::from_fn,
    marker::PhantomData,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use bytemuck::Pod;

use super::colour::Tints;
use crate::geometry::{Aabb, LatticePoint, Mesh};

pub type Position = [f32; 3];

/// Ends a list, and marks a triangle that is gone.
pub const NONE: u32 = u32::MAX;

/// Four bytes that may be changed through a shared reference. Only one thread uses a cell between two joins.
pub struct Cell<T>(AtomicU32, PhantomData<T>);

impl<T: Pod> Cell<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(AtomicU32::new(bytemuck::cast(value)), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        bytemuck::cast(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        self.0.store(bytemuck::cast(value), Relaxed);
    }

    #[inline(always)]
    fn replace(&self, value: T) -> T {
        let old = self.get();
        self.set(value);
        old
    }
}

struct Vertex {
    position: [Cell<f32>; 3],
    first_corner: Cell<u32>,
}

struct Face {
    vertices: [Cell<u32>; 3],
    /// For each corner, the next one at the same vertex.
    next_corner: [Cell<u32>; 3],
    first_sample: Cell<u32>,
    stray: Cell<f32>,
}

struct Sample {
    position: Position,
    next: Cell<u32>,
}

/// A triangle seen from one of its vertices.
#[derive(Clone, Copy, Debug)]
pub struct Corner {
    pub face: u32,
    /// Which of the triangle's corners this is.
    pub index: u32,
    /// The other two vertices, in winding order.
    pub rim: [u32; 2],
}

impl Corner {
    #[inline(always)]
    pub fn touches(&self, vertex: u32) -> bool {
        (self.rim[0] == vertex) | (self.rim[1] == vertex)
    }

    #[inline(always)]
    fn link(&self) -> u32 {
        self.face << 2 | self.index
    }
}

pub struct Draft<'a> {
    pub input: &'a Mesh<LatticePoint>,
    pub locked: &'a [bool],
    pub tints: Option<Tints>,
    /// Whether triangles differ in material or feature.
    pub has_labels: bool,
    origin: LatticePoint,
    vertices: Vec<Vertex>,
    faces: Vec<Face>,
    /// The input's vertices and then, where colours vary, its triangles' centres. A vertex's sample joins a triangle's
    /// list when the vertex leaves its place.
    samples: Vec<Sample>,
}

/// The `next` of a sample that is in no list.
const AT_HOME: u32 = NONE - 1;

impl<'a> Draft<'a> {
    pub fn new(input: &'a Mesh<LatticePoint>, locked: &'a [bool]) -> Self {
        assert!(input.triangles.len() < 1 << 30, "a corner's number must fit 32 bits");
        let origin = Self::origin_of(input);
        let local = |p: &LatticePoint| -> Position { from_fn(|i| (p[i] - origin[i]) as f32) };
        let vertex = |p| Vertex { position: local(p).map(Cell::new), first_corner: Cell::new(NONE) };
        let vertices: Vec<Vertex> = input.positions.iter().map(vertex).collect();
        let face = |(face, triangle): (usize, &[u32; 3])| Face {
            vertices: triangle.map(Cell::new),
            next_corner: from_fn(|i| {
                Cell::new(vertices[triangle[i] as usize].first_corner.replace((face << 2 | i) as u32))
            }),
            first_sample: Cell::new(NONE),
            stray: Cell::new(0.0),
        };
        let faces: Vec<Face> = input.triangles.iter().enumerate().map(face).collect();
        let at_home = |p| Sample { position: local(p), next: Cell::new(AT_HOME) };
        let samples = input.positions.iter().map(at_home).collect();
        let varies = |labels: &[u32]| labels.iter().any(|&label| label != labels[0]);
        let has_labels = varies(&input.materials) || varies(&input.features);
        let mut draft = Self { input, locked, tints: Tints::new(input), has_labels, origin, vertices, faces, samples };
        if draft.tints.is_some() {
            for (face, triangle) in (0..).zip(&input.triangles) {
                let [a, b, c] = triangle.map(|vertex| draft.position(vertex));
                draft.add_sample(face, from_fn(|i| (a[i] + b[i] + c[i]) / 3.0));
            }
        }
        draft
    }

    /// Makes a triangle answer for a further point of the input.
    pub fn add_sample(&mut self, face: u32, position: Position) {
        self.samples.push(Sample { position, next: Cell::new(NONE) });
        self.host(face, self.samples.len() as u32 - 1);
    }

    pub fn origin_of(input: &Mesh<LatticePoint>) -> LatticePoint {
        Aabb::around(input.positions.iter().copied()).centre().map(|c| c as i32)
    }

    pub fn origin(&self) -> LatticePoint {
        self.origin
    }

    #[inline(always)]
    pub fn position(&self, vertex: u32) -> Position {
        let [x, y, z] = &self.vertices[vertex as usize].position;
        [x.get(), y.get(), z.get()]
    }

    pub fn set_position(&self, vertex: u32, position: Position) {
        self.vertices[vertex as usize].position.iter().zip(position).for_each(|(cell, value)| cell.set(value));
    }

    #[inline(always)]
    pub fn is_locked(&self, vertex: u32) -> bool {
        self.locked[vertex as usize]
    }

    /// Whether a vertex is still where the input has it.
    #[inline(always)]
    pub fn is_at_home(&self, vertex: u32) -> bool {
        self.samples[vertex as usize].next.get() == AT_HOME
    }

    /// A triangle's vertices, unless it is gone.
    #[inline(always)]
    pub fn triangle(&self, face: u32) -> Option<[u32; 3]> {
        let [a, b, c] = &self.faces[face as usize].vertices;
        (a.get() != NONE).then(|| [a.get(), b.get(), c.get()])
    }

    #[inline(always)]
    pub fn label(&self, face: u32) -> (u32, u32) {
        (self.input.material(face as usize), self.input.feature(face as usize))
    }

    /// The square of how far a triangle is thought to be from the input.
    #[inline(always)]
    pub fn stray(&self, face: u32) -> &Cell<f32> {
        &self.faces[face as usize].stray
    }

    /// Where there are several materials, the largest stray, which counts how far one has spread over another.
    pub fn bleed(&self) -> f64 {
        let is_mixed = self.input.materials.iter().any(|&material| material != self.input.materials[0]);
        let faces = (0..self.faces.len() as u32).filter(|&face| is_mixed && self.triangle(face).is_some());
        faces.map(|face| self.stray(face).get()).fold(0.0, f32::max).sqrt().into()
    }

    /// Visits the corners at a vertex until `visit` returns false, and forgets those of triangles that are gone.
    #[inline(always)]
    pub fn walk_corners(&self, vertex: u32, mut visit: impl FnMut(Corner) -> bool) {
        let mut from = &self.vertices[vertex as usize].first_corner;
        let mut link = from.get();
        while link != NONE {
            let (face, index) = (&self.faces[link as usize >> 2], (link & 3).min(2) as usize);
            let next = &face.next_corner[index];
            if face.vertices[0].get() == NONE {
                from.set(next.get());
            } else {
                let rim = [face.vertices[[1, 2, 0][index]].get(), face.vertices[[2, 0, 1][index]].get()];
                if !visit(Corner { face: link >> 2, index: index as u32, rim }) {
                    return;
                }
                from = next;
            }
            link = next.get();
        }
    }

    /// Whether a vertex has more than `count` triangles. It takes no longer for the hub of a huge fan.
    pub fn has_more_triangles(&self, vertex: u32, count: usize) -> bool {
        let mut seen = 0;
        self.walk_corners(vertex, |_| {
            seen += 1;
            seen <= count
        });
        seen > count
    }

    /// Visits the samples that a triangle answers for.
    #[inline(always)]
    pub fn for_samples(&self, face: u32, mut visit: impl FnMut(u32, Position)) {
        let mut id = self.faces[face as usize].first_sample.get();
        while id != NONE {
            let sample = &self.samples[id as usize];
            visit(id, sample.position);
            id = sample.next.get();
        }
    }

    #[inline(always)]
    pub fn clear_samples(&self, face: u32) {
        self.faces[face as usize].first_sample.set(NONE);
    }

    #[inline(always)]
    pub fn host(&self, face: u32, sample: u32) {
        self.samples[sample as usize].next.set(self.faces[face as usize].first_sample.replace(sample));
    }

    #[inline(always)]
    pub fn remove(&self, face: u32) {
        self.faces[face as usize].vertices[0].set(NONE);
    }

    /// Gives a corner to `vertex`. Its old vertex must have let go of it.
    #[inline(always)]
    pub fn attach(&self, corner: &Corner, vertex: u32) {
        let (face, index) = (&self.faces[corner.face as usize], corner.index as usize);
        face.vertices[index].set(vertex);
        face.next_corner[index].set(self.vertices[vertex as usize].first_corner.replace(corner.link()));
    }

    #[inline(always)]
    pub fn detach_all(&self, vertex: u32) {
        self.vertices[vertex as usize].first_corner.set(NONE);
    }

    pub fn detach(&self, corner: &Corner, vertex: u32) {
        let next = |link: u32| &self.faces[link as usize >> 2].next_corner[link as usize & 3];
        let mut from = &self.vertices[vertex as usize].first_corner;
        while from.get() != corner.link() {
            from = next(from.get());
        }
        from.set(next(corner.link()).get());
    }

    /// What is left, in the input's order.
    pub fn to_mesh(&self) -> Mesh<LatticePoint> {
        let mut mesh = Mesh::default();
        let mut renumbered = vec![NONE; self.vertices.len()];
        for face in 0..self.faces.len() {
            let Some(triangle) = self.triangle(face as u32) else { continue };
            mesh.triangles.push(triangle.map(|vertex| {
                if renumbered[vertex as usize] == NONE {
                    renumbered[vertex as usize] = mesh.positions.len() as u32;
                    mesh.positions.push(self.lattice_point(vertex));
                }
                renumbered[vertex as usize]
            }));
            mesh.materials.extend(self.input.materials.get(face));
            mesh.features.extend(self.input.features.get(face));
            match &self.tints {
                Some(tints) => mesh.colours.push(tints.corners(face as u32)),
                None => mesh.colours.extend(self.input.colours.get(face)),
            }
        }
        mesh
    }

    fn lattice_point(&self, vertex: u32) -> LatticePoint {
        if self.is_at_home(vertex) {
            return self.input.positions[vertex as usize];
        }
        let position = self.position(vertex);
        from_fn(|i| self.origin[i] + position[i] as i32)
    }
}
