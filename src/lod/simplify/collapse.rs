//! Removes a vertex by merging it into a neighbour, at the cost of the largest distance that this causes.
//!
//! The cost is measured, not modelled by quadrics, so a mast or a thin plate costs its full length to lose. Triangles
//! keep their material and feature, and locked vertices and the edges between them always remain.

use std::ops::Range;

use super::{
    draft::{Corner, Draft, NONE, Position},
    fan::{EVENNESS, Fan},
    patch::{MOST_CORNERS, Patch, point_on},
    polish::Polisher,
};
use crate::geometry::triangle::{dot, sub};

/// The share of its squared lift that a collapse costs, for the errors between samples. Measured on scans and terrain.
const LIFT: f32 = 0.35;
/// One material that spreads over another shows more than a move of the surface, and costs this many times as much.
const BLEED: f32 = 5.0;
/// A later neighbour in order of lift is seldom the best.
const SMOOTH_ATTEMPTS: usize = 3;
/// Only so many of a vertex's nearest neighbours are tried; a farther one is seldom the best.
const MOST_NEIGHBOURS: usize = 6;
/// Where a triangle is measured, as the weights of its rim vertices. The first two will do in a closed star.
const PROBES: [[f32; 2]; 7] = [[0.5, 0.0], [0.3, 0.3], [0.0, 0.5], [0.2, 0.0], [0.0, 0.2], [0.8, 0.0], [0.0, 0.8]];

#[derive(Clone, Copy)]
pub struct Collapse {
    /// Squared; infinite where the vertex must stay.
    pub cost: f32,
    onto: u32,
    /// Where the merged vertex ends up.
    apex: Position,
    /// What the triangles' `stray` becomes, where that was measured.
    stray: Option<f32>,
    /// Whether the patch takes in the neighbour's triangles too.
    is_paired: bool,
}

impl Collapse {
    const IMPOSSIBLE: Self = Self { cost: f32::INFINITY, onto: NONE, apex: [0.0; 3], stray: None, is_paired: false };
}

/// One thread's means of rating and making collapses.
pub struct Collapser<'a> {
    draft: &'a Draft<'a>,
    /// The vertices that this thread may change.
    region: Range<u32>,
    /// The triangles at the vertex in hand.
    pub star: Patch,
    /// Those and a neighbour's.
    pub pair: Patch,
    /// The star as it is now.
    standing: Fan,
    neighbours: Vec<u64>,
    probes: Vec<Position>,
    landmarks: Vec<Position>,
    /// The neighbour that the star's fan was last spanned to.
    spanned: u32,
}

impl<'a> Collapser<'a> {
    pub fn new(draft: &'a Draft<'a>, region: Range<u32>) -> Self {
        let (star, pair, standing, neighbours, probes, landmarks) = Default::default();
        Self { draft, region, star, pair, standing, neighbours, probes, landmarks, spanned: NONE }
    }

    /// Takes a vertex's triangles in hand, without their samples. False if they reach outside the region.
    #[inline]
    pub fn take(&mut self, vertex: u32) -> bool {
        self.star.clear();
        self.star.ring.push_star(self.draft, vertex, NONE);
        self.region.end == u32::MAX || self.star.is_within(&self.region)
    }

    /// The cheapest collapse of the vertex in hand, or the first that costs no more than `cheap`.
    ///
    /// Where that is plainly over `dear`, only a lower bound on its cost is given.
    pub fn rate(&mut self, vertex: u32, cheap: f32, dear: f32) -> Collapse {
        let is_disc = self.star.ring.corners.len() > 2 && self.star.is_closed() && self.star.has_one_label(self.draft);
        match is_disc.then(|| self.standing.lifts(&self.star.ring)).flatten() {
            Some(lifts) => self.rate_smooth(vertex, lifts, cheap, dear),
            None => self.rate_rough(vertex, cheap),
        }
    }

    /// The common case: tries the neighbours in order of their lift, which costs little to know.
    #[inline]
    fn rate_smooth(&mut self, vertex: u32, lifts: [f32; 16], cheap: f32, dear: f32) -> Collapse {
        // The lowest four bits name the triangle.
        let mut order: [u32; 16] = std::array::from_fn(|index| lifts[index].to_bits() & !15 | index as u32);
        let mut best = Collapse::IMPOSSIBLE;
        for attempt in 0..SMOOTH_ATTEMPTS {
            let next = order.into_iter().min().unwrap_or_default();
            let (index, least) = (next as usize & 15, LIFT * f32::from_bits(next & !15));
            if least >= best.cost || best.cost <= cheap {
                break;
            }
            if attempt == 0 {
                if least > dear {
                    return Collapse { cost: least, ..best };
                }
                self.star.add_star_samples(self.draft, vertex, 0);
            }
            order[index] = f32::INFINITY.to_bits();
            let onto = self.star.ring.corners[index].rim[0];
            let cost = self.cost(onto, false, least, best.cost);
            if cost < best.cost {
                best = Collapse { cost, onto, apex: self.draft.position(onto), stray: None, is_paired: false };
            }
        }
        best
    }

    /// Creases, open edges, borders between labels, and whatever is not a manifold.
    fn rate_rough(&mut self, vertex: u32, cheap: f32) -> Collapse {
        let (draft, centre, is_closed) = (self.draft, self.draft.position(vertex), self.star.is_closed());
        // Its neighbours will go first, and make it smaller.
        if self.star.ring.corners.len() > 4 * MOST_CORNERS {
            return Collapse::IMPOSSIBLE;
        }
        // A triangle that touches no other can only be dropped whole.
        if let [only] = self.star.ring.corners[..]
            && !only.rim.iter().any(|&other| draft.has_more_triangles(other, 1))
        {
            return Collapse::IMPOSSIBLE;
        }
        self.star.add_star_samples(draft, vertex, 0);
        self.list_neighbours(vertex, is_closed);
        self.standing.span(&self.star.ring, centre, NONE);
        self.landmarks.clear();
        for corner in &self.star.ring.corners {
            let marks = &PROBES[..if is_closed { 2 } else { PROBES.len() }];
            self.landmarks.extend(marks.iter().map(|&weights| point_on(draft, centre, corner, weights)));
        }
        let mut best = Collapse::IMPOSSIBLE;
        for index in 0..self.neighbours.len().min(MOST_NEIGHBOURS) {
            let (length, onto) = (f32::from_bits((self.neighbours[index] >> 32) as u32), self.neighbours[index] as u32);
            let is_paired = self.star.ring.corners.iter().all(|corner| corner.touches(onto));
            if !self.keeps_locks(onto) || (is_paired && !self.take_pair(vertex, onto)) {
                continue;
            }
            let cost = self.cost(onto, is_paired, EVENNESS * length, best.cost);
            let fan = if is_paired { &self.pair.fan } else { &self.star.fan };
            let (apex, cost) = (draft.position(onto), fan.farthest(&self.landmarks, cost, best.cost).0);
            let orphans = self.star.orphans(draft, onto).into_iter();
            let cost = orphans.fold(cost, |cost, orphan| fan.farthest(&[draft.position(orphan)], cost, best.cost).0);
            let stray = (!is_paired && cost < best.cost).then(|| self.stray(apex, onto, is_closed, best.cost));
            let cost = cost.max(stray.unwrap_or(0.0));
            if cost < best.cost {
                best = Collapse { cost, onto, apex, stray, is_paired };
                if cost <= cheap {
                    break;
                }
            }
        }
        best
    }

    /// Spans the star or the pair to `onto`, and returns its cost or `least`. Stops at `enough`.
    #[inline(always)]
    fn cost(&mut self, onto: u32, is_paired: bool, least: f32, enough: f32) -> f32 {
        let (patch, apex) = (if is_paired { &mut self.pair } else { &mut self.star }, self.draft.position(onto));
        let penalty = patch.fan.span(&patch.ring, apex, onto);
        self.spanned = onto;
        let cost = patch.missed(penalty.max(least), enough);
        match &self.draft.tints {
            Some(tints) if cost < enough => cost.max(tints.cost(self.draft, patch, apex, onto)),
            _ => cost,
        }
    }

    /// Lowers a collapse's cost by moving the merged vertex, and confirms it against the input's surface.
    pub fn improve(&mut self, vertex: u32, collapse: Collapse, limit: f32, polisher: &mut Polisher) -> Collapse {
        let (draft, onto) = (self.draft, collapse.onto);
        if !self.take_pair(vertex, onto) {
            return if self.pair.is_within(&self.region) { collapse } else { Collapse::IMPOSSIBLE };
        }
        let can_move = !draft.is_locked(onto) && self.pair.has_one_label(draft);
        let middle = std::array::from_fn(|i| (collapse.apex[i] + draft.position(vertex)[i]) / 2.0);
        let starts = [collapse.apex, middle];
        let (apex, mut cost) =
            polisher.place(&mut self.pair, &starts[..1 + usize::from(can_move)], onto, can_move, limit);
        if let Some(tints) = &draft.tints {
            self.pair.fan.span(&self.pair.ring, apex, onto);
            cost = cost.max(tints.cost(draft, &mut self.pair, apex, onto));
        }
        let stray = collapse.stray.filter(|_| !self.star.has_one_label(draft));
        Collapse { cost: cost.max(stray.unwrap_or(0.0)), onto, apex, stray, is_paired: true }
    }

    /// Makes a collapse of the vertex in hand, tells `changed` its neighbours, and returns the triangles saved.
    pub fn apply(&mut self, vertex: u32, collapse: &Collapse, mut changed: impl FnMut(u32)) -> usize {
        let (draft, Collapse { onto, apex, .. }) = (self.draft, *collapse);
        if collapse.is_paired {
            self.take_pair(vertex, onto);
        } else if collapse.stray.is_some() {
            self.star.add_orphans(draft, onto);
        }
        let own = self.star.ring.corners.len();
        let patch = if collapse.is_paired { &mut self.pair } else { &mut self.star };
        if collapse.is_paired || self.spanned != onto {
            patch.fan.span(&patch.ring, apex, onto);
        }
        let moves = apex != draft.position(onto);
        patch.rehost(draft, if !moves && draft.is_at_home(onto) { onto } else { NONE });
        if let Some(tints) = &draft.tints {
            tints.follow(&patch.ring.corners[..own], onto);
        }
        draft.detach_all(vertex);
        let mut saved = 0;
        for corner in &patch.ring.corners[..own] {
            corner.rim.into_iter().for_each(&mut changed);
            if corner.touches(onto) {
                draft.remove(corner.face);
                saved += 1;
            } else {
                draft.attach(corner, onto);
                collapse.stray.inspect(|&stray| draft.stray(corner.face).set(stray));
            }
        }
        if moves {
            draft.set_position(onto, apex);
            patch.ring.corners[own..].iter().flat_map(|corner| corner.rim).for_each(changed);
        }
        saved
    }

    /// Lists the neighbours, nearest first, each as its squared distance's bits above its number.
    fn list_neighbours(&mut self, vertex: u32, is_closed: bool) {
        let (draft, centre) = (self.draft, self.draft.position(vertex));
        let entry = |neighbour: u32| {
            let edge = sub(draft.position(neighbour), centre);
            u64::from(dot(edge, edge).to_bits()) << 32 | u64::from(neighbour)
        };
        let corners = &self.star.ring.corners;
        self.neighbours.clear();
        self.neighbours.extend(corners.iter().map(|corner| entry(corner.rim[0])));
        if !is_closed {
            self.neighbours.extend(corners.iter().map(|corner| entry(corner.rim[1])));
        }
        self.neighbours.sort_unstable();
        self.neighbours.dedup();
    }

    /// Whether each locked vertex of a triangle that would go keeps a triangle, and with it its edge to `onto`.
    fn keeps_locks(&self, onto: u32) -> bool {
        let corners = &self.star.ring.corners;
        let survives = |vertex| corners.iter().any(|corner| corner.touches(vertex) && !corner.touches(onto));
        let mut going = corners.iter().filter(|corner| corner.touches(onto)).flat_map(|corner| corner.rim);
        going.all(|vertex| vertex == onto || !self.draft.is_locked(vertex) || survives(vertex))
    }

    /// False if the pair is too large, reaches outside the region or would leave no triangle.
    fn take_pair(&mut self, vertex: u32, onto: u32) -> bool {
        self.pair.clear();
        if self.star.ring.corners.len() > MOST_CORNERS || self.draft.has_more_triangles(onto, MOST_CORNERS) {
            return false;
        }
        self.pair.add_star(self.draft, vertex, NONE);
        self.pair.add_star(self.draft, onto, vertex);
        self.pair.add_orphans(self.draft, onto);
        self.pair.ring.corners.iter().any(|corner| !corner.touches(onto)) && self.pair.is_within(&self.region)
    }

    /// How far the new triangles would be from the input's triangles of their own label.
    ///
    /// Samples cannot see a fan that bridges a notch or invades another material. This measures the step from the
    /// present surface, and adds it to the earlier steps as independent errors add.
    fn stray(&mut self, apex: Position, onto: u32, is_closed: bool, enough: f32) -> f32 {
        let probes = &PROBES[..if is_closed { 3 } else { PROBES.len() }];
        let (draft, ring) = (self.draft, &self.star.ring);
        let earlier = ring.corners.iter().map(|corner| draft.stray(corner.face).get()).fold(0.0, f32::max);
        let mut step = 0.0;
        self.probes.clear();
        for run in ring.corners.chunk_by(|a, b| !draft.has_labels || draft.label(a.face) == draft.label(b.face)) {
            if draft.has_labels {
                self.standing.keep_only(ring, |corner| draft.label(corner.face) == draft.label(run[0].face));
            }
            let start = self.probes.len();
            for corner in run.iter().filter(|corner| !corner.touches(onto)) {
                self.probes.extend(probes.iter().map(|&weights| point_on(draft, apex, corner, weights)));
            }
            step = self.standing.farthest(&self.probes[start..], step, enough - earlier).0;
        }
        let material = |corner: &Corner| draft.label(corner.face).0;
        if earlier + step < enough && ring.corners.iter().any(|corner| material(corner) != material(&ring.corners[0])) {
            self.standing.keep_only(ring, |_| true);
            let spread = BLEED * (step.sqrt() - self.standing.farthest(&self.probes, 0.0, step).0.sqrt());
            step = step.max(spread * spread);
        }
        earlier + step
    }
}
