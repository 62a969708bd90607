//! Decides which finer triangle each sample of a chart shows.

use fearless_simd::{Simd, dispatch, f32x8, prelude::*, u32x8};

use super::Finer;
use crate::{
    geometry::{
        Aabb,
        bvh::Search,
        triangle::{closest, length, simd_level},
    },
    texture::{
        charts::{Projection, Surface},
        pack::Chart,
        raster::{Ramp, Spot, bounds, centres, spans},
    },
};

/// Along each side of a texel.
pub const SAMPLES: usize = 2;
/// In samples: enough to give one to each texel that filtering reads.
const OVERHANG: f32 = 1.5;
/// How far above and below the parent's surface to look, in texels, plus a share of its triangle's size.
const REACH: f32 = 4.0;
const REACH_PER_SIZE: f32 = 0.125;
/// Less past a chart's edge, where the surface may fall away to something of another colour.
const OVERHANG_REACH: f32 = 1.25;

const LANES: usize = 8;

/// A finer triangle that some sample shows.
pub struct Seen {
    pub triangle: u32,
    /// In samples. `Err` holds the barycentric weights of the one point that is shown.
    pub spots: Result<[Spot; 3], [f32; 3]>,
}

impl Seen {
    /// Makes the ramp across the chart of a value known at the triangle's corners.
    #[inline(always)]
    pub fn ramps(&self) -> impl Fn([f32; 3]) -> Ramp {
        let over = self.spots.map(Ramp::over);
        #[inline(always)]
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
        self.size = chart.size.map(|texels| texels * SAMPLES);
        let texel_size = 1.0 / length(projection.axes[2]);
        self.sample_size = texel_size / SAMPLES as f64;
        self.charts += 1;
        self.seen.clear();
        let count = self.size[0] * self.size[1];
        // The spare samples let the last row be read a whole vector at a time.
        self.heights.resize((count + LANES).max(self.heights.len()), 0.0);
        reset(&mut self.samples, count + LANES, Self::NOTHING);
        reset(&mut self.distances, count + LANES, 0.0);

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
        let columns = self.columns(projection);
        dispatch!(simd_level(), simd => {
            for &slot in &near {
                self.draw(simd, slot, &columns);
            }
        });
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
            self.distances[start..][xs].iter_mut().for_each(|limit| *limit = limit.max(OVERHANG_REACH));
        });
        spans(spots, 0.5, self.size, |y, xs| self.distances[y * self.size[0]..][xs].fill(reach));
    }

    /// The matrix from the hierarchy's single-precision positions to x and y in samples and height in texels.
    fn columns(&self, projection: &Projection) -> [[f32; 4]; 4] {
        let centre = projection.apply(self.finer.bvh.bounds().centre());
        let [x, y, z] = [0, 1, 2].map(|axis| projection.axes.map(|row| row[axis] as f32));
        [x, y, z, centre].map(|[x, y, height]| [x * SAMPLES as f32, y * SAMPLES as f32, height, 0.0])
    }

    /// Tests every sample in the triangle's bounding box: most are a few samples wide, so that is quickest.
    #[inline(always)]
    fn draw<S: Simd>(&mut self, simd: S, slot: u32, columns: &[[f32; 4]; 4]) {
        // Counted as this many texels farther, so that a thin wall shows the side that faces the viewer.
        const FACING_AWAY: f32 = 2.5;
        // Closes the gaps that rounding would leave between triangles.
        const LEAST_WEIGHT: f32 = -1e-3;
        let bvh = &self.finer.bvh;
        let mut places = [[0.0; 4]; 3];
        for (place, vertex) in places.iter_mut().zip(bvh.sorted().triangles[slot as usize]) {
            let [x, y, z, _] = bvh.local_positions()[vertex as usize];
            for (i, part) in place.iter_mut().enumerate() {
                *part = columns[0][i] * x + columns[1][i] * y + columns[2][i] * z + columns[3][i];
            }
        }
        let [a, b, c] = places;
        let spots = [[a[0], a[1]], [b[0], b[1]], [c[0], c[1]]];
        let [low, high] = bounds(spots);
        let (xs, ys) = (centres(low[0], high[0], self.size[0]), centres(low[1], high[1], self.size[1]));
        let twice_area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
        if xs.is_empty() | ys.is_empty() | (twice_area.abs() < 1e-3) {
            return;
        }
        let (per_area, penalty) = (1.0 / twice_area, if twice_area > 0.0 { FACING_AWAY } else { 0.0 });
        let (index, mut any_wins) = (u32x8::splat(simd, self.seen.len() as u32), 0);
        let lanes = f32x8::load_array(simd, [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5]);
        for first in xs.clone().step_by(LANES) {
            let x = lanes + first as i32 as f32;
            let (in_box, right) = (x.simd_lt(xs.end as i32 as f32), (x - a[0]) * per_area);
            for y in ys.clone() {
                let down = (y as i32 as f32 + 0.5 - a[1]) * per_area;
                let of_b = right * (c[1] - a[1]) - down * (c[0] - a[0]);
                let of_c = right * (a[1] - b[1]) + down * (b[0] - a[0]);
                let inside = in_box & of_b.min(of_c).min(-of_b - of_c + 1.0).simd_ge(LEAST_WEIGHT);
                let at = y * self.size[0] + first..y * self.size[0] + first + LANES;
                let surface = f32x8::from_slice(simd, &self.heights[at.clone()]);
                let rise = of_b * (b[2] - a[2]) + of_c * (c[2] - a[2]) + a[2] - surface;
                // What stands out from the surface hides what is below it, so it counts as nearer.
                let distance = (rise * 0.5).max(-rise) + penalty;
                let (nearest, samples) = (&mut self.distances[at.clone()], &mut self.samples[at]);
                let before = f32x8::from_slice(simd, nearest);
                let wins = inside & distance.simd_lt(before);
                wins.select(distance, before).store_slice(nearest);
                wins.select(index, u32x8::from_slice(simd, samples)).store_slice(samples);
                any_wins |= wins.to_bitmask();
            }
        }
        if any_wins != 0 {
            self.seen.push(Seen { triangle: bvh.original(slot), spots: Ok(spots) });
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
        for y in (0..height).step_by(SPACING) {
            for first in (y * width..(y + 1) * width).step_by(SPACING) {
                let texel = [first, first + 1, first + width, first + width + 1];
                if texel.iter().all(|&index| self.samples[index] == Self::NOTHING && is_on_chart(self, index)) {
                    take_nearest(self, first);
                }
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
