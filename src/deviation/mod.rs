//! The distance between what is drawn and the source that it stands in for.
//!
//! Both one-sided Hausdorff distances are taken over whole surfaces. [`Method::Certified`] gives intervals that are
//! proven, rounding included. Lengths are in the surfaces' own unit, and no result depends on the thread count or the
//! vector instructions.

mod report;
mod source;
mod surface;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use report::{Certificate, Deviation, Distance};
pub use source::{Node, SourceTree};
pub use surface::Surface;

/// Which distances make up the deviation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// How far the drawn surface strays, or how much of the source it misses, whichever is larger
    #[default]
    TwoSided,
    /// Only how far the drawn surface strays; blind to what was deleted
    OneSided,
}

/// How distances are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// A proven interval
    #[default]
    Certified,
    /// An estimate from 200,000 samples, which can fall short
    Sampled,
}

/// Which intervals must be as narrow as the tolerance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tight {
    Both,
    /// That of this metric's deviation. A direction that does not set it is proven under the same bound if it can be.
    Only(Metric),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub method: Method,
    pub tight: Tight,
    /// A tight upper bound is at most this share above the lower, or else at most `floor`.
    pub tolerance: f64,
    /// Distances below this need not be told apart.
    pub floor: f64,
    /// Whether a connected part of the source counts for no more than its diameter.
    pub cap_by_part: bool,
    /// Samples per direction for the mean, RMS and 95th percentile. With none, those are 0.
    pub samples: usize,
}

impl Settings {
    /// For a tile against the full detail beneath it.
    pub fn tile(method: Method, metric: Metric, floor: f64) -> Self {
        Self { method, tight: Tight::Only(metric), tolerance: 0.05, floor, cap_by_part: true, samples: 256 }
    }

    /// For a simplified mesh against its whole source.
    pub fn mesh(method: Method, floor: f64) -> Self {
        Self { method, tight: Tight::Both, tolerance: 0.01, floor, cap_by_part: false, samples: 20_000 }
    }
}

/// Measures `drawn` against the leaves under `roots`, which are a tile's children or any list of pieces.
///
/// Fails if either side has no triangles, or if a surface cannot be loaded.
pub fn measure(_drawn: &Surface, _tree: &dyn SourceTree, _roots: &[usize], _settings: &Settings) -> Result<Deviation> {
    anyhow::bail!("the distance engine is not available yet")
}

/// Measures `drawn` against one surface.
pub fn between(drawn: &Surface, source: &std::sync::Arc<Surface>, settings: &Settings) -> Result<Deviation> {
    measure(drawn, &vec![source.clone()], &[0], settings)
}
