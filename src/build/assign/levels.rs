//! The before-and-after table.

use serde::Serialize;

use super::Measured;
use crate::tileset::Tileset;

/// The tiles at one depth, hand-overs aside. Each length is the largest among them, in metres.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Level {
    pub tiles: usize,
    pub before: f64,
    /// Null where nothing was measured.
    pub deviation: Option<f64>,
    /// The error that stands for lost texture or colour.
    pub detail: f64,
    pub after: f64,
    /// How many tiles' old errors were below their measured deviation.
    pub understated: usize,
}

pub(super) fn of(tileset: &Tileset, measured: &[Measured]) -> Vec<Level> {
    let (mut levels, mut depth_below) = (Vec::<Level>::new(), vec![0; measured.len()]);
    for (id, (tile, measured)) in tileset.tiles.iter().zip(measured).enumerate() {
        let depth = tile.parent.map_or(0, |parent| depth_below[parent]);
        depth_below[id] = depth + usize::from(!tile.is_handover());
        if !tile.is_handover() {
            levels.resize(levels.len().max(depth + 1), Level::default());
            let level = &mut levels[depth];
            level.tiles += 1;
            level.before = level.before.max(measured.before);
            level.after = level.after.max(tile.scaled_error());
            level.detail = level.detail.max(if measured.is_kept { 0.0 } else { measured.terms.detail });
            if let Some((deviation, metric)) = measured.deviation {
                level.deviation = Some(measured.terms.deviation.max(level.deviation.unwrap_or(0.0)));
                level.understated += usize::from(deviation.lower(metric) > measured.before);
            }
        }
    }
    levels
}
