//! The largest distance between two points of a set.

use crate::geometry::{
    Point,
    triangle::{distance_squared, dot, sub, unit},
};

/// An interval around the diameter of `points`, at most half of `tolerance` wide.
pub(super) fn diameter(points: &[Point], tolerance: f64) -> (f64, f64) {
    let cells = (2.0 / tolerance).sqrt().ceil() as usize;
    if points.len() <= 6 * cells * cells {
        let pairs = points.iter().enumerate().flat_map(|(index, &a)| points[..index].iter().map(move |&b| (a, b)));
        let exact = pairs.map(|(a, b)| distance_squared(a, b)).fold(0.0, f64::max).sqrt();
        return (exact, exact);
    }
    // Directions through a grid on three faces of a cube come within an angle of √2 / cells of any line.
    let across = |cell: usize| (2 * cell + 1) as f64 / cells as f64 - 1.0;
    let mut widest: f64 = 0.0;
    for cell in 0..3 * cells * cells {
        let mut direction = unit([1.0, across(cell % cells), across(cell / cells % cells)]);
        direction.rotate_left(cell / (cells * cells));
        let along = points.iter().map(|&point| dot(sub(point, points[0]), direction));
        let (low, high) = along.fold((0.0f64, 0.0f64), |(low, high), at| (low.min(at), high.max(at)));
        widest = widest.max(high - low);
    }
    (widest, widest * (1.0 + 2.0 / (cells * cells) as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_for_many_points_holds_the_exact_diameter() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..40 {
            let axis: Point = std::array::from_fn(|_| random.f64() - 0.5);
            let mut point = || {
                let along = 20.0 * random.f64();
                axis.map(|c| c * along + 0.1 * random.f64())
            };
            let points: Vec<Point> = (0..400).map(|_| point()).collect();
            let ((lower, upper), (exact, _)) = (diameter(&points, 0.05), diameter(&points, 1e-4));
            assert!(lower < upper && lower <= exact && exact <= upper && upper <= 1.025 * lower);
        }
    }
}
