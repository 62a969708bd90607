//! Many floods over the target, advanced together a wave at a time, which fills vectors and leaves few branches.

use std::ops::Range;

use fearless_simd::dispatch;

use super::{
    Overlay,
    pair::{self, BLOCK, Block},
    prism::Prism,
};
use crate::geometry::{adjacency::OPEN, triangle::simd_level};

/// Floods that advance together: one to a bit of a word.
pub const FLOODS: usize = 64;
/// Blocks to a wave.
const BLOCKS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Flood {
    /// The greatest height found, or infinity if the origin is not proven to be covered.
    pub height: f32,
    /// The same with each target triangle's margin added.
    pub height_with_margins: f32,
    /// A target triangle over the origin's first corner.
    pub home: u32,
    /// A flood that climbs past this has left the part of the target that matters.
    ceiling: f32,
    /// Added to heights for the ledger.
    extra: f32,
}

pub struct Floods<'a> {
    overlay: &'a Overlay<'a>,
    neighbours: &'a [[u32; 3]],
    pub floods: [Flood; FLOODS],
    frames: [[[f32; 4]; 3]; FLOODS],
    /// The floods that have found an odd number of triangles over their first corner, and those that have failed.
    odd: u64,
    failed: u64,
    /// Each pair of a flood and a target triangle, in the order reached. Only the first `reached` are in use.
    pairs: Vec<[u32; 2]>,
    heights: Vec<f32>,
    reached: usize,
    /// For each target triangle, the floods that have reached it.
    seen: Vec<u64>,
    /// For each target triangle, what is still to be noted in the ledger.
    notes: Vec<f32>,
    blocks: [Block; BLOCKS],
}

impl<'a> Floods<'a> {
    pub fn new(overlay: &'a Overlay<'a>) -> Self {
        Self {
            overlay,
            neighbours: overlay.target.neighbours(),
            floods: [Flood::default(); FLOODS],
            frames: [[[0.0; 4]; 3]; FLOODS],
            odd: 0,
            failed: 0,
            pairs: vec![[0; 2]; FLOODS],
            heights: Vec::new(),
            reached: 0,
            seen: vec![0; overlay.target.triangles()],
            notes: vec![0.0; overlay.ledger.map_or(0, |ledger| ledger.slots())],
            blocks: Default::default(),
        }
    }

    #[inline]
    pub fn start(&mut self, index: usize, prism: &Prism, margin: f32, seed: u32, ceiling: f32) {
        self.floods[index] = Flood { ceiling: ceiling + prism.size, extra: prism.slack + margin, ..Flood::default() };
        if prism.slack.is_finite() {
            self.frames[index] = prism.frame;
            self.pairs[self.reached] = [index as u32, seed];
            self.seen[seed as usize] |= 1 << index;
            self.reached += 1;
        }
    }

    /// Runs the started floods to their ends.
    pub fn spread(&mut self) {
        let mut done = 0;
        while done < self.reached {
            let wave = done..self.reached.min(done + BLOCK * BLOCKS);
            done = wave.end;
            let room = self.reached + 3 * wave.len() + BLOCK;
            if self.heights.len() < room {
                self.pairs.resize(2 * room + FLOODS, [0; 2]);
                self.heights.resize(2 * room + FLOODS, 0.0);
            }
            self.compare(wave.clone());
            self.follow(wave);
        }
        self.finish();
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

    fn finish(&mut self) {
        for index in bits(self.failed | !self.odd) {
            (self.floods[index].height, self.floods[index].extra) = (f32::INFINITY, f32::NEG_INFINITY);
        }
        let (pairs, margins) = (&self.pairs[..self.reached], self.overlay.target_margins);
        let larger = |old: f32, new: f32| if new > old { new } else { old };
        pairs.iter().for_each(|&[_, slot]| self.seen[slot as usize] = 0);
        if !self.notes.is_empty() {
            for (&[index, slot], &height) in pairs.iter().zip(&self.heights) {
                let note = &mut self.notes[slot as usize];
                *note = larger(*note, height + self.floods[index as usize % FLOODS].extra);
            }
        }
        if !margins.is_empty() {
            for (&[index, slot], &height) in pairs.iter().zip(&self.heights) {
                let total = &mut self.floods[index as usize % FLOODS].height_with_margins;
                *total = larger(*total, height + margins[slot as usize]);
            }
        }
        (self.reached, self.odd, self.failed) = (0, 0, 0);
    }

    pub fn write_notes(self) {
        if let Some(ledger) = self.overlay.ledger {
            let notes = (0..).zip(self.notes).filter(|&(_, note)| note > 0.0);
            notes.for_each(|(slot, note)| ledger.note(slot, note.into()));
        }
    }
}

#[inline(always)]
fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}
