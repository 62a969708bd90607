//! One pass over the vertices, which makes every collapse within a limit that no earlier one in the pass disturbed.
//!
//! Vertices are divided into runs by number. Threads take a run each and leave the vertices whose triangles reach
//! outside it, which follow on one thread. The result depends on the runs, never on the threads.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    collapse::{Collapse, Collapser},
    draft::{Cell, Draft},
    patch::Patch,
    polish::Polisher,
};
use crate::geometry::bvh::Bvh;

/// The cost of a vertex that has no triangles left.
const GONE: f32 = -1.0;

/// Moving the merged vertex can divide a cost by about this much.
const POLISHABLE: f32 = 4.0;

/// What is remembered of a vertex between passes.
struct Note {
    /// What removing it last cost.
    cost: Cell<f32>,
    /// The pass in which it was last rated, polished, and in which its triangles last changed.
    rated: Cell<u32>,
    polished: Cell<u32>,
    changed: Cell<u32>,
}

struct Run {
    region: Range<u32>,
    /// The vertices in it that are still in use.
    vertices: Vec<u32>,
}

pub struct Sweeper<'a> {
    draft: &'a Draft<'a>,
    notes: Vec<Note>,
    runs: Vec<Run>,
    pass: u32,
    /// The input's surface, once vertices may move.
    input: Option<&'a Bvh>,
}

/// One thread's tools.
struct Worker<'a> {
    collapser: Collapser<'a>,
    polisher: Option<Polisher<'a>>,
}

impl<'a> Sweeper<'a> {
    pub fn new(draft: &'a Draft<'a>, runs: usize) -> Self {
        let count = draft.input.positions.len();
        let note =
            |_| Note { cost: Cell::new(0.0), rated: Cell::new(0), polished: Cell::new(0), changed: Cell::new(0) };
        let length = count.div_ceil(runs).max(1);
        let run = |start: usize| {
            let region = start as u32..(start + length).min(count) as u32;
            Run { vertices: region.clone().collect(), region }
        };
        let runs = (0..count).step_by(length).map(run).collect();
        Self { draft, notes: (0..count).map(note).collect(), runs, pass: 0, input: None }
    }

    /// From now on vertices may move, and collapses are confirmed against the whole input, in the draft's coordinates.
    pub fn start_polishing(&mut self, input: &'a Bvh) {
        if self.input.replace(input).is_some() {
            return;
        }
        self.notes.iter().filter(|note| note.cost.get() != GONE).for_each(|note| note.cost.set(0.0));
    }

    pub fn is_polishing(&self) -> bool {
        self.input.is_some()
    }

    fn worker(&self, region: Range<u32>) -> Worker<'_> {
        let polisher = self.input.map(|input| Polisher::new(self.draft, input));
        Worker { collapser: Collapser::new(self.draft, region), polisher }
    }

    /// Rates about `count` vertices afresh. Each gives a cost, and the triangles that it stands for at that cost.
    pub fn offers(&self, count: usize) -> Vec<(f32, f32)> {
        let stride = (self.runs.iter().map(|run| run.vertices.len()).sum::<usize>() / count).max(1);
        let mut worker = self.worker(0..u32::MAX);
        let mut random = fastrand::Rng::with_seed(self.pass.into());
        let chosen = self.runs.iter().flat_map(|run| run.vertices.chunks(stride));
        let offer = |among: &[u32]| {
            let vertex = among[random.u32(..among.len() as u32) as usize];
            worker.collapser.take(vertex);
            let cost = if self.draft.is_locked(vertex) {
                f32::INFINITY
            } else {
                self.rate(&mut worker, vertex, 0.0, f32::MAX).cost
            };
            if cost.is_finite() {
                self.notes[vertex as usize].cost.set(cost);
            }
            (cost, 2.0 * among.len() as f32)
        };
        chosen.map(offer).filter(|(cost, _)| cost.is_finite()).collect()
    }

    /// Rates the vertex in hand. A cost within `limit` is good enough, and one over `dear` need not be exact.
    fn rate(&self, worker: &mut Worker, vertex: u32, limit: f32, dear: f32) -> Collapse {
        let Some(polisher) = &mut worker.polisher else {
            return worker.collapser.rate(vertex, limit, dear);
        };
        let mut collapse = worker.collapser.rate(vertex, 0.0, dear * POLISHABLE);
        if collapse.cost <= dear * POLISHABLE && collapse.cost.is_finite() {
            return worker.collapser.improve(vertex, collapse, limit, polisher);
        }
        collapse.cost /= POLISHABLE;
        collapse
    }

    /// Makes collapses that cost up to `limit` until `wanted` triangles are saved, and returns how many were.
    pub fn collapse(&mut self, limit: f32, wanted: usize) -> usize {
        // A neighbour's collapse seldom makes a vertex cheaper, but polishing does.
        let recheck = if self.is_polishing() { 2.0 * limit } else { limit };
        self.sweep(wanted, |this, worker, vertex| {
            let note = &this.notes[vertex as usize];
            let (cost, changed) = (note.cost.get(), note.changed.get());
            let is_stale = changed >= note.rated.get() && (cost <= recheck || cost.is_infinite());
            if changed == this.pass || !(cost <= limit || is_stale) || this.draft.is_locked(vertex) {
                return Some(0);
            }
            if !worker.collapser.take(vertex) {
                return None;
            }
            if worker.collapser.star.ring.corners.is_empty() {
                note.cost.set(GONE);
                return Some(0);
            }
            let collapse = this.rate(worker, vertex, limit, limit);
            note.rated.set(this.pass);
            if collapse.cost > limit {
                note.cost.set(collapse.cost);
                return Some(0);
            }
            note.cost.set(GONE);
            Some(worker.collapser.apply(vertex, &collapse, |neighbour| this.mark(neighbour)))
        })
    }

    /// Spares the next polishing every vertex whose triangles, and its neighbours', look to be within `settled`.
    pub fn screen(&mut self, settled: f32) {
        self.sweep(usize::MAX, |this, Worker { collapser, polisher }, vertex| {
            if !collapser.take(vertex) {
                return None;
            }
            this.notes[vertex as usize].polished.set(this.pass);
            let star = &mut collapser.star;
            if !star.ring.corners.is_empty() {
                star.add_star_samples(this.draft, vertex, 0);
                if !polisher.as_mut()?.looks_settled(star, vertex, settled) {
                    this.mark_star(star, vertex);
                }
            }
            Some(0)
        });
    }

    /// Polishes around the vertices whose triangles have changed, where the error is over `settled`.
    pub fn polish(&mut self, settled: f32, limit: f32) {
        self.sweep(usize::MAX, |this, Worker { collapser, polisher }, vertex| {
            let (note, polisher) = (&this.notes[vertex as usize], polisher.as_mut()?);
            if note.changed.get() < note.polished.get() {
                return Some(0);
            }
            if !collapser.take(vertex) {
                return None;
            }
            note.polished.set(this.pass);
            if collapser.star.ring.corners.is_empty() {
                return Some(0);
            }
            let star = &mut collapser.star;
            star.add_star_samples(this.draft, vertex, 0);
            let Some(moved) = polisher.shift(star, vertex, settled, limit) else { return Some(0) };
            if moved {
                this.mark_star(star, vertex);
            }
            // Turning an edge would smear the colours on either side.
            if this.draft.tints.is_none() {
                polisher.turn(star, vertex, settled, limit).into_iter().flatten().for_each(|near| this.mark(near));
            }
            Some(0)
        });
    }

    #[inline]
    fn mark(&self, vertex: u32) {
        self.notes[vertex as usize].changed.set(self.pass);
    }

    fn mark_star(&self, star: &Patch, vertex: u32) {
        star.ring.corners.iter().flat_map(|corner| corner.rim).chain([vertex]).for_each(|near| self.mark(near));
    }

    /// Visits vertices until `wanted` triangles are saved. `visit` returns its saving, or `None` to come back later.
    fn sweep(&mut self, wanted: usize, visit: impl Fn(&Self, &mut Worker, u32) -> Option<usize> + Sync) -> usize {
        self.pass += 1;
        let walk = |region: Range<u32>, vertices: &[u32], wanted: usize| {
            let (mut worker, mut saved, mut left) = (self.worker(region), 0, Vec::new());
            for &vertex in vertices {
                if saved >= wanted {
                    break;
                }
                match visit(self, &mut worker, vertex) {
                    Some(count) => saved += count,
                    None => left.push(vertex),
                }
            }
            (saved, left)
        };
        let share = wanted / self.runs.len().max(1);
        let (mut saved, mut left) = (0, Vec::new());
        // The last few collapses go to one thread, so that the count is met and not passed.
        if self.runs.len() > 1 && share >= 16 {
            let results: Vec<_> =
                self.runs.par_iter().map(|run| walk(run.region.clone(), &run.vertices, share - 2)).collect();
            for (count, vertices) in results {
                saved += count;
                left.extend(vertices);
            }
            saved += walk(0..u32::MAX, &left, wanted.saturating_sub(saved)).0;
        } else {
            for run in &self.runs {
                saved += walk(0..u32::MAX, &run.vertices, wanted.saturating_sub(saved)).0;
            }
        }
        for run in &mut self.runs {
            run.vertices.retain(|&vertex| self.notes[vertex as usize].cost.get() != GONE);
        }
        saved
    }
}
