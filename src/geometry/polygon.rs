//! Cuts a polygon, concave or with holes, into triangles on its own corners.

use earcut::Earcut;
use nalgebra::Vector3;

use super::Point;

/// Replaces `triangles` with indices into `points`, wound like the outer ring.
///
/// `points` is the outer ring and then each hole; `hole_starts` says where the holes begin, in
/// rising order. Rings are open, holes may wind either way, and the polygon need not be flat.
pub fn triangulate(points: &[Point], hole_starts: &[u32], triangles: &mut Vec<[u32; 3]>) {
    triangles.clear();
    let outer = &points[..hole_starts.first().map_or(points.len(), |&start| start as usize)];
    if outer.len() < 3 {
        return;
    }
    let fan = (2..outer.len() as u32).map(|last| [0, last - 1, last]);
    let is_finite = || points[outer.len()..].as_flattened().iter().all(|c| c.is_finite());
    let Some(flatten) = (points.len() > 3 && is_finite()).then(|| projection(outer)).flatten() else {
        return triangles.extend(fan);
    };
    if let (&[a, b, c, d], 4) = (outer, points.len()) {
        let [a, b, c, d] = [a, b, c, d].map(flatten);
        // The usual diagonal, unless it lies outside.
        let usual = turn(a, b, c) > 0.0 && turn(a, c, d) > 0.0;
        let other = !usual && turn(b, c, d) > 0.0 && turn(b, d, a) > 0.0;
        return if other { triangles.extend([[1, 2, 3], [1, 3, 0]]) } else { triangles.extend(fan) };
    }
    let flat: Vec<[f64; 2]> = points.iter().copied().map(flatten).collect();
    let mut indices = Vec::with_capacity(3 * points.len());
    Earcut::new().earcut_slice(&flat, hole_starts, &mut indices);
    triangles.extend_from_slice(indices.as_chunks().0);
    let area: f64 = triangles.iter().map(|t| t.map(|i| flat[i as usize])).map(|[a, b, c]| turn(a, b, c)).sum();
    if area < 0.0 {
        triangles.iter_mut().for_each(|triangle| triangle.swap(1, 2));
    }
    if hole_starts.is_empty() && triangles.len() + 2 < points.len() {
        restore_corners(points, triangles);
    }
}

/// Earcut drops corners that add no area as it sees them. Those of a warped ring still add surface.
fn restore_corners(ring: &[Point], triangles: &mut Vec<[u32; 3]>) {
    let mut kept = triangles.as_flattened().to_vec();
    kept.sort_unstable();
    kept.dedup();
    let count = ring.len() as u32;
    let has_area = |triangle: &[u32; 3]| {
        let [a, b, c] = triangle.map(|corner| Vector3::from(ring[corner as usize]));
        (b - a).cross(&(c - a)) != Vector3::zeros()
    };
    for (&from, to) in kept.iter().zip(kept.iter().skip(1).copied().chain(kept.first().map(|first| first + count))) {
        triangles.extend((from + 1..to).map(|corner| [from, corner % count, (corner + 1) % count]).filter(has_area));
    }
}

/// The view along `ring`'s mean normal, in which it runs counter-clockwise.
/// A ring with no area, or with a corner that is not finite, has none.
fn projection(ring: &[Point]) -> Option<impl Fn(Point) -> [f64; 2] + Copy + use<>> {
    // Relative to a corner, so that projected coordinates keep their precision.
    let origin = Vector3::from(ring[0]);
    let relative = move |point: Point| Vector3::from(point) - origin;
    let normal: Vector3<f64> = ring[1..].windows(2).map(|edge| relative(edge[0]).cross(&relative(edge[1]))).sum();
    let normal = normal.try_normalize(0.0).filter(|normal| normal.iter().all(|c| c.is_finite()))?;
    let across = normal.cross(&Vector3::ith(normal.iamin(), 1.0));
    let up = normal.cross(&across);
    Some(move |point| [relative(point).dot(&across), relative(point).dot(&up)])
}

/// Twice the signed area of a triangle.
fn turn(a: [f64; 2], b: [f64; 2], c: [f64; 2]) -> f64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signed area of each triangle of a wall that stands far from the origin.
    fn areas(flat: &[[f64; 2]], hole_starts: &[u32]) -> Vec<f64> {
        let wall: Vec<Point> = flat.iter().map(|&[u, v]| [585_000.0 + u, 4_500_000.0 + u / 2.0, v]).collect();
        let mut triangles = Vec::new();
        triangulate(&wall, hole_starts, &mut triangles);
        triangles.iter().map(|t| t.map(|i| flat[i as usize])).map(|[a, b, c]| turn(a, b, c) / 2.0).collect()
    }

    #[test]
    fn concave_rings_keep_their_area_and_winding_from_any_start() {
        let dart = vec![[0.0, 0.0], [2.0, 1.0], [4.0, 0.0], [2.0, 3.0]];
        let ell = vec![[0.0, 0.0], [2.0, 0.0], [2.0, 1.0], [1.0, 1.0], [1.0, 2.0], [0.0, 2.0]];
        for (mut ring, area) in [(dart, 4.0), (ell, 3.0)] {
            for sign in [1.0, -1.0] {
                for _ in 0..ring.len() {
                    let areas = areas(&ring, &[]);
                    assert!(areas.iter().all(|a| a * sign >= 0.0), "{ring:?}");
                    assert_eq!(areas.iter().sum::<f64>(), sign * area);
                    ring.rotate_left(1);
                }
                ring.reverse();
            }
        }
    }

    #[test]
    fn a_window_stays_open() {
        let wall = [[0.0, 0.0], [4.0, 0.0], [4.0, 3.0], [0.0, 3.0], [1.0, 1.0], [2.0, 1.0], [2.0, 2.0], [1.0, 2.0]];
        assert_eq!(areas(&wall, &[4]).iter().sum::<f64>(), 11.0);
    }

    #[test]
    fn a_ring_with_no_area_is_a_fan() {
        assert_eq!(areas(&[[0.0, 0.0], [1.0, 0.0], [2.0, 0.0], [3.0, 0.0], [4.0, 0.0]], &[]), [0.0; 3]);
    }
}
