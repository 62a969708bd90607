//! The figures of a trace, and of a simulated client that is given the same cameras at the same times.

use super::Trace;
use crate::stream::{
    client::{Profile, Session, Settings},
    observer::{Metrics, Observer},
    scene::Scene,
    trip::Watcher,
};

impl Trace {
    pub fn measure(&self, scene: &Scene, profile: Profile, watcher: Watcher) -> Metrics {
        let mut observer = Observer::new(scene, profile);
        self.for_each_frame(scene, |frame| watcher(frame, observer.observe(frame, None)));
        observer.finish()
    }

    pub fn simulate(&self, scene: &Scene, settings: Settings, watcher: Watcher) -> Metrics {
        let (mut observer, mut session) = (Observer::new(scene, settings.profile), None);
        for (time, camera) in self.cameras() {
            let session = session.get_or_insert_with(|| Session::new(scene, settings, camera));
            session.step(time, camera);
            watcher(session.frame(), observer.observe(session.frame(), session.complete_selection()));
        }
        observer.finish()
    }
}
