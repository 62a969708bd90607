//! The typical distance, from seeded samples spread by area. Each is a true distance to the other surface.

use anyhow::Result;
use rayon::prelude::*;

use super::{Surface, source::Source, surface::Found};
use crate::geometry::Point;

/// Over a source of many leaves, samples fall in this many small patches, so that few leaves are loaded.
const PATCHES: usize = 8;
/// Samples to a task.
const CHUNK: usize = 512;

#[derive(Clone, Copy, Default)]
pub(super) struct Sampled {
    pub p95: f64,
    pub mean: f64,
    pub rms: f64,
    pub worst: Option<Found>,
}

pub(super) fn to_source(drawn: &Surface, source: &Source, count: usize) -> Result<Sampled> {
    let points = points_on(drawn, &shares(count, patches(source)));
    let found = points.par_iter().with_min_len(CHUNK).map(|&(_, point)| source.find(point));
    Ok(summarise(found.collect::<Result<_>>()?))
}

pub(super) fn from_source(drawn: &Surface, source: &Source, count: usize) -> Result<Sampled> {
    let points = points_in(source, &shares(count, patches(source)))?;
    let measure = |points: &[OnLeaf]| {
        let mut hint = 0;
        points.iter().map(|sample| drawn.find(sample.point, 0.0, &mut hint)).collect::<Vec<_>>()
    };
    Ok(summarise(points.par_chunks(CHUNK).flat_map_iter(measure).collect()))
}

/// How many patches to sample, and the share of the area that each takes.
fn patches(source: &Source) -> (usize, f64) {
    let leaves = source.leaves().count();
    if leaves <= 2 * PATCHES { (1, 1.0) } else { (PATCHES, 0.25 / leaves as f64) }
}

/// `count` rising places in a surface's area, from 0 to 1. Each patch lies at random within its own equal part.
pub(super) fn shares(count: usize, (patches, width): (usize, f64)) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(0);
    let each = count.div_ceil(patches);
    let mut shares = Vec::with_capacity(patches * each);
    for patch in 0..patches {
        let start = (patch as f64 + random.f64() * (1.0 - width * patches as f64)) / patches as f64;
        shares.extend((0..each).map(|sample| start + width * (sample as f64 + random.f64()) / each as f64));
    }
    shares
}

/// A slot and a point at each of `shares`.
pub(super) fn points_on(surface: &Surface, shares: &[f64]) -> Vec<(u32, Point)> {
    let sample = |&share: &f64| surface.sample(share, &mut fastrand::Rng::with_seed(share.to_bits()));
    shares.par_iter().with_min_len(CHUNK).map(sample).collect()
}

#[derive(Clone, Copy)]
pub(super) struct OnLeaf {
    pub leaf: usize,
    pub slot: u32,
    pub point: Point,
}

/// A point of the source at each of `shares`.
pub(super) fn points_in(source: &Source, shares: &[f64]) -> Result<Vec<OnLeaf>> {
    let places: Vec<(usize, f64)> = shares.iter().map(|&share| source.leaf_at(share)).collect();
    let sample_leaf = |places: &[(usize, f64)]| {
        let (leaf, shares): (usize, Vec<f64>) = (places[0].0, places.iter().map(|place| place.1).collect());
        let points = points_on(&*source.surface(leaf)?, &shares);
        Ok(points.into_iter().map(|(slot, point)| OnLeaf { leaf, slot, point }).collect())
    };
    Ok(places.par_chunk_by(|a, b| a.0 == b.0).map(sample_leaf).collect::<Result<Vec<Vec<_>>>>()?.concat())
}

fn summarise(found: Vec<Found>) -> Sampled {
    let worst = found.iter().copied().max_by(|a, b| a.distance.total_cmp(&b.distance));
    let mut distances: Vec<f64> = found.iter().map(|found| found.distance).collect();
    if distances.is_empty() {
        return Sampled::default();
    }
    let count = distances.len() as f64;
    let mean = distances.iter().sum::<f64>() / count;
    let rms = (distances.iter().map(|distance| distance * distance).sum::<f64>() / count).sqrt();
    let p95 = *distances.select_nth_unstable_by((0.95 * count) as usize, f64::total_cmp).1;
    Sampled { p95, mean, rms, worst }
}
