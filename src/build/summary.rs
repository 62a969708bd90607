//! A tileset in a few figures, level by level.

use serde::Serialize;

use super::manifest::{Manifest, TileRecord};
use crate::{
    deviation::{Distance, Metric},
    tileset::DEFAULT_THRESHOLD,
};

#[derive(Debug, Serialize)]
pub struct Summary {
    pub tiles: usize,
    /// Of every file but the manifest.
    pub bytes: u64,
    pub levels: Vec<Level>,
    /// The threshold at which the 95th percentile of a typical tile's deviation covers a pixel; from 1 to 16.
    pub one_pixel_screen_space_error: Option<f64>,
}

/// Counts are summed over the level's tiles; each length is their largest, in metres.
#[derive(Debug, Default, Serialize)]
pub struct Level {
    pub tiles: usize,
    pub triangles: u64,
    pub bytes: u64,
    pub deviation: f64,
    pub p95: f64,
    pub geometric_error: f64,
}

impl Summary {
    pub fn of(manifest: &Manifest, metric: Metric) -> Self {
        let larger = |tile: &TileRecord, figure: fn(Distance) -> f64| {
            let directions = [tile.to_source, tile.from_source.filter(|_| metric == Metric::TwoSided)];
            directions.into_iter().flatten().map(figure).fold(0.0, f64::max)
        };
        let mut levels: Vec<Level> = Vec::new();
        let mut ratios = Vec::new();
        for tile in &manifest.tiles {
            levels.resize_with(levels.len().max(tile.depth as usize + 1), Level::default);
            let (level, p95) = (&mut levels[tile.depth as usize], larger(tile, |distance| distance.p95));
            level.tiles += 1;
            level.triangles += tile.triangles;
            level.bytes += tile.bytes;
            level.deviation = level.deviation.max(larger(tile, |distance| distance.upper));
            level.p95 = level.p95.max(p95);
            level.geometric_error = level.geometric_error.max(tile.geometric_error);
            // Where most of a tile is exact, as in a city, its 95th percentile says nothing of what shows.
            let typical = p95.max(tile.geometric_error / DEFAULT_THRESHOLD);
            ratios.extend(
                Some(tile.geometric_error / typical.min(tile.geometric_error)).filter(|ratio| ratio.is_normal()),
            );
        }
        ratios.sort_by(f64::total_cmp);
        Self {
            tiles: manifest.tiles.len(),
            bytes: manifest.outputs.iter().map(|file| file.bytes).sum(),
            levels,
            one_pixel_screen_space_error: ratios.get(ratios.len() / 2).copied(),
        }
    }
}
