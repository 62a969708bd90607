//! The HTML report: one page that needs no other file.
//!
//! All that varies goes in as one block of JSON, which the page's script puts on screen as text, so no name from a
//! tileset can become markup.

mod recorder;

pub use recorder::{Recorder, Recording};
use serde::Serialize;

use super::{
    camera::Vector,
    diagnosis::Finding,
    scene::{NodeId, Scene, Shape},
};

const TEMPLATE: &str = include_str!("report.html");
/// How every report begins.
pub const SIGNATURE: &str = "<!doctype html>\n<!-- truetile stream report -->";

/// Cells of text, the first row being the header.
#[derive(Serialize)]
pub struct Table {
    pub caption: &'static str,
    pub rows: Vec<Vec<String>>,
}

#[derive(Serialize)]
pub struct Page<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
    pub threshold: f64,
    pub findings: &'a [Finding],
    pub figures: Table,
    pub sweep: Table,
    /// Shown at the foot.
    pub tables: Vec<Table>,
    pub runs: Vec<Recording>,
}

/// A tile on the map. Lengths are metres east and north of the site's origin.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Footprint {
    id: NodeId,
    name: String,
    level: usize,
    error: f32,
    bytes: u64,
    centre: [f32; 2],
    radius: f32,
    /// None for a sphere.
    half_axes: Option<[[f32; 2]; 3]>,
}

impl Page<'_> {
    pub fn render(&self, scene: &Scene) -> serde_json::Result<String> {
        let mut ids: Vec<NodeId> = self.runs.iter().flat_map(Recording::tiles).collect();
        ids.sort_unstable();
        ids.dedup();
        let tiles: Vec<_> = ids.into_iter().map(|id| footprint(scene, id)).collect();
        let (page, tiles) = (serde_json::to_string(self)?, serde_json::to_string(&tiles)?);
        let bounds = serde_json::to_string(&scene.site.bounds)?;
        // Outside a string JSON has no `<`, and inside one this escape means the same.
        let data = format!(r#"{{"page":{page},"tiles":{tiles},"bounds":{bounds}}}"#).replace('<', "\\u003c");
        let page = TEMPLATE.replacen("/* style */", include_str!("report.css"), 1);
        Ok(page.replacen("/* script */", include_str!("report.js"), 1).replacen("/* data */", &data, 1))
    }
}

fn footprint(scene: &Scene, id: NodeId) -> Footprint {
    let (shape, frame) = (&scene[id].shape, &scene.site.frame);
    let [east, north, _] = frame.to_local(shape.centre.into());
    let on_map = |axis: Vector| [0, 1].map(|i| axis.dot(&Vector::from(frame.axes[i])) as f32);
    Footprint {
        id,
        name: scene.name(id),
        level: scene.level(id),
        error: scene[id].error as f32,
        bytes: scene.payload(id).file_bytes,
        centre: [east as f32, north as f32],
        radius: shape.radius as f32,
        half_axes: Shape::of(&scene.tile(id).placed_volume())
            .and_then(|own| own.half_axes)
            .map(|axes| axes.map(on_map)),
    }
}
