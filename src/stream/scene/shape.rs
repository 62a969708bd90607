//! Bounding volumes as clients cull them: a box or a sphere against the frustum and the horizon.

use std::array::from_fn;

use crate::stream::camera::{Frustum, Vector};

/// A set of the frustum's planes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Planes(u8);

impl Planes {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(0b11111);

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub centre: Vector,
    /// Of the sphere, or of the sphere round the box.
    pub radius: f64,
    /// None for a sphere.
    pub half_axes: Option<[Vector; 3]>,
}

impl Shape {
    pub fn sphere(centre: Vector, radius: f64) -> Self {
        Self { centre, radius, half_axes: None }
    }

    pub fn oriented_box(centre: Vector, [u, v, w]: [Vector; 3]) -> Self {
        let radius = [u + v + w, u + v - w, u - v + w, u - v - w].iter().map(Vector::norm).fold(0.0, f64::max);
        Self { centre, radius, half_axes: Some([u, v, w]) }
    }

    /// How far the shape reaches from its centre along a unit vector.
    #[inline]
    pub fn reach(&self, along: &Vector) -> f64 {
        match &self.half_axes {
            Some([u, v, w]) => u.dot(along).abs() + v.dot(along).abs() + w.dot(along).abs(),
            None => self.radius,
        }
    }

    /// Those of `to_test` that cut the shape, or None if it is wholly outside one.
    #[inline]
    pub fn cut_by(&self, frustum: &Frustum, to_test: Planes) -> Option<Planes> {
        let (mut left, mut cutting) = (to_test.0, 0);
        while left != 0 {
            let index = left.trailing_zeros();
            left &= left - 1;
            let plane = &frustum.planes[index as usize];
            let inside_by = plane.normal.dot(&self.centre) + plane.offset;
            if inside_by >= self.radius {
                continue;
            }
            let reach = self.reach(&plane.normal);
            if inside_by <= -reach {
                return None;
            }
            cutting |= u8::from(inside_by < reach) << index;
        }
        Some(Planes(cutting))
    }

    /// Whether the whole frustum lies beyond one face of the box.
    pub fn face_separates(&self, frustum: &Frustum) -> bool {
        let Some(axes) = &self.half_axes else { return false };
        (0..3).any(|i| {
            // A flat box still has a face across its missing axis.
            let across = if axes[i] == Vector::zeros() { axes[(i + 1) % 3].cross(&axes[(i + 2) % 3]) } else { axes[i] };
            [across, -across].iter().any(|outward| {
                frustum.edges.iter().all(|edge| edge.dot(outward) >= 0.0)
                    && frustum.near_corners.iter().all(|at| (at - self.centre).dot(outward) > axes[i].norm_squared())
            })
        })
    }

    /// The lowest and highest coordinates along three perpendicular unit axes through `origin`.
    pub fn extent(&self, origin: &Vector, axes: &[Vector; 3]) -> [[f64; 3]; 2] {
        [-1.0, 1.0].map(|side| from_fn(|i| (self.centre - origin).dot(&axes[i]) + side * self.reach(&axes[i])))
    }
}

/// The shadow that the Earth casts from a camera.
pub struct Horizon {
    eye: Vector,
    down: Vector,
    /// From the eye to where its lines of sight touch the Earth.
    tangent_length: f64,
    eye_radius: f64,
}

impl Horizon {
    /// The polar radius less the deepest trench, so that nothing on the ground is hidden too early.
    const EARTH_RADIUS: f64 = 6_345_000.0;

    /// None for an eye inside the Earth.
    pub fn from(eye: Vector) -> Option<Self> {
        let eye_radius = eye.norm();
        let tangent_length = (eye_radius.powi(2) - Self::EARTH_RADIUS.powi(2)).sqrt();
        (tangent_length > 0.0).then(|| Self { eye, down: -eye / eye_radius, tangent_length, eye_radius })
    }

    /// Whether the shape's sphere is wholly inside the cone of the Earth's outline, and wholly past that outline.
    pub fn hides(&self, shape: &Shape) -> bool {
        let offset = shape.centre - self.eye;
        let along = offset.dot(&self.down);
        if along - shape.radius <= self.tangent_length.powi(2) / self.eye_radius {
            return false;
        }
        let across = (offset - self.down * along).norm();
        (along * Self::EARTH_RADIUS - across * self.tangent_length) / self.eye_radius > shape.radius
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        georef::ellipsoid::to_ecef,
        stream::camera::{Camera, Pose, Viewport},
    };

    fn looking_along_x() -> Frustum {
        let pose = Pose::new(Vector::zeros(), Vector::x(), Vector::z()).unwrap();
        Frustum::of(&Camera { pose, viewport: Viewport::new(100.0, 100.0, 90.0).unwrap(), threshold: 16.0 })
    }

    #[test]
    fn a_volume_is_inside_cut_or_outside() {
        let cut = |y| Shape::sphere(Vector::new(10.0, y, 0.0), 1.0).cut_by(&looking_along_x(), Planes::ALL);
        assert_eq!((cut(0.0), cut(10.0).map(Planes::count), cut(12.0)), (Some(Planes::NONE), Some(1), None));
    }

    #[test]
    fn a_wall_behind_the_camera_is_culled_only_by_its_own_face() {
        let across = Vector::new(1.0, 0.2, 0.1).normalize();
        let along = across.cross(&Vector::z());
        let wall = Shape::oriented_box(across * -2.0, [across, along * 100.0, across.cross(&along) * 100.0]);
        assert!(wall.cut_by(&looking_along_x(), Planes::ALL).is_some());
        assert!(wall.face_separates(&looking_along_x()));
        assert!(!Shape { centre: across * 2.0, ..wall }.face_separates(&looking_along_x()));
    }

    #[test]
    fn the_earth_hides_what_is_far_round_it() {
        let on_equator = |degrees: f64, height| Vector::from(to_ecef([degrees.to_radians(), 0.0, height]));
        let horizon = Horizon::from(on_equator(0.0, 1000.0)).unwrap();
        let hides = |degrees, radius| horizon.hides(&Shape::sphere(on_equator(degrees, 0.0), radius));
        assert!(hides(30.0, 100.0) && hides(180.0, 100.0));
        assert!(!hides(1.0, 100.0) && !hides(30.0, 2e6));
    }
}
