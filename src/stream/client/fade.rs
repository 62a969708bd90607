//! Crossfade: a tile that replaces an ancestor ramps up linearly, and the ancestor stays until it is opaque.

use rustc_hash::FxHashSet;

use crate::stream::scene::{NodeId, Scene};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fade {
    pub tile: NodeId,
    /// The ancestor that is drawn behind it.
    pub held: NodeId,
    /// Frames drawn, this one included.
    pub age: u32,
}

pub struct Fades {
    frames: u32,
    running: Vec<Fade>,
    drawn_before: FxHashSet<NodeId>,
}

impl Fades {
    /// A ramp of one frame or none is no fade.
    pub fn new(frames: u32) -> Self {
        Self { frames, running: Vec::new(), drawn_before: FxHashSet::default() }
    }

    pub fn running(&self) -> &[Fade] {
        &self.running
    }

    pub fn opacity(&self, fade: &Fade) -> f64 {
        f64::from(fade.age) / f64::from(self.frames)
    }

    /// Moves on to a frame in which the traversal has picked `drawn`.
    pub fn advance(&mut self, scene: &Scene, drawn: impl Iterator<Item = NodeId> + Clone) {
        if self.frames <= 1 {
            return;
        }
        let now: FxHashSet<NodeId> = drawn.clone().collect();
        for tile in drawn.filter(|tile| !self.drawn_before.contains(tile)) {
            let was_replaced = |ancestor: &NodeId| self.drawn_before.contains(ancestor) && !now.contains(ancestor);
            self.running.retain(|fade| fade.tile != tile);
            self.running.extend(scene.ancestors(tile).find(was_replaced).map(|held| Fade { tile, held, age: 0 }));
        }
        // Youngest first, since a tile that is held behind a younger fade goes on with its own.
        let mut held = FxHashSet::default();
        self.running.reverse();
        self.running.retain_mut(|fade| {
            fade.age += 1;
            let is_shown = now.contains(&fade.tile) || held.contains(&fade.tile);
            let goes_on = is_shown && fade.age < self.frames;
            if goes_on {
                held.insert(fade.held);
            }
            goes_on
        });
        self.running.reverse();
        self.drawn_before = now;
    }
}
