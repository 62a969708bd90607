//! An upright box that may be turned about Z: what a building becomes from afar.

use std::array::from_fn;

use crate::geometry::{Aabb, LatticePoint, Mesh, Point};

/// Corners by face, wound outward: the roof, four walls, the floor. A corner's bits choose its side on each axis.
const FACES: [[u32; 4]; 6] = [[4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5], [0, 2, 3, 1]];

#[derive(Clone, Copy, Debug)]
pub struct Cuboid {
    /// The level direction of its first axis, at length 1.
    pub heading: [f64; 2],
    /// In its own axes.
    pub bounds: Aabb,
    pub has_floor: bool,
}

impl Cuboid {
    /// The box around `points` that has the smallest footprint among `headings`, which need not have length 1.
    pub fn around(points: &[Point], headings: impl IntoIterator<Item = [f64; 2]>) -> Self {
        let turned = |[x, y]: [f64; 2]| {
            let length = (x * x + y * y).sqrt();
            let heading = if length > 0.0 { [x / length, y / length] } else { [1.0, 0.0] };
            Self { heading, bounds: Aabb::around(points.iter().map(|&p| into_axes(heading, p))), has_floor: true }
        };
        let smallest = headings.into_iter().map(turned).min_by(|a, b| a.footprint().total_cmp(&b.footprint()));
        smallest.unwrap_or_else(|| turned([1.0, 0.0]))
    }

    pub fn footprint(&self) -> f64 {
        let [length, width, _] = self.bounds.size();
        length * width
    }

    /// The point at these shares of the way along each of its axes.
    pub fn at(&self, shares: [f64; 3]) -> Point {
        let Aabb { min, max } = self.bounds;
        into_axes([self.heading[0], -self.heading[1]], from_fn(|i| min[i] + shares[i] * (max[i] - min[i])))
    }

    pub fn corners(&self) -> [Point; 8] {
        from_fn(|bits| self.at(from_fn(|axis| (bits >> axis & 1) as f64)))
    }

    /// The squared distance from a point to the solid box.
    pub fn outside_squared(&self, point: Point) -> f64 {
        let (Aabb { min, max }, point) = (self.bounds, into_axes(self.heading, point));
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        (0..3).map(|i| larger(larger(min[i] - point[i], point[i] - max[i]), 0.0)).map(|gap| gap * gap).sum()
    }

    /// The squared distance from a point, inside or out, to the faces that are drawn.
    pub fn distance_squared(&self, point: Point) -> f64 {
        let (Aabb { min, max }, local) = (self.bounds, into_axes(self.heading, point));
        let sides = if self.has_floor { 3 } else { 2 };
        let depths = (0..3).map(|i| max[i] - local[i]).chain((0..sides).map(|i| local[i] - min[i]));
        let depth = depths.fold(f64::MAX, f64::min).max(0.0);
        self.outside_squared(point) + depth * depth
    }

    pub fn triangles(&self) -> usize {
        if self.has_floor { 12 } else { 10 }
    }

    /// The roof's two triangles come first.
    pub fn to_mesh(self) -> Mesh<LatticePoint> {
        let positions = self.corners().map(|corner| corner.map(|c| c.round() as i32));
        let triangles = FACES.into_iter().flat_map(|[a, b, c, d]| [[a, b, c], [a, c, d]]);
        Mesh::new(positions.to_vec(), triangles.take(self.triangles()).collect())
    }
}

fn into_axes([cos, sin]: [f64; 2], [x, y, z]: Point) -> Point {
    [x * cos + y * sin, y * cos - x * sin, z]
}
