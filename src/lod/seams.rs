//! The vertices that a tile shares with the rest of the source.
//!
//! A vertex is shared while some source triangle that uses it lies outside the tile. Keeping those
//! vertices still makes any mix of levels watertight; the source's own open edges stay free.

use serde::{Deserialize, Serialize};

use crate::geometry::{LatticePoint, Mesh, VertexIndex};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seam(Vec<SharedVertex>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct SharedVertex {
    position: LatticePoint,
    uses_inside: u32,
    uses_anywhere: u32,
}

impl Seam {
    /// The seam of some triangles of `whole`, which holds every triangle that touches them.
    pub fn of_leaf(whole: &Mesh<LatticePoint>, uses_anywhere: &[u32], triangles: &[u32]) -> Self {
        let mut uses_inside = vec![0; whole.positions.len()];
        for &triangle in triangles {
            for vertex in whole.triangles[triangle as usize] {
                uses_inside[vertex as usize] += 1;
            }
        }
        let vertices = whole.positions.iter().zip(uses_inside).zip(uses_anywhere);
        let shared = vertices.filter(|((_, inside), anywhere)| (1..**anywhere).contains(inside));
        Self(
            shared
                .map(|((&position, uses_inside), &uses_anywhere)| SharedVertex { position, uses_inside, uses_anywhere })
                .collect(),
        )
    }

    /// The seam of a parent: what its children share only with each other is set free.
    pub fn join<'a>(children: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut vertices: Vec<SharedVertex> = children.into_iter().flat_map(|seam| &seam.0).copied().collect();
        vertices.sort_by_key(|vertex| vertex.position);
        let joined = vertices
            .chunk_by(|a, b| a.position == b.position)
            .map(|same| SharedVertex { uses_inside: same.iter().map(|vertex| vertex.uses_inside).sum(), ..same[0] });
        Self(joined.filter(|vertex| vertex.uses_inside < vertex.uses_anywhere).collect())
    }

    /// For each of `positions`, whether it lies on the seam.
    pub fn locks(&self, positions: &[LatticePoint]) -> Vec<bool> {
        // A roomy table, because nearly every look-up misses.
        let mut shared = VertexIndex::with_capacity(8 * self.0.len());
        for vertex in &self.0 {
            shared.insert(vertex.position);
        }
        positions.iter().map(|&position| shared.find(position).is_some()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::geometry::adjacency::uses;

    #[test]
    fn a_vertex_is_locked_until_its_last_triangle_joins() {
        let positions = vec![[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [-1, 1, 0]];
        let fan = Mesh::new(positions, vec![[0, 1, 2], [0, 2, 3], [0, 3, 4]]);
        let leaves = [0, 1, 2].map(|triangle| Seam::of_leaf(&fan, &uses(&fan.triangles, 5), &[triangle]));
        assert_eq!(leaves[0].locks(&fan.positions), [true, false, true, false, false]);
        assert_eq!(Seam::join(&leaves[..2]).locks(&fan.positions), [true, false, false, true, false]);
        assert_eq!(Seam::join(&leaves).locks(&fan.positions), [false; 5]);
    }
}
