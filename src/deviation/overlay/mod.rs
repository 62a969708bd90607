//! A quick upper bound on the distance from each of many triangles to a surface, where the two run side by side.
//!
//! Look at an origin triangle along its normal, and flood the target across every edge that passes over it. If no such
//! edge is open, the number of flooded triangles over a point has the same parity all across the origin. If that is odd
//! at one corner, every point has some of the target straight above or below it, no farther off than the greatest
//! height in the overlay. That height is reached at a vertex or at a crossing of two edges, so nothing is clipped.
//!
//! The bound is infinite where this argument fails.

mod floods;
mod pair;
mod prism;

use fearless_simd::dispatch;
use rayon::prelude::*;

use self::{
    floods::{FLOODS, Floods},
    prism::Prism,
};
use super::{Surface, margins::Ledger};
use crate::geometry::{
    bvh::bits,
    triangle::{Triangle, point_at, simd_level},
};

/// Origin triangles to a task.
const CHUNK: usize = 128 * FLOODS;
/// Makes up for the roundings in a sum of a few terms.
const ROUND_UP: f32 = 1.0 + 4.0 * f32::EPSILON;
const NO_HINT: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// Proven, with the margins added, and possibly infinite.
    pub upper: f32,
    /// A guess at the triangle's largest distance to the target.
    pub likely: f32,
    hint: u32,
}

impl Estimate {
    pub const UNKNOWN: Self = Self { upper: f32::INFINITY, likely: 0.0, hint: NO_HINT };

    /// A target triangle near this one.
    pub fn hint(&self) -> Option<u32> {
        (self.hint != NO_HINT).then_some(self.hint)
    }
}

/// Either list of margins may be empty.
pub(super) struct Overlay<'a> {
    pub target: &'a Surface,
    /// By index of origin triangle.
    pub origin_margins: &'a [f32],
    /// By target slot.
    pub target_margins: &'a [f32],
    /// Takes, by target slot, the bound on the parts of origin triangles under it.
    pub ledger: Option<&'a Ledger>,
}

/// A run of origin triangles, each of which starts from where the one before it ended.
struct Stream {
    next: usize,
    end: usize,
    seed: u32,
    /// The distance from the next triangle's centre, if the seed was searched for.
    searched: Option<f32>,
    /// How many triangles to pass over after the next failure.
    skip: usize,
}

impl<'a> Overlay<'a> {
    pub fn on(target: &'a Surface) -> Self {
        Self { target, origin_margins: &[], target_margins: &[], ledger: None }
    }

    /// Estimates triangles `0..count` of `origin`, where near indices should mean near triangles.
    pub fn estimate(&self, count: usize, origin: &(dyn Fn(usize) -> Triangle + Sync)) -> Vec<Estimate> {
        let mut estimates = vec![Estimate::UNKNOWN; count];
        let chunks = count.div_ceil(CHUNK).max(1);
        let chunk = count.div_ceil(chunks).max(1);
        let run = |(mut floods, mut prisms), (index, estimates)| {
            self.run(&mut floods, &mut prisms, origin, index * chunk, estimates);
            (floods, prisms)
        };
        // Each task pays for tables as long as the target.
        let least = chunks.div_ceil(2 * rayon::current_num_threads());
        (estimates.par_chunks_mut(chunk).enumerate().with_min_len(least))
            .fold(|| (Floods::new(self), Vec::new()), run)
            .for_each(|(floods, _)| floods.write_notes());
        estimates
    }

    fn run(
        &self,
        floods: &mut Floods,
        prisms: &mut Vec<Prism>,
        origin: &dyn Fn(usize) -> Triangle,
        first: usize,
        estimates: &mut [Estimate],
    ) {
        let origin = |place: usize| origin(first + place);
        let margin = |place: usize| self.origin_margins.get(first + place).copied().unwrap_or(0.0);
        let search = |place: usize, enough: f32, seed: &mut u32| {
            self.target.find(point_at(origin(place), [1.0 / 3.0; 3]), enough.into(), seed).distance as f32
        };
        let (count, mut seed, mut usual) = (estimates.len(), 0, 0.0);
        let length = count.div_ceil(FLOODS).max(16);
        let stream = |next| {
            let distance = search(next, usual / 2.0, &mut seed);
            usual = distance.max(usual);
            Stream { next, end: count.min(next + length), seed, searched: Some(distance), skip: 0 }
        };
        let mut streams: Vec<Stream> = (0..count).step_by(length).map(stream).collect();
        // A bound far above these first distances may be to another sheet of the target.
        let plausible = 4.0 * usual;
        let ceiling = 4.0 * plausible;
        prisms.resize(count, Prism::default());
        dispatch!(simd_level(), simd => prism::prepare(simd, &origin, self.target, ceiling, prisms));

        let start = |floods: &mut Floods, index: usize, stream: &Stream| {
            floods.start(index, &prisms[stream.next], margin(stream.next), stream.seed, ceiling);
        };
        streams.iter().enumerate().for_each(|(index, stream)| start(floods, index, stream));
        while let ended @ 1.. = floods.spread() {
            for index in bits(ended) {
                let (stream, flood) = (&mut streams[index], floods.floods[index]);
                let (place, prism) = (stream.next, &prisms[stream.next]);
                let is_plausible = flood.height <= plausible + prism.size / 8.0;
                if is_plausible || stream.searched.is_some() {
                    let upper = (flood.highest() + prism.slack + margin(place)) * ROUND_UP;
                    estimates[place] = match stream.searched {
                        Some(distance) if !is_plausible => {
                            Estimate { upper, likely: flood.height.min(2.0 * distance), hint: stream.seed }
                        }
                        _ => Estimate { upper, likely: flood.height, hint: flood.home },
                    };
                    // Soups, foliage and far-off parts fail in long runs, and each failure costs a search.
                    let (skipped, skip) = if is_plausible { (0, 0) } else { (stream.skip / 2, 3 * stream.skip + 1) };
                    (stream.next, stream.seed, stream.skip) = (place + 1 + skipped, estimates[place].hint, skip);
                }
                if stream.next < stream.end {
                    stream.searched = (!is_plausible).then(|| search(stream.next, usual / 2.0, &mut stream.seed));
                    start(floods, index, stream);
                }
            }
        }
    }
}
