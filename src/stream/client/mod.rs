//! A client's frame loop, without a screen or a clock: take in what has arrived, walk the tree, cancel, request,
//! evict. The same cameras at the same times always give the same frames.

mod cache;
mod fade;
mod network;
mod order;
mod prefetch;
mod profile;
mod sight;
mod store;
#[cfg(test)]
mod tests;
mod traversal;

use cache::Claim;
pub use cache::{Budget, Size, WhenFull};
use fade::Fades;
pub use network::Link;
use order::Travel;
use prefetch::Motion;
pub use prefetch::Prefetch;
pub use profile::{Client, DynamicError, Profile};
pub use sight::{Eye, Seen};
use store::Store;
use traversal::Load;
pub use traversal::{Memory, Selection};

use super::{
    camera::Camera,
    scene::{NodeId, Scene},
};

/// CesiumJS moves its threshold by this factor in each frame that it is short of memory, or has some to spare.
const THRESHOLD_STEP: f64 = 1.02;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub profile: Profile,
    pub link: Link,
    pub prefetch: Option<Prefetch>,
    pub fade_frames: u32,
}

/// What happened to tiles in one frame.
#[derive(Clone, Debug, Default)]
pub struct Events {
    pub requested: Vec<NodeId>,
    /// Requested for the predicted view only.
    pub prefetched: Vec<NodeId>,
    pub loaded: Vec<NodeId>,
    pub failed: Vec<NodeId>,
    pub cancelled: Vec<NodeId>,
    pub evicted: Vec<NodeId>,
}

/// One frame of a simulated or a real client.
#[derive(Clone, Debug)]
pub struct Frame {
    pub time: f64,
    pub camera: Camera,
    /// Whether the client walked the tree; if not, it draws what it did before.
    pub traversed: bool,
    pub drawn: Vec<Seen>,
    /// The tiles that are not yet opaque, with their opacity.
    pub fading: Vec<(NodeId, f64)>,
    /// Replaced tiles that are still drawn behind a fade.
    pub held: Vec<NodeId>,
    pub events: Events,
    pub in_flight: usize,
    /// Tiles that were wanted and found no free request.
    pub queued: usize,
    pub resident: Size,
    /// Since the start.
    pub received_bytes: u64,
}

impl Frame {
    pub fn empty(camera: Camera) -> Self {
        Self {
            time: 0.0,
            camera,
            traversed: true,
            drawn: Vec::new(),
            fading: Vec::new(),
            held: Vec::new(),
            events: Events::default(),
            in_flight: 0,
            queued: 0,
            resident: Size::default(),
            received_bytes: 0,
        }
    }
}

pub struct Session<'a> {
    scene: &'a Scene,
    settings: Settings,
    store: Store<'a>,
    fades: Fades,
    motion: Option<Motion>,
    travel: Travel,
    last_step_metres: f64,
    /// The time and camera of the last walk.
    walked: Option<(f64, Camera)>,
    present: Selection,
    predicted: Selection,
    /// The last walk found all that it used in memory.
    is_complete: bool,
    /// Some request was put off for a reason that time will remove.
    is_putting_off: bool,
    /// How far want of memory has raised the threshold, and the camera for which it is held there.
    threshold_factor: f64,
    raised_for: Option<Camera>,
    frame: Frame,
}

impl<'a> Session<'a> {
    pub fn new(scene: &'a Scene, settings: Settings, camera: Camera) -> Self {
        Self {
            scene,
            settings,
            store: Store::new(scene, settings.profile.budget, settings.link),
            fades: Fades::new(settings.fade_frames),
            motion: settings.prefetch.map(Motion::new),
            travel: Travel { metres_per_frame: 0.0, seconds_still: f64::INFINITY },
            last_step_metres: 0.0,
            walked: None,
            present: Selection::default(),
            predicted: Selection::default(),
            is_complete: false,
            is_putting_off: false,
            threshold_factor: 1.0,
            raised_for: None,
            frame: Frame::empty(camera),
        }
    }

    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    /// The last walk, if nothing was missing from it: it is then also the view that the client works toward.
    pub fn complete_selection(&self) -> Option<&Selection> {
        (self.is_complete && self.threshold_factor == 1.0).then_some(&self.present)
    }

    /// Whether further frames with the same camera would change nothing.
    pub fn is_settled(&self) -> bool {
        let is_recovering = self.threshold_factor > 1.0 && self.raised_for.is_none() && self.store.is_within_budget();
        self.walked.is_some_and(|(_, camera)| camera == self.frame.camera)
            && self.store.is_idle()
            && self.fades.running().is_empty()
            && !self.is_putting_off
            && !is_recovering
    }

    pub fn step(&mut self, time: f64, camera: Camera) -> &Frame {
        let mut events = Events::default();
        self.store.begin_frame(time, &self.settings.profile, &mut events);
        self.follow(time, &camera);
        self.adjust_threshold(&camera);
        self.frame.traversed = self.is_walk_due(time, &camera, &events);
        if self.frame.traversed {
            self.walk(camera, &mut events);
            self.walked = Some((time, camera));
        } else {
            self.fades.advance(self.scene, self.present.drawn.iter().map(|seen| seen.node));
        }
        let frame = &mut self.frame;
        (frame.time, frame.camera, frame.events) = (time, camera, events);
        frame.fading = self.fades.running().iter().map(|fade| (fade.tile, self.fades.opacity(fade))).collect();
        frame.held = self.fades.running().iter().map(|fade| fade.held).collect();
        frame.held.sort_unstable();
        frame.held.dedup();
        frame.in_flight = self.store.network.in_flight();
        frame.resident = self.store.resident();
        frame.received_bytes = self.store.network.received_bytes();
        frame
    }

    fn follow(&mut self, time: f64, camera: &Camera) {
        let step = (camera.pose.position - self.frame.camera.pose.position).norm();
        self.travel = match step > 0.0 {
            true => Travel { metres_per_frame: step, seconds_still: 0.0 },
            false => Travel {
                metres_per_frame: self.last_step_metres,
                seconds_still: self.travel.seconds_still + (time - self.frame.time),
            },
        };
        self.last_step_metres = step;
        if let Some(motion) = &mut self.motion {
            motion.observe(time, camera.pose);
        }
    }

    fn adjust_threshold(&mut self, camera: &Camera) {
        self.raised_for = self.raised_for.filter(|raised_for| raised_for == camera);
        if self.store.is_within_budget() && self.raised_for.is_none() {
            self.threshold_factor = (self.threshold_factor / THRESHOLD_STEP).max(1.0);
        } else if self.store.is_blocked() {
            self.threshold_factor *= THRESHOLD_STEP;
            self.raised_for = Some(*camera);
        }
    }

    fn is_walk_due(&self, time: f64, camera: &Camera, events: &Events) -> bool {
        let (Some(interval), Some((then, walked))) = (self.settings.profile.traversal_seconds, &self.walked) else {
            return true;
        };
        let has_arrival = !events.loaded.is_empty() || !events.failed.is_empty();
        // The slack keeps a frame time that rounds down from slipping a frame.
        has_arrival || self.is_putting_off || (walked != camera && time - then > interval - 1e-9)
    }

    fn walk(&mut self, camera: Camera, events: &mut Events) {
        let (scene, profile) = (self.scene, self.settings.profile);
        let camera = Camera { threshold: camera.threshold * self.threshold_factor, ..camera };
        let eye = Eye::new(scene, &profile, camera);
        let ahead = self.motion.as_ref().and_then(Motion::predicted);
        let eye_ahead = ahead.map(|pose| Eye::new(scene, &profile, Camera { pose, ..camera }));

        self.store.cache.begin_traversal();
        self.present.select(&eye, Memory::Actual(&self.store.loads));
        let mut missing;
        (missing, self.is_complete) = claim(&mut self.store, &self.present, Claim::Needed);
        self.frame.drawn.clone_from(&self.present.drawn);
        self.fades.advance(scene, self.present.drawn.iter().map(|seen| seen.node));
        self.fades.running().iter().for_each(|fade| self.store.cache.claim(fade.held, Claim::Needed));
        let mut early = Vec::new();
        if let Some(eye_ahead) = &eye_ahead {
            self.predicted.select(eye_ahead, Memory::Ahead(&self.store.loads));
            early = claim(&mut self.store, &self.predicted, Claim::Warm).0;
        }
        if profile.cancels {
            self.store.cancel_unclaimed(events);
        }
        self.store.trim(events);

        self.is_putting_off = order::hold_back(&eye, self.travel, &mut missing);
        self.frame.queued = self.request(&eye, missing, Claim::Needed, events);
        if let Some(eye_ahead) = eye_ahead.filter(|_| self.frame.queued == 0) {
            self.request(&eye_ahead, early, Claim::Warm, events);
        }
    }

    /// Starts the most urgent requests, and returns how many found no free one.
    fn request(&mut self, eye: &Eye, mut tiles: Vec<NodeId>, claim: Claim, events: &mut Events) -> usize {
        let all = self.settings.profile.requests_in_flight;
        // Prefetch leaves some free, so that a tile on screen need not wait for it.
        let slots = if claim == Claim::Needed { all } else { all - all / 4 };
        if self.store.network.in_flight() < slots {
            order::sort(eye, &mut tiles);
        }
        for (index, &id) in tiles.iter().enumerate() {
            if self.store.network.in_flight() >= slots {
                return tiles.len() - index;
            }
            if self.store.loads[id as usize] != Load::Absent {
                continue;
            }
            if self.store.try_request(id, claim, events) {
                if claim == Claim::Needed { &mut events.requested } else { &mut events.prefetched }.push(id);
            } else {
                self.is_putting_off |= claim == Claim::Needed && self.is_memory_coming();
                break;
            }
        }
        0
    }

    fn is_memory_coming(&self) -> bool {
        self.store.is_disposing() || !self.fades.running().is_empty()
    }
}

/// Claims the tiles of a walk. Returns those to request, and whether all are in memory.
fn claim(store: &mut Store, selection: &Selection, claim: Claim) -> (Vec<NodeId>, bool) {
    let (mut missing, mut is_complete) = (Vec::new(), true);
    for &id in &selection.used {
        store.cache.claim(id, claim);
        let load = store.loads[id as usize];
        is_complete &= load == Load::Ready;
        if load == Load::Absent {
            missing.push(id);
        }
    }
    (missing, is_complete)
}
