//! An atlas being painted, and the filling of the texels that no surface shows.
//!
//! A chart's gutter takes that chart's colours alone. Free space blends its surroundings, because
//! a smooth image costs the fewest bytes.

use std::array::from_fn;

use super::{
    Pixels,
    pack::{CELL, FREE, Placement, Sheet},
};
use crate::geometry::Rgba;

pub struct Canvas<'a> {
    sheet: &'a Sheet,
    pixels: Pixels,
    painted: Vec<bool>,
}

/// A sum of texels and how many they are.
#[derive(Clone, Copy, Default)]
struct Sum([u32; 4], u32);

impl Sum {
    #[inline]
    fn add(&mut self, texel: Rgba, weight: u32) {
        *self = Self(from_fn(|channel| self.0[channel] + weight * u32::from(texel[channel])), self.1 + weight);
    }

    #[inline]
    fn mean(self) -> Option<Rgba> {
        let share = 1.0 / self.1 as f32;
        (self.1 > 0).then(|| self.0.map(|sum| (sum as i32 as f32 * share + 0.5) as u8))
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
        Self { sheet, pixels: Pixels::new(width, height), painted: vec![false; width * height] }
    }

    /// Copies the texels of a chart's own image where `shown` is set, all of which are in its cells.
    pub fn paint(&mut self, placement: &Placement, chart: &Pixels, shown: &[bool]) {
        let origin = placement.origin[1] * self.pixels.width + placement.origin[0];
        let steps = if placement.transposed { [self.pixels.width, 1] } else { [1, self.pixels.width] };
        for (y, (texels, shown)) in chart.texels.chunks(chart.width).zip(shown.chunks(chart.width)).enumerate() {
            let start = origin + y * steps[1];
            if placement.transposed {
                for (x, &texel) in texels.iter().enumerate().filter(|&(x, _)| shown[x]) {
                    (self.pixels.texels[start + x * steps[0]], self.painted[start + x * steps[0]]) = (texel, true);
                }
                continue;
            }
            let mut x = 0;
            while let Some(skipped) = memchr::memchr(1, bytemuck::cast_slice(&shown[x..])) {
                x += skipped;
                let length = memchr::memchr(0, bytemuck::cast_slice(&shown[x..])).unwrap_or(shown.len() - x);
                self.pixels.texels[start + x..][..length].copy_from_slice(&texels[x..][..length]);
                self.painted[start + x..][..length].fill(true);
                x += length;
            }
        }
    }

    pub fn finish(mut self) -> Pixels {
        let [columns, rows] = self.sheet.size;
        let cells = || (0..rows).flat_map(|y| (0..columns).map(move |x| [x, y]));
        let counts: Vec<u8> = cells().map(|cell| self.painted_in(cell)).collect();
        let is_full = |cell: usize| usize::from(counts[cell]) == CELL * CELL;
        let mut grid = Grid { size: self.sheet.size, colours: vec![None; counts.len()] };
        for (index, cell) in cells().enumerate().filter(|&(index, _)| counts[index] > 0) {
            // Deep inside a chart, one texel stands for the cell well enough.
            let is_deep = is_full(index) && grid.around(cell).iter().all(|&other| is_full(other));
            let corner = self.first_texel(cell);
            grid.colours[index] = if is_deep { Some(self.pixels.texels[corner]) } else { self.mean(corner, CELL) };
        }
        grid.spread_within(&self.sheet.owners);
        let colours = grid.blended();
        for (index, cell) in cells().enumerate().filter(|&(index, _)| !is_full(index)) {
            let owner = self.sheet.owners[index];
            let own = |other: usize| if owner == FREE || self.sheet.owners[other] == owner { other } else { index };
            self.fill_cell(cell, grid.around(cell).map(|other| colours[own(other)]), counts[index] > 0);
        }
        self.pixels
    }

    fn first_texel(&self, [x, y]: [usize; 2]) -> usize {
        (y * self.pixels.width + x) * CELL
    }

    #[inline]
    fn painted_in(&self, cell: [usize; 2]) -> u8 {
        let row = |y: usize| &self.painted[self.first_texel(cell) + y * self.pixels.width..][..CELL];
        (0..CELL).map(|y| row(y).iter().map(|&painted| u8::from(painted)).sum::<u8>()).sum()
    }

    /// The mean of the painted texels in a square.
    #[inline(always)]
    fn mean(&self, corner: usize, side: usize) -> Option<Rgba> {
        let mut sum = Sum::default();
        for start in (0..side).map(|y| corner + y * self.pixels.width) {
            for (&texel, &painted) in self.pixels.texels[start..][..side].iter().zip(&self.painted[start..][..side]) {
                sum.add(texel, painted.into());
            }
        }
        sum.mean()
    }

    /// Interpolates between the colours of the nine cells `around`, except right beside painted texels.
    fn fill_cell(&mut self, cell: [usize; 2], around: [Rgba; 9], has_paint: bool) {
        // The share, in eighths, of the cells before, at and after each texel.
        const SHARES: [[u16; 3]; CELL] = [[3, 5, 0], [1, 7, 0], [0, 7, 1], [0, 5, 3]];
        let rows: [[u16; 16]; 3] = from_fn(|row| {
            from_fn(|i| (0..3).map(|column| SHARES[i / 4][column] * u16::from(around[3 * row + column][i % 4])).sum())
        });
        let (corner, width) = (self.first_texel(cell), self.pixels.width);
        let beside: [Option<Rgba>; 4] =
            from_fn(|i| if has_paint { self.mean(corner + i / 2 * 2 * width + i % 2 * 2, 2) } else { None });
        for (y, shares) in SHARES.into_iter().enumerate() {
            let smooth: [u8; 16] =
                from_fn(|i| (((0..3).map(|row| shares[row] * rows[row][i]).sum::<u16>() + 32) / 64) as u8);
            let start = corner + y * width;
            let texels = &mut self.pixels.texels[start..][..CELL];
            if !has_paint {
                texels.copy_from_slice(smooth.as_chunks().0);
                continue;
            }
            for x in (0..CELL).filter(|x| !self.painted[start + x]) {
                texels[x] = beside[y / 2 * 2 + x / 2].unwrap_or(smooth.as_chunks().0[x]);
            }
        }
    }
}

impl Grid {
    /// The nine cells around and at `[x, y]`, row by row, clamped at the edges.
    #[inline]
    fn around(&self, [x, y]: [usize; 2]) -> [usize; 9] {
        let near = |at: usize, count: usize| [at.saturating_sub(1), at, (at + 1).min(count - 1)];
        let (columns, rows) = (near(x, self.size[0]), near(y, self.size[1]));
        from_fn(|i| rows[i / 3] * self.size[0] + columns[i % 3])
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
        let at = |x: usize, y: usize| {
            self.colours[y * width + x].unwrap_or_else(|| coarse.sample([x, y].map(|at| (at as f32 + 0.5) / 2.0)))
        };
        (0..height).flat_map(|y| (0..width).map(move |x| at(x, y))).collect()
    }
}
