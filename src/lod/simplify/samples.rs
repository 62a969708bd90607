//! Points on triangles that are not small beside the result's, where their vertices alone would miss errors.

use crate::geometry::{
    LatticePoint, Mesh, Point,
    adjacency::neighbours,
    triangle::{area, dot, length, normal, point_at, sub, unit},
};

/// As a share of the side of a square that has a resulting triangle's area.
const SPACING: f64 = 0.5;
/// The cosine of the fold at which an edge, like an open one, needs closer samples.
const SHARP: f64 = 0.8;
const MOST_DIVISIONS: f64 = 5.0;

/// Samples for a reduction to `goal` triangles, each after the triangle that it is on.
pub fn on_large_triangles(mesh: &Mesh<LatticePoint>, goal: usize) -> Vec<(u32, Point)> {
    let triangles = || (0..mesh.triangles.len()).map(|face| mesh.corners(face).map(|p| p.map(f64::from)));
    let normals: Vec<Point> = triangles().map(|triangle| unit(normal(triangle))).collect();
    let spacing = SPACING * (triangles().map(area).sum::<f64>() / goal as f64).sqrt();
    let mut samples = Vec::new();
    for (face, (triangle, across)) in (0..).zip(triangles().zip(neighbours(&mesh.triangles))) {
        let mut least = MOST_DIVISIONS;
        for edge in 0..3 {
            let (a, b) = (triangle[edge], triangle[(edge + 1) % 3]);
            let is_sharp =
                normals.get(across[edge] as usize).is_none_or(|&other| dot(normals[face as usize], other) < SHARP);
            let divisions = (length(sub(a, b)) / spacing * if is_sharp { 3.0 } else { 1.0 }).ceil().min(MOST_DIVISIONS);
            least = least.min(divisions);
            let shares = (1..divisions as u32).filter(|_| face < across[edge]).map(|step| f64::from(step) / divisions);
            samples.extend(shares.map(|share| (face, point_at([a, b, b], [1.0 - share, share, 0.0]))));
        }
        if least > 2.0 {
            samples.push((face, point_at(triangle, [1.0 / 3.0; 3])));
        }
    }
    samples
}
