//! Turns figures into findings: each names a symptom, its measure and its fix.

mod content;
mod flight;
mod sweep;
#[cfg(test)]
mod tests;

use serde::Serialize;
pub use sweep::{Step, Sweep};

use super::{
    client::{Budget, Prefetch},
    observer::Metrics,
    scene::Scene,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Stable, in kebab case.
    pub code: &'static str,
    pub message: String,
    pub fix: String,
}

impl Finding {
    pub fn new(code: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code, message: message.into(), fix: fix.into() }
    }
}

/// What a diagnosis rests on.
pub struct Evidence<'a> {
    pub scene: &'a Scene,
    /// The run that is judged.
    pub metrics: &'a Metrics,
    /// The same flight with prefetch. It may be the judged run.
    pub prefetched: Option<(&'a Metrics, Prefetch)>,
    pub sweep: &'a Sweep,
    pub threshold: f64,
    pub budget: Budget,
    /// The most decoded bytes that the device should be asked to hold.
    pub device_memory: u64,
}

/// Causes in the tileset come before symptoms in the flight.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let of_tileset = [
        evidence.sweep.never_refines(evidence.scene.client),
        evidence.sweep.loads_all_at_once(),
        content::loose_volumes(evidence),
        content::uncompressed(evidence),
    ];
    of_tileset.into_iter().chain(flight::RULES.iter().map(|rule| rule(evidence))).flatten().collect()
}

/// At most `count` items, evenly spread.
fn sample<T: Copy>(items: &[T], count: usize) -> Vec<T> {
    items.iter().copied().step_by(items.len().div_ceil(count).max(1)).collect()
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
