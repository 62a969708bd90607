//! Simplifies a whole mesh in its own coordinates, with the simplifier that tiles use.

use std::array::from_fn;

use super::{
    Effort, keep_largest,
    reduce::{Care, Plan, reduce},
};
use crate::geometry::{Aabb, Lattice, LatticePoint, Mesh, Point, VertexIndex, bvh::Bvh, weld};

/// The mesh is about this many steps across: far finer than single precision.
const STEPS_ACROSS: f64 = (1 << 28) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// At most this many triangles, and at least one.
    Triangles(usize),
    /// As few as an estimate of the distance allows. The true distance can be about twice this.
    Distance(f64),
}

pub struct Decimator {
    /// Welded, Z up, with near vertices at near numbers so that threads can share it.
    mesh: Mesh<LatticePoint>,
    lattice: Lattice,
    y_up: bool,
    /// The source's own position for each lattice point, so that a vertex that stays is not moved by snapping.
    exact: (VertexIndex<LatticePoint>, Vec<Point>),
}

impl Decimator {
    /// `None` if no triangle has three distinct corners. Colours are kept, and other attributes are not.
    pub fn new(source: &Mesh, y_up: bool) -> Option<Self> {
        let source =
            Mesh { colours: source.colours.clone(), ..Mesh::new(source.positions.clone(), source.triangles.clone()) };
        let bvh = (!source.triangles.is_empty()).then(|| Bvh::new(&source))?;
        let source =
            source.select(&(0..source.triangles.len() as u32).map(|slot| bvh.original(slot)).collect::<Vec<_>>());
        drop(bvh);
        let bounds = Aabb::around(source.positions.iter().copied());
        let step = libm::exp2(libm::log2(bounds.longest_side().max(1e-30) / STEPS_ACROSS).ceil());
        let lattice = Lattice { origin: bounds.centre(), step };
        let (mut index, mut exact) = (VertexIndex::with_capacity(source.positions.len()), Vec::new());
        let mesh = weld(source.map_positions(|position| {
            let [x, y, z] = lattice.snap(position);
            let point = if y_up { [x, -z, y] } else { [x, y, z] };
            if index.insert(point) as usize == exact.len() {
                exact.push(position);
            }
            point
        }));
        (!mesh.triangles.is_empty()).then_some(Self { mesh, lattice, y_up, exact: (index, exact) })
    }

    pub fn simplify(&self, goal: Goal, effort: Effort) -> Mesh {
        let care = if effort == Effort::High { Care::Thorough } else { Care::TouchedUp };
        let (triangles, error, expected) = match goal {
            Goal::Triangles(count) => (count.max(1), f64::MAX, count),
            Goal::Distance(distance) => (1, distance / self.lattice.step, self.mesh.triangles.len() / 16),
        };
        // More runs would leave too many vertices at their edges to one thread.
        let plan = Plan { triangles, error, care, runs: (expected / 2048).clamp(2, 64), drops_freely: false };
        let reduced = reduce(&self.mesh, &vec![false; self.mesh.positions.len()], &plan).mesh;
        let reduced = if matches!(goal, Goal::Triangles(_)) { keep_largest(reduced, triangles) } else { reduced };
        reduced.map_positions(|point| self.position(point))
    }

    fn position(&self, point: LatticePoint) -> Point {
        if let Some(index) = self.exact.0.find(point) {
            return self.exact.1[index as usize];
        }
        let offset = self.lattice.offset(if self.y_up { [point[0], point[2], -point[1]] } else { point });
        from_fn(|i| self.lattice.origin[i] + offset[i])
    }
}
