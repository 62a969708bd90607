//! One simulated visit: the page opens, the first view loads, the camera flies its route, and what is late arrives.

use rayon::prelude::*;

use super::{
    camera::{Camera, Viewport},
    client::{Eye, Frame, Memory, Selection, Session, Settings},
    observer::{Metrics, Moment, Observer, Phase},
    route::Route,
    scene::Scene,
};

/// How long a view may take to settle before the simulation moves on without it.
const PATIENCE_SECONDS: f64 = 120.0;
/// The route is sampled at this many places for the files that it will need.
const PREVIEWS: u32 = 64;

/// Is shown every frame of a run.
pub type Watcher<'a> = &'a mut dyn FnMut(&Frame, &Moment);

#[derive(Clone, Copy)]
pub struct Trip<'a> {
    pub scene: &'a Scene,
    pub route: &'a Route,
    pub settings: Settings,
    pub viewport: Viewport,
    pub threshold: f64,
    pub frames_per_second: f64,
}

impl Trip<'_> {
    pub fn camera_at(&self, time: f64) -> Camera {
        Camera { pose: self.route.pose_at(time), viewport: self.viewport, threshold: self.threshold }
    }

    /// Looks at most of the files that the trip will fetch, in parallel; the frame loop would do so one by one.
    pub fn read_ahead(&self) {
        let (mut selection, mut used) = (Selection::default(), Vec::new());
        for preview in 0..=PREVIEWS {
            let camera = self.camera_at(self.route.seconds() * f64::from(preview) / f64::from(PREVIEWS));
            selection.select(&Eye::new(self.scene, &self.settings.profile, camera), Memory::Complete);
            used.extend_from_slice(&selection.used);
        }
        used.sort_unstable();
        used.dedup();
        used.into_par_iter().for_each(|id| _ = self.scene.payload(id));
    }

    pub fn fly(&self, watcher: Watcher) -> Metrics {
        let link = self.settings.link;
        let entry_bytes = self.scene.tileset.documents[0].bytes as f64;
        let mut run = Run {
            session: Session::new(self.scene, self.settings, self.camera_at(0.0)),
            observer: Observer::new(self.scene, self.settings.profile),
            watcher,
            opened_at: link.latency_seconds + entry_bytes / link.bytes_per_second,
            frames_per_second: self.frames_per_second,
            frames: 0,
        };
        run.settle(self.camera_at(0.0));
        run.observer.enter(Phase::Flight);
        for frame in 1..=(self.route.seconds() * self.frames_per_second).ceil() as u32 {
            run.step(self.camera_at(f64::from(frame) / self.frames_per_second));
        }
        run.observer.enter(Phase::Landed);
        run.settle(self.camera_at(self.route.seconds()));
        run.observer.finish()
    }

    pub fn metrics(&self) -> Metrics {
        self.fly(&mut |_, _| ())
    }
}

struct Run<'a, 'w> {
    session: Session<'a>,
    observer: Observer<'a>,
    watcher: Watcher<'w>,
    /// When the entry file arrived.
    opened_at: f64,
    frames_per_second: f64,
    frames: u32,
}

impl Run<'_, '_> {
    fn step(&mut self, camera: Camera) {
        self.session.step(self.opened_at + f64::from(self.frames) / self.frames_per_second, camera);
        self.frames += 1;
        let moment = self.observer.observe(self.session.frame(), self.session.complete_selection());
        (self.watcher)(self.session.frame(), moment);
    }

    fn settle(&mut self, camera: Camera) {
        for _ in 0..(PATIENCE_SECONDS * self.frames_per_second).ceil() as u32 {
            self.step(camera);
            if self.session.is_settled() {
                break;
            }
        }
    }
}
