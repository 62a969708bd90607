//! What `measure` prints. Lengths are in metres; a worst point is in the source file's own coordinates.

use std::{fmt, path::Path};

use serde::Serialize;

use super::Args;
use crate::{
    Warning,
    cli::output::{figure, table},
    deviation::{Deviation, Distance, Method, Metric},
    tileset::{Lens, screen_space_error},
};

/// Viewport heights in pixels.
const VIEWPORTS: [u32; 3] = [900, 1440, 2160];

#[derive(Serialize)]
pub struct Report {
    source: String,
    source_triangles: usize,
    method: Method,
    /// The figures are estimates, not bounds.
    estimate: bool,
    metric: Metric,
    fov: f64,
    max_sse: f64,
    max: Option<f64>,
    pub passed: bool,
    results: Vec<Measured>,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
pub struct Measured {
    file: String,
    triangles: usize,
    /// The metric's upper bound.
    deviation: f64,
    /// To the deviation of the mesh before.
    ratio: Option<f64>,
    passed: bool,
    to_source: Distance,
    from_source: Distance,
    screen: Vec<Sight>,
}

#[derive(Serialize)]
struct Sight {
    distance: f64,
    viewport: u32,
    pixels: f64,
    refines: bool,
}

/// The views in which errors are shown.
pub struct Screen {
    distances: Vec<f64>,
    fov_radians: f64,
    threshold: f64,
}

impl Screen {
    pub fn new(args: &Args, radius: f64) -> Self {
        let distances =
            if args.distance.is_empty() { vec![radius, 10.0 * radius, 100.0 * radius] } else { args.distance.clone() };
        Self { distances, fov_radians: args.fov.to_radians(), threshold: args.max_sse }
    }

    fn sights(&self, error: f64) -> Vec<Sight> {
        let sight = |distance, viewport: u32| {
            let pixels = screen_space_error(error, distance, &Lens::new(viewport.into(), self.fov_radians));
            Sight { distance, viewport, pixels, refines: pixels > self.threshold }
        };
        self.distances.iter().flat_map(|&distance| VIEWPORTS.map(|viewport| sight(distance, viewport))).collect()
    }
}

impl Measured {
    pub fn new(
        file: &Path,
        triangles: usize,
        found: Deviation,
        args: &Args,
        screen: &Screen,
        before: Option<&Self>,
    ) -> Self {
        let in_metres = found.scaled(args.units.metres());
        let deviation = in_metres.upper(args.metric);
        Self {
            file: file.display().to_string(),
            triangles,
            deviation,
            ratio: before.map(|before| deviation / before.deviation).filter(|ratio| ratio.is_finite()),
            passed: args.max.is_none_or(|max| deviation <= max),
            to_source: Distance { worst: found.to_source.worst, ..in_metres.to_source },
            from_source: Distance { worst: found.from_source.worst, ..in_metres.from_source },
            screen: screen.sights(deviation),
        }
    }
}

impl Report {
    pub fn new(args: &Args, source_triangles: usize, results: Vec<Measured>, warnings: Vec<Warning>) -> Self {
        let &Args { method, metric, fov, max_sse, max, .. } = args;
        let (source, passed) = (args.source.display().to_string(), results.iter().all(|result| result.passed));
        let estimate = method == Method::Sampled;
        Self { source, source_triangles, method, estimate, metric, fov, max_sse, max, passed, results, warnings }
    }

    fn distances(&self, result: &Measured) -> String {
        let row = |(name, distance): (&str, Distance)| {
            let Distance { lower, upper, p95, mean, rms, worst } = distance;
            let largest = if self.estimate {
                format!("about {}", figure(upper))
            } else {
                format!("{} to {}", outward(lower, f64::floor), outward(upper, f64::ceil))
            };
            let worst = worst.map(|c| format!("{c:.*}", decimals(upper).min(6))).join(", ");
            [format!("  {name}"), largest, figure(p95), figure(mean), figure(rms), worst]
        };
        let rows = [("to source", result.to_source), ("from source", result.from_source)].map(row);
        table(["", "largest m", "p95 m", "mean m", "RMS m", "worst point"], rows)
    }

    fn sights(result: &Measured) -> String {
        let row = |sights: &[Sight; VIEWPORTS.len()]| {
            let [low, middle, high] = sights
                .each_ref()
                .map(|sight| format!("{:.1} px {}", sight.pixels, if sight.refines { "refine" } else { "stop  " }));
            [format!("  from {} m", figure(sights[0].distance)), low, middle, high]
        };
        let [low, middle, high] = VIEWPORTS.map(|viewport| format!("{viewport} px high"));
        table(["  viewport", &low, &middle, &high], result.screen.as_chunks().0.iter().map(row))
    }

    /// The deviation, as a bound or as an estimate.
    fn claim(&self, result: &Measured) -> String {
        if self.estimate {
            format!("estimated deviation {} m", figure(result.deviation))
        } else {
            format!("deviation at most {} m", outward(result.deviation, f64::ceil))
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {} triangles", self.source, self.source_triangles)?;
        for result in &self.results {
            write!(out, "\n\n{}: {} triangles, {}", result.file, result.triangles, self.claim(result))?;
            if let Some(ratio) = result.ratio {
                write!(out, ", {} times the level before", figure(ratio))?;
            }
            write!(out, "\n{}\n{}", self.distances(result), Self::sights(result))?;
        }
        write!(
            out,
            "\n\nPixels are for a vertical field of view of {}°; a client refines above {}.",
            self.fov, self.max_sse
        )?;
        if self.estimate {
            write!(out, "\nSampled figures are estimates: the true distance can be larger.")?;
        }
        if let Some(max) = self.max {
            for result in self.results.iter().filter(|result| !result.passed) {
                write!(out, "\nFAILED: {}: {} is over --max {max}", result.file, self.claim(result))?;
            }
            if self.passed {
                write!(out, "\nPassed: no deviation is over {max} m.")?;
            }
        }
        Ok(())
    }
}

/// Enough for four significant digits.
fn decimals(value: f64) -> usize {
    if value.is_normal() { (3.0 - libm::log10(value).floor()).clamp(0.0, 12.0) as usize } else { 0 }
}

/// A bound that is still one after it has been rounded for print.
fn outward(value: f64, round: fn(f64) -> f64) -> String {
    let decimals = decimals(value);
    let scale = 10u64.pow(decimals as u32) as f64;
    format!("{:.decimals$}", round(value * scale) / scale)
}
