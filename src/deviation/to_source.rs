//! Proves how far what is drawn strays from the source, going down the tile tree only where it must.
//!
//! Each triangle of a certified node is within its margin of the source. So a drawn triangle is settled if its distance
//! to the nodes of one level, plus their margins, is within the limit. The others are tried against the next level, of
//! which only the triangles near them are gathered. Only leaves raise the lower bound.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Surface,
    bound::{Bound, LIKELIEST, likeliest},
    margins::{Direction, Ledger},
    overlay::{Estimate, Overlay},
    source::{Source, around},
    walk::Walk,
};
use crate::geometry::{
    Aabb, Mesh, VertexIndex,
    bvh::Bvh,
    triangle::{self, Triangle, point_at},
};

/// How many nodes' worth of triangles are gathered at once, unless more are near one spot.
const BATCH: usize = 12;
/// Nodes that triangles are shared out among at once.
const WIDEST: usize = 64;
/// With this many triangles to a node, using the node's own surface costs less than gathering from it.
const MANY: usize = 512;

/// A drawn triangle, or a piece of one, and its slot.
type Item = (Triangle, u32);

/// Notes in `ledger`, by drawn slot, how far each triangle may stray.
pub(super) fn prove(drawn: &Surface, source: &Source, ledger: &Ledger, bound: Bound) -> Result<Bound> {
    let mut proof = Proof { source, ledger, bound };
    let mut level = vec![source.root()];
    let near = proof.near(&mut level, &[Aabb::EVERYWHERE], f64::INFINITY)?;
    let (count, item) = (drawn.triangles(), |slot: usize| (drawn.corners(slot as u32), slot as u32));
    let are_tried = near.len() <= WIDEST;
    let left =
        if are_tried { proof.try_each_node(count, &item, &near, &level)? } else { (0..count).map(item).collect() };
    proof.settle(left, &level, are_tried)?;
    Ok(proof.bound)
}

struct Proof<'a> {
    source: &'a Source<'a>,
    ledger: &'a Ledger,
    bound: Bound,
}

impl Proof<'_> {
    /// Settles `items`, given nodes that hold the whole source between them.
    ///
    /// `are_tried` says that they have already failed against those nodes one by one.
    fn settle(&mut self, mut items: Vec<Item>, level: &[usize], mut are_tried: bool) -> Result<()> {
        let mut level = level.to_vec();
        // Any part of the source will do for a proof, so a wide limit is not searched until a short reach has failed.
        let (mut reach, mut is_short) = (0.0, false);
        while !items.is_empty() {
            let (limit, size) = (self.bound.limit(), mean_size(&items));
            reach = f64::max(if is_short { 4.0 * reach } else { reach }, size / 2.0).clamp(limit / 256.0, 2.0 * limit);
            let regions: Vec<Aabb> = items.iter().map(|item| around(triangle::bounds(item.0), reach)).collect();
            let before = level.len();
            let near = self.near(&mut level, &regions, limit)?;
            are_tried &= level.len() == before;
            let is_worth_trying =
                items.len() >= MANY * near.len() || (items.len() > LIKELIEST && is_small(size, limit));
            if !are_tried && is_worth_trying && (1..=WIDEST).contains(&near.len()) {
                items = self.try_each_node(items.len(), &|index| items[index], &near, &level)?;
                (are_tried, is_short) = (true, false);
                continue;
            }
            if self.is_too_much(&regions, &near) && self.is_spread(&regions, reach, &near) {
                return halve(&items).into_iter().try_for_each(|half| self.settle(half, &level, are_tried));
            }
            let are_leaves = near.iter().all(|&node| self.source.is_leaf(node));
            let left = match self.gather(&near, &regions)? {
                Some((target, margins)) => {
                    let overlay = Overlay { target_margins: &margins, ..Overlay::on(&target) };
                    let estimates = overlay.estimate(items.len(), &|index| items[index].0);
                    if are_leaves {
                        self.search(
                            &items,
                            &estimates,
                            &target,
                            if self.is_whole(&near) { f64::INFINITY } else { reach },
                        )?
                    } else {
                        self.vouch(&items, &estimates, &target, &margins)?
                    }
                }
                None if are_leaves => {
                    self.bound.raise(self.source.find(items[0].0[0])?);
                    (0..items.len()).collect()
                }
                None => (0..items.len()).collect(),
            };
            items = left.into_iter().map(|index| items[index]).collect();
            level.retain(|&node| self.source.is_leaf(node) || !near.contains(&node));
            level.extend(near.iter().flat_map(|&node| &self.source[node].children));
            (are_tried, is_short) = (are_tried && are_leaves, are_leaves);
        }
        Ok(())
    }

    /// The nodes of `level` that meet `regions`, after opening those that are of no use under `limit`.
    fn near(&self, level: &mut Vec<usize>, regions: &[Aabb], limit: f64) -> Result<Vec<usize>> {
        let whole = regions.iter().copied().fold(Aabb::EMPTY, Aabb::union);
        let (mut pending, mut near) = (std::mem::take(level), Vec::new());
        while let Some(node) = pending.pop() {
            let bounds = &self.source[node].bounds;
            // With this many the triangles are about to be halved, and a finer test would be wasted.
            let is_near = whole.intersects(bounds)
                && (near.len() > WIDEST || regions.iter().any(|region| region.intersects(bounds)));
            if !is_near {
                level.push(node);
            } else if self.source.is_leaf(node) || self.source.is_useful(node, Direction::ToSource, limit)? {
                level.push(node);
                near.push(node);
            } else {
                pending.extend(&self.source[node].children);
            }
        }
        Ok(near)
    }

    /// Tries each item against the one node that it lies deepest in, and returns those that are left.
    fn try_each_node(
        &mut self,
        count: usize,
        item: &(impl Fn(usize) -> Item + Sync),
        near: &[usize],
        level: &[usize],
    ) -> Result<Vec<Item>> {
        let mut shares = vec![Vec::new(); near.len()];
        let boxes: Vec<Aabb> = near.iter().map(|&node| self.source[node].bounds).collect();
        (0..count).for_each(|index| shares[deepest_in(&boxes, item(index).0)].push(index));
        let estimate = |(&node, share): (&usize, &Vec<usize>)| {
            let (surface, target_margins) = &self.load(node)?;
            Ok(Overlay { target_margins, ..Overlay::on(surface) }.estimate(share.len(), &|place| item(share[place]).0))
        };
        let by_node = near.par_iter().zip(&shares).filter(|(_, share)| !share.is_empty()).map(estimate);
        let mut estimates = vec![Estimate::UNKNOWN; count];
        for (&index, estimate) in
            shares.iter().flatten().zip(by_node.collect::<Result<Vec<_>>>()?.into_iter().flatten())
        {
            estimates[index] = estimate;
        }
        // The likeliest go all the way down first, so that the others meet a limit near the final one.
        let mut first = likeliest(&estimates);
        first.retain(|&index| f64::from(estimates[index].likely) > self.bound.known);
        first.sort_unstable();
        self.settle(first.iter().map(|&index| item(index)).collect(), level, true)?;
        first.iter().for_each(|&index| estimates[index].upper = 0.0);
        let mut is_left = vec![false; count];
        self.sift(&estimates, |index| item(index).1).into_iter().for_each(|index| is_left[index] = true);
        // Walks fail at the node's border, unless the limit is wide. Then they spare a wide gathering.
        for (&node, share) in near.iter().zip(&shares) {
            let is_worth_a_walk =
                |&index: &usize| is_left[index] && is_small(mean_size(&[item(index)]), self.bound.limit());
            let chosen: Vec<usize> = share.iter().copied().filter(is_worth_a_walk).collect();
            if !chosen.is_empty() {
                let (items, own): (Vec<Item>, Vec<Estimate>) =
                    chosen.iter().map(|&index| (item(index), estimates[index])).unzip();
                let (surface, margins) = self.load(node)?;
                chosen.iter().for_each(|&index| is_left[index] = false);
                self.vouch(&items, &own, &surface, &margins)?
                    .into_iter()
                    .for_each(|place| is_left[chosen[place]] = true);
            }
        }
        Ok((0..count).filter(|&index| is_left[index]).map(item).collect())
    }

    /// Whether gathering these regions could take more memory than a batch of nodes.
    fn is_too_much(&self, regions: &[Aabb], near: &[usize]) -> bool {
        let asked = || regions.iter().map(|region| region.diagonal() * region.diagonal()).sum::<f64>();
        let mean_area = || near.iter().map(|&node| self.source[node].area).sum::<f64>() / near.len() as f64;
        near.len() > WIDEST || (near.len() > BATCH && asked() > BATCH as f64 * mean_area())
    }

    /// Whether dividing the items in these regions would bring them near fewer nodes.
    fn is_spread(&self, regions: &[Aabb], reach: f64, near: &[usize]) -> bool {
        let mut sizes: Vec<f64> = near.iter().map(|&node| self.source[node].bounds.longest_side()).collect();
        let median = *sizes.select_nth_unstable_by(near.len() / 2, f64::total_cmp).1;
        regions.iter().copied().fold(Aabb::EMPTY, Aabb::union).longest_side() > f64::max(6.0 * reach, median / 2.0)
    }

    /// Whether one node is all there is, so that nothing need be gathered.
    fn is_whole(&self, nodes: &[usize]) -> bool {
        nodes.len() == 1 && self.source[self.source.root()].children == nodes
    }

    /// A node's surface and margins.
    fn load(&self, node: usize) -> Result<(Arc<Surface>, Vec<f32>)> {
        let surface = self.source.surface(node)?;
        let margins = self.source.margins(node, &surface, Direction::ToSource)?;
        Ok((surface, margins))
    }

    /// Settles the estimates that are within the limit, and returns the indices of the others.
    fn sift(&mut self, estimates: &[Estimate], slot: impl Fn(usize) -> u32) -> Vec<usize> {
        let settled =
            estimates.iter().enumerate().filter(|(_, estimate)| f64::from(estimate.upper) <= self.bound.limit());
        settled.for_each(|(index, estimate)| self.ledger.note(slot(index), estimate.upper.into()));
        self.bound.sift(estimates)
    }

    /// A surface with all the triangles of `nodes` that meet `regions`, if there are any, and their margins.
    fn gather(&self, nodes: &[usize], regions: &[Aabb]) -> Result<Option<(Arc<Surface>, Vec<f32>)>> {
        if self.is_whole(nodes) {
            return self.load(nodes[0]).map(Some);
        }
        let select = |&node: &usize| {
            let (surface, margins) = self.load(node)?;
            let slots = surface.slots_in(regions.iter().copied());
            let margins: Vec<f32> =
                slots.iter().map(|&slot| margins.get(slot as usize).copied().unwrap_or(0.0)).collect();
            Ok((surface.bvh().sorted().select(&slots), margins))
        };
        let (mut mesh, mut margins) = (Mesh::default(), Vec::new());
        for (piece, own) in nodes.par_iter().map(select).collect::<Result<Vec<_>>>()? {
            mesh.append(&piece);
            margins.extend(own);
        }
        VertexIndex::join_vertices(&mut mesh);
        let bvh = Bvh::over(mesh.positions, &mesh.triangles);
        let margins: Vec<f32> = (0..margins.len() as u32).map(|slot| margins[bvh.original(slot) as usize]).collect();
        Ok((!margins.is_empty()).then(|| (Arc::new(bvh.into()), margins)))
    }

    /// Settles what it can against `target` without raising the bound, and returns the rest.
    fn vouch(
        &mut self,
        items: &[Item],
        estimates: &[Estimate],
        target: &Surface,
        margins: &[f32],
    ) -> Result<Vec<usize>> {
        let margin = |slot: u32| margins.get(slot as usize).map_or(0.0, |&margin| margin.into());
        let typical = margins.iter().map(|&margin| f64::from(margin)).sum::<f64>() / target.triangles() as f64;
        let (doubtful, ledger) = (self.sift(estimates, |index| items[index].1), self.ledger);
        self.bound.share(&doubtful, |indices, bound| {
            let mut walk = Walk::new(target);
            let mut is_settled = |index: usize| {
                // The walk knows nothing of margins, so those of the triangles that it picks are checked afterwards.
                let expected = 1.1 * estimates[index].hint().map_or(typical, margin).max(typical);
                walk.is_within(items[index].0, &estimates[index], bound.limit() - expected) && {
                    let upper = walk.witnesses().map(|(slot, distance)| distance + margin(slot)).fold(0.0, f64::max);
                    bound.settles(upper).then(|| ledger.note(items[index].1, upper)).is_some()
                }
            };
            Ok(indices.iter().copied().filter(|&index| !is_settled(index)).collect())
        })
    }

    /// Settles items against `target`, which has all the source within `reach` of them, raising the bound as it must.
    /// Returns those that need a longer reach.
    fn search(&mut self, items: &[Item], estimates: &[Estimate], target: &Surface, reach: f64) -> Result<Vec<usize>> {
        let (source, ledger) = (self.source, self.ledger);
        let search = |indices: &[usize], bound: &mut Bound| {
            let (mut walk, mut left) = (Walk::new(target), Vec::new());
            'items: for &index in indices {
                let ((triangle, slot), estimate) = (items[index], &estimates[index]);
                if bound.settles(estimate.upper.into()) {
                    ledger.note(slot, estimate.upper.into());
                    continue;
                }
                walk.start(triangle, estimate);
                while let Some(found) = walk.advance(bound.known, bound.limit()) {
                    if found.distance < reach {
                        bound.raise(found);
                    } else if bound.known < reach {
                        bound.raise(source.find(found.point)?);
                    }
                    if found.distance > bound.known {
                        left.push(index);
                        continue 'items;
                    }
                }
                bound.accept(walk.upper());
                ledger.note(slot, walk.upper());
            }
            Ok(left)
        };
        search(&likeliest(estimates), &mut self.bound)?;
        let doubtful = self.sift(estimates, |index| items[index].1);
        self.bound.share(&doubtful, search)
    }
}

/// The box that a triangle's centre is nearest to, or else deepest inside.
#[inline]
fn deepest_in(boxes: &[Aabb], triangle: Triangle) -> usize {
    let centre = point_at(triangle, [1.0 / 3.0; 3]);
    let larger = |a: f64, b: f64| if a > b { a } else { b };
    let outside = |bounds: &Aabb| {
        let beyond = |axis: usize| larger(bounds.min[axis] - centre[axis], centre[axis] - bounds.max[axis]);
        let [x, y, z] = [beyond(0), beyond(1), beyond(2)];
        // Flat ground is never deep in its box on one axis, so the others break the tie.
        larger(larger(x, y), z) + (x + y + z) / 1024.0
    };
    let ranked = boxes.iter().map(outside).enumerate();
    ranked.reduce(|best, next| if next.1 < best.1 { next } else { best }).map_or(0, |(index, _)| index)
}

fn mean_size(items: &[Item]) -> f64 {
    items.iter().map(|item| triangle::longest_side_squared(item.0).sqrt()).sum::<f64>() / items.len() as f64
}

fn is_small(size: f64, limit: f64) -> bool {
    size < 4.0 * limit
}

/// Divides a list, or a single triangle.
fn halve(items: &[Item]) -> [Vec<Item>; 2] {
    let &[(mut corners, slot)] = items else {
        let (first, second) = items.split_at(items.len() / 2);
        return [first.to_vec(), second.to_vec()];
    };
    let longest = triangle::longest_side_squared(corners);
    while triangle::distance_squared(corners[0], corners[1]) < longest {
        corners.rotate_left(1);
    }
    let ([a, b, c], middle) = (corners, point_at(corners, [0.5, 0.5, 0.0]));
    [vec![([a, middle, c], slot)], vec![([middle, b, c], slot)]]
}
