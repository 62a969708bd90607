//! What a measurement finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Metric;
use crate::geometry::Point;

/// A one-sided distance. When it is sampled, `lower` and `upper` both hold the estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Distance {
    pub lower: f64,
    pub upper: f64,
    /// The 95th percentile of the distance to the other surface, by area.
    pub p95: f64,
    pub mean: f64,
    pub rms: f64,
    /// The point at which `lower` was found.
    pub worst: Point,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deviation {
    /// From the drawn surface to the source: how far it strays.
    pub to_source: Distance,
    /// From the source to the drawn surface: what is missing.
    pub from_source: Distance,
    /// Whether `from_source` counts some part of the source by its diameter.
    pub drops_parts: bool,
}

/// What has been proven of a tile, which spares its ancestors most of the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub to_source: f64,
    pub from_source: f64,
    pub drops_parts: bool,
}

impl Deviation {
    pub fn upper(&self, metric: Metric) -> f64 {
        self.combined(metric, |distance| distance.upper)
    }

    pub fn lower(&self, metric: Metric) -> f64 {
        self.combined(metric, |distance| distance.lower)
    }

    pub fn p95(&self, metric: Metric) -> f64 {
        self.combined(metric, |distance| distance.p95)
    }

    fn combined(&self, metric: Metric, figure: impl Fn(&Distance) -> f64) -> f64 {
        match metric {
            Metric::TwoSided => figure(&self.to_source).max(figure(&self.from_source)),
            Metric::OneSided => figure(&self.to_source),
        }
    }

    /// Meaningful only for a certified measurement.
    pub fn certificate(&self) -> Certificate {
        let Self { to_source, from_source, drops_parts } = *self;
        Certificate { to_source: to_source.upper, from_source: from_source.upper, drops_parts }
    }

    /// In another unit. A power of two keeps the bounds exact.
    pub fn scaled(self, by: f64) -> Self {
        let scale = |Distance { lower, upper, p95, mean, rms, worst }| {
            let [lower, upper, p95, mean, rms] = [lower, upper, p95, mean, rms].map(|figure: f64| figure * by);
            Distance { lower, upper, p95, mean, rms, worst: worst.map(|c: f64| c * by) }
        };
        Self { to_source: scale(self.to_source), from_source: scale(self.from_source), ..self }
    }
}
