//! Proves how far the source lies from what is drawn, going down the tile tree only where it must.
//!
//! Every source point under a certified node is within some triangle's margin of that triangle. So a triangle whose
//! distance to what is drawn, plus its margin, is within the limit vouches for that source. The source near the other
//! triangles stays in doubt, and is passed to the children as a list of boxes. Only leaves raise the lower bound.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Certificate, Surface,
    bound::{Bound, LIKELIEST, likeliest},
    margins::{Direction, Ledger},
    overlay::{Estimate, Overlay},
    parts::{Caps, SAME_PLACE, drop_small},
    source::{Source, around},
    surface::Found,
    walk::Walk,
};
use crate::geometry::{Aabb, triangle};

/// Nodes loaded at once.
const BATCH: usize = 8;
/// A longer list of boxes is merged down to this.
const MOST_BOXES: usize = 4096;
/// How closely the probe looks for a node's farthest point.
const PROBE_TOLERANCE: f64 = 0.1;

/// The source under a node that is still in doubt.
#[derive(Clone)]
struct Task {
    node: usize,
    /// Every point in doubt is in one of these.
    regions: Arc<[Aabb]>,
    /// Where the node's bounds meet the rest of the source.
    seams: Vec<Aabb>,
}

impl Task {
    fn root(source: &Source) -> Self {
        Self { node: source.root(), regions: Arc::new([Aabb::EVERYWHERE]), seams: Vec::new() }
    }
}

/// A node's triangles that may vouch for a task's points, or are those points.
struct Visit {
    task: Task,
    surface: Arc<Surface>,
    slots: Vec<u32>,
    /// One for each of `slots`; none for a leaf.
    margins: Vec<f32>,
    estimates: Vec<Estimate>,
}

struct Proof<'a> {
    drawn: &'a Surface,
    source: &'a Source<'a>,
    cap_by_part: bool,
    ledger: &'a Ledger,
}

/// Notes in `ledger`, by drawn slot, how far off the source that each triangle stands for may be.
pub(super) fn prove(
    drawn: &Surface,
    source: &Source,
    cap_by_part: bool,
    ledger: &Ledger,
    mut bound: Bound,
) -> Result<Bound> {
    let proof = Proof { drawn, source, cap_by_part, ledger };
    let mut tasks = vec![Task::root(source)];
    let mut is_probed = false;
    while !tasks.is_empty() {
        // Until the probe has found a distance, there is no telling which certificates are of use.
        let limit = if is_probed { bound.limit() } else { f64::INFINITY };
        let visits = proof.visit(&mut tasks, limit, &mut bound)?;
        if !is_probed {
            proof.probe(&visits, &mut bound)?;
            is_probed = true;
        }
        proof.search_leaves(&visits, &mut bound)?;
        for visit in &visits {
            if let Some(certificate) = source[visit.task.node].certificate {
                let regions = proof.vouch(visit, certificate, &mut bound)?;
                tasks.extend(proof.children(&visit.task, regions));
            }
        }
    }
    Ok(bound)
}

impl Proof<'_> {
    /// Takes a batch off `tasks`, passing through nodes that are of no use under `limit`, and estimates it.
    fn visit(&self, tasks: &mut Vec<Task>, limit: f64, bound: &mut Bound) -> Result<Vec<Visit>> {
        let mut batch = Vec::new();
        while batch.len() < BATCH
            && let Some(task) = tasks.pop()
        {
            if self.source.is_leaf(task.node) || self.can_vouch(task.node, limit)? {
                batch.push(task);
            } else {
                tasks.extend(self.children(&task, task.regions.clone()));
            }
        }
        let visit = |task: Task| {
            let (surface, mut bound) = (self.source.surface(task.node)?, *bound);
            let reach = self.source[task.node].certificate.map_or(0.0, |certificate| certificate.from_source);
            let mut slots = surface.slots_in(task.regions.iter().map(|&region| around(region, reach)));
            if self.source.is_leaf(task.node) {
                drop_small(&surface, &task.seams, &mut slots, |slot| slot, &mut bound);
            }
            let mut margins = self.source.margins(task.node, &surface, Direction::FromSource)?;
            if !margins.is_empty() {
                margins = slots.iter().map(|&slot| margins[slot as usize]).collect();
            }
            let overlay = Overlay { origin_margins: &margins, ledger: Some(self.ledger), ..Overlay::on(self.drawn) };
            let estimates = overlay.estimate(slots.len(), &|index| surface.corners(slots[index]));
            Ok((Visit { task, surface, slots, margins, estimates }, bound))
        };
        let (visits, bounds): (Vec<_>, Vec<_>) = batch.into_par_iter().map(visit).collect::<Result<_>>()?;
        bounds.iter().for_each(|own| bound.merge(own));
        Ok(visits)
    }

    fn can_vouch(&self, node: usize, limit: f64) -> Result<bool> {
        let dropped = self.source[node].certificate.filter(|certificate| certificate.drops_parts);
        let can_drop = dropped.is_none_or(|certificate| self.cap_by_part && certificate.from_source <= limit);
        Ok(can_drop && limit > 0.0 && self.source.is_useful(node, Direction::FromSource, limit)?)
    }

    fn children(&self, task: &Task, regions: Arc<[Aabb]>) -> Vec<Task> {
        let siblings = &self.source[task.node].children;
        let child = |&node: &usize| {
            let bounds = self.source[node].bounds;
            let regions: Arc<[Aabb]> = regions.iter().filter_map(|&region| overlap(region, bounds)).collect();
            let others = siblings.iter().filter(|&&other| other != node).map(|&other| self.source[other].bounds);
            let outside = others.map(|other| around(other, SAME_PLACE)).chain(task.seams.iter().copied());
            let seams = outside.filter_map(|other| overlap(other, bounds)).collect();
            (!regions.is_empty()).then_some(Task { node, regions, seams })
        };
        siblings.iter().rev().filter_map(child).collect()
    }

    /// Raises the bound from the source near the points where certified nodes are farthest from what is drawn.
    fn probe(&self, visits: &[Visit], bound: &mut Bound) -> Result<()> {
        let inner = visits.par_iter().filter(|visit| !self.source.is_leaf(visit.task.node));
        let found: Vec<(f64, Aabb)> = inner.filter_map(|visit| self.farthest_region(visit, bound.known)).collect();
        let farthest = found.iter().fold(0.0, |farthest, found| found.0.max(farthest));
        let regions =
            found.iter().filter(|found| found.0 >= (1.0 - 2.0 * PROBE_TOLERANCE) * farthest).map(|found| found.1);
        let mut tasks = self.children(&Task::root(self.source), regions.collect());
        let leaves = self.visit(&mut tasks, 0.0, bound)?;
        self.search_leaves(&leaves, bound)
    }

    /// About the largest distance from a node, and a box that holds some of the source near that point.
    fn farthest_region(&self, visit: &Visit, known: f64) -> Option<(f64, Aabb)> {
        let has_failed =
            |&index: &usize| visit.estimates[index].upper.is_infinite() && visit.estimates[index].hint().is_some();
        let (mut walk, mut known, mut region) = (Walk::new(self.drawn), known / 2.0, None);
        for index in likeliest(&visit.estimates).into_iter().chain((0..visit.slots.len()).filter(has_failed)) {
            walk.start(visit.surface.corners(visit.slots[index]), &visit.estimates[index]);
            while let Some(Found { point, distance, .. }) = walk.advance(known, known * (1.0 + PROBE_TOLERANCE)) {
                let reach = self.source[visit.task.node].certificate?.to_source;
                (known, region) = (distance, Some(around(Aabb { min: point, max: point }, reach)));
            }
        }
        region.map(|region| (known, region))
    }

    /// Settles all the triangles of the leaves among `visits`.
    fn search_leaves(&self, visits: &[Visit], bound: &mut Bound) -> Result<()> {
        let is_leaf = |visit: &Visit| self.source.is_leaf(visit.task.node);
        let leaves = || visits.iter().enumerate().filter(|(_, visit)| is_leaf(visit));
        let mut first = Vec::new();
        leaves().for_each(|(which, visit)| {
            first.extend(likeliest(&visit.estimates).into_iter().map(|index| (which, index)))
        });
        let likely = |&(which, index): &(usize, usize)| visits[which].estimates[index].likely;
        first.sort_by(|a, b| likely(b).total_cmp(&likely(a)));
        self.search(visits, &first[..first.len().min(LIKELIEST)], bound)?;
        let sift = |(which, Visit { task, surface, slots, estimates, .. }): (usize, &Visit)| {
            let mut bound = *bound;
            let mut indices = bound.sift(estimates);
            drop_small(surface, &task.seams, &mut indices, |index| slots[index], &mut bound);
            (which, indices, bound)
        };
        let mut doubtful = Vec::new();
        for (which, indices, own) in Vec::from_iter(leaves()).into_par_iter().map(sift).collect::<Vec<_>>() {
            bound.merge(&own);
            doubtful.extend(indices.into_iter().map(|index| (which, index)));
        }
        bound.share(&doubtful, |triangles, bound| self.search(visits, triangles, bound).map(|()| Vec::<()>::new()))?;
        Ok(())
    }

    /// Settles source triangles, each given by its visit and its index there, and raises the bound as it must.
    fn search(&self, visits: &[Visit], triangles: &[(usize, usize)], bound: &mut Bound) -> Result<()> {
        let (mut walk, mut caps) = (Walk::new(self.drawn), Caps::new(self.source));
        'triangles: for &(which, index) in triangles {
            let Visit { task, surface, slots, estimates, .. } = &visits[which];
            let (slot, estimate) = (slots[index], estimates[index]);
            if bound.settles(estimate.upper.into()) || caps.recalls(task.node, surface, slot, bound) {
                continue;
            }
            walk.start(surface.corners(slot), &estimate);
            while let Some(found) = walk.advance(bound.known, bound.limit()) {
                if !self.cap_by_part {
                    bound.raise(found);
                } else if caps.raise(task.node, surface, slot, found, bound)? {
                    continue 'triangles;
                }
            }
            self.accept(&walk, 0.0, bound);
        }
        Ok(())
    }

    fn accept(&self, walk: &Walk, margin: f64, bound: &mut Bound) {
        for (slot, distance) in walk.witnesses() {
            self.ledger.note(slot, distance + margin);
            bound.accept(distance + margin);
        }
    }

    /// Settles what a certified node can, and returns the regions that stay in doubt.
    fn vouch(&self, visit: &Visit, certificate: Certificate, bound: &mut Bound) -> Result<Arc<[Aabb]>> {
        // Thinned foliage leaves doubts all over, and its leaves settle them by size sooner than by distance.
        let is_thinned = certificate.drops_parts && visit.surface.is_loose();
        if is_thinned || !self.can_vouch(visit.task.node, bound.limit())? {
            return Ok(visit.task.regions.clone());
        }
        let doubtful = bound.sift(&visit.estimates);
        let mut regions = bound.share(&doubtful, |indices, bound| {
            let (mut walk, mut regions) = (Walk::new(self.drawn), Vec::new());
            for &index in indices {
                let (triangle, margin) = (visit.surface.corners(visit.slots[index]), visit.margins[index].into());
                if walk.is_within(triangle, &visit.estimates[index], bound.limit() - margin) {
                    self.accept(&walk, margin, bound);
                } else {
                    regions.push(visit.region(index));
                }
            }
            Ok(regions)
        })?;
        let reach = certificate.from_source;
        if certificate.drops_parts {
            bound.accept(reach);
            bound.drops_parts = true;
            // A part that was small within the node may go on outside it, and then its size is not known.
            for &seam in &visit.task.seams {
                regions.extend(visit.task.regions.iter().filter_map(|&region| overlap(region, around(seam, reach))));
            }
        }
        let run = regions.len().div_ceil(MOST_BOXES).max(1);
        Ok(regions.chunks(run).map(|run| run.iter().copied().fold(Aabb::EMPTY, Aabb::union)).collect())
    }
}

impl Visit {
    /// Holds the source that one triangle of a certified node stands for.
    fn region(&self, index: usize) -> Aabb {
        around(triangle::bounds(self.surface.corners(self.slots[index])), self.margins[index].into())
    }
}

fn overlap(a: Aabb, b: Aabb) -> Option<Aabb> {
    let min = std::array::from_fn(|axis| a.min[axis].max(b.min[axis]));
    a.intersects(&b).then(|| Aabb { min, max: std::array::from_fn(|axis| a.max[axis].min(b.max[axis])) })
}
