//! Turns a client's frames, simulated or real, into figures.
//!
//! A tile is *needed* when the client would draw it if everything had loaded, and *late* while it is needed and not
//! drawn. Lateness counts from a frame in which the client walked the tree.

use serde::Serialize;

use super::{
    client::{Eye, Frame, Memory, Profile, Seen, Selection, Size},
    scene::{NodeId, Role, Scene},
    spread::Spread,
};

/// A tile that is late for more frames than this is a pop.
pub const POP_FRAMES: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub uri: String,
    pub reason: String,
}

impl Failure {
    pub fn of(scene: &Scene, id: NodeId) -> Self {
        let reason = scene.payload(id).failure.as_deref().unwrap_or("the client reported it");
        Self { uri: scene.name(id), reason: reason.into() }
    }
}

/// The figures of one run. Those about lateness and fetch time leave out the loading of the first view.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Metrics {
    pub frames: u32,
    pub seconds: f64,
    /// None if it never happened.
    pub first_detail_seconds: Option<f64>,
    pub full_detail_seconds: Option<f64>,
    /// How often a tile became needed.
    pub appearances: u32,
    pub pops: u32,
    pub pop_frames: Spread,
    pub pop_seconds: Spread,
    /// Of the frames, those in which no tile was late.
    pub sharp_share: f64,
    /// The largest error on screen in each frame.
    pub error_pixels: Spread,
    pub requests: u32,
    pub cancelled: u32,
    pub failed: Vec<Failure>,
    /// From request to ready.
    pub fetch_seconds: Spread,
    /// Of the frames, those in which a wanted tile found no free request.
    pub saturated_share: f64,
    pub received_bytes: u64,
    /// The files of the tiles that were ever drawn, and the index files, once each.
    pub drawn_bytes: u64,
    /// `received_bytes` over `drawn_bytes`.
    pub over_fetch: f64,
    pub prefetched_bytes: u64,
    /// Prefetched, and then wanted by no view.
    pub wasted_prefetch_bytes: u64,
    /// Tiles that were loaded again after an eviction.
    pub refetches: u32,
    pub refetched_bytes: u64,
    pub peak_resident: Size,
    /// The most that one view needs in memory: its tiles, their ancestors and awaited siblings.
    pub peak_view: Size,
    pub peak_triangles: u64,
    #[serde(skip)]
    pub fetched: Vec<NodeId>,
}

/// What one frame adds to the time line.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub error_pixels: f64,
    pub late: Vec<NodeId>,
}

#[derive(Clone, Copy, Default)]
struct History {
    /// The last walks, counting from 2, in which the tile was each of these.
    drawn_in: u32,
    needed_in: u32,
    late_in: u32,
    requested_at: Option<f64>,
    was_loaded: bool,
    is_prefetch_unused: bool,
}

struct Wait {
    node: NodeId,
    frame: u32,
    time: f64,
    is_first_view: bool,
}

pub struct Observer<'a> {
    scene: &'a Scene,
    profile: Profile,
    ideal: Selection,
    history: Vec<History>,
    walk: u32,
    waits: Vec<Wait>,
    moment: Moment,
    phase: Phase,
    metrics: Metrics,
    pop_frames: Vec<f64>,
    pop_seconds: Vec<f64>,
    errors: Vec<f64>,
    fetch_seconds: Vec<f64>,
    sharp_frames: u32,
    saturated_frames: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    FirstView,
    Flight,
    /// The camera has stopped, and what was late is let arrive.
    Landed,
}

impl<'a> Observer<'a> {
    pub fn new(scene: &'a Scene, profile: Profile) -> Self {
        Self {
            scene,
            profile,
            ideal: Selection::default(),
            history: vec![History::default(); scene.ids().len()],
            walk: 1,
            waits: Vec::new(),
            moment: Moment::default(),
            phase: Phase::FirstView,
            metrics: Metrics::default(),
            pop_frames: Vec::new(),
            pop_seconds: Vec::new(),
            errors: Vec::new(),
            fetch_seconds: Vec::new(),
            sharp_frames: 0,
            saturated_frames: 0,
        }
    }

    /// The flight begins by itself once the first view has loaded. Tiles of that view that are still late are pops.
    pub fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.waits.iter_mut().for_each(|wait| wait.is_first_view = false);
    }

    /// `complete` saves a walk where the caller already has the view with everything loaded.
    pub fn observe(&mut self, frame: &Frame, complete: Option<&Selection>) -> &Moment {
        self.count_events(frame);
        if frame.traversed {
            let (profile, mut ideal) = (self.profile, std::mem::take(&mut self.ideal));
            let eye = Eye::new(self.scene, &profile, frame.camera);
            if complete.is_none() {
                ideal.select(&eye, Memory::Complete);
            }
            self.compare(frame, &eye, complete.unwrap_or(&ideal));
            self.ideal = ideal;
        }
        if self.phase == Phase::Flight {
            self.errors.push(self.moment.error_pixels);
            self.sharp_frames += u32::from(self.moment.late.is_empty());
            self.saturated_frames += u32::from(frame.queued > 0);
        }
        let metrics = &mut self.metrics;
        if !frame.drawn.is_empty() {
            metrics.first_detail_seconds.get_or_insert(frame.time);
        }
        if self.phase == Phase::FirstView && !self.waits.iter().any(|wait| wait.is_first_view) {
            (metrics.full_detail_seconds, self.phase) = (Some(frame.time), Phase::Flight);
        }
        metrics.peak_resident = metrics.peak_resident.max(frame.resident);
        (metrics.frames, metrics.seconds) = (metrics.frames + 1, frame.time);
        metrics.received_bytes = frame.received_bytes;
        &self.moment
    }

    fn count_events(&mut self, Frame { events, time, .. }: &Frame) {
        let metrics = &mut self.metrics;
        metrics.requests += (events.requested.len() + events.prefetched.len()) as u32;
        metrics.cancelled += events.cancelled.len() as u32;
        metrics.failed.extend(events.failed.iter().map(|&id| Failure::of(self.scene, id)));
        for &id in &events.loaded {
            let (history, bytes) = (&mut self.history[id as usize], self.scene.payload(id).file_bytes);
            let requested_at = history.requested_at.take().filter(|_| self.phase != Phase::FirstView);
            self.fetch_seconds.extend(requested_at.map(|then| time - then));
            if std::mem::replace(&mut history.was_loaded, true) {
                metrics.refetches += 1;
                metrics.refetched_bytes += bytes;
            } else if self.scene[id].role == Role::Index {
                metrics.drawn_bytes += bytes;
            } else {
                metrics.fetched.push(id);
            }
        }
        for &id in events.requested.iter().chain(&events.prefetched) {
            self.history[id as usize].requested_at = Some(*time);
        }
        for &id in &events.prefetched {
            self.history[id as usize].is_prefetch_unused = true;
            metrics.prefetched_bytes += self.scene.payload(id).file_bytes;
            metrics.wasted_prefetch_bytes += self.scene.payload(id).file_bytes;
        }
        // A prefetch that was dropped stays wasted, even if its tile is fetched again later.
        for &id in events.cancelled.iter().chain(&events.evicted).filter(|id| !events.prefetched.contains(id)) {
            self.history[id as usize].is_prefetch_unused = false;
        }
    }

    /// Sets what is drawn against what is needed.
    fn compare(&mut self, frame: &Frame, eye: &Eye, needed: &Selection) {
        self.walk += 1;
        let (scene, walk, mut triangles, mut view) = (self.scene, self.walk, 0, Size::default());
        for seen in &frame.drawn {
            let payload = scene.payload(seen.node);
            if std::mem::replace(&mut self.history[seen.node as usize].drawn_in, walk) == 0 {
                self.metrics.drawn_bytes += payload.file_bytes;
            }
            triangles = payload.triangles.saturating_add(triangles);
        }
        for &id in &needed.used {
            view = view.plus(scene.size(id));
            if std::mem::take(&mut self.history[id as usize].is_prefetch_unused) {
                self.metrics.wasted_prefetch_bytes -= scene.payload(id).file_bytes;
            }
        }
        self.metrics.peak_triangles = self.metrics.peak_triangles.max(triangles);
        self.metrics.peak_view = self.metrics.peak_view.max(view);

        self.moment.late.clear();
        self.moment.error_pixels = 0.0;
        for seen in &needed.drawn {
            self.moment.error_pixels = self.moment.error_pixels.max(self.error_shown(eye, seen));
            let (history, is_first_view) = (&mut self.history[seen.node as usize], self.phase == Phase::FirstView);
            let is_new = std::mem::replace(&mut history.needed_in, walk) != walk - 1;
            self.metrics.appearances += u32::from(is_new && !is_first_view);
            if history.drawn_in != walk {
                self.moment.late.push(seen.node);
                if std::mem::replace(&mut history.late_in, walk) != walk - 1 {
                    self.waits.push(Wait {
                        node: seen.node,
                        frame: self.metrics.frames,
                        time: frame.time,
                        is_first_view,
                    });
                }
            }
        }
        self.end_waits(frame.time, |history| history.late_in != walk);
    }

    /// The error of what is on screen in a needed tile's place, at most the screen's height.
    fn error_shown(&self, eye: &Eye, needed: &Seen) -> f64 {
        let (scene, is_drawn) = (self.scene, |id: &NodeId| self.history[*id as usize].drawn_in == self.walk);
        let node = &scene[needed.node];
        let pixels = match is_drawn(&needed.node) {
            true if node.error == 0.0 => 0.0,
            true if node.children.is_empty() => needed.sse,
            // An ADD tile's error is that of leaving out its children, and they answer for themselves.
            true => needed.sse.min(eye.camera.threshold),
            false => {
                let stand_in = scene.ancestors(needed.node).find(is_drawn);
                eye.sse(stand_in.map_or(scene.top_error, |id| scene[id].error), needed.distance)
            }
        };
        pixels.min(eye.camera.viewport.height)
    }

    fn end_waits(&mut self, time: f64, has_ended: impl Fn(&History) -> bool) {
        for wait in self.waits.extract_if(.., |wait| has_ended(&self.history[wait.node as usize])) {
            let frames = self.metrics.frames - wait.frame;
            if frames > POP_FRAMES && !wait.is_first_view {
                self.pop_frames.push(frames.into());
                self.pop_seconds.push(time - wait.time);
            }
        }
    }

    pub fn finish(mut self) -> Metrics {
        self.enter(Phase::Landed);
        self.end_waits(self.metrics.seconds, |_| true);
        if self.errors.is_empty() {
            self.errors.push(self.moment.error_pixels);
            self.sharp_frames = u32::from(self.moment.late.is_empty());
        }
        let (metrics, flight_frames) = (self.metrics, self.errors.len() as f64);
        Metrics {
            full_detail_seconds: metrics.full_detail_seconds.filter(|_| metrics.first_detail_seconds.is_some()),
            pops: self.pop_frames.len() as u32,
            pop_frames: Spread::of(self.pop_frames),
            pop_seconds: Spread::of(self.pop_seconds),
            sharp_share: f64::from(self.sharp_frames) / flight_frames,
            saturated_share: f64::from(self.saturated_frames) / flight_frames,
            error_pixels: Spread::of(self.errors),
            fetch_seconds: Spread::of(self.fetch_seconds),
            over_fetch: metrics.received_bytes as f64 / metrics.drawn_bytes.max(1) as f64,
            ..metrics
        }
    }
}
