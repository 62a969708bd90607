//! The distance between what is drawn and the source that it stands in for.
//!
//! Both one-sided Hausdorff distances are taken over whole surfaces. [`Method::Certified`] gives intervals that are
//! proven, rounding included. Lengths are in the surfaces' own unit, and no result depends on the thread count or the
//! vector instructions.

mod bound;
mod diameter;
mod from_source;
mod margins;
mod overlay;
mod parts;
mod report;
mod sampled;
mod source;
mod statistics;
mod surface;
#[cfg(test)]
mod tests;
mod to_source;
mod walk;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use margins::Margins;
pub use report::{Certificate, Deviation, Distance};
pub use source::{Node, SourceTree};
pub use surface::{PackedSurface, Surface};

use self::{bound::Bound, margins::Ledger, source::Source, statistics::Sampled};

/// Squares of lengths must fit single precision.
const LARGEST_COORDINATE: f64 = 1e15;
/// What the last roundings of a distance can amount to, as a share of the largest coordinate.
const ROUNDING: f64 = 32.0 * f64::EPSILON;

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
    /// That of `from_source`. What is drawn is itself part of the source, so `to_source` is 0 and is not measured.
    Missing,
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
/// Drawing nothing strays by nothing, and misses the largest part. That needs [`Settings::cap_by_part`]; without it,
/// as with a source that has no triangles or cannot be loaded, this fails.
pub fn measure(drawn: &Surface, tree: &dyn SourceTree, roots: &[usize], settings: &Settings) -> Result<Deviation> {
    Ok(run(drawn, tree, roots, settings, Default::default())?.0)
}

/// The same for a tile whose ancestors will be measured next, and which can give them its [`SourceTree::margins`].
pub fn measure_tile(
    drawn: &Surface,
    tree: &dyn SourceTree,
    roots: &[usize],
    settings: &Settings,
) -> Result<(Deviation, Margins)> {
    run(drawn, tree, roots, settings, [(); 2].map(|()| Ledger::new(drawn.triangles())))
}

fn run(
    drawn: &Surface,
    tree: &dyn SourceTree,
    roots: &[usize],
    settings: &Settings,
    ledgers: [Ledger; 2],
) -> Result<(Deviation, Margins)> {
    ensure!(drawn.triangles() > 0 || settings.cap_by_part, "there are no triangles to measure");
    let source = Source::new(tree, roots).context("the source has no triangles to measure against")?;
    let extent = drawn.bounds().union(source[source.root()].bounds);
    let magnitude = extent.min.into_iter().chain(extent.max).fold(0.0, |largest, c| c.abs().max(largest));
    ensure!(
        magnitude <= LARGEST_COORDINATE && (drawn.area() + source[source.root()].area).is_finite(),
        "cannot measure coordinates that are not numbers or are beyond {LARGEST_COORDINATE:e}"
    );
    let rounding = if settings.method == Method::Certified { ROUNDING * magnitude } else { 0.0 };
    // Both leave room for the rounding that is added afterwards. A limit near the rounding itself could never be met.
    let floor = (0.98 * settings.floor).max(512.0 * rounding).max(1e-30);
    let start = Bound::new(0.98 * settings.tolerance, floor, extent.centre());
    let strays = settings.tight != Tight::Missing;
    let samples = if drawn.triangles() == 0 { 0 } else { settings.samples };
    let (to_samples, from_samples) = rayon::join(
        || statistics::to_source(drawn, &source, if strays { samples } else { 0 }),
        || statistics::from_source(drawn, &source, samples),
    );
    let (to_samples, from_samples) = (to_samples?, from_samples?);
    let (to, from) = match settings.method {
        _ if drawn.triangles() == 0 => (start, parts::largest(&source, start)?),
        Method::Certified => certify(drawn, &source, settings, start, [&to_samples, &from_samples], &ledgers)?,
        Method::Sampled => {
            let (to, from) = rayon::join(
                || if strays { sampled::to_source(drawn, &source) } else { Ok(start) },
                || sampled::from_source(drawn, &source, settings.cap_by_part),
            );
            (to?, from?)
        }
    };
    let distance = |bound: &Bound, Sampled { p95, mean, rms, .. }| {
        let (lower, upper) = ((bound.lower - rounding).max(0.0), bound.upper.max(bound.lower) + rounding);
        Distance { lower, upper, p95, mean, rms, worst: bound.worst }
    };
    let (to_source, from_source) = (distance(&to, to_samples), distance(&from, from_samples));
    let deviation = Deviation { to_source, from_source, drops_parts: from.drops_parts };
    Ok((deviation, Margins::new(&ledgers, &deviation.certificate(), rounding)))
}

/// Proves the distances to and from the source.
fn certify(
    drawn: &Surface,
    source: &Source,
    settings: &Settings,
    start: Bound,
    [to_samples, from_samples]: [&Sampled; 2],
    [to_ledger, from_ledger]: &[Ledger; 2],
) -> Result<(Bound, Bound)> {
    let (mut to, mut from) = (start, start);
    to_samples.worst.into_iter().for_each(|found| to.raise(found));
    from_samples.worst.into_iter().filter(|_| !settings.cap_by_part).for_each(|found| from.raise(found));
    let prove_to = |bound| to_source::prove(drawn, source, to_ledger, bound);
    let prove_from = |bound| from_source::prove(drawn, source, settings.cap_by_part, from_ledger, bound);
    match settings.tight {
        Tight::Both => {
            let (to, from) = rayon::join(|| prove_to(to), || prove_from(from));
            Ok((to?, from?))
        }
        Tight::Missing => Ok((to, prove_from(from)?)),
        // What is missing is nearly always the larger, so it goes first.
        Tight::Only(Metric::TwoSided) => {
            let from = prove_from(from.knowing(to.known))?;
            Ok((prove_to(to.knowing(from.known))?, from))
        }
        Tight::Only(Metric::OneSided) => {
            let to = prove_to(to)?;
            Ok((to, prove_from(from.knowing(to.known))?))
        }
    }
}

/// Measures `drawn` against one surface.
pub fn between(drawn: &Surface, source: &std::sync::Arc<Surface>, settings: &Settings) -> Result<Deviation> {
    measure(drawn, &vec![source.clone()], &[0], settings)
}
