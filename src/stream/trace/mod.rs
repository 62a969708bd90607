//! Traces: a client's frames as JSON Lines. docs/stream.md has the format.
//!
//! The first line names the format and its version. Each further line is a frame. A frame that leaves out the camera,
//! the selection or a count keeps the previous frame's.

mod mismatch;
mod read;
mod replay;

use std::io::{self, Write};

pub use mismatch::Agreement;
pub use read::Trace;
use serde::{Deserialize, Serialize};

use super::{
    camera::Camera,
    client::{Client, Frame},
    poses::Selected,
    scene::{NodeId, Scene},
};
use crate::geometry::Point;

const FORMAT: &str = "truetile-trace";
const VERSION: u32 = 1;
/// How every trace that truetile writes begins.
pub const SIGNATURE: &str = r#"{"format":"truetile-trace""#;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: serde_json::Number,
    client: Option<Client>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoggedCamera {
    position: Point,
    direction: Point,
    up: Point,
    fovy: f64,
    width: f64,
    height: f64,
    maximum_screen_space_error: f64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    time: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    camera: Option<LoggedCamera>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traversed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selected: Option<Vec<Selected>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fading: Vec<(String, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    held: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    requested: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    prefetched: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    loaded: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    failed: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cancelled: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    evicted: Vec<String>,
    in_flight: Option<usize>,
    queued: Option<usize>,
    resident_bytes: Option<f64>,
    received_bytes: Option<f64>,
}

pub struct Writer<'a, W> {
    scene: &'a Scene,
    out: W,
    camera: Option<Camera>,
    drawn: Vec<NodeId>,
    /// The first failure to write, which `finish` reports.
    written: io::Result<()>,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(scene: &'a Scene, out: W) -> Self {
        let mut writer = Self { scene, out, camera: None, drawn: Vec::new(), written: Ok(()) };
        writer.write_line(&Header { format: FORMAT.into(), version: VERSION.into(), client: Some(scene.client) });
        writer
    }

    pub fn record(&mut self, frame: &Frame) {
        let scene = self.scene;
        let names = |ids: &[NodeId]| ids.iter().map(|&id| scene.name(id)).collect();
        let drawn: Vec<_> = frame.drawn.iter().map(|seen| seen.node).collect();
        let Camera { pose, viewport, threshold } = frame.camera;
        let line = Line {
            time: frame.time,
            camera: (self.camera != Some(frame.camera)).then(|| LoggedCamera {
                position: pose.position.into(),
                direction: pose.direction.into(),
                up: pose.up.into(),
                fovy: viewport.fovy.to_degrees(),
                width: viewport.width,
                height: viewport.height,
                maximum_screen_space_error: threshold,
            }),
            traversed: (!frame.traversed).then_some(false),
            selected: (drawn != self.drawn).then(|| Selected::list(scene, &frame.drawn)),
            fading: frame.fading.iter().map(|&(id, opacity)| (scene.name(id), opacity)).collect(),
            held: names(&frame.held),
            requested: names(&frame.events.requested),
            prefetched: names(&frame.events.prefetched),
            loaded: names(&frame.events.loaded),
            failed: names(&frame.events.failed),
            cancelled: names(&frame.events.cancelled),
            evicted: names(&frame.events.evicted),
            in_flight: Some(frame.in_flight),
            queued: Some(frame.queued),
            resident_bytes: Some(frame.resident.bytes as f64),
            received_bytes: Some(frame.received_bytes as f64),
        };
        (self.camera, self.drawn) = (Some(frame.camera), drawn);
        self.write_line(&line);
    }

    fn write_line(&mut self, line: &impl Serialize) {
        if self.written.is_ok() {
            let json = serde_json::to_writer(&mut self.out, line).map_err(io::Error::from);
            self.written = json.and_then(|()| self.out.write_all(b"\n"));
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.written.and_then(|()| self.out.flush())
    }
}
