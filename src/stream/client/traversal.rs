//! The one walk of the tile tree: what a client draws, keeps and asks for in a frame.
//!
//! It follows CesiumJS 1.148's base traversal and 3d-tiles-renderer 0.5's `runTraversal`; a [`Profile`] chooses
//! between them where they part. The walk is depth first. A subtree draws itself as far as it has loaded, and a
//! REPLACE tile whose children are not ready takes that back and draws itself.
//!
//! [`Profile`]: super::Profile

use super::{
    profile::{AddShortcut, Awaits},
    sight::{Eye, Seen, Sight},
};
use crate::stream::scene::{Node, NodeId, Planes, Role, Scene};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Absent,
    Loading,
    Ready,
    Failed,
}

/// What a walk takes to be in memory.
#[derive(Clone, Copy)]
pub enum Memory<'a> {
    Actual(&'a [Load]),
    /// As `Actual`, but the walk goes on below levels that have not arrived. For prefetch.
    Ahead(&'a [Load]),
    /// Everything, which gives the view that the client is working toward.
    Complete,
}

/// The result of a walk. It is reused from frame to frame.
#[derive(Default)]
pub struct Selection {
    pub drawn: Vec<Seen>,
    /// Each tile with a file that the walk touched, once: those drawn, their ancestors and awaited siblings.
    pub used: Vec<NodeId>,
    /// ADD tiles, which no ancestor takes back.
    added: Vec<Seen>,
    /// The children of the tiles being visited, each with whether its own children are ready.
    children: Vec<(Sight, bool)>,
    used_in_walk: Vec<u32>,
    walk: u32,
}

impl Selection {
    pub fn select(&mut self, eye: &Eye, memory: Memory) {
        self.drawn.clear();
        self.used.clear();
        self.used_in_walk.resize(eye.scene.ids().len(), 0);
        self.walk += 1;
        let mut walk = Walk { eye, memory, out: self };
        let root = walk.look(Scene::ROOT, Some(Planes::ALL));
        if root.visible && eye.passes_root_gate() {
            walk.visit(root);
        }
        self.drawn.append(&mut self.added);
    }
}

struct Walk<'a> {
    eye: &'a Eye<'a>,
    memory: Memory<'a>,
    out: &'a mut Selection,
}

#[derive(Clone, Copy)]
enum Visit {
    Hidden,
    Shown { children_ready: bool },
}

impl<'a> Walk<'a> {
    fn node(&self, id: NodeId) -> &'a Node {
        &self.eye.scene[id]
    }

    #[inline]
    fn load(&self, id: NodeId) -> Load {
        match self.memory {
            Memory::Actual(loads) | Memory::Ahead(loads) => loads[id as usize],
            Memory::Complete => Load::Ready,
        }
    }

    /// Whether the tile is an external tileset or a subtree that has arrived.
    #[inline]
    fn is_open_index(&self, id: NodeId) -> bool {
        self.node(id).role == Role::Index && self.load(id) == Load::Ready
    }

    #[inline]
    fn look(&self, id: NodeId, outer: Option<Planes>) -> Sight {
        let mut sight = self.eye.glance(id, outer);
        if sight.visible {
            sight.visible = !self.is_left_out(&sight);
        }
        sight
    }

    #[inline]
    fn is_left_out(&self, sight: &Sight) -> bool {
        let node = self.node(sight.node);
        if self.eye.profile.add_shortcut != AddShortcut::WithinFile || !self.is_open_index(sight.node) {
            return self.eye.is_spared_by_parent(node) || self.eye.is_hidden_by_children(node, sight);
        }
        // Once its file has arrived, such a tile is as visible as the root within. It would not be fetched, though,
        // if its parent spared it.
        let is_never_fetched = matches!(self.memory, Memory::Complete) && self.eye.is_spared_by_parent(node);
        is_never_fetched || !node.children.clone().any(|root| self.look(root, sight.planes).visible)
    }

    #[inline]
    fn descends(&self, seen: &Seen) -> bool {
        let node = self.node(seen.node);
        match node.role {
            _ if node.children.is_empty() => false,
            Role::Index => self.load(seen.node) == Load::Ready,
            Role::Empty | Role::Content => node.always_refines || seen.sse > self.eye.camera.threshold,
        }
    }

    fn visit(&mut self, sight: Sight) -> Visit {
        let (node, seen) = (self.node(sight.node), self.eye.measure(sight.node));
        if !self.descends(&seen) || self.pauses_at(&sight) {
            self.keep(sight.node);
            self.draw(&sight, seen);
            return Visit::Shown { children_ready: false };
        }
        let (drawn_before, siblings_before) = (self.out.drawn.len(), self.out.children.len());
        let mut any_shown = false;
        for child in node.children.clone() {
            let child = self.look(child, sight.planes);
            let visit = if child.visible { self.visit(child) } else { Visit::Hidden };
            any_shown |= matches!(visit, Visit::Shown { .. });
            self.out.children.push((child, matches!(visit, Visit::Shown { children_ready: true })));
        }
        let awaits = self.eye.profile.awaits;
        if awaits == Awaits::AllFinished && !node.additive && !any_shown {
            self.out.children.truncate(siblings_before);
            return Visit::Hidden;
        }
        let waits = !node.additive && (node.role == Role::Content || awaits == Awaits::AllFinished);
        let children_ready = waits && self.await_children(siblings_before);
        self.out.children.truncate(siblings_before);

        self.keep(sight.node);
        if node.additive {
            self.draw(&sight, seen);
        } else if waits && !node.always_refines && !(children_ready && any_shown) {
            self.out.drawn.truncate(drawn_before);
            self.draw(&sight, seen);
        }
        Visit::Shown { children_ready }
    }

    /// Whether a client that descends a level at a time is waiting at this tile.
    #[inline]
    fn pauses_at(&mut self, sight: &Sight) -> bool {
        let node = self.node(sight.node);
        let is_stepwise = self.eye.profile.awaits == Awaits::VisibleLevel && matches!(self.memory, Memory::Actual(_));
        is_stepwise
            && node.role == Role::Content
            && (self.load(sight.node) != Load::Ready || (!node.additive && !self.await_all(sight, Self::await_visible)))
    }

    /// Asks for the children that a REPLACE tile waits for, and says whether they are all there.
    fn await_children(&mut self, first: usize) -> bool {
        let mut ready = true;
        for index in first..self.out.children.len() {
            let (child, its_children_ready) = self.out.children[index];
            ready &= match self.eye.profile.awaits {
                Awaits::AllLoaded => {
                    let is_loaded = self.await_loaded(child);
                    child.in_request_volume && (is_loaded || self.node(child.node).role == Role::Empty)
                }
                Awaits::AllFinished => its_children_ready || self.await_finished(child),
                // `pauses_at` has waited already.
                Awaits::VisibleLevel => true,
            };
        }
        ready
    }

    /// Every child is asked, even after one has said no.
    fn await_all(&mut self, parent: &Sight, await_child: fn(&mut Self, Sight) -> bool) -> bool {
        let children = self.node(parent.node).children.clone();
        children.fold(true, |ready, child| ready & await_child(self, self.look(child, parent.planes)))
    }

    /// Looks through tiles that draw nothing; one at which the walk ends blocks for good.
    fn await_loaded(&mut self, sight: Sight) -> bool {
        self.keep(sight.node);
        match self.node(sight.node).role {
            Role::Content => self.load(sight.node) == Load::Ready,
            _ => self.descends(&self.eye.measure(sight.node)) && self.await_all(&sight, Self::await_loaded),
        }
    }

    /// Looks through tiles at which the walk may not stop; one that has no children blocks for good.
    fn await_finished(&mut self, sight: Sight) -> bool {
        self.keep(sight.node);
        let node = self.node(sight.node);
        if node.always_refines {
            let await_child = if sight.visible { Self::await_finished } else { Self::await_unvisited };
            return self.descends(&self.eye.measure(sight.node)) && self.await_all(&sight, await_child);
        }
        node.role == Role::Empty || matches!(self.load(sight.node), Load::Ready | Load::Failed)
    }

    /// As `await_finished`, below a tile that is out of view. A child that sticks out of it into view is drawn.
    fn await_unvisited(&mut self, sight: Sight) -> bool {
        if sight.visible && self.out.used_in_walk[sight.node as usize] != self.out.walk {
            self.draw(&sight, self.eye.measure(sight.node));
        }
        self.await_finished(Sight { visible: false, ..sight })
    }

    fn await_visible(&mut self, sight: Sight) -> bool {
        if !sight.visible {
            return true;
        }
        self.keep(sight.node);
        let role = self.node(sight.node).role;
        if role != Role::Content && self.descends(&self.eye.measure(sight.node)) {
            return self.await_all(&sight, Self::await_visible);
        }
        role == Role::Empty || self.load(sight.node) == Load::Ready
    }

    #[inline]
    fn keep(&mut self, id: NodeId) {
        let role = self.node(id).role;
        let last = &mut self.out.used_in_walk[id as usize];
        if *last != self.out.walk && role != Role::Empty {
            *last = self.out.walk;
            self.out.used.push(id);
        }
    }

    #[inline]
    fn draw(&mut self, sight: &Sight, seen: Seen) {
        let node = self.node(sight.node);
        if node.role != Role::Content || self.load(sight.node) != Load::Ready || !self.eye.sees_content(node, sight) {
            return;
        }
        if node.additive {
            self.out.added.push(seen);
        } else if !node.always_refines {
            self.out.drawn.push(seen);
        }
    }
}
