//! The faults that show only inside content files. A sample of those that the flight fetched is opened.

use rayon::prelude::*;

use super::{Evidence, Finding, percent, sample};
use crate::{
    formats::{ReadOptions, source::Collector},
    geometry::Aabb,
    stream::{
        scene::{NodeId, Scene, Shape},
        spread::Spread,
    },
};

const SAMPLE: usize = 12;
/// Below this a file is mostly headers, which no codec shrinks.
const FEW_TRIANGLES: u64 = 200;
/// Half a vertex of floats with a texture coordinate, and three short indices.
const RAW_BYTES_PER_TRIANGLE: u64 = 16;
const RAW_PERCENT: f64 = 33.0;
/// A sphere round a box that is itself askew to its content stays below this.
const LOOSENESS: f64 = 2.5;

pub fn uncompressed(Evidence { scene, metrics, .. }: &Evidence) -> Option<Finding> {
    let tiles = sample(&metrics.fetched, SAMPLE);
    let weigh = |content| {
        let summary = scene.tileset.summary(content).ok()?;
        let is_gzipped =
            scene.tileset.store.head(&content.uri).is_ok_and(|head| head.unpacked_bytes != head.stored_bytes);
        let raw = match summary.largest_texture {
            _ if summary.compressed || is_gzipped || summary.triangles < FEW_TRIANGLES => 0,
            [0, 0] => summary.stored_bytes,
            _ => summary.stored_bytes.min(summary.triangles.saturating_mul(RAW_BYTES_PER_TRIANGLE)),
        };
        Some((raw, summary.stored_bytes))
    };
    let weights = tiles.par_iter().flat_map_iter(|&id| &scene.tile(id).contents).filter_map(weigh);
    let (raw, all) = weights.reduce(|| (0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    let share = percent(raw, all);
    let message = format!("{share:.0}% of the bytes in {} sampled tiles is uncompressed geometry", tiles.len());
    let fix = "Compress it with meshopt or Draco, as `truetile build` does; at the least, have the server gzip it.";
    (share > RAW_PERCENT).then(|| Finding::new("uncompressed", message, fix))
}

pub fn loose_volumes(Evidence { scene, metrics, .. }: &Evidence) -> Option<Finding> {
    // An ADD tile's volume must also hold children that its own content says nothing of.
    let stands_for_all = |id: &NodeId| !scene[*id].additive || scene[*id].children.is_empty();
    let tiles: Vec<_> = metrics.fetched.iter().copied().filter(stands_for_all).collect();
    let ratios: Vec<_> = sample(&tiles, SAMPLE).into_par_iter().filter_map(|id| looseness(scene, id)).collect();
    let (count, median) = (ratios.len(), Spread::of(ratios).median);
    let message = format!("the median volume of {count} sampled tiles is {median:.1} times as wide as its content");
    let fix =
        "Clients measure distance to the volume, so these tiles load early and off screen: fit the volumes tightly.";
    (median > LOOSENESS).then(|| Finding::new("loose-volumes", message, fix))
}

/// The diameter of the tile's volume over that of its content.
fn looseness(scene: &Scene, id: NodeId) -> Option<f64> {
    let (tile, options) = (scene.tile(id), ReadOptions { geometry_only: true, ..ReadOptions::default() });
    let mut bounds = Aabb::EMPTY;
    for content in &tile.contents {
        let decoded = scene.tileset.decode(tile, content, &tile.transform, &options, &Collector::default()).ok()?;
        decoded.left_out.is_none().then_some(())?;
        let points = decoded.models.iter().flat_map(|model| &model.mesh.positions).chain(&decoded.points);
        bounds = points.map(|&point| scene.site.frame.to_local(point)).fold(bounds, Aabb::including);
    }
    let diameter = bounds.diagonal();
    (diameter > 0.0).then_some(2.0 * Shape::of(&tile.placed_volume())?.radius / diameter)
}
