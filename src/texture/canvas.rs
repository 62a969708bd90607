//! An atlas being painted, and the filling of the texels that no surface shows.
//!
//! A chart's gutter takes that chart's colours alone. Free space blends its surroundings, because
//! a smooth image costs the fewest bytes.

use super::{
    Pixels,
    pack::{CELL, FREE, Placement, Sheet},
    pixels::{ONES, gather, spread},
};
use crate::geometry::Rgba;

pub struct Canvas<'a> {
    sheet: &'a Sheet,
    pixels: Pixels,
    /// 1 for each texel that a chart has set.
    painted: Vec<u8>,
}

/// A sum of at most 16 texels, each channel in 16 bits, and how many they are.
#[derive(Clone, Copy, Default)]
struct Sum(u64, u32);

impl Sum {
    #[inline(always)]
    fn add(&mut self, texel: Rgba, weight: u32) {
        *self = Self(self.0 + spread(texel) * u64::from(weight), self.1 + weight);
    }

    #[inline(always)]
    fn mean(self) -> Option<Rgba> {
        let share = ((1u32 << 16) + self.1 / 2).checked_div(self.1)?;
        let lane = |shift: u32| ((u32::from((self.0 >> shift) as u16) * share + (1 << 15)) >> 16) as u8;
        Some([lane(0), lane(32), lane(16), lane(48)])
    }
}

/// Colours on a coarser grid, where they are known.
struct Grid {
    size: [usize; 2],
    colours: Vec<Option<Rgba>>,
}

impl<'a> Canvas<'a> {
    pub fn new(sheet: &'a Sheet) -> Self {
        let [width, height] = sheet.texels();
        Self { sheet, pixels: Pixels::new(width, height), painted: vec![0; width * height] }
    }

    /// Copies the texels of a chart's own image where `shown` is 1, all of which are in its cells.
    pub fn paint(&mut self, placement: &Placement, chart: &Pixels, shown: &[u8]) {
        let origin = placement.origin[1] * self.pixels.width + placement.origin[0];
        let steps = if placement.transposed { [self.pixels.width, 1] } else { [1, self.pixels.width] };
        for (y, (texels, shown)) in chart.texels.chunks(chart.width).zip(shown.chunks(chart.width)).enumerate() {
            let start = origin + y * steps[1];
            if placement.transposed {
                for (x, &texel) in texels.iter().enumerate().filter(|&(x, _)| shown[x] == 1) {
                    (self.pixels.texels[start + x * steps[0]], self.painted[start + x * steps[0]]) = (texel, 1);
                }
                continue;
            }
            let row = self.pixels.texels[start..].iter_mut().zip(&mut self.painted[start..]);
            for ((own, painted), (&texel, &shown)) in row.zip(texels.iter().zip(shown)) {
                let keep = u32::from(shown).wrapping_sub(1);
                *own = (u32::from_ne_bytes(*own) & keep | u32::from_ne_bytes(texel) & !keep).to_ne_bytes();
                *painted |= shown;
            }
        }
    }

    pub fn finish(mut self) -> Pixels {
        let [columns, rows] = self.sheet.size;
        let mut counts = vec![0; columns * rows];
        for (y, painted) in self.painted.chunks(self.pixels.width).enumerate() {
            for (count, &four) in counts[y / CELL * columns..].iter_mut().zip(painted.as_chunks().0) {
                *count += (u32::from_ne_bytes(four).wrapping_mul(0x0101_0101) >> 24) as u8;
            }
        }
        let mut grid = Grid { size: self.sheet.size, colours: vec![None; counts.len()] };
        let mut unfinished = Vec::new();
        for (y, counts) in counts.chunks(columns).enumerate() {
            for (x, &count) in counts.iter().enumerate() {
                let corner = self.first_texel([x, y]);
                // A full cell only guides the fill beside it, for which one texel is enough.
                grid.colours[y * columns + x] = if usize::from(count) == CELL * CELL {
                    Some(self.pixels.texels[corner + self.pixels.width + 1])
                } else {
                    unfinished.push(([x, y], count > 0));
                    (count > 0).then(|| self.sum(corner, CELL).mean()).flatten()
                };
            }
        }
        grid.spread_within(&self.sheet.owners);
        let colours = grid.blended();
        for (cell, has_paint) in unfinished {
            let (others, mut around) = (grid.around(cell), [[0; 4]; 9]);
            let (index, owner) = (others[4], self.sheet.owners[others[4]]);
            for (colour, other) in around.iter_mut().zip(others) {
                *colour = colours[if (owner == FREE) | (self.sheet.owners[other] == owner) { other } else { index }];
            }
            self.fill_cell(cell, around, has_paint);
        }
        self.pixels
    }

    fn first_texel(&self, [x, y]: [usize; 2]) -> usize {
        (y * self.pixels.width + x) * CELL
    }

    /// Of the painted texels in a square. The others are still zero.
    #[inline(always)]
    fn sum(&self, corner: usize, side: usize) -> Sum {
        let (mut lanes, mut count) = (0, 0);
        for y in 0..side {
            let start = corner + y * self.pixels.width;
            for (&texel, &painted) in self.pixels.texels[start..][..side].iter().zip(&self.painted[start..][..side]) {
                (lanes, count) = (lanes + spread(texel), count + u32::from(painted));
            }
        }
        Sum(lanes, count)
    }

    /// Interpolates between the colours of the nine cells `around`, except right beside painted texels.
    #[inline]
    fn fill_cell(&mut self, cell: [usize; 2], around: [Rgba; 9], has_paint: bool) {
        // Along an axis, the cell that each texel leans toward, and by how many eighths.
        const LEANS: [(usize, u64); CELL] = [(0, 3), (0, 1), (2, 1), (2, 3)];
        let mut rows = [[0; CELL]; 3];
        for (row, around) in rows.iter_mut().zip(around.as_chunks::<3>().0) {
            for (sum, (other, share)) in row.iter_mut().zip(LEANS) {
                *sum = spread(around[1]) * (8 - share) + spread(around[other]) * share;
            }
        }
        let (corner, width) = (self.first_texel(cell), self.pixels.width);
        let mut beside = [None; 4];
        for (i, mean) in beside.iter_mut().enumerate().filter(|_| has_paint) {
            *mean = self.sum(corner + i / 2 * 2 * width + i % 2 * 2, 2).mean();
        }
        for (y, (other, share)) in LEANS.into_iter().enumerate() {
            let (texels, painted) =
                (&mut self.pixels.texels[corner + y * width..][..CELL], &self.painted[corner + y * width..][..CELL]);
            for x in 0..CELL {
                let smooth = gather((rows[1][x] * (8 - share) + rows[other][x] * share + 32 * ONES) >> 6);
                let fill = u32::from_ne_bytes(beside[y / 2 * 2 + x / 2].unwrap_or(smooth));
                texels[x] =
                    (u32::from_ne_bytes(texels[x]) | fill & u32::from(painted[x]).wrapping_sub(1)).to_ne_bytes();
            }
        }
    }
}

impl Grid {
    /// The nine cells around and at `[x, y]`, row by row, clamped at the edges.
    #[inline]
    fn around(&self, [x, y]: [usize; 2]) -> [usize; 9] {
        let near = |at: usize, count: usize| [at.saturating_sub(1), at, (at + 1).min(count - 1)];
        let ([left, _, right], rows) = (near(x, self.size[0]), near(y, self.size[1]));
        let [a, b, c] = [rows[0] * self.size[0], y * self.size[0], rows[2] * self.size[0]];
        [a + left, a + x, a + right, b + left, b + x, b + right, c + left, c + x, c + right]
    }

    /// Grows each chart's colours into the rest of its cells.
    fn spread_within(&mut self, owners: &[u32]) {
        let mut bare: Vec<usize> =
            (0..owners.len()).filter(|&i| owners[i] != FREE && self.colours[i].is_none()).collect();
        loop {
            let reached = |&cell: &usize| {
                let mut sum = Sum::default();
                for (i, other) in self.around([cell % self.size[0], cell / self.size[0]]).into_iter().enumerate() {
                    if let Some(colour) = self.colours[other].filter(|_| owners[other] == owners[cell]) {
                        sum.add(colour, 1 + i as u32 % 2);
                    }
                }
                Some((cell, sum.mean()?))
            };
            let grown: Vec<(usize, Rgba)> = bare.iter().filter_map(reached).collect();
            if grown.is_empty() {
                return;
            }
            grown.into_iter().for_each(|(cell, colour)| self.colours[cell] = Some(colour));
            bare.retain(|&cell| self.colours[cell].is_none());
        }
    }

    /// Every cell's colour, the unknown ones taken from ever coarser averages of the known.
    fn blended(&self) -> Vec<Rgba> {
        let [width, height] = self.size;
        if self.colours.len() == 1 || self.colours.iter().all(Option::is_some) {
            return self.colours.iter().map(|colour| colour.unwrap_or([128, 128, 128, 255])).collect();
        }
        let size = self.size.map(|cells| cells.div_ceil(2));
        let mut sums = vec![Sum::default(); size[0] * size[1]];
        for (y, row) in self.colours.chunks(width).enumerate() {
            for (x, colour) in row.iter().enumerate() {
                colour.inspect(|&colour| sums[y / 2 * size[0] + x / 2].add(colour, 1));
            }
        }
        let texels = Self { size, colours: sums.into_iter().map(Sum::mean).collect() }.blended();
        let coarse = Pixels { width: size[0], height: size[1], texels };
        let mut colours = Vec::with_capacity(width * height);
        for (y, row) in (0..).zip(self.colours.chunks(width)) {
            let from_coarse = |x: i32| coarse.sample([(x as f32 + 0.5) / 2.0, (y as f32 + 0.5) / 2.0]);
            colours.extend((0..).zip(row).map(|(x, colour)| colour.unwrap_or_else(|| from_coarse(x))));
        }
        colours
    }
}
