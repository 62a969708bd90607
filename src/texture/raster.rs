//! Finds the texels that a triangle covers, row by row.

use std::ops::Range;

/// A position in an atlas or a chart, in texels.
pub type Spot = [f32; 2];

/// The lowest and highest coordinates of `spots`.
#[inline(always)]
pub fn bounds(spots: impl IntoIterator<Item = Spot>) -> [Spot; 2] {
    let [mut low, mut high] = [[f32::MAX; 2], [f32::MIN; 2]];
    for [x, y] in spots {
        (low, high) = ([lesser(x, low[0]), lesser(y, low[1])], [greater(x, high[0]), greater(y, high[1])]);
    }
    [low, high]
}

// One instruction each, where `f32::min` and `f32::max` also look for NaN.
#[inline(always)]
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// The texels, among `count`, whose centres lie between `low` and `high`.
#[inline(always)]
pub fn centres(low: f32, high: f32, count: usize) -> Range<usize> {
    let index = |at: f32| lesser(greater(at + 0.5, 0.0), count as f32) as i32 as usize;
    index(low)..index(high)
}

/// Visits, within `size`, each row's texels whose centres are within `margin` of the triangle along both axes.
#[inline(always)]
pub fn spans(corners: [Spot; 3], margin: f32, size: [usize; 2], mut visit: impl FnMut(usize, Range<usize>)) {
    let [low, high] = bounds(corners);
    let (left, right) = (low[0] - margin, high[0] + margin);
    let rows = centres(low[1] - margin, high[1] + margin, size[1]);
    if rows.is_empty() || centres(left, right, size[0]).is_empty() {
        return;
    }
    let [a, b, c] = corners;
    let turn = 1f32.copysign((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]));
    // Each edge, moved outward, bounds the rows on one side: x = start + slope * (y - top).
    let (mut lefts, mut rights) = ([[left, 0.0]; 3], [[right, 0.0]; 3]);
    for (side, [from, to]) in [[a, b], [b, c], [c, a]].into_iter().enumerate() {
        let rise = to[1] - from[1];
        if rise.abs() > 1e-4 {
            let slope = (to[0] - from[0]) / rise;
            let (start, shift) = (from[0] + slope * (low[1] - from[1]), margin * (1.0 + slope.abs()));
            if rise * turn > 0.0 { rights[side] = [start + shift, slope] } else { lefts[side] = [start - shift, slope] }
        }
    }
    for y in rows {
        let down = y as i32 as f32 + 0.5 - low[1];
        let from = lefts.iter().fold(left, |x, [start, slope]| greater(start + slope * down, x));
        let to = rights.iter().fold(right, |x, [start, slope]| lesser(start + slope * down, x));
        let columns = centres(from, to, size[0]);
        if !columns.is_empty() {
            visit(y, columns);
        }
    }
}

/// One byte per texel, 0 or 1, and room for [`mark`] to write whole words.
pub fn blank_mask([width, height]: [usize; 2]) -> Vec<u8> {
    vec![0; width * height + 16]
}

/// Sets the texels that [`spans`] visits. Most spans are short, and take one word with no branch on their length.
#[inline(always)]
pub fn mark(corners: [Spot; 3], margin: f32, size: [usize; 2], mask: &mut [u8]) {
    const ONES: u128 = u128::MAX / 255;
    spans(corners, margin, size, |y, xs| {
        let row = &mut mask[y * size[0] + xs.start..];
        match row.first_chunk_mut().filter(|_| xs.len() <= 16) {
            Some(word) => *word = (u128::from_le_bytes(*word) | ONES >> (128 - 8 * xs.len())).to_le_bytes(),
            None => row[..xs.len()].fill(1),
        }
    });
}

/// A value that varies linearly over a triangle.
#[derive(Clone, Copy, Default)]
pub struct Ramp {
    origin: f32,
    slopes: [f32; 2],
}

impl Ramp {
    #[inline(always)]
    pub fn at(&self, [x, y]: Spot) -> f32 {
        self.origin + self.slopes[0] * x + self.slopes[1] * y
    }

    pub fn level(value: f32) -> Self {
        Self { origin: value, slopes: [0.0; 2] }
    }

    /// Makes the ramp through three values at `corners`. A triangle seen edge-on has their mean all over.
    #[inline(always)]
    pub fn over([a, b, c]: [Spot; 3]) -> impl Fn([f32; 3]) -> Self {
        let [[bx, by], [cx, cy]] = [b, c].map(|to| [to[0] - a[0], to[1] - a[1]]);
        let twice_area = bx * cy - by * cx;
        let per_area = 1.0 / twice_area;
        #[inline(always)]
        move |[at_a, at_b, at_c]| {
            if twice_area.abs() < 1e-3 {
                return Self::level((at_a + at_b + at_c) / 3.0);
            }
            let (to_b, to_c) = ((at_b - at_a) * per_area, (at_c - at_a) * per_area);
            let slopes = [to_b * cy - to_c * by, to_c * bx - to_b * cx];
            Self { origin: at_a - slopes[0] * a[0] - slopes[1] * a[1], slopes }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_hold_every_texel_that_filtering_reads() {
        let mut random = fastrand::Rng::with_seed(3);
        for case in 0..400 {
            let mut corners = [(); 3].map(|()| [(); 2].map(|()| 2.0 + 28.0 * random.f32()));
            if case % 4 == 0 {
                corners[2] = corners[case % 8 / 4];
            }
            let mut covered = [[false; 32]; 32];
            spans(corners, 1.0, [32; 2], |y, xs| covered[y][xs].fill(true));
            for _ in 0..200 {
                let mut cuts = [random.f32(), random.f32().round()];
                cuts.sort_by(f32::total_cmp);
                let weights = [cuts[0], cuts[1] - cuts[0], 1.0 - cuts[1]];
                let [x, y] = [0, 1].map(|axis| (0..3).map(|i| weights[i] * corners[i][axis]).sum::<f32>());
                for [dx, dy] in [[-0.49, -0.49], [-0.49, 0.49], [0.49, -0.49], [0.49, 0.49]] {
                    assert!(covered[(y + dy) as usize][(x + dx) as usize], "{corners:?} at {x}, {y}");
                }
            }
        }
    }

    #[test]
    fn with_no_margin_spans_hold_the_centres_inside() {
        let mut count = 0;
        spans([[0.0, 0.0], [20.2, 0.0], [0.0, 20.2]], 0.0, [32; 2], |_, xs| count += xs.len());
        assert_eq!(count, 20 * 21 / 2);
    }
}
