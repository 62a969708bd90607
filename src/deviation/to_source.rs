//! Proves how far what is drawn strays from the source, going down the tile tree only where it must.
//!
//! Every point of a certified node's surface is within its certificate of the source. So a drawn triangle is settled if
//! its distance to the nodes of one level, plus their certificates, is within the limit. The others are tried against
//! the next level, of which only the triangles near them are gathered. Only leaves raise the lower bound.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Surface,
    bound::{Bound, likeliest},
    overlay::{self, Estimate},
    source::{Source, around},
    walk::Walk,
};
use crate::geometry::{
    Aabb, Mesh,
    bvh::Bvh,
    triangle::{self, Triangle, point_at},
};

/// Nodes loaded at once, unless that many are near one small triangle.
const BATCH: usize = 12;
/// With this many triangles to a node, using the node's own surface costs less than gathering from it.
const MANY: usize = 512;

pub(super) fn prove(drawn: &Surface, source: &Source, bound: Bound) -> Result<Bound> {
    let mut proof = Proof { source, bound };
    let triangles = (0..drawn.triangles() as u32).map(|slot| drawn.corners(slot)).collect();
    proof.settle(triangles, &[source.root()], true)?;
    Ok(proof.bound)
}

struct Proof<'a> {
    source: &'a Source<'a>,
    bound: Bound,
}

impl Proof<'_> {
    /// Settles `triangles`, given nodes that hold the whole source between them.
    ///
    /// `is_first` marks triangles that have not been ranked yet, so that the bound may still be far too low.
    fn settle(&mut self, mut triangles: Vec<Triangle>, level: &[usize], is_first: bool) -> Result<()> {
        let (mut level, mut is_first) = (level.to_vec(), is_first);
        let mut is_fresh = true;
        while !triangles.is_empty() {
            let reach = 2.0 * self.bound.limit();
            let regions: Vec<Aabb> = triangles.iter().map(|&t| around(triangle::bounds(t), reach)).collect();
            let useful =
                if is_first && triangles.len() >= MANY { f64::INFINITY } else { self.bound.useful_certificate() };
            let near = self.near(&mut level, &regions, useful);
            if near.len() > BATCH
                && let Some(halves) = halve(&triangles, reach)
            {
                return halves.into_iter().try_for_each(|half| self.settle(half, &level, is_first));
            }
            if near.is_empty() {
                self.bound.raise(self.source.find(triangles[0][0])?);
                continue;
            }
            if is_fresh && (triangles.len() >= MANY * near.len() || useful.is_infinite()) {
                triangles = self.try_each_node(triangles, &near, &level)?;
                (is_fresh, is_first) = (false, false);
                continue;
            }
            let Some(target) = self.gather(&near, &regions)? else {
                if near.iter().all(|&node| self.source.is_leaf(node)) {
                    self.bound.raise(self.source.find(triangles[0][0])?);
                }
                self.descend(&mut level, &near);
                continue;
            };
            let estimates = overlay::estimate(triangles.len(), &|index| triangles[index], &target);
            let left = if near.iter().all(|&node| self.source.is_leaf(node)) {
                self.search(&triangles, &estimates, &target, reach)?
            } else {
                self.descend(&mut level, &near);
                is_fresh = true;
                self.vouch(&triangles, &estimates, &regions, &target, &near)?
            };
            triangles = left.into_iter().map(|index| triangles[index]).collect();
        }
        Ok(())
    }

    fn certificate(&self, node: usize) -> f64 {
        self.source[node].certificate.map_or(0.0, |certificate| certificate.to_source)
    }

    /// The nodes of `level` that meet `regions`, after opening those with no certificate within `useful`.
    fn near(&self, level: &mut Vec<usize>, regions: &[Aabb], useful: f64) -> Vec<usize> {
        let whole = regions.iter().copied().fold(Aabb::EMPTY, Aabb::union);
        let (mut pending, mut near) = (std::mem::take(level), Vec::new());
        while let Some(node) = pending.pop() {
            let bounds = &self.source[node].bounds;
            let is_open = self.source[node].certificate.is_none_or(|certificate| certificate.to_source > useful);
            // Once there are too many the triangles will be halved, and the rest can wait for that.
            let can_wait = near.len() > BATCH && regions.len() > 1;
            if can_wait || !whole.intersects(bounds) || !regions.iter().any(|region| region.intersects(bounds)) {
                level.push(node);
            } else if is_open && !self.source.is_leaf(node) {
                pending.extend(&self.source[node].children);
            } else {
                level.push(node);
                near.push(node);
            }
        }
        near
    }

    fn descend(&self, level: &mut Vec<usize>, near: &[usize]) {
        level.retain(|&node| self.source.is_leaf(node) || !near.contains(&node));
        level.extend(near.iter().flat_map(|&node| &self.source[node].children));
    }

    /// Tries each triangle against the one node that it lies deepest in, and returns those that are left.
    fn try_each_node(&mut self, triangles: Vec<Triangle>, near: &[usize], level: &[usize]) -> Result<Vec<Triangle>> {
        let mut shares = vec![Vec::new(); near.len()];
        let boxes: Vec<Aabb> = near.iter().map(|&node| self.source[node].bounds).collect();
        for (index, &triangle) in triangles.iter().enumerate() {
            shares[deepest_in(&boxes, triangle)].push(index);
        }
        let estimate = |(&node, share): (&usize, &Vec<usize>)| {
            let surface = self.source.surface(node)?;
            Ok(overlay::estimate(share.len(), &|place| triangles[share[place]], &surface))
        };
        let by_node = near.par_iter().zip(&shares).map(estimate).collect::<Result<Vec<_>>>()?;
        let mut estimates = vec![Estimate::default(); triangles.len()];
        for ((&node, share), own) in near.iter().zip(&shares).zip(by_node) {
            let certificate = (self.certificate(node) as f32).next_up();
            for (&index, estimate) in share.iter().zip(own) {
                estimates[index] = Estimate { upper: (estimate.upper + certificate).next_up(), ..estimate };
            }
        }
        let mut first = likeliest(&estimates);
        first.retain(|&index| f64::from(estimates[index].likely) > self.bound.known);
        first.sort_unstable();
        self.settle(first.iter().map(|&index| triangles[index]).collect(), level, false)?;
        first.iter().for_each(|&index| estimates[index].upper = 0.0);
        Ok(self.bound.sift(&estimates, 0.0).into_iter().map(|index| triangles[index]).collect())
    }

    /// A surface with all the triangles of `nodes` that meet `regions`, if there are any.
    fn gather(&self, nodes: &[usize], regions: &[Aabb]) -> Result<Option<Arc<Surface>>> {
        if let &[node] = nodes
            && self.source[self.source.root()].children == nodes
        {
            return self.source.surface(node).map(Some);
        }
        let select = |&node: &usize| {
            let surface = self.source.surface(node)?;
            Ok(surface.bvh().sorted().select(&surface.slots_in(regions.iter().copied())))
        };
        let mut mesh = Mesh::default();
        nodes.par_iter().map(select).collect::<Result<Vec<_>>>()?.iter().for_each(|piece| mesh.append(piece));
        crate::geometry::VertexIndex::join_vertices(&mut mesh);
        Ok((!mesh.triangles.is_empty()).then(|| Arc::new(Bvh::over(mesh.positions, &mesh.triangles).into())))
    }

    /// Settles what it can against the surfaces of certified nodes, and returns the rest.
    fn vouch(
        &mut self,
        triangles: &[Triangle],
        estimates: &[Estimate],
        regions: &[Aabb],
        target: &Surface,
        near: &[usize],
    ) -> Result<Vec<usize>> {
        // A node's surface is within the limit of its bounds, so one that is outside the region is no witness.
        let certificates: Vec<(Aabb, f64)> =
            near.iter().map(|&node| (self.source[node].bounds, self.certificate(node))).collect();
        self.bound.share(&(0..triangles.len()).collect::<Vec<_>>(), |indices, bound| {
            let mut walk = Walk::new(target);
            let mut is_beyond = |&index: &usize| {
                let nearby = certificates.iter().filter(|(bounds, _)| bounds.intersects(&regions[index]));
                let certificate = nearby.fold(0.0, |largest, &(_, certificate)| certificate.max(largest));
                let upper = walk.within(triangles[index], &estimates[index], bound.limit() - certificate);
                upper.map(|upper| bound.accept(upper + certificate)).is_none()
            };
            Ok(indices.iter().copied().filter(|index| is_beyond(index)).collect())
        })
    }

    /// Settles triangles against `target`, which has all the source within `reach` of them, raising the bound as it
    /// must. Returns those that need a longer reach.
    fn search(
        &mut self,
        triangles: &[Triangle],
        estimates: &[Estimate],
        target: &Surface,
        reach: f64,
    ) -> Result<Vec<usize>> {
        let source = self.source;
        let search = |indices: &[usize], bound: &mut Bound| {
            let (mut walk, mut left) = (Walk::new(target), Vec::new());
            'triangles: for &index in indices {
                if bound.settles(estimates[index].upper.into()) {
                    continue;
                }
                walk.start(triangles[index], estimates[index].hint);
                while let Some(found) = walk.advance(bound.known, bound.limit()) {
                    if found.distance < reach {
                        bound.raise(found);
                        continue;
                    }
                    if bound.known < reach {
                        bound.raise(source.find(found.point)?);
                    }
                    if found.distance > bound.known {
                        left.push(index);
                        continue 'triangles;
                    }
                }
                bound.accept(walk.upper());
            }
            Ok(left)
        };
        search(&likeliest(estimates), &mut self.bound)?;
        let doubtful = self.bound.sift(estimates, 0.0);
        self.bound.share(&doubtful, search)
    }
}

/// The box that a triangle's centre is nearest to being in the middle of.
fn deepest_in(boxes: &[Aabb], triangle: Triangle) -> usize {
    let centre = point_at(triangle, [1.0 / 3.0; 3]);
    let outside = |bounds: &Aabb| {
        let by_axis = (0..3).map(|axis| (bounds.min[axis] - centre[axis]).max(centre[axis] - bounds.max[axis]));
        by_axis.fold((0.0, 0.0), |(gap, depth), beyond| (gap + beyond.max(0.0), depth + beyond))
    };
    let ranked = boxes.iter().map(outside).enumerate();
    ranked.reduce(|best, next| if next.1 < best.1 { next } else { best }).map_or(0, |(index, _)| index)
}

/// Two lists that each reach fewer nodes, unless there is only one triangle, no longer than `reach`.
fn halve(triangles: &[Triangle], reach: f64) -> Option<[Vec<Triangle>; 2]> {
    let &[mut corners] = triangles else {
        let (first, second) = triangles.split_at(triangles.len() / 2);
        return Some([first.to_vec(), second.to_vec()]);
    };
    let longest = triangle::longest_side_squared(corners);
    while triangle::distance_squared(corners[0], corners[1]) < longest {
        corners.rotate_left(1);
    }
    let ([a, b, c], middle) = (corners, point_at(corners, [0.5, 0.5, 0.0]));
    (longest > reach * reach).then(|| [vec![[a, middle, c]], vec![[middle, b, c]]])
}
