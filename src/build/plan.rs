//! Divides the bins among subtree jobs, and pairs those up to the root.
//!
//! The plan depends on the triangles and the options alone: a job's size is fixed, not fitted to
//! the machine. Each node is named by the hash of everything beneath it.

use anyhow::Result;

use super::{
    bins::{Piece, sort_into_bins},
    lanes,
    scratch::{Key, Scratch},
};
use crate::{
    geometry::Aabb,
    lod::partition::{self, Load},
};

/// Large enough that a job's border is a small part of it, small enough that an update redoes little.
const JOB_LOAD: Load = Load { triangles: 1 << 17, texels: 1 << 23 };
/// A bin too full for one job is divided this many times along each axis.
const HALVINGS: u32 = 3;

pub struct Plan {
    /// Children before their parent, so the root is last.
    pub nodes: Vec<Node>,
    /// The jobs that divided bins that were too full.
    pub rebinning: Vec<Key>,
}

pub struct Node {
    pub key: Key,
    pub parent: Option<usize>,
    pub load: Load,
    bounds: Aabb<i32>,
    pub work: Work,
}

pub enum Work {
    /// `halo` holds every other triangle that may share a vertex with `own`.
    Subtree {
        own: Vec<Piece>,
        halo: Vec<Piece>,
    },
    Join([usize; 2]),
}

impl Plan {
    /// `pieces` are in source order, in bins of 2 to the power `shift`. `settings` names all else that tiles depend on.
    pub fn new(scratch: &Scratch, pieces: &[Piece], shift: u32, tile_budget: Load, settings: Key) -> Result<Self> {
        let budget = Load {
            triangles: JOB_LOAD.triangles.max(4 * tile_budget.triangles),
            texels: JOB_LOAD.texels.max(4 * tile_budget.texels),
        };
        let mut plan = Self { nodes: Vec::new(), rebinning: Vec::new() };
        plan.divide(scratch, &pieces.iter().collect::<Vec<_>>(), shift, budget)?;
        for index in 0..plan.nodes.len() {
            let neighbours = plan.neighbours(index);
            let hashes = |pieces: &[Piece]| pieces.iter().map(|piece| piece.hash).collect::<Vec<_>>();
            plan.nodes[index].key = match &mut plan.nodes[index].work {
                Work::Subtree { own, halo } => {
                    *halo = neighbours;
                    Key::of(&("subtree", settings, hashes(own), hashes(halo)))
                }
                &mut Work::Join(children) => Key::of(&("join", children.map(|child| plan.nodes[child].key))),
            };
        }
        Ok(plan)
    }

    pub fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    fn divide(&mut self, scratch: &Scratch, pieces: &[&Piece], shift: u32, budget: Load) -> Result<usize> {
        let load = partition::load(pieces);
        let sides = match partition::split(pieces, Some(budget)) {
            _ if load.share_of(budget) <= 1.0 => None,
            Some(sides) => Some(sides),
            None if shift > 0 => {
                let finer = shift.saturating_sub(HALVINGS);
                let pieces = self.rebin(scratch, pieces, finer)?;
                return self.divide(scratch, &pieces.iter().collect::<Vec<_>>(), finer, budget);
            }
            None => partition::halve(pieces),
        };
        let work = if let Some([low, high]) = sides {
            let children = [self.divide(scratch, &low, shift, budget)?, self.divide(scratch, &high, shift, budget)?];
            let parent = Some(self.nodes.len());
            children.iter().for_each(|&child| self.nodes[child].parent = parent);
            Work::Join(children)
        } else {
            // Bin by bin, each in source order: the same order however the files were cut into batches.
            let mut own: Vec<Piece> = pieces.iter().map(|piece| **piece).collect();
            own.sort_by_key(|piece| piece.bin);
            Work::Subtree { own, halo: Vec::new() }
        };
        let bounds = pieces.iter().fold(Aabb::EMPTY, |bounds, piece| bounds.union(piece.bounds));
        self.nodes.push(Node { key: Key::of(&()), parent: None, load, bounds, work });
        Ok(self.root())
    }

    fn rebin(&mut self, scratch: &Scratch, pieces: &[&Piece], shift: u32) -> Result<Vec<Piece>> {
        let jobs: Vec<_> = pieces.iter().map(|piece| (Key::of(&("rebin", piece.hash, shift)), piece.blob)).collect();
        self.rebinning.extend(jobs.iter().map(|(key, _)| key));
        let finer = lanes::map(&jobs, |&(key, blob)| {
            scratch.run(key, |job| sort_into_bins(job, &job.read_value(blob)?, shift))
        })?;
        Ok(finer.concat())
    }

    /// The pieces of other subtree jobs whose boxes touch this one's.
    fn neighbours(&self, index: usize) -> Vec<Piece> {
        let Node { bounds, work: Work::Subtree { .. }, .. } = &self.nodes[index] else { return Vec::new() };
        let (mut found, mut pending) = (Vec::new(), vec![self.root()]);
        while let Some(other) = pending.pop() {
            match &self.nodes[other].work {
                _ if other == index || !self.nodes[other].bounds.intersects(bounds) => {}
                Work::Subtree { own, .. } => found.extend(own.iter().filter(|piece| piece.bounds.intersects(bounds))),
                Work::Join(children) => pending.extend(children),
            }
        }
        found.sort_by_key(|piece: &Piece| piece.bin);
        found
    }

    /// Subtrees that together are the whole plan, dealt to `count` workers so that each has about the same load.
    pub fn shares(&self, count: usize) -> Vec<Vec<usize>> {
        // Several to each worker, so that they can be evened out.
        let limit = self.nodes[self.root()].load.triangles / (4 * count as u64);
        let (mut tops, mut pending) = (Vec::new(), vec![self.root()]);
        while let Some(index) = pending.pop() {
            match self.nodes[index].work {
                Work::Join(children) if self.nodes[index].load.triangles > limit => pending.extend(children),
                _ => tops.push(index),
            }
        }
        tops.sort_by_key(|&index| std::cmp::Reverse(self.nodes[index].load.triangles));
        let mut shares = vec![(0, Vec::new()); count];
        for index in tops {
            let (load, share) = shares.iter_mut().min_by_key(|(load, _)| *load).expect("there is a worker");
            *load += self.nodes[index].load.triangles;
            share.push(index);
        }
        shares.into_iter().map(|(_, share)| share).collect()
    }
}
