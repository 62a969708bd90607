//! The middle and the tail of a set of values.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub p95: f64,
    pub max: f64,
}

impl Spread {
    /// By nearest rank; zeros for no values.
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let at = |share: f64| values.get(((values.len() as f64 * share).ceil() as usize).max(1) - 1).copied();
        let [median, p95, max] = [0.5, 0.95, 1.0].map(|share| at(share).unwrap_or(0.0));
        Self { median, p95, max }
    }
}
