//! Reads a trace, and finds the tiles that its URIs name.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{FORMAT, Header, Line, LoggedCamera, VERSION, mismatch::Reading};
use crate::{
    Warning,
    stream::{
        camera::{Camera, Pose, Viewport},
        check_version,
        client::{Client, Events, Frame, Seen, Size},
        poses::Selected,
        read_text,
        scene::{NodeId, Role, Scene},
    },
    tileset::uri,
};

pub struct Trace {
    /// Whose rules the trace should be held to, if it says.
    pub client: Option<Client>,
    /// Each with the camera in force.
    lines: Vec<(Line, Camera)>,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("cannot use the trace {}", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let numbered: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
        let expected = format!(r#"its first line must be like {{"format":"{FORMAT}","version":{VERSION}}}"#);
        let first_line = numbered.first().map_or("", |(_, line)| line);
        let Header { format, version, client } = serde_json::from_str(first_line).context(expected.clone())?;
        ensure!(format == FORMAT, "{expected}, and says {format:?}");
        check_version(version.as_f64().unwrap_or(f64::NAN), VERSION)?;
        let parsed: Vec<_> =
            numbered[1..].par_iter().map(|(number, line)| (number, serde_json::from_str(line))).collect();
        let mut lines: Vec<(Line, Camera)> = Vec::new();
        for (number, line) in parsed {
            let next = line.map_err(Into::into).and_then(|line| follow(line, lines.last()));
            lines.push(next.with_context(|| format!("line {number}"))?);
        }
        ensure!(!lines.is_empty(), "it holds no frames");
        Ok(Self { client, lines })
    }

    /// The time and camera of each frame.
    pub fn cameras(&self) -> impl Iterator<Item = (f64, Camera)> {
        self.lines.iter().map(|(line, camera)| (line.time - self.lines[0].0.time, *camera))
    }

    /// Fails if the trace names tiles and none is in the tileset.
    pub fn check_names(&self, scene: &Scene) -> Result<Option<Warning>> {
        let names = Names::of(scene);
        let selected = self.lines.iter().flat_map(|(line, _)| line.selected.iter().flatten().map(|tile| &tile.uri));
        let (known, unknown): (BTreeSet<_>, BTreeSet<_>) = selected.partition(|uri| !names.all(uri).is_empty());
        let Some(first) = unknown.first().map(|first| uri::shown(first)) else { return Ok(None) };
        ensure!(
            !known.is_empty(),
            "the trace is of another tileset: none of its tiles, such as {first:?}, is in this one"
        );
        let message = format!("{} tiles of the trace are not in the tileset, such as {first:?}", unknown.len());
        Ok(Some(Warning::new("unknown-tiles", message)))
    }

    /// The logged measures of at most about `count` drawn tiles, from all over the trace.
    pub(super) fn readings(&self, scene: &Scene, count: usize) -> Vec<Reading> {
        let names = Names::of(scene);
        let logged = || {
            let lines = self.lines.iter();
            lines.flat_map(|(line, camera)| line.selected.iter().flatten().map(move |tile| (tile, *camera)))
        };
        let reading = |(tile, camera): (&Selected, Camera)| {
            Some(Reading { node: names.drawn(scene, tile, &camera)?, camera, sse: tile.sse, distance: tile.distance })
        };
        logged().step_by(logged().count().div_ceil(count).max(1)).filter_map(reading).collect()
    }

    /// Shows each frame to `visit`. Counts that the trace lacks are worked out from its events.
    pub(super) fn for_each_frame(&self, scene: &Scene, mut visit: impl FnMut(&Frame)) {
        let names = Names::of(scene);
        let find = |uris: &[String]| uris.iter().filter_map(|uri| names.all(uri).first().copied()).collect::<Vec<_>>();
        let mut frame = Frame::empty(self.lines[0].1);
        let (mut resident, mut own_size, mut own_received) = (FxHashSet::default(), Size::default(), 0);
        let (mut logged_resident, mut logged_received) = (None, None);
        for ((line, _), (time, camera)) in self.lines.iter().zip(self.cameras()) {
            (frame.time, frame.camera, frame.traversed) = (time, camera, line.traversed.unwrap_or(true));
            if let Some(selected) = &line.selected {
                let nodes: BTreeSet<_> = selected.iter().filter_map(|tile| names.drawn(scene, tile, &camera)).collect();
                // The observer measures for itself.
                frame.drawn = nodes.into_iter().map(|node| Seen { node, distance: 0.0, sse: 0.0 }).collect();
            }
            frame.events = Events {
                requested: find(&line.requested),
                prefetched: find(&line.prefetched),
                loaded: find(&line.loaded),
                failed: find(&line.failed),
                cancelled: find(&line.cancelled),
                evicted: find(&line.evicted),
            };
            // What is drawn has been loaded, whether or not the trace says when.
            for id in frame.events.loaded.iter().copied().chain(frame.drawn.iter().map(|seen| seen.node)) {
                if resident.insert(id) {
                    own_size = own_size.plus(scene.size(id));
                    own_received += scene.payload(id).file_bytes;
                }
            }
            for &id in frame.events.evicted.iter().filter(|id| resident.remove(*id)) {
                own_size = own_size.minus(scene.size(id));
            }
            logged_resident = line.resident_bytes.map(|bytes| bytes as u64).or(logged_resident);
            logged_received = line.received_bytes.map(|bytes| bytes as u64).or(logged_received);
            frame.resident = Size { bytes: logged_resident.unwrap_or(own_size.bytes), ..own_size };
            frame.received_bytes = logged_received.unwrap_or(own_received);
            frame.in_flight = line.in_flight.unwrap_or(frame.in_flight);
            frame.queued = line.queued.unwrap_or(frame.queued);
            visit(&frame);
        }
    }
}

fn follow(line: Line, previous: Option<&(Line, Camera)>) -> Result<(Line, Camera)> {
    let camera = line.camera.map(camera).transpose()?.or(previous.map(|(_, camera)| *camera));
    let before = previous.map_or(f64::NEG_INFINITY, |(before, _)| before.time);
    ensure!(line.time >= before, "the time {} is before {before}", line.time);
    Ok((line, camera.context("the first frame needs a camera")?))
}

fn camera(logged: LoggedCamera) -> Result<Camera> {
    ensure!(logged.maximum_screen_space_error > 0.0, "maximumScreenSpaceError must be above 0");
    Ok(Camera {
        pose: Pose::new(logged.position.into(), logged.direction.into(), logged.up.into())?,
        viewport: Viewport::new(logged.width, logged.height, logged.fovy)?,
        threshold: logged.maximum_screen_space_error,
    })
}

/// Tiles by the file that they fetch. Several may share one.
struct Names(FxHashMap<String, Vec<NodeId>>);

impl Names {
    fn of(scene: &Scene) -> Self {
        let mut names: FxHashMap<String, Vec<NodeId>> = FxHashMap::default();
        for id in scene.ids().filter(|&id| scene[id].role != Role::Empty) {
            scene.uris(id).for_each(|uri| names.entry(uri::file_name(uri).into()).or_default().push(id));
        }
        Self(names)
    }

    /// A client may log whole URLs, so the longest ending that names a tile is taken.
    fn all(&self, logged: &str) -> &[NodeId] {
        let name = uri::file_name(uri::shown(logged));
        let mut endings = std::iter::successors(Some(&*name), |rest| Some(rest.split_once('/')?.1));
        endings.find_map(|ending| self.0.get(ending)).map_or(&[], Vec::as_slice)
    }

    /// Among tiles that share a file, the one at the logged distance.
    fn drawn(&self, scene: &Scene, tile: &Selected, camera: &Camera) -> Option<NodeId> {
        let gap = |id: &&NodeId| (scene[**id].distance(&camera.pose.position) - tile.distance.unwrap_or(0.0)).abs();
        self.all(&tile.uri).iter().min_by(|a, b| gap(a).total_cmp(&gap(b))).copied()
    }
}
