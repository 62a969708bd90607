//! The first pass of a large reduction: meshoptimizer removes what is far below the final error.
//!
//! Quadrics cannot see a mast go, so each piece's result is measured. The vertices that it strayed from are locked for
//! a second try, and a piece that fails again stays as it was.

use meshopt::{SimplifyOptions, VertexDataAdapter};
use rayon::prelude::*;

use crate::geometry::{
    LatticePoint, Mesh, VertexIndex,
    bvh::{Bvh, Search},
    triangle::sub,
};

/// Triangles in a piece, which is what a thread takes at a time.
const PIECE: usize = 8192;
/// meshoptimizer's error is an average, which the true distance passes by about this much.
const UNDERESTIMATE: f64 = 2.5;

/// Each vertex that went, after a triangle that is near it.
pub type Removed = Vec<(u32, u32)>;

/// Reduced triangles on the input's vertices.
#[derive(Default)]
pub struct Bulk {
    pub triangles: Vec<[u32; 3]>,
    pub removed: Removed,
}

/// Leaves every vertex of `mesh` within `distance` of the result, and its locked vertices and open edges in place.
pub fn remove_bulk(mesh: &Mesh<LatticePoint>, locked: &[bool], distance: f64) -> Bulk {
    let pieces: Vec<Bulk> =
        mesh.triangles.par_chunks(PIECE).map(|piece| reduce_piece(mesh, locked, piece, distance)).collect();
    let mut whole = Bulk::default();
    for piece in pieces {
        let first = whole.triangles.len() as u32;
        whole.removed.extend(piece.removed.into_iter().map(|(face, vertex)| (first + face, vertex)));
        whole.triangles.extend(piece.triangles);
    }
    whole
}

fn reduce_piece(mesh: &Mesh<LatticePoint>, locked: &[bool], piece: &[[u32; 3]], distance: f64) -> Bulk {
    let mut numbers = VertexIndex::with_capacity(3 * piece.len());
    let mut vertices: Vec<u32> = Vec::new();
    let mut renumber = |vertex: &u32| {
        let number = numbers.insert(*vertex);
        vertices.extend((number as usize == vertices.len()).then_some(vertex));
        number
    };
    let indices: Vec<u32> = piece.as_flattened().iter().map(&mut renumber).collect();
    let origin = mesh.positions[vertices[0] as usize];
    let positions: Vec<_> = vertices.iter().map(|&v| sub(mesh.positions[v as usize], origin).map(f64::from)).collect();
    let floats: Vec<[f32; 3]> = positions.iter().map(|position| position.map(|c| c as f32)).collect();
    let floats = VertexDataAdapter::new(bytemuck::cast_slice(&floats), 12, 0).expect("a whole number of vertices");
    let mut locks: Vec<bool> = vertices.iter().map(|&vertex| locked[vertex as usize]).collect();

    for _ in 0..2 {
        let (error, options) =
            ((distance / UNDERESTIMATE) as f32, SimplifyOptions::LockBorder | SimplifyOptions::ErrorAbsolute);
        let kept = meshopt::simplify_with_locks(&indices, &floats, &locks, indices.len() / 8, error, options, None);
        if kept.is_empty() {
            break;
        }
        let mut is_kept = vec![false; vertices.len()];
        kept.iter().for_each(|&vertex| is_kept[vertex as usize] = true);
        let (bvh, mut hint) = (Bvh::over(positions.clone(), kept.as_chunks().0), None);
        let (mut removed, mut is_sound) = (Vec::new(), true);
        for vertex in (0..vertices.len()).filter(|&vertex| !is_kept[vertex]) {
            match bvh.nearest(positions[vertex], Search { hint, within: distance, enough: distance / 2.0 }) {
                Some(hit) if !locks[vertex] => {
                    removed.push((hit.triangle, vertices[vertex]));
                    hint = Some(hit.slot);
                }
                _ => (locks[vertex], is_sound) = (true, false),
            }
        }
        if is_sound {
            let triangles = kept.as_chunks().0.iter().map(|triangle| triangle.map(|vertex| vertices[vertex as usize]));
            return Bulk { triangles: triangles.collect(), removed };
        }
    }
    Bulk { triangles: piece.to_vec(), removed: Vec::new() }
}
