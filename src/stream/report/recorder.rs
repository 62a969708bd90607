//! Thins a run to a few hundred samples for the report. Each keeps the worst of its frames, so no pop is lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::stream::{
    camera::Vector,
    client::Frame,
    observer::Moment,
    scene::{NodeId, Role, Scene},
};

const SAMPLES: f64 = 600.0;
const SHORTEST_INTERVAL: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Absent,
    Loading,
    Prefetching,
    Cached,
    Drawn,
    Late,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    time: f32,
    error: f32,
    late: usize,
    drawn: usize,
    in_flight: usize,
    resident: u64,
    received: u64,
    /// East and north of the site's origin.
    eye: [f32; 2],
    /// Clockwise from north, in radians.
    heading: f32,
    fov: f32,
    changes: Vec<(NodeId, State)>,
}

#[derive(Serialize)]
pub struct Recording {
    name: &'static str,
    samples: Vec<Sample>,
}

impl Recording {
    /// The tiles that appear on the map, with repeats.
    pub fn tiles(&self) -> impl Iterator<Item = NodeId> {
        self.samples.iter().flat_map(|sample| sample.changes.iter().map(|&(id, _)| id))
    }
}

pub struct Recorder<'a> {
    scene: &'a Scene,
    interval: f64,
    recording: Recording,
    /// Whether each tile is on its way or in memory.
    stored: BTreeMap<NodeId, State>,
    /// As of the last sample.
    shown: BTreeMap<NodeId, State>,
    /// The sample being gathered, with its late tiles and its last frame's drawn ones.
    open: Option<Sample>,
    late: BTreeSet<NodeId>,
    drawn: Vec<NodeId>,
}

impl<'a> Recorder<'a> {
    pub fn new(scene: &'a Scene, name: &'static str, expected_seconds: f64) -> Self {
        Self {
            scene,
            interval: (expected_seconds / SAMPLES).max(SHORTEST_INTERVAL),
            recording: Recording { name, samples: Vec::new() },
            stored: BTreeMap::new(),
            shown: BTreeMap::new(),
            open: None,
            late: BTreeSet::new(),
            drawn: Vec::new(),
        }
    }

    pub fn record(&mut self, frame: &Frame, moment: &Moment) {
        let events = &frame.events;
        let in_order = [
            (&events.loaded, State::Cached),
            (&events.failed, State::Absent),
            (&events.cancelled, State::Absent),
            (&events.evicted, State::Absent),
            (&events.requested, State::Loading),
            (&events.prefetched, State::Prefetching),
        ];
        for (ids, state) in in_order {
            self.stored.extend(ids.iter().filter(|&&id| self.scene[id].role == Role::Content).map(|&id| (id, state)));
        }
        self.late.extend(&moment.late);
        self.drawn = frame.drawn.iter().map(|seen| seen.node).collect();

        let (site, pose, viewport) = (&self.scene.site.frame, frame.camera.pose, frame.camera.viewport);
        let [east, north, _] = site.to_local(pose.position.into());
        // The right vector gives a heading even to a camera that looks straight down.
        let [right_east, right_north, _] = site.axes.map(|axis| pose.right().dot(&Vector::from(axis)));
        let worst = self.open.take().unwrap_or_default();
        self.open = Some(Sample {
            time: frame.time as f32,
            error: worst.error.max(moment.error_pixels as f32),
            late: worst.late.max(moment.late.len()),
            drawn: frame.drawn.len(),
            in_flight: worst.in_flight.max(frame.in_flight),
            resident: worst.resident.max(frame.resident.bytes),
            received: frame.received_bytes,
            eye: [east as f32, north as f32],
            heading: libm::atan2(-right_north, right_east) as f32,
            fov: (2.0 * libm::atan(viewport.tan_half_fovy() * viewport.aspect())) as f32,
            changes: Vec::new(),
        });
        if self.recording.samples.last().is_none_or(|last| frame.time - f64::from(last.time) > 0.99 * self.interval) {
            self.close_sample();
        }
    }

    fn close_sample(&mut self) {
        let Some(mut sample) = self.open.take() else { return };
        let mut now = self.stored.clone();
        now.extend(self.drawn.iter().map(|&id| (id, State::Drawn)));
        now.extend(std::mem::take(&mut self.late).into_iter().map(|id| (id, State::Late)));
        now.retain(|_, state| *state != State::Absent);
        let gone = self.shown.keys().filter(|id| !now.contains_key(id)).map(|&id| (id, State::Absent));
        let changed =
            now.iter().filter(|(id, state)| self.shown.get(id) != Some(state)).map(|(&id, &state)| (id, state));
        sample.changes = gone.chain(changed).collect();
        self.recording.samples.push(sample);
        self.shown = now;
    }

    pub fn finish(mut self) -> Recording {
        self.close_sample();
        self.recording
    }
}
