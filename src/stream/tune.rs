//! Flies each kind of device at each threshold, and recommends the sharpest that the device can carry.

use rayon::prelude::*;
use serde::Serialize;

use super::{
    client::{Client, Link, Settings},
    observer::Metrics,
    trip::Trip,
};

const MIB: u64 = 1 << 20;
pub const THRESHOLDS: [f64; 5] = [8.0, 12.0, 16.0, 24.0, 32.0];
const FULL_DETAIL_SECONDS: f64 = 5.0;
const POP_SECONDS: f64 = 1.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    Phone,
    #[default]
    Laptop,
    Workstation,
}

/// What is assumed of a kind of device.
pub struct Tier {
    pub name: &'static str,
    /// In CSS pixels, the usual one first.
    pub viewports: [[u32; 2]; 2],
    pub link: Link,
    /// Decoded bytes that a page may hold.
    pub memory: u64,
    pub triangles: u64,
}

impl Device {
    pub const ALL: [Self; 3] = [Self::Phone, Self::Laptop, Self::Workstation];

    pub fn tier(self) -> Tier {
        let link = |latency_ms: f64, megabits: f64, decode_ms: f64, decoded_megabytes: f64| Link {
            latency_seconds: latency_ms / 1e3,
            bytes_per_second: megabits * 1e6 / 8.0,
            decode_seconds_per_tile: decode_ms / 1e3,
            decoded_bytes_per_second: decoded_megabytes * 1e6,
        };
        let (name, viewports, link, memory_mib, triangles) = match self {
            Self::Phone => ("phone", [[390, 844], [844, 390]], link(80.0, 15.0, 6.0, 60.0), 256, 1_000_000),
            Self::Laptop => ("laptop", [[1920, 1080], [1440, 900]], link(40.0, 50.0, 2.0, 200.0), 1024, 4_000_000),
            Self::Workstation => {
                ("workstation", [[3840, 2160], [2560, 1440]], link(15.0, 200.0, 1.0, 500.0), 4096, 16_000_000)
            }
        };
        Tier { name, viewports, link, memory: memory_mib * MIB, triangles }
    }
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub threshold: f64,
    /// What the device cannot carry at this threshold.
    pub exceeds: Vec<&'static str>,
    pub metrics: Metrics,
}

#[derive(Debug, Serialize)]
pub struct Recommendation {
    pub device: &'static str,
    pub viewport: [u32; 2],
    pub threshold: f64,
    pub cache_bytes: u64,
    pub overflow_bytes: u64,
    pub look_ahead_seconds: f64,
    /// Not empty if no threshold suits the device; the highest is then given.
    pub exceeds: Vec<&'static str>,
    /// For `Cesium3DTileset.fromUrl`.
    pub cesium_options: String,
    pub trials: Vec<Trial>,
}

/// `trip` gives the route and the client. Without `viewport`, each device is tried at both of its own.
pub fn tune(trip: &Trip, devices: &[Device], viewport: Option<[u32; 2]>, fovy: Option<f64>) -> Vec<Recommendation> {
    let cases = devices.iter().flat_map(|&device| {
        let viewports = viewport.map_or(device.tier().viewports.to_vec(), |viewport| vec![viewport]);
        viewports.into_iter().map(move |viewport| (device.tier(), viewport))
    });
    cases.collect::<Vec<_>>().par_iter().map(|(tier, size)| recommend(trip, tier, *size, fovy)).collect()
}

fn recommend(trip: &Trip, tier: &Tier, [width, height]: [u32; 2], fovy: Option<f64>) -> Recommendation {
    let mut settings = Settings { link: tier.link, ..trip.settings };
    let budget = &mut settings.profile.budget;
    (budget.size.bytes, budget.overflow.bytes) = (tier.memory / 2, tier.memory / 2);
    let mut viewport = settings.profile.client.viewport(width, height);
    viewport.fovy = fovy.unwrap_or(viewport.fovy);
    let trials: Vec<_> = (THRESHOLDS.par_iter())
        .map(|&threshold| {
            let metrics = Trip { settings, viewport, threshold, ..*trip }.metrics();
            Trial { threshold, exceeds: exceeded(&metrics, tier), metrics }
        })
        .collect();
    let best = trials.iter().find(|trial| trial.exceeds.is_empty()).unwrap_or(&trials[trials.len() - 1]);
    // Twice the view keeps what the camera has just left.
    let cache_mib = (best.metrics.peak_view.bytes.min(tier.memory) * 2).div_ceil(MIB).next_multiple_of(32).max(32);
    let cache_mib = cache_mib.min(tier.memory / MIB * 3 / 4);
    let overflow_mib = cache_mib.min(tier.memory / MIB - cache_mib);
    let is_opted_out = trip.scene.client == Client::Cesiumjs && !settings.profile.culls_while_moving;
    let moving = if is_opted_out { ", cullRequestsWhileMoving: false" } else { "" };
    Recommendation {
        device: tier.name,
        viewport: [width, height],
        threshold: best.threshold,
        cache_bytes: cache_mib * MIB,
        overflow_bytes: overflow_mib * MIB,
        look_ahead_seconds: look_ahead_for(&best.metrics),
        exceeds: best.exceeds.clone(),
        cesium_options: format!(
            "{{ maximumScreenSpaceError: {}, cacheBytes: {cache_mib} * 2 ** 20, \
             maximumCacheOverflowBytes: {overflow_mib} * 2 ** 20{moving} }}",
            best.threshold
        ),
        trials,
    }
}

fn exceeded(metrics: &Metrics, tier: &Tier) -> Vec<&'static str> {
    let limits = [
        ("memory", metrics.peak_view.bytes > tier.memory / 2),
        ("triangles", metrics.peak_triangles > tier.triangles),
        ("loading time", metrics.full_detail_seconds.is_none_or(|seconds| seconds > FULL_DETAIL_SECONDS)),
        ("pop time", metrics.pop_seconds.p95 > POP_SECONDS),
    ];
    limits.into_iter().filter_map(|(name, is_exceeded)| is_exceeded.then_some(name)).collect()
}

/// Half as long again as a slow fetch, in tenths of a second.
pub fn look_ahead_for(metrics: &Metrics) -> f64 {
    (15.0 * metrics.fetch_seconds.p95).ceil().max(3.0) / 10.0
}
