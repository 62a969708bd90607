//! Triangles made ready to be measured.

use crate::geometry::{Aabb, Mesh, bvh::Bvh, triangle};

/// A mesh's geometry alone. It need not be welded, manifold or free of degenerate triangles.
pub struct Surface {
    bvh: Bvh,
    area: f64,
}

impl Surface {
    /// A mesh on the lattice is measured in steps.
    pub fn new<T: Copy + Into<f64>>(mesh: &Mesh<[T; 3]>) -> Self {
        let bvh = Bvh::new(mesh);
        let area = (0..mesh.triangles.len() as u32).map(|slot| triangle::area(bvh.corners(slot))).sum();
        Self { bvh, area }
    }

    pub fn bvh(&self) -> &Bvh {
        &self.bvh
    }

    pub fn bounds(&self) -> Aabb {
        self.bvh.bounds()
    }

    pub fn area(&self) -> f64 {
        self.area
    }

    pub fn triangles(&self) -> usize {
        self.bvh.sorted().triangles.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bvh.heap_bytes()
    }
}
