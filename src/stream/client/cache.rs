//! Which decoded tiles stay in memory: least recently used first out, and never one that this frame needs.

use std::cmp::Reverse;

use serde::Serialize;

use crate::stream::scene::NodeId;

/// An amount of cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Size {
    /// Decoded, as the GPU holds them.
    pub bytes: u64,
    pub tiles: u64,
}

impl Size {
    pub fn of_tile(bytes: u64) -> Self {
        Self { bytes, tiles: 1 }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), tiles: self.tiles.saturating_add(other.tiles) }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(other.bytes), tiles: self.tiles.saturating_sub(other.tiles) }
    }

    pub fn max(self, other: Self) -> Self {
        Self { bytes: self.bytes.max(other.bytes), tiles: self.tiles.max(other.tiles) }
    }

    pub fn fits(self, limit: Self) -> bool {
        self.bytes <= limit.bytes && self.tiles <= limit.tiles
    }
}

/// What a client does when the tiles that it needs fill its cache.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WhenFull {
    /// Past the overflow, stop decoding and raise the threshold.
    RaiseThreshold,
    /// Past the overflow, stop requesting.
    StopRequests,
    /// Request only what will fit, so that the size is never exceeded.
    Hard,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Budget {
    /// Unused tiles are evicted down to this.
    pub size: Size,
    /// How far the tiles in use may exceed `size`.
    pub overflow: Size,
    pub when_full: WhenFull,
}

impl Budget {
    pub fn ceiling(&self) -> Size {
        if self.when_full == WhenFull::Hard { self.size } else { self.size.plus(self.overflow) }
    }
}

/// Why a tile is kept. The later variant is the stronger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// The predicted view needs it.
    Warm,
    /// The present view needs it.
    Needed,
}

pub struct Cache {
    /// Counts traversals in twos, so that adding a `Claim` orders the claims of one traversal.
    clock: u64,
    last_claim: Vec<u64>,
    /// Where each resident tile is in `resident`.
    slots: Vec<u32>,
    resident: Vec<(NodeId, u64)>,
    size: Size,
    /// Tiles as they ranked when last sorted, the next victim last. Sorting on demand keeps a claim to one store.
    victims: Vec<(u64, NodeId)>,
    sorted_at: u64,
}

impl Cache {
    pub fn new(nodes: usize) -> Self {
        Self {
            clock: 2,
            last_claim: vec![0; nodes],
            slots: vec![0; nodes],
            resident: Vec::new(),
            size: Size::default(),
            victims: Vec::new(),
            sorted_at: 0,
        }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// Lapses every claim.
    pub fn begin_traversal(&mut self) {
        self.clock += 2;
    }

    pub fn claim(&mut self, node: NodeId, claim: Claim) {
        let last = &mut self.last_claim[node as usize];
        *last = (*last).max(self.clock + claim as u64);
    }

    /// Whether this traversal has laid `claim`, or a stronger one, on the tile.
    pub fn is_claimed(&self, node: NodeId, claim: Claim) -> bool {
        self.last_claim[node as usize] >= self.clock + claim as u64
    }

    pub fn insert(&mut self, node: NodeId, bytes: u64) {
        self.slots[node as usize] = self.resident.len() as u32;
        self.resident.push((node, bytes));
        self.size = self.size.plus(Size::of_tile(bytes));
    }

    /// Removes the least recently used tile that has no claim as strong as `spare`.
    pub fn evict(&mut self, spare: Claim) -> Option<NodeId> {
        loop {
            match self.victims.last() {
                Some(&(rank, node)) if rank != self.last_claim[node as usize] => drop(self.victims.pop()),
                Some(&(_, node)) if self.is_claimed(node, spare) => return None,
                Some(&(_, node)) => {
                    self.victims.pop();
                    self.remove(node);
                    return Some(node);
                }
                None if self.sorted_at == self.clock => return None,
                None => self.sort_victims(),
            }
        }
    }

    fn sort_victims(&mut self) {
        let mut victims = std::mem::take(&mut self.victims);
        let unneeded = self.resident.iter().filter(|&&(node, _)| !self.is_claimed(node, Claim::Needed));
        victims.extend(unneeded.map(|&(node, _)| (self.last_claim[node as usize], node)));
        // Nodes are numbered from the root down, so among equals a child goes before its parent.
        victims.sort_unstable_by_key(|&(rank, node)| (Reverse(rank), node));
        (self.victims, self.sorted_at) = (victims, self.clock);
    }

    fn remove(&mut self, node: NodeId) {
        let slot = self.slots[node as usize];
        let (_, bytes) = self.resident.swap_remove(slot as usize);
        if let Some(&(moved, _)) = self.resident.get(slot as usize) {
            self.slots[moved as usize] = slot;
        }
        self.size = self.size.minus(Size::of_tile(bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first_and_a_claim_protects() {
        let mut cache = Cache::new(5);
        for node in [3, 0, 4, 1, 2] {
            cache.begin_traversal();
            cache.claim(node, Claim::Needed);
            cache.insert(node, 10);
        }
        assert_eq!(cache.evict(Claim::Needed), Some(3));
        cache.begin_traversal();
        cache.claim(0, Claim::Needed);
        cache.claim(4, Claim::Warm);
        let mut drain = |spare| std::iter::from_fn(|| cache.evict(spare)).collect::<Vec<_>>();
        assert_eq!(drain(Claim::Warm), [1, 2]);
        assert_eq!(drain(Claim::Needed), [4]);
        assert_eq!(cache.size(), Size::of_tile(10));
    }
}
