//! A quick upper bound on the distance from each of many triangles to a surface, where the two run side by side.
//!
//! Look at an origin triangle along its normal, and flood the target across every edge that passes over it. If no such
//! edge is open, the number of flooded triangles over a point has the same parity all across the origin. If that is odd
//! at one corner, every point has some of the target straight above or below it, no farther off than the greatest
//! height in the overlay. That height is reached at a vertex or at a crossing of two edges, so nothing is clipped.
//!
//! The bound is infinite where this argument fails. Many floods advance together, a wave at a time, which fills vectors
//! and leaves no branch to mispredict.

mod pair;

use std::hint::select_unpredictable;

use fearless_simd::dispatch;
use rayon::prelude::*;

use self::pair::{BLOCK, Block, COVERS_FIRST_CORNER, Frame};
use super::Surface;
use crate::geometry::{
    Point,
    adjacency::OPEN,
    triangle::{self, Triangle, add, cross, length, scale, simd_level, sub},
};

/// Floods that advance together: one to a bit of [`Floods::seen`].
const STREAMS: usize = 64;
/// Origin triangles to a task.
const CHUNK: usize = 64 * STREAMS;
/// The relative rounding error of single precision.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Estimate {
    /// Proven, and possibly infinite.
    pub upper: f32,
    /// A guess at the triangle's largest distance.
    pub likely: f32,
    /// A target triangle near it.
    pub hint: u32,
}

/// Estimates triangles `0..count` of `origin`, where near indices should mean near triangles.
pub(super) fn estimate(count: usize, origin: &(dyn Fn(usize) -> Triangle + Sync), target: &Surface) -> Vec<Estimate> {
    let mut estimates = vec![Estimate::default(); count];
    let chunk = count.div_ceil(count.div_ceil(CHUNK).max(1)).max(1);
    let neighbours = target.neighbours();
    estimates.par_chunks_mut(chunk).enumerate().for_each_init(
        || Floods::new(target, neighbours),
        |floods, (index, estimates)| run(floods, &|place| origin(index * chunk + place), estimates),
    );
    estimates
}

/// A run of origin triangles, each of which starts from where the one before it ended.
struct Stream {
    next: usize,
    end: usize,
    seed: u32,
    /// The distance from the next triangle's centre, if the seed was searched for.
    searched: Option<f32>,
}

fn run(floods: &mut Floods, origin: &impl Fn(usize) -> Triangle, estimates: &mut [Estimate]) {
    let target = floods.target;
    let search = |place: usize, seed: &mut u32| {
        Some(target.find(triangle::point_at(origin(place), [1.0 / 3.0; 3]), 0.0, seed).distance as f32)
    };
    let run_length = estimates.len().div_ceil(STREAMS).max(8);
    let mut seed = 0;
    let mut streams: Vec<Stream> = (0..estimates.len())
        .step_by(run_length)
        .map(|next| {
            let searched = search(next, &mut seed);
            Stream { next, end: estimates.len().min(next + run_length), seed, searched }
        })
        .collect();
    // A bound far above these first distances may be to another sheet of the target.
    let plausible = 4.0 * streams.iter().filter_map(|stream| stream.searched).fold(0.0, f32::max);
    while !streams.is_empty() {
        for (index, stream) in streams.iter().enumerate() {
            floods.start(index, origin(stream.next), stream.seed, 4.0 * plausible);
        }
        floods.spread();
        for (stream, flood) in streams.iter_mut().zip(&floods.floods) {
            let upper = flood.upper();
            let is_plausible = upper <= plausible + flood.slack + flood.size / 8.0;
            if is_plausible || stream.searched.is_some() {
                let likely = match stream.searched {
                    Some(distance) if !is_plausible => upper.min(2.0 * distance),
                    _ => upper,
                };
                let hint = if is_plausible { flood.home } else { stream.seed };
                estimates[stream.next] = Estimate { upper, likely, hint };
                (stream.next, stream.seed) = (stream.next + 1, hint);
            }
            stream.searched =
                if is_plausible || stream.next == stream.end { None } else { search(stream.next, &mut stream.seed) };
        }
        streams.retain(|stream| stream.next < stream.end);
    }
}

#[derive(Clone, Copy, Default)]
struct Flood {
    frame: Frame,
    height: f32,
    /// A flood that climbs past this has left the part of the target that matters.
    ceiling: f32,
    /// What rounding, and shrinking the triangle, may hide.
    slack: f32,
    size: f32,
    /// The flags of all its pairs, added without carry.
    parity: u32,
    /// A target triangle over its first corner.
    home: u32,
}

impl Flood {
    fn upper(&self) -> f32 {
        let is_covered = self.parity & COVERS_FIRST_CORNER != 0 && self.height <= self.ceiling;
        if is_covered { self.height + self.slack } else { f32::INFINITY }
    }
}

struct Floods<'a> {
    target: &'a Surface,
    neighbours: &'a [[u32; 3]],
    centre: Point,
    radius: f64,
    floods: [Flood; STREAMS],
    /// Each pair of a flood and a target triangle, in the order reached. Only the first `reached` are in use.
    pairs: Vec<[u32; 2]>,
    reached: usize,
    /// For each target triangle, the floods that have reached it. One more entry stands for all open edges.
    seen: Vec<u64>,
    blocks: [Block; 8],
}

impl<'a> Floods<'a> {
    fn new(target: &'a Surface, neighbours: &'a [[u32; 3]]) -> Self {
        let mut seen = vec![0; target.triangles() + 1];
        seen[target.triangles()] = u64::MAX;
        Self {
            target,
            neighbours,
            centre: target.bounds().centre(),
            radius: target.bounds().diagonal() / 2.0,
            floods: [Flood::default(); STREAMS],
            pairs: vec![[0; 2]; STREAMS],
            reached: 0,
            seen,
            blocks: Default::default(),
        }
    }

    #[inline]
    fn start(&mut self, index: usize, [a, b, c]: Triangle, seed: u32, ceiling: f32) {
        let (ab, ac, anchor) = (sub(b, a), sub(c, a), sub(a, self.centre));
        let normal = cross(ab, ac);
        let size = triangle::longest_side_squared([a, b, c]).sqrt();
        let per_area = 1.0 / length(normal);
        // How far single precision moves the two surfaces against each other. The least term stands for underflow.
        let moved = ROUNDING * (self.radius + anchor[0].abs() + anchor[1].abs() + anchor[2].abs() + size) + 1e-18;
        // Drawing the sides in by that much, and unevenly, keeps them clear of edges that both surfaces share.
        let inset = moved * size * per_area;
        let flood = &mut self.floods[index];
        *flood = Flood { size: size as f32, ..Flood::default() };
        if !(inset < 1.0 / 64.0 && size * size * per_area < 1e5) {
            return;
        }
        let anchor = add(anchor, add(scale(ab, 1.13 * inset), scale(ac, 1.29 * inset)));
        let normal = scale(normal, per_area);
        let per_shrunk_area = per_area / (1.0 - 3.42 * inset);
        let (second, third) = (scale(cross(ac, normal), per_shrunk_area), scale(cross(normal, ab), per_shrunk_area));
        for (axis, row) in flood.frame.iter_mut().enumerate() {
            *row = [anchor[axis] as f32, second[axis] as f32, third[axis] as f32, normal[axis] as f32];
        }
        flood.ceiling = ceiling + flood.size;
        // A weight is off by a few roundings of a vertex's distance, and a thin triangle magnifies that along itself.
        let farthest = self.target.bvh().longest_triangle() + size + f64::from(flood.ceiling);
        let thinness = size * size * per_shrunk_area;
        flood.slack = (moved + 2.5 * inset * size + ROUNDING * farthest * (20.0 * thinness + 16.0)) as f32;
        self.pairs[self.reached] = [index as u32, seed];
        self.seen[seed as usize] |= 1 << index;
        self.reached += 1;
    }

    /// Runs the started floods to their ends.
    fn spread(&mut self) {
        let mut done = 0;
        while done < self.reached {
            let wave = done..self.reached.min(done + BLOCK * self.blocks.len());
            done = wave.end;
            if self.pairs.len() <= self.reached + 3 * wave.len() {
                self.pairs.resize(2 * (self.reached + 3 * wave.len()), [0; 2]);
            }
            self.compare(wave.clone());
            self.follow(wave);
        }
        for &[_, slot] in &self.pairs[..self.reached] {
            self.seen[slot as usize] = 0;
        }
        self.reached = 0;
    }

    fn compare(&mut self, wave: std::ops::Range<usize>) {
        let (triangles, positions) = (&self.target.bvh().sorted().triangles[..], self.target.bvh().local_positions());
        let pairs = &self.pairs[wave];
        for (pairs, block) in pairs.chunks(BLOCK).zip(&mut self.blocks) {
            for (lane, &[index, slot]) in (0..BLOCK).zip(pairs) {
                let (frame, vertices) = (&self.floods[index as usize % STREAMS].frame, triangles[slot as usize]);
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

    fn follow(&mut self, wave: std::ops::Range<usize>) {
        let (pairs, seen) = (&mut self.pairs[..], &mut self.seen[..]);
        let (open, mut reached) = (seen.len() - 1, self.reached);
        for (place, pair) in wave.enumerate() {
            let (block, [index, slot]) = (&self.blocks[place / BLOCK], pairs[pair]);
            let (height, flags) = (block.heights[place % BLOCK], block.flags[place % BLOCK]);
            let flood = &mut self.floods[index as usize % STREAMS];
            flood.height = if height > flood.height { height } else { flood.height };
            flood.parity ^= flags;
            flood.home = select_unpredictable(flags & COVERS_FIRST_CORNER != 0, slot, flood.home);
            let wanted = select_unpredictable(flood.height <= flood.ceiling, u64::from(flags), 0);
            let mut leaks = 0;
            for (edge, &across) in self.neighbours[slot as usize].iter().enumerate() {
                let (wanted, seen) = (wanted >> edge & 1, &mut seen[open.min(across as usize)]);
                leaks |= wanted & u64::from(across == OPEN);
                pairs[reached] = [index, across];
                reached += (wanted & !(*seen >> index)) as usize;
                *seen |= wanted << index;
            }
            if leaks != 0 {
                flood.height = f32::INFINITY;
            }
        }
        self.reached = reached;
    }
}
