//! Where a camera is, what it sees, and how large a metre looks to it.
//!
//! Positions are in the tileset's frame, in metres. Angles are in radians.

use anyhow::{Result, ensure};
use nalgebra::{Rotation3, UnitQuaternion, Vector3};

pub type Vector = Vector3<f64>;

/// CesiumJS's near plane. Its far plane is beyond the Moon, and is left out.
const NEAR_METRES: f64 = 0.1;

/// A position and two perpendicular unit vectors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pose {
    pub position: Vector,
    pub direction: Vector,
    pub up: Vector,
}

impl Pose {
    /// Neither vector need be of unit length, and `up` need only lean to one side of `direction`.
    pub fn new(position: Vector, direction: Vector, up: Vector) -> Result<Self> {
        // Squares of anything larger would overflow.
        let is_usable = |vector: &Vector| vector.iter().all(|value| value.abs() < 1e100);
        ensure!([position, direction, up].iter().all(is_usable), "a coordinate is infinite or not a number");
        ensure!(direction.norm() > 0.0, "the direction has no length");
        let direction = direction.normalize();
        let right = direction.cross(&up);
        ensure!(right.norm() > 1e-9 * up.norm(), "the up vector is zero or lies along the direction");
        Ok(Self { position, direction, up: right.normalize().cross(&direction) })
    }

    pub fn right(&self) -> Vector {
        self.direction.cross(&self.up)
    }

    pub fn orientation(&self) -> UnitQuaternion<f64> {
        let rotation = Rotation3::from_basis_unchecked(&[self.right(), self.up, -self.direction]);
        UnitQuaternion::from_rotation_matrix(&rotation)
    }

    /// The turn that takes this pose's axes to `other`'s by the shortest way: its axis times its angle.
    pub fn turn_to(&self, other: &Self) -> Vector {
        if (self.direction, self.up) == (other.direction, other.up) {
            return Vector::zeros();
        }
        (other.orientation() * self.orientation().inverse()).scaled_axis()
    }

    pub fn moved(&self, step: Vector, turn: Vector) -> Self {
        let rotation = UnitQuaternion::from_scaled_axis(turn);
        Self { position: self.position + step, direction: rotation * self.direction, up: rotation * self.up }
    }

    /// The pose `share` of the way to `other`.
    pub fn toward(&self, other: &Self, share: f64) -> Self {
        self.moved((other.position - self.position) * share, self.turn_to(other) * share)
    }
}

/// A size in CSS pixels, and the vertical field of view.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Viewport {
    pub width: f64,
    pub height: f64,
    pub fovy: f64,
}

impl Viewport {
    pub fn new(width: f64, height: f64, fovy_degrees: f64) -> Result<Self> {
        let is_side = |pixels| (1.0..=1e6).contains(&pixels);
        ensure!(is_side(width) && is_side(height), "a viewport of {width} by {height} pixels is impossible");
        ensure!(
            fovy_degrees > 0.0 && fovy_degrees < 180.0,
            "fovy is {fovy_degrees}; it must be between 0 and 180 degrees"
        );
        Ok(Self { width, height, fovy: fovy_degrees.to_radians() })
    }

    pub fn aspect(&self) -> f64 {
        self.width / self.height
    }

    pub fn tan_half_fovy(&self) -> f64 {
        libm::tan(self.fovy / 2.0)
    }

    /// The field of view across the longer side, which CesiumJS calls `fov`.
    pub fn widest_fov(&self) -> f64 {
        2.0 * libm::atan(self.tan_half_fovy() * self.aspect().max(1.0))
    }
}

/// Everything that a traversal is told about a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Camera {
    pub pose: Pose,
    pub viewport: Viewport,
    /// The screen-space error, in pixels, above which a tile refines.
    pub threshold: f64,
}

/// The points `p` with `normal · p + offset >= 0`.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    pub normal: Vector,
    pub offset: f64,
}

/// The volume that a camera sees.
#[derive(Clone, Copy, Debug)]
pub struct Frustum {
    /// Left, right, bottom, top, near.
    pub planes: [Plane; 5],
    pub near_corners: [Vector; 4],
    /// From the eye through each near corner.
    pub edges: [Vector; 4],
}

impl Frustum {
    pub fn of(Camera { pose, viewport, .. }: &Camera) -> Self {
        let (tall, right) = (viewport.tan_half_fovy(), pose.right());
        let wide = tall * viewport.aspect();
        let side = |inward: Vector, slope: f64| {
            let normal = (inward + pose.direction * slope).normalize();
            Plane { normal, offset: -normal.dot(&pose.position) }
        };
        let near = Plane { normal: pose.direction, offset: -pose.direction.dot(&pose.position) - NEAR_METRES };
        let edges = [(-wide, -tall), (wide, -tall), (wide, tall), (-wide, tall)]
            .map(|(across, upward)| pose.direction + right * across + pose.up * upward);
        Self {
            planes: [side(right, wide), side(-right, wide), side(pose.up, tall), side(-pose.up, tall), near],
            near_corners: edges.map(|edge| pose.position + edge * NEAR_METRES),
            edges,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halfway_between_two_poses_is_half_the_step_and_half_the_turn() {
        let north = Pose::new(Vector::zeros(), Vector::y(), Vector::z()).unwrap();
        let east = Pose::new(Vector::new(2.0, 0.0, 0.0), Vector::x(), Vector::z()).unwrap();
        let between = north.toward(&east, 0.5);
        assert_eq!(between.position, Vector::x());
        assert!((between.direction - Vector::new(1.0, 1.0, 0.0).normalize()).norm() < 1e-12);
        assert_eq!(north.toward(&north, 0.3), north);
    }

    #[test]
    fn a_pose_needs_two_independent_vectors() {
        assert!(Pose::new(Vector::zeros(), Vector::zeros(), Vector::z()).is_err());
        assert!(Pose::new(Vector::zeros(), Vector::z(), Vector::z() * 3.0).is_err());
        assert!(Pose::new(Vector::repeat(f64::NAN), Vector::x(), Vector::z()).is_err());
    }
}
