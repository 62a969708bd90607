//! The largest distance between two points of a set.

use crate::geometry::{
    Point,
    triangle::{distance_squared, dot, unit},
};

/// Points are held until there are this many, and then only their spread is kept.
const MOST_POINTS: usize = 1 << 16;

/// Takes any number of points in bounded memory.
pub(super) struct Diameter {
    /// Directions through a grid of this many cells a side, on three faces of a cube, come within an angle of
    /// √2 / cells of any line.
    cells: usize,
    points: Vec<Point>,
    /// The range of the earlier points along each direction.
    ranges: Vec<(f64, f64)>,
}

impl Diameter {
    pub fn new(tolerance: f64) -> Self {
        Self { cells: (2.0 / tolerance).sqrt().ceil() as usize, points: Vec::new(), ranges: Vec::new() }
    }

    pub fn add(&mut self, points: Vec<Point>) {
        self.points.extend(points);
        if self.points.len() > MOST_POINTS {
            self.project();
        }
    }

    fn project(&mut self) {
        let cells = self.cells;
        let across = |cell: usize| (2 * cell + 1) as f64 / cells as f64 - 1.0;
        self.ranges.resize(3 * cells * cells, (f64::MAX, f64::MIN));
        for (cell, range) in self.ranges.iter_mut().enumerate() {
            let mut direction = unit([1.0, across(cell % cells), across(cell / cells % cells)]);
            direction.rotate_left(cell / (cells * cells));
            let along = self.points.iter().map(|&point| dot(point, direction));
            *range = along.fold(*range, |(low, high), at| (low.min(at), high.max(at)));
        }
        self.points.clear();
    }

    /// At most half of the tolerance wide.
    pub fn interval(mut self) -> (f64, f64) {
        let points = &self.points;
        if self.ranges.is_empty() && points.len() <= 6 * self.cells * self.cells {
            let pairs = points.iter().enumerate().flat_map(|(index, &a)| points[..index].iter().map(move |&b| (a, b)));
            let exact = pairs.map(|(a, b)| distance_squared(a, b)).fold(0.0, f64::max).sqrt();
            return (exact, exact);
        }
        self.project();
        let widest = self.ranges.iter().map(|(low, high)| high - low).fold(0.0, f64::max);
        (widest, widest * (1.0 + 2.0 / (self.cells * self.cells) as f64).sqrt())
    }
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
            let [(lower, upper), (exact, _)] = [0.05, 1e-4].map(|tolerance| {
                let mut diameter = Diameter::new(tolerance);
                diameter.add(points.clone());
                diameter.interval()
            });
            assert!(lower < upper && lower <= exact && exact <= upper && upper <= 1.025 * lower);
        }
    }
}
