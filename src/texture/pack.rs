//! Packs charts into atlases by their outlines, on a grid of cells four texels wide.
//!
//! A chart owns every cell within [`MARGIN`] of its surface. Halving an atlas twice turns each cell
//! into one texel, and filtering that reads only the chart's own cells: colours never bleed.

use std::cmp::Reverse;

use super::raster::{Spot, blank_mask, bounds, mark};

pub const CELL: usize = 4;
pub const MARGIN: f32 = 2.0;
/// Marks a cell that no chart owns.
pub const FREE: u32 = u32::MAX;

/// A piece of surface laid flat.
pub struct Chart {
    pub triangles: Vec<u32>,
    /// For each triangle, in texels, at least [`MARGIN`] from the axes.
    pub corners: Vec<[Spot; 3]>,
    /// In texels, with the margin.
    pub size: [usize; 2],
}

impl Chart {
    pub fn new(triangles: Vec<u32>, corners: Vec<[Spot; 3]>) -> Self {
        let [_, highest] = bounds(corners.as_flattened().iter().copied());
        Self { triangles, corners, size: highest.map(|most| (most + MARGIN) as usize + 1) }
    }
}

#[derive(Clone, Copy)]
pub struct Placement {
    /// An index into the charts that were packed.
    pub chart: usize,
    /// In texels.
    pub origin: [usize; 2],
    /// The chart's x runs down the atlas.
    pub transposed: bool,
}

impl Placement {
    pub fn in_atlas(&self, [x, y]: Spot) -> Spot {
        let [x, y] = if self.transposed { [y, x] } else { [x, y] };
        [x + self.origin[0] as f32, y + self.origin[1] as f32]
    }
}

/// The layout of one atlas.
pub struct Sheet {
    /// In cells.
    pub size: [usize; 2],
    /// For each cell, a chart or [`FREE`].
    pub owners: Vec<u32>,
    pub placements: Vec<Placement>,
}

impl Sheet {
    pub fn texels(&self) -> [usize; 2] {
        self.size.map(|cells| cells * CELL)
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Run {
    row: usize,
    start: usize,
    length: u8,
}

/// The cells that a chart needs, as runs along rows, the longest first.
struct Shape {
    chart: usize,
    transposed: bool,
    size: [usize; 2],
    runs: Vec<Run>,
    cells: usize,
}

/// The chart lying flat, and if it may be transposed, upright too.
fn shapes(index: usize, chart: &Chart, may_transpose: bool) -> Vec<Shape> {
    let size = chart.size.map(|texels| texels.div_ceil(CELL));
    let mut needed = blank_mask(size);
    for corners in &chart.corners {
        let in_cells = corners.map(|spot| spot.map(|texels| texels / CELL as f32));
        mark(in_cells, 0.499 + MARGIN / CELL as f32, size, &mut needed);
    }
    let shape = |transposed: bool| {
        let ([width, height], steps) =
            if transposed { ([size[1], size[0]], [size[0], 1]) } else { (size, [1, size[0]]) };
        let mut runs: Vec<Run> = Vec::with_capacity(height);
        for row in 0..height {
            for x in (0..width).filter(|x| needed[x * steps[0] + row * steps[1]] == 1) {
                match runs.last_mut() {
                    Some(run) if run.row == row && run.start + usize::from(run.length) == x && run.length < 255 => {
                        run.length += 1
                    }
                    _ => runs.push(Run { row, start: x, length: 1 }),
                }
            }
        }
        runs.sort_by_key(|run| Reverse(run.length));
        let cells = runs.iter().map(|run| usize::from(run.length)).sum();
        Shape { chart: index, transposed, size: [width, height], runs, cells }
    };
    let tall = size[1] > size[0];
    if may_transpose { vec![shape(tall), shape(!tall)] } else { vec![shape(false)] }
}

/// A sheet of fixed width, filled from the top.
struct Board {
    width: usize,
    most_rows: usize,
    /// For each cell, how many are free from it rightward, up to 255.
    room: Vec<u8>,
    /// The most room in each row.
    widest: Vec<u8>,
    sheet: Sheet,
}

impl Board {
    fn new(width: usize, most_rows: usize) -> Self {
        let sheet = Sheet { size: [0; 2], owners: Vec::new(), placements: Vec::new() };
        Self { width, most_rows, room: Vec::new(), widest: Vec::new(), sheet }
    }

    /// The highest place from row `first` down where the shape fits and ends by row `end`.
    fn find(&mut self, shape: &Shape, first: usize, end: usize) -> Option<[usize; 2]> {
        let starts = (self.width + 1).checked_sub(shape.size[0]).filter(|&starts| starts > 0)?;
        while self.widest.len() < self.sheet.size[1] + shape.size[1] {
            self.room.extend((1..=self.width).rev().map(|cells| cells.min(255) as u8));
            self.widest.push(self.width.min(255) as u8);
        }
        let mut fits = vec![0u8; starts];
        (first.min(self.sheet.size[1])..(end + 1).saturating_sub(shape.size[1])).find_map(|y| {
            if shape.runs.iter().any(|run| self.widest[y + run.row] < run.length) {
                return None;
            }
            fits.fill(1);
            for run in &shape.runs {
                let room = &self.room[(y + run.row) * self.width + run.start..][..starts];
                let mut any = 0;
                for (fit, &room) in fits.iter_mut().zip(room) {
                    *fit &= u8::from(room >= run.length);
                    any |= *fit;
                }
                if any == 0 {
                    return None;
                }
            }
            Some([memchr::memchr(1, &fits)?, y])
        })
    }

    fn place(&mut self, shape: &Shape, [x, y]: [usize; 2]) {
        let sheet = &mut self.sheet;
        sheet.size = [sheet.size[0].max(x + shape.size[0]), sheet.size[1].max(y + shape.size[1])];
        sheet.owners.resize(self.width * sheet.size[1], FREE);
        let origin = [x * CELL, y * CELL];
        sheet.placements.push(Placement { chart: shape.chart, origin, transposed: shape.transposed });
        for run in &shape.runs {
            let (row, start) = (y + run.row, x + run.start);
            let taken = start..start + usize::from(run.length);
            sheet.owners[row * self.width..][taken.clone()].fill(shape.chart as u32);
            let room = &mut self.room[row * self.width..][..self.width];
            room[taken].fill(0);
            for (free, cells) in room[..start].iter_mut().rev().take_while(|free| **free > 0).zip(1..255) {
                *free = cells;
            }
            self.widest[row] = room.iter().copied().fold(0, u8::max);
        }
    }

    /// Places the charts in turn, each in the way that ends highest. Returns those that do not fit.
    fn fill<'a>(&mut self, charts: &[&'a [Shape]]) -> Vec<&'a [Shape]> {
        let mut left_over = Vec::new();
        // Room only shrinks, so a shape like the last one fits no higher than that did.
        let mut last: Option<(&Shape, usize)> = None;
        for &ways in charts {
            let first = last.filter(|(shape, _)| shape.runs == ways[0].runs).map_or(0, |(_, row)| row);
            let mut best: Option<(&Shape, [usize; 2])> = None;
            for shape in ways {
                let end = best.map_or(self.most_rows, |(best, [_, y])| y + best.size[1] - 1);
                best = self.find(shape, first, end).map(|at| (shape, at)).or(best);
            }
            last = Some((&ways[0], best.map_or(self.most_rows, |(_, [_, y])| y)));
            match best {
                Some((shape, at)) => self.place(shape, at),
                None => left_over.push(ways),
            }
        }
        left_over
    }

    fn into_sheet(self) -> Sheet {
        let Sheet { size, owners, placements } = self.sheet;
        let owners = owners.chunks(self.width).flat_map(|row| &row[..size[0]]).copied().collect();
        Sheet { size, owners, placements }
    }
}

/// Lays all the charts on sheets of at most `max_size` texels a side, unless one chart alone is larger.
pub fn pack(charts: &[Chart], max_size: u32, may_transpose: bool) -> Vec<Sheet> {
    let shapes: Vec<Vec<Shape>> = charts.iter().enumerate().map(|(i, chart)| shapes(i, chart, may_transpose)).collect();
    let mut waiting: Vec<&[Shape]> = shapes.iter().map(Vec::as_slice).collect();
    waiting.sort_by_key(|ways| Reverse((ways[0].size[0] * ways[0].size[1], ways[0].size[0], ways[0].cells)));
    let mut sheets = Vec::new();
    while !waiting.is_empty() {
        let most = |axis: usize| waiting.iter().map(|ways| ways[0].size[axis]).fold(0, usize::max);
        let (widest, tallest, limit) = (most(0), most(1), max_size as usize / CELL);
        let cells: usize = waiting.iter().map(|ways| ways[0].cells).sum();
        // Large charts leave gaps that depend on the width, and small ones fill any gap.
        let large = waiting.iter().take_while(|ways| ways[0].size[0] * ways[0].size[1] > cells / 32).count();
        let square = (cells + cells / 8).isqrt();
        let mut widths = match large {
            0 => vec![square],
            _ => vec![square * 3 / 4, square, square * 5 / 4, square * 3 / 2, square * 2],
        };
        widths.iter_mut().for_each(|width| *width = (*width).min(limit).max(widest));
        widths.dedup();
        let trials = widths.into_iter().map(|width| {
            let mut board = Board::new(width, limit.max(tallest));
            (board.fill(&waiting[..large]), board)
        });
        let cost = |(left_over, board): &(Vec<&[Shape]>, Board)| {
            let narrow = cells + cells / 4 > board.width * board.most_rows;
            (left_over.len(), narrow, (board.width * board.sheet.size[1]).max(cells + cells / 8))
        };
        let (mut left_over, mut board) = trials.min_by_key(cost).expect("there is a width to try");
        left_over.extend(board.fill(&waiting[large..]));
        sheets.push(board.into_sheet());
        waiting = left_over;
    }
    sheets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chart_is_placed_once_and_owns_its_margin() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut triangle = |_| {
            let reach = 1.0 + 90.0 * random.f32().powi(4);
            let corners = [(); 3].map(|()| [(); 2].map(|()| MARGIN + reach * random.f32()));
            Chart::new(vec![0], vec![corners])
        };
        let charts: Vec<Chart> = (0..600).map(&mut triangle).collect();
        let sheets = pack(&charts, 256, true);
        assert!(sheets.len() > 1 && sheets.iter().all(|sheet| sheet.texels().iter().all(|&side| side <= 256)));
        let used = sheets[0].owners.iter().filter(|&&owner| owner != FREE).count();
        assert!(used * 10 > sheets[0].owners.len() * 9, "only {used} cells are used");

        let mut placed = Vec::new();
        for (sheet, placement) in sheets.iter().flat_map(|sheet| sheet.placements.iter().map(move |p| (sheet, p))) {
            placed.push(placement.chart);
            for [x, y] in charts[placement.chart].corners[0].map(|spot| placement.in_atlas(spot)) {
                for [dx, dy] in [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]] {
                    let [column, row] =
                        [x + dx * (MARGIN - 0.01), y + dy * (MARGIN - 0.01)].map(|at| at as usize / CELL);
                    assert_eq!(sheet.owners[row * sheet.size[0] + column], placement.chart as u32);
                }
            }
        }
        placed.sort_unstable();
        assert!(placed.into_iter().eq(0..600));
    }
}
