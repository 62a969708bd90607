//! Many floods over the target, advanced together a wave at a time, which fills vectors and leaves few branches.

use std::ops::Range;

use fearless_simd::dispatch;

use super::{
    Overlay,
    pair::{self, BLOCK, Block},
    prism::Prism,
};
use crate::geometry::{adjacency::OPEN, bvh::bits, triangle::simd_level};

/// Floods that advance together: one to a bit of a word.
pub const FLOODS: usize = 64;
/// Blocks to a wave.
const BLOCKS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Flood {
    /// The greatest height found, or infinity if the origin is not proven to be covered.
    pub height: f32,
    /// The same with each target triangle's margin added.
    height_with_margins: f32,
    /// A target triangle over the origin's first corner.
    pub home: u32,
    /// A flood that climbs past this has left the part of the target that matters.
    ceiling: f32,
    /// Added to heights for the ledger.
    extra: f32,
}

impl Flood {
    /// The greatest height, with the target's margins if it has any.
    pub fn highest(&self) -> f32 {
        if self.height_with_margins > self.height { self.height_with_margins } else { self.height }
    }
}

pub struct Floods<'a> {
    overlay: &'a Overlay<'a>,
    neighbours: &'a [[u32; 3]],
    pub floods: Box<[Flood; FLOODS]>,
    frames: Box<[[[f32; 4]; 3]; FLOODS]>,
    /// The floods that have found an odd number of triangles over their first corner, and those that have failed.
    odd: u64,
    failed: u64,
    /// Each pair of a flood and a target triangle, in the order reached. The first `reached` are in use, and the first
    /// `done` have their heights.
    pairs: Vec<[u32; 2]>,
    heights: Vec<f32>,
    reached: usize,
    done: usize,
    running: u64,
    /// For each target triangle, the floods that have reached it.
    seen: Vec<u64>,
    /// For each target triangle, what is still to be noted in the ledger.
    notes: Vec<f32>,
    blocks: Vec<Block>,
}

impl<'a> Floods<'a> {
    pub fn new(overlay: &'a Overlay<'a>) -> Self {
        Self {
            overlay,
            neighbours: overlay.target.neighbours(),
            floods: Box::new([Flood::default(); FLOODS]),
            frames: Box::new([[[0.0; 4]; 3]; FLOODS]),
            odd: 0,
            failed: 0,
            pairs: vec![[0; 2]; 2 * FLOODS],
            heights: Vec::new(),
            reached: 0,
            done: 0,
            running: 0,
            seen: vec![0; overlay.target.triangles()],
            notes: vec![0.0; overlay.ledger.map_or(0, |ledger| ledger.slots())],
            blocks: vec![Block::default(); BLOCKS],
        }
    }

    #[inline]
    pub fn start(&mut self, index: usize, prism: &Prism, margin: f32, seed: u32, ceiling: f32) {
        self.floods[index] = Flood { ceiling: ceiling + prism.size, extra: prism.slack + margin, ..Flood::default() };
        self.running |= 1 << index;
        if prism.slack.is_finite() {
            self.frames[index] = prism.frame;
            self.pairs[self.reached] = [index as u32, seed];
            self.seen[seed as usize] |= 1 << index;
            self.reached += 1;
        }
    }

    /// Advances the running floods, and returns the set of those that have ended. The few that take longest are left
    /// running, to share their waves with the floods that start next.
    pub fn spread(&mut self) -> u64 {
        loop {
            let waiting = &self.pairs[self.done..self.reached];
            if waiting.len() < BLOCK {
                let ended = waiting.iter().fold(self.running, |ended, &[index, _]| ended & !(1 << index));
                if 2 * ended.count_ones() >= self.running.count_ones() {
                    self.finish(ended);
                    return ended;
                }
            }
            let wave = self.done..self.reached.min(self.done + BLOCK * BLOCKS);
            self.done = wave.end;
            let room = self.reached + 3 * wave.len() + BLOCK + FLOODS;
            if self.heights.len() < room {
                self.pairs.resize(2 * room, [0; 2]);
                self.heights.resize(2 * room, 0.0);
            }
            self.compare(wave.clone());
            self.follow(wave);
        }
    }

    fn compare(&mut self, wave: Range<usize>) {
        let bvh = self.overlay.target.bvh();
        let (triangles, positions) = (&bvh.sorted().triangles[..], bvh.local_positions());
        let pairs = &self.pairs[wave];
        for (pairs, block) in pairs.chunks(BLOCK).zip(&mut self.blocks) {
            for (lane, &[index, slot]) in (0..BLOCK).zip(pairs) {
                let (frame, vertices) = (&self.frames[index as usize % FLOODS], triangles[slot as usize]);
                for row in 0..3 {
                    block.frames[row][lane] = frame[row];
                    block.corners[row][lane] = positions[vertices[row] as usize];
                }
            }
        }
        dispatch!(simd_level(), simd => {
            for (pairs, block) in pairs.chunks(BLOCK).zip(&mut self.blocks) {
                pair::compare(simd, block, pairs.len());
            }
        });
    }

    #[inline(never)]
    fn follow(&mut self, wave: Range<usize>) {
        let (pairs, seen, across) = (&mut self.pairs[..], &mut self.seen[..], self.neighbours.as_flattened());
        let (mut reached, mut failed) = (self.reached, self.failed);
        for (first, block) in wave.clone().step_by(BLOCK).zip(&self.blocks) {
            self.heights[first..first + BLOCK].copy_from_slice(&block.heights);
            let own: [[u32; 2]; BLOCK] = *pairs[first..].first_chunk().expect("there is room past the wave");
            for (&[index, _], &height) in own.iter().zip(&block.heights).take(wave.end - first) {
                let flood = &mut self.floods[index as usize % FLOODS];
                flood.height = if height > flood.height { height } else { flood.height };
                failed |= u64::from(height > flood.ceiling) << index;
            }
            for bit in bits(block.covers) {
                let [index, slot] = own[bit % BLOCK];
                self.odd ^= 1 << index;
                self.floods[index as usize % FLOODS].home = slot;
            }
            for bit in bits(block.wanted) {
                let [index, slot] = own[bit % BLOCK];
                let next = across[3 * slot as usize + bit / BLOCK];
                if next == OPEN || failed >> index & 1 != 0 {
                    failed |= 1 << index;
                    continue;
                }
                let seen = &mut seen[next as usize];
                pairs[reached] = [index, next];
                reached += (!*seen >> index & 1) as usize;
                *seen |= 1 << index;
            }
        }
        (self.reached, self.failed) = (reached, failed);
    }

    /// Sums up the floods in `ended`, and forgets their pairs.
    fn finish(&mut self, ended: u64) {
        for index in bits(ended & (self.failed | !self.odd)) {
            self.floods[index].height = f32::INFINITY;
        }
        let mut extras = [f32::NEG_INFINITY; FLOODS];
        bits(ended & self.odd & !self.failed).for_each(|index| extras[index] = self.floods[index].extra);
        let (pairs, heights) = (&mut self.pairs[..self.reached], &mut self.heights[..self.done]);
        let larger = |old: f32, new: f32| if new > old { new } else { old };
        if !self.notes.is_empty() {
            for (&[index, slot], &height) in pairs.iter().zip(&*heights) {
                let note = &mut self.notes[slot as usize];
                *note = larger(*note, height + extras[index as usize % FLOODS]);
            }
        }
        let margins = self.overlay.target_margins;
        if !margins.is_empty() {
            for (&[index, slot], &height) in pairs.iter().zip(&*heights) {
                let total = &mut self.floods[index as usize % FLOODS].height_with_margins;
                *total = larger(*total, height + margins[slot as usize]);
            }
        }
        let (seen, mut kept) = (&mut self.seen[..], 0);
        for place in 0..heights.len() {
            let [index, slot] = pairs[place];
            seen[slot as usize] &= !ended;
            (pairs[kept], heights[kept]) = ([index, slot], heights[place]);
            kept += (!ended >> index & 1) as usize;
        }
        pairs.copy_within(self.done.., kept);
        (self.reached, self.done) = (kept + self.reached - self.done, kept);
        (self.running, self.odd, self.failed) = (self.running & !ended, self.odd & !ended, self.failed & !ended);
    }

    pub fn write_notes(&self) {
        if let Some(ledger) = self.overlay.ledger {
            let notes = (0..).zip(self.notes.iter().copied()).filter(|&(_, note)| note > 0.0);
            notes.for_each(|(slot, note)| ledger.note(slot, note.into()));
        }
    }
}
