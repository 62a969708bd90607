//! Decides which finer triangle each sample of a chart shows.

use super::Finer;
use crate::{
    geometry::{
        Aabb,
        bvh::Search,
        triangle::{closest, length},
    },
    texture::{
        charts::{Projection, Surface},
        pack::Chart,
        raster::{Ramp, Spot, bounds, spans},
    },
};

/// Along each side of a texel.
pub const SAMPLES: usize = 2;
/// In samples: enough to give one to each texel that filtering reads.
const OVERHANG: f32 = 1.5;
/// How far above and below the parent's surface to look, in texels, plus a share of its triangle's size.
const REACH: f32 = 4.0;
const REACH_PER_SIZE: f32 = 0.125;

/// A finer triangle that some sample shows.
pub struct Seen {
    pub triangle: u32,
    /// In samples. `Err` holds the barycentric weights of the one point that is shown.
    pub spots: Result<[Spot; 3], [f32; 3]>,
}

impl Seen {
    /// Makes the ramp across the chart of a value known at the triangle's corners.
    #[inline]
    pub fn ramps(&self) -> impl Fn([f32; 3]) -> Ramp {
        let over = self.spots.map(Ramp::over);
        move |values| match &over {
            Ok(over) => over(values),
            Err(weights) => Ramp::level((0..3).map(|corner| weights[corner] * values[corner]).sum()),
        }
    }
}

/// What one chart sees. Its buffers serve chart after chart.
pub struct Sight<'a> {
    finer: &'a Finer<'a>,
    /// In samples.
    pub size: [usize; 2],
    /// The side of a sample, in the mesh's units.
    pub sample_size: f64,
    pub seen: Vec<Seen>,
    /// Indices into `seen`, or [`Self::NOTHING`].
    pub samples: Vec<u32>,
    /// The parent's surface at each sample.
    heights: Vec<f32>,
    /// How far what is seen lies from that surface; 0 off the chart.
    distances: Vec<f32>,
    /// For each finer triangle's slot, the number of the last chart that tried it.
    tried: Vec<u32>,
    charts: u32,
}

pub fn in_samples(corners: [Spot; 3]) -> [Spot; 3] {
    corners.map(|spot| spot.map(|texels| texels * SAMPLES as f32))
}

impl<'a> Sight<'a> {
    pub const NOTHING: u32 = u32::MAX;

    pub fn new(finer: &'a Finer<'a>) -> Self {
        let tried = vec![0; finer.bvh.sorted().triangles.len()];
        let (seen, samples, heights, distances) = Default::default();
        Self { finer, size: [0; 2], sample_size: 0.0, seen, samples, heights, distances, tried, charts: 0 }
    }

    /// Visits the samples that belong to one of the chart's triangles.
    pub fn on_triangle(&self, corners: [Spot; 3], visit: impl FnMut(usize, std::ops::Range<usize>)) {
        spans(in_samples(corners), OVERHANG, self.size, visit);
    }

    pub fn look(&mut self, surface: &Surface, chart: &Chart, projection: &Projection) {
        self.size = chart.size().map(|texels| texels * SAMPLES);
        let texel_size = 1.0 / length(projection.axes[2]);
        self.sample_size = texel_size / SAMPLES as f64;
        self.charts += 1;
        self.seen.clear();
        let count = self.size[0] * self.size[1];
        self.heights.resize(count.max(self.heights.len()), 0.0);
        reset(&mut self.samples, count, Self::NOTHING);
        reset(&mut self.distances, count, 0.0);

        let mut near = Vec::new();
        for (&triangle, &spots) in chart.triangles.iter().zip(&chart.corners) {
            let corners = surface.corners(triangle);
            let [low, high] = bounds(spots);
            let reach = REACH + REACH_PER_SIZE * (high[0] - low[0]).max(high[1] - low[1]);
            self.lay(in_samples(spots), corners.map(|corner| projection.apply(corner)[2]), reach);
            let mut region = Aabb::around(corners);
            for axis in 0..3 {
                let slack = (f64::from(reach) * projection.axes[2][axis].abs() * texel_size + 0.5) * texel_size;
                (region.min[axis], region.max[axis]) = (region.min[axis] - slack, region.max[axis] + slack);
            }
            self.finer.bvh.runs_in(&region, |run| {
                near.extend(
                    run.filter(|&slot| std::mem::replace(&mut self.tried[slot as usize], self.charts) != self.charts),
                );
            });
        }
        near.into_iter().for_each(|slot| self.draw(slot, projection));
        self.find_missed(projection);
    }

    fn lay(&mut self, spots: [Spot; 3], heights: [f32; 3], reach: f32) {
        let ramp = Ramp::over(spots)(heights);
        let [[lowest, _], [highest, _]] = bounds(heights.map(|height| [height; 2]));
        spans(spots, OVERHANG, self.size, |y, xs| {
            let start = y * self.size[0];
            for (height, x) in self.heights[start..][xs.clone()].iter_mut().zip(xs.start as i32..) {
                *height = ramp.at([x as f32 + 0.5, y as f32 + 0.5]).clamp(lowest, highest);
            }
            self.distances[start..][xs].fill(reach);
        });
    }

    #[inline]
    fn draw(&mut self, slot: u32, projection: &Projection) {
        // Counted as this many texels farther, so that a thin wall shows the side that faces the viewer.
        const FACING_AWAY: f32 = 2.5;
        // What stands out from the surface hides what is below it, so it counts as nearer.
        let above = super::super::knob("ABOVE", 0.5);
        let places = self.finer.bvh.corners(slot).map(|corner| projection.apply(corner));
        let spots @ [a, b, c] = in_samples(places.map(|[x, y, _]| [x, y]));
        let faces_away = (b[0] - a[0]) * (c[1] - a[1]) > (b[1] - a[1]) * (c[0] - a[0]);
        let penalty = if faces_away { FACING_AWAY } else { 0.0 };
        let (index, mut is_seen, mut ramp) = (self.seen.len() as u32, false, None);
        // The sliver of margin closes the gaps that rounding would leave between triangles.
        spans(spots, 0.01, self.size, |y, xs| {
            let ramp = ramp.get_or_insert_with(|| Ramp::over(spots)(places.map(|place| place[2])));
            let range = y * self.size[0] + xs.start..y * self.size[0] + xs.end;
            let samples = self.samples[range.clone()].iter_mut().zip(&mut self.distances[range.clone()]);
            for (((sample, nearest), height), x) in samples.zip(&self.heights[range]).zip(xs.start as i32..) {
                let rise = ramp.at([x as f32 + 0.5, y as f32 + 0.5]) - height;
                let distance = penalty + if rise > 0.0 { rise * above } else { -rise };
                let wins = distance < *nearest;
                (*sample, *nearest) = if wins { (index, distance) } else { (*sample, *nearest) };
                is_seen |= wins;
            }
        });
        if is_seen {
            self.seen.push(Seen { triangle: self.finer.bvh.original(slot), spots: Ok(spots) });
        }
    }

    /// Where the rays meet nothing, some samples take the nearest point instead. The canvas fills in between.
    fn find_missed(&mut self, projection: &Projection) {
        const SPACING: usize = 2 * SAMPLES;
        let [width, height] = self.size;
        let is_on_chart = |sight: &Self, index: usize| sight.distances[index] > 0.0;
        let mut hint = None;
        let mut take_nearest = |sight: &mut Self, index: usize| {
            let [x, y] = [index % width, index / width].map(|samples| (samples as f32 + 0.5) / SAMPLES as f32);
            let point = projection.undo([x, y, sight.heights[index]]);
            let Some(hit) = sight.finer.bvh.nearest(point, Search { hint, ..Search::default() }) else { return };
            hint = Some(hit.slot);
            let weights = closest(sight.finer.bvh.corners(hit.slot), point).weights.map(|weight| weight as f32);
            sight.samples[index] = sight.seen.len() as u32;
            sight.seen.push(Seen { triangle: hit.triangle, spots: Err(weights) });
        };
        let firsts = (0..height).step_by(SPACING).flat_map(|y| (0..width).step_by(SPACING).map(move |x| y * width + x));
        for first in firsts {
            let texel = [first, first + 1, first + width, first + width + 1];
            if texel.iter().all(|&index| self.samples[index] == Self::NOTHING && is_on_chart(self, index)) {
                take_nearest(self, first);
            }
        }
        if let Some(index) = (0..width * height).take_while(|_| self.seen.is_empty()).find(|&i| is_on_chart(self, i)) {
            take_nearest(self, index);
        }
    }
}

fn reset<T: Copy>(buffer: &mut Vec<T>, length: usize, value: T) {
    buffer.clear();
    buffer.resize(length, value);
}
