//! Rules on the JSON itself: what the reader had to forgive, and boxes that clients misjudge.

use super::{Code, Found};
use crate::tileset::{Origin, Tileset, Volume, read::FaultKind};

/// The cosine between half-axes above which distances are off by about a percent.
const MAX_SKEW: f64 = 0.01;

pub fn faults(tileset: &Tileset) -> Vec<Found> {
    let code = |kind| match kind {
        FaultKind::Missing => Some(Code::ContentMissing),
        FaultKind::Corrupt => Some(Code::ContentCorrupt),
        FaultKind::Elsewhere | FaultKind::UnknownVolume => Some(Code::NotMeasured),
        FaultKind::Cycle => Some(Code::Cycle),
        FaultKind::Error => Some(Code::ErrorInvalid),
        FaultKind::Volume => Some(Code::VolumeMalformed),
        FaultKind::RefineMissing => Some(Code::RefineMissing),
        FaultKind::RefineMisspelt => Some(Code::RefineMisspelt),
        FaultKind::Malformed => Some(Code::TilesetMalformed),
        FaultKind::UnreadMetadata => None,
    };
    tileset.faults.iter().filter_map(|(id, fault)| Some(Found(code(fault.kind)?, *id, fault.message.clone()))).collect()
}

pub fn skewed_boxes(tileset: &Tileset) -> impl Iterator<Item = Found> {
    // An implicit tile only repeats the angles of its root.
    let spelt_out = tileset.tiles.iter().enumerate().filter(|(_, tile)| matches!(tile.origin, Origin::Json(_)));
    spelt_out.filter(|(_, tile)| matches!(tile.volume, Volume::Box(_))).filter_map(|(id, tile)| {
        let [a, b, c] = tile.placed_volume().oriented_box()?.directions();
        let cosine = [a.dot(&b), b.dot(&c), c.dot(&a)].into_iter().map(f64::abs).fold(0.0, f64::max);
        (cosine > MAX_SKEW).then(|| {
            let degrees = libm::acos(cosine.min(1.0)).to_degrees();
            let message = format!("two half-axes meet at {degrees:.1}°; clients assume 90°, and misjudge the distance");
            Found(Code::VolumeSkewed, id, message)
        })
    })
}
