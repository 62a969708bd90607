//! Vectors, and what is asked of one triangle. Triangles with no area are as good as any other.

use fearless_simd::{f64x8, prelude::*};

use super::{Aabb, Point};

pub type Triangle = [Point; 3];

#[inline(always)]
pub fn add(a: Point, b: Point) -> Point {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

#[inline(always)]
pub fn sub<T: Copy + std::ops::Sub<Output = T>>(a: [T; 3], b: [T; 3]) -> [T; 3] {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

#[inline(always)]
pub fn scale<T: Copy + std::ops::Mul<Output = T>>(a: [T; 3], by: T) -> [T; 3] {
    [a[0] * by, a[1] * by, a[2] * by]
}

#[inline(always)]
pub fn dot<T: Copy + std::ops::Mul<Output = T> + std::ops::Add<Output = T>>(a: [T; 3], b: [T; 3]) -> T {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[inline(always)]
pub fn cross<T: Copy + std::ops::Mul<Output = T> + std::ops::Sub<Output = T>>(a: [T; 3], b: [T; 3]) -> [T; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

#[inline(always)]
pub fn length(a: Point) -> f64 {
    dot(a, a).sqrt()
}

#[inline(always)]
pub fn distance_squared(a: Point, b: Point) -> f64 {
    dot(sub(a, b), sub(a, b))
}

/// `a` at length 1, or zero if it has no length.
#[inline]
pub fn unit(a: Point) -> Point {
    scale(a, 1.0 / (length(a) + f64::MIN_POSITIVE))
}

/// Points to the front, and is twice as long as the area.
#[inline]
pub fn normal([a, b, c]: Triangle) -> Point {
    cross(sub(b, a), sub(c, a))
}

#[inline]
pub fn area(triangle: Triangle) -> f64 {
    length(normal(triangle)) / 2.0
}

#[inline]
pub fn longest_side_squared([a, b, c]: Triangle) -> f64 {
    let longer = |x: f64, y: f64| if x > y { x } else { y };
    longer(longer(distance_squared(a, b), distance_squared(b, c)), distance_squared(c, a))
}

#[inline]
pub fn bounds([a, b, c]: Triangle) -> Aabb {
    Aabb { min: a, max: a }.including(b).including(c)
}

/// The point with these barycentric weights.
#[inline]
pub fn point_at([a, b, c]: Triangle, weights: [f64; 3]) -> Point {
    add(a, add(scale(sub(b, a), weights[1]), scale(sub(c, a), weights[2])))
}

/// The point of a triangle that is nearest to another point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Closest {
    pub point: Point,
    /// Barycentric, none negative.
    pub weights: [f64; 3],
    pub distance_squared: f64,
}

#[inline]
pub fn closest(triangle: Triangle, to: Point) -> Closest {
    let at = |weights| {
        let point = point_at(triangle, weights);
        Closest { point, weights, distance_squared: distance_squared(point, to) }
    };
    let [a, b, c] = triangle;
    let normal = normal(triangle);
    let per_area = 1.0 / dot(normal, normal);
    let across = cross(normal, sub(to, a));
    let (v, w) = (dot(across, sub(c, a)) * per_area, -dot(across, sub(b, a)) * per_area);
    if v >= 0.0 && w >= 0.0 && v + w <= 1.0 {
        return at([1.0 - (v + w), v, w]);
    }
    let along = |from: Point, end: Point| {
        let edge = sub(end, from);
        (dot(sub(to, from), edge) / (dot(edge, edge) + f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    };
    let (ab, bc, ca) = (along(a, b), along(b, c), along(c, a));
    let nearer = |x: Closest, y: Closest| if y.distance_squared < x.distance_squared { y } else { x };
    nearer(nearer(at([1.0 - ab, ab, 0.0]), at([0.0, 1.0 - bc, bc])), at([ca, 0.0, 1.0 - ca]))
}

/// Eight points, one to a lane.
pub type Points<S> = [f64x8<S>; 3];

#[inline(always)]
pub fn splat<S: Simd>(simd: S, [x, y, z]: Point) -> Points<S> {
    [f64x8::splat(simd, x), f64x8::splat(simd, y), f64x8::splat(simd, z)]
}

/// One triangle to a lane.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, triangle: impl Fn(usize) -> Triangle) -> [Points<S>; 3] {
    let mut lanes = [[0.0; 8]; 9];
    for lane in 0..8 {
        for (values, &value) in lanes.iter_mut().zip(triangle(lane).as_flattened()) {
            values[lane] = value;
        }
    }
    let mut corners = [splat(simd, [0.0; 3]); 3];
    for (vector, values) in corners.as_flattened_mut().iter_mut().zip(&lanes) {
        *vector = f64x8::load_array_ref(simd, values);
    }
    corners
}

/// The squared distance from each lane's point to that lane's triangle.
///
/// It is the distance to a real point of the triangle, so that only the last few roundings can make it too small. On
/// the worst sliver it is too large by 2⁻²⁴ of the triangle's length.
#[inline(always)]
pub fn distances_squared<S: Simd>(simd: S, [a, b, c]: [Points<S>; 3], to: Points<S>) -> f64x8<S> {
    let (ab, ac, from_a) = (sub(b, a), sub(c, a), sub(to, a));
    let normal = cross(ab, ac);
    let per_area = f64x8::splat(simd, 1.0) / (dot(normal, normal) + f64::MIN_POSITIVE);
    let across = cross(normal, from_a);
    let v = (dot(across, ac) * per_area).max(0.0).min(1.0);
    let w = (-dot(across, ab) * per_area).max(0.0).min(-v + 1.0);
    let off_face = sub(sub(from_a, scale(ab, v)), scale(ac, w));
    let to_edges = to_edge(ab, from_a).min(to_edge(ac, from_a)).min(to_edge(sub(c, b), sub(to, b)));
    dot(off_face, off_face).min(to_edges)
}

#[inline(always)]
fn to_edge<S: Simd>(edge: Points<S>, from_start: Points<S>) -> f64x8<S> {
    let along = (dot(from_start, edge) / (dot(edge, edge) + f64::MIN_POSITIVE)).max(0.0).min(1.0);
    let off = sub(from_start, scale(edge, along));
    dot(off, off)
}

/// The vector instructions to use. Every level gives the same bits.
#[inline]
pub fn simd_level() -> fearless_simd::Level {
    #[cfg(test)]
    if let Some(level) = FORCED_LEVEL.get() {
        return level;
    }
    fearless_simd::Level::new()
}

#[cfg(test)]
thread_local! {
    pub(crate) static FORCED_LEVEL: std::cell::Cell<Option<fearless_simd::Level>> = const { std::cell::Cell::new(None) };
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    #[test]
    fn no_point_of_a_triangle_is_nearer_than_its_closest() {
        let mut random = fastrand::Rng::with_seed(1);
        for case in 0..600 {
            let [a, b, c, to]: [Point; 4] = from_fn(|_| from_fn(|_| random.f64() * 2.0 - 1.0));
            let triangle = match case % 6 {
                0 => [a, a, a],
                1 => [a, b, b],
                2 => [a, b, point_at([a, b, c], [0.5, 0.5, 1e-9])],
                _ => [a, b, c],
            };
            let found = closest(triangle, to);
            assert!(found.weights.iter().all(|&weight| weight >= 0.0));
            let grid =
                (0..=40).flat_map(|v| (0..=40 - v).map(move |w| [0.0, f64::from(v) / 40.0, f64::from(w) / 40.0]));
            for weights in grid {
                assert!(found.distance_squared <= distance_squared(point_at(triangle, weights), to) + 1e-7);
            }
            let in_lanes = fearless_simd::dispatch!(simd_level(), simd => {
                distances_squared(simd, triangle.map(|corner| splat(simd, corner)), splat(simd, to))[0]
            });
            assert!((in_lanes - found.distance_squared).abs() < 1e-7, "case {case}");
        }
    }
}
