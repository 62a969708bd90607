//! Where the camera is at each moment: a built-in flight, or a path from a file.

mod file;
mod flights;
mod plausible;
mod table;

use anyhow::{Result, ensure};
pub use file::PathOptions;
pub use flights::Flight;
pub use plausible::{check_frame, check_reach};

use super::camera::{Pose, Vector};

/// A day. Longer times are most likely in milliseconds.
pub const MAX_SECONDS: f64 = 86_400.0;

/// Poses at rising times. Between them the camera moves straight and turns evenly.
#[derive(Clone, Debug)]
pub struct Route {
    keys: Vec<(f64, Pose)>,
}

impl Route {
    /// Times must rise strictly; the first becomes 0.
    pub fn new(mut keys: Vec<(f64, Pose)>) -> Result<Self> {
        ensure!(!keys.is_empty(), "it holds no poses");
        let start = keys[0].0;
        keys.iter_mut().for_each(|(time, _)| *time -= start);
        let route = Self { keys };
        ensure!(
            route.seconds() <= MAX_SECONDS,
            "it lasts {} s, more than a day; give times in seconds",
            route.seconds()
        );
        Ok(route)
    }

    pub fn seconds(&self) -> f64 {
        self.keys[self.keys.len() - 1].0
    }

    pub fn keys(&self) -> &[(f64, Pose)] {
        &self.keys
    }

    /// The same way, flown in another time.
    pub fn lasting(mut self, seconds: f64) -> Self {
        let stretch = seconds / self.seconds();
        self.keys.iter_mut().skip(1).for_each(|(time, _)| *time *= stretch);
        self
    }

    pub fn pose_at(&self, time: f64) -> Pose {
        let next = self.keys.partition_point(|&(key_time, _)| key_time <= time).max(1);
        let (start, from) = &self.keys[next - 1];
        self.keys.get(next).map_or(*from, |(end, to)| from.toward(to, (time - start).max(0.0) / (end - start)))
    }
}

/// A pose from CesiumJS's angles: heading clockwise from north, pitch above the level, roll to the right.
pub fn aimed(position: Vector, [east, north, up]: [Vector; 3], [heading, pitch, roll]: [f64; 3]) -> Pose {
    let ((sin_heading, cos_heading), (sin_pitch, cos_pitch)) = (libm::sincos(heading), libm::sincos(pitch));
    let ahead = north * cos_heading + east * sin_heading;
    let direction = ahead * cos_pitch + up * sin_pitch;
    Pose { position, direction, up: up * cos_pitch - ahead * sin_pitch }.moved(Vector::zeros(), direction * roll)
}
