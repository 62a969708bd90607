//! The tiles that a client has or is fetching, held to its memory budget.

use std::collections::VecDeque;

use super::{
    Events, Profile,
    cache::{Budget, Cache, Claim, Size, WhenFull},
    network::{Link, Network},
    traversal::Load,
};
use crate::stream::scene::{NodeId, Role, Scene};

pub struct Store<'a> {
    scene: &'a Scene,
    budget: Budget,
    pub loads: Vec<Load>,
    pub cache: Cache,
    pub network: Network,
    /// The tiles decoded in each of the last frames, the oldest first.
    preparing: VecDeque<Vec<NodeId>>,
    /// Prepared, and waiting for memory.
    arrived: VecDeque<NodeId>,
    /// What the tiles on their way will take.
    reserved: Size,
    /// Evicted tiles whose memory has yet to be freed.
    undisposed: VecDeque<Size>,
    undisposed_size: Size,
    disposals_left: usize,
}

impl<'a> Store<'a> {
    pub fn new(scene: &'a Scene, budget: Budget, link: Link) -> Self {
        Self {
            scene,
            budget,
            loads: vec![Load::Absent; scene.ids().len()],
            cache: Cache::new(scene.ids().len()),
            network: Network::new(link),
            preparing: VecDeque::new(),
            arrived: VecDeque::new(),
            reserved: Size::default(),
            undisposed: VecDeque::new(),
            undisposed_size: Size::default(),
            disposals_left: 0,
        }
    }

    /// The memory in use.
    pub fn resident(&self) -> Size {
        self.cache.size().plus(self.undisposed_size)
    }

    pub fn is_within_budget(&self) -> bool {
        self.resident().fits(self.budget.size)
    }

    /// Whether a decoded tile is being kept out for want of memory.
    pub fn is_blocked(&self) -> bool {
        !self.arrived.is_empty()
    }

    pub fn is_disposing(&self) -> bool {
        !self.undisposed.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.network.is_idle() && self.preparing.iter().all(Vec::is_empty) && !self.is_blocked() && !self.is_disposing()
    }

    /// Frees some evicted tiles, and takes in what is ready by `time`.
    pub fn begin_frame(&mut self, time: f64, profile: &Profile, events: &mut Events) {
        self.disposals_left = profile.disposals_per_frame;
        self.dispose();
        self.preparing.push_back(self.network.advance(time));
        if self.preparing.len() > profile.preparation_frames {
            self.arrived.extend(self.preparing.pop_front().into_iter().flatten());
        }
        while self.budget.when_full != WhenFull::RaiseThreshold || self.resident().fits(self.budget.ceiling()) {
            let Some(id) = self.arrived.pop_front() else { break };
            let size = self.scene.size(id);
            self.reserved = self.reserved.minus(size);
            if self.scene.payload(id).failure.is_some() {
                self.loads[id as usize] = Load::Failed;
                events.failed.push(id);
                continue;
            }
            if self.scene[id].role == Role::Content {
                self.cache.insert(id, size.bytes);
            }
            self.loads[id as usize] = Load::Ready;
            events.loaded.push(id);
        }
    }

    /// Starts a request unless the budget forbids it. A warm tile must fit without displacing any that is claimed.
    pub fn try_request(&mut self, id: NodeId, claim: Claim, events: &mut Events) -> bool {
        let size = self.scene.size(id);
        let has_room = match (claim, self.budget.when_full) {
            (Claim::Warm, _) | (_, WhenFull::Hard) => self.make_room(size.plus(self.reserved), claim, events),
            (_, WhenFull::StopRequests) => self.resident().fits(self.budget.ceiling()),
            (_, WhenFull::RaiseThreshold) => true,
        };
        if has_room {
            self.reserved = self.reserved.plus(size);
            self.loads[id as usize] = Load::Loading;
            self.network.request(id, self.scene.payload(id));
        }
        has_room
    }

    pub fn cancel_unclaimed(&mut self, events: &mut Events) {
        self.network.cancel(|id| !self.cache.is_claimed(id, Claim::Warm), &mut events.cancelled);
        for &id in &events.cancelled {
            self.reserved = self.reserved.minus(self.scene.size(id));
            self.loads[id as usize] = Load::Absent;
        }
    }

    /// Evicts down to the budget, as far as the tiles in use allow.
    pub fn trim(&mut self, events: &mut Events) {
        self.make_room(Size::default(), Claim::Needed, events);
    }

    fn make_room(&mut self, room: Size, spare: Claim, events: &mut Events) -> bool {
        while !self.cache.size().plus(room).fits(self.budget.size) {
            let Some(id) = self.cache.evict(spare) else { break };
            self.loads[id as usize] = Load::Absent;
            self.undisposed.push_back(self.scene.size(id));
            self.undisposed_size = self.undisposed_size.plus(self.scene.size(id));
            events.evicted.push(id);
        }
        self.dispose();
        self.resident().plus(room).fits(self.budget.size)
    }

    fn dispose(&mut self) {
        let count = self.disposals_left.min(self.undisposed.len());
        self.disposals_left -= count;
        self.undisposed_size = self.undisposed.drain(..count).fold(self.undisposed_size, Size::minus);
    }
}
