//! Guesses where a moving camera will be, so that its tiles can be asked for early.

use std::f64::consts::FRAC_PI_2;

use crate::stream::camera::{Pose, Vector};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prefetch {
    pub look_ahead_seconds: f64,
    /// The weight of the previous estimate of velocity against the newest step.
    pub smoothing: f64,
}

impl Default for Prefetch {
    fn default() -> Self {
        Self { look_ahead_seconds: 0.8, smoothing: 0.6 }
    }
}

#[derive(Clone, Copy)]
struct Rates {
    metres_per_second: Vector,
    radians_per_second: Vector,
}

/// A camera's smoothed velocity and rate of turn.
pub struct Motion {
    settings: Prefetch,
    last: Option<(f64, Pose)>,
    /// None at rest.
    rates: Option<Rates>,
}

impl Motion {
    pub fn new(settings: Prefetch) -> Self {
        Self { settings, last: None, rates: None }
    }

    pub fn observe(&mut self, time: f64, pose: Pose) {
        let Some((then, before)) = self.last.replace((time, pose)) else { return };
        if pose == before || time <= then {
            self.rates = None;
            return;
        }
        let step = Rates {
            metres_per_second: (pose.position - before.position) / (time - then),
            radians_per_second: before.turn_to(&pose) / (time - then),
        };
        let old = self.rates.unwrap_or(step);
        self.rates = Some(Rates {
            metres_per_second: step.metres_per_second.lerp(&old.metres_per_second, self.settings.smoothing),
            radians_per_second: step.radians_per_second.lerp(&old.radians_per_second, self.settings.smoothing),
        });
    }

    /// The pose one look-ahead from now, or None at rest.
    pub fn predicted(&self) -> Option<Pose> {
        let (rates, (_, pose), seconds) = (self.rates?, self.last?, self.settings.look_ahead_seconds);
        // A flick of the view does not go on until it points backward.
        let turn = (rates.radians_per_second * seconds).cap_magnitude(FRAC_PI_2);
        Some(pose.moved(rates.metres_per_second * seconds, turn))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: f64, y: f64, z: f64) -> Pose {
        Pose::new(Vector::new(x, y, z), Vector::x(), Vector::z()).unwrap()
    }

    fn after(poses: &[Pose], seconds_apart: f64) -> Motion {
        let mut motion = Motion::new(Prefetch::default());
        for (index, &pose) in poses.iter().enumerate() {
            motion.observe(index as f64 * seconds_apart, pose);
        }
        motion
    }

    #[test]
    fn one_step_gives_the_worked_speed() {
        let motion = after(&[at(0.0, 0.0, 0.0), at(70.0, 40.0, 60.0)], 1.0 / 60.0);
        assert!((motion.rates.unwrap().metres_per_second.norm() - 6029.9).abs() < 0.05);
    }

    #[test]
    fn a_change_of_speed_is_smoothed_and_extrapolated() {
        let motion = after(&[at(0.0, 0.0, 0.0), at(10.0, 0.0, 0.0), at(30.0, 0.0, 0.0)], 1.0);
        let speed = 0.6 * 10.0 + 0.4 * 20.0;
        assert!((motion.predicted().unwrap().position.x - (30.0 + 0.8 * speed)).abs() < 1e-9);
    }

    #[test]
    fn a_turn_is_extrapolated() {
        let start = at(0.0, 0.0, 0.0);
        let ahead = after(&[start, start.moved(Vector::zeros(), Vector::z() * 0.1)], 1.0).predicted().unwrap();
        assert!((ahead.direction.angle(&Vector::x()) - 0.18).abs() < 1e-9);
    }

    #[test]
    fn nothing_is_predicted_at_rest() {
        assert!(after(&[at(0.0, 0.0, 0.0)], 1.0).predicted().is_none());
        assert!(after(&[at(0.0, 0.0, 0.0), at(5.0, 0.0, 0.0), at(5.0, 0.0, 0.0)], 1.0).predicted().is_none());
    }
}
