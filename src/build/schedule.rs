//! Runs a plan from the bottom up. Whichever thread finishes the second of two siblings joins them.

use std::sync::Mutex;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rustc_hash::FxHashMap;

use super::{
    lanes,
    plan::{Plan, Work},
    scratch::Scratch,
    subtree,
    tile::{Frontier, Tiler, needs_parent},
};

/// More would keep more half-built parents and texture pages in memory, and the root has about this many children.
const MOST_FRONTS: usize = 4;

/// Builds the subtrees of the plan under `tops`, reusing every job that has finished before.
///
/// Returns the frontier of the plan's root, if that is among them.
pub fn run(
    plan: &Plan,
    tops: &[usize],
    scratch: &Scratch,
    tiler: &Tiler,
    progress: &ProgressBar,
) -> Result<Option<Frontier>> {
    let (mut starts, mut pending) = (Vec::new(), tops.to_vec());
    while let Some(index) = pending.pop() {
        match plan.nodes[index].work {
            Work::Join([low, high]) if !scratch.is_whole(plan.nodes[index].key) => pending.extend([high, low]),
            _ => starts.push(index),
        }
    }
    // Threads start in different parts of the tree, so that each has upper tiles of its own to finish with.
    let part = starts.len().div_ceil(rayon::current_num_threads().min(MOST_FRONTS)).max(1);
    let starts: Vec<usize> = (0..part).flat_map(|turn| starts.iter().skip(turn).step_by(part)).copied().collect();
    progress.set_length(starts.iter().map(|&index| plan.nodes[index].load.triangles).sum());

    let waiting: Mutex<FxHashMap<usize, Frontier>> = Mutex::default();
    let climb = |&start: &usize| {
        let node = &plan.nodes[start];
        let mut frontier = match &node.work {
            Work::Subtree { own, halo } => scratch.run(node.key, |job| subtree::build(job, tiler, own, halo))?,
            Work::Join(_) => scratch.result(node.key).context("a finished job vanished from the work folder")?,
        };
        progress.inc(node.load.triangles);
        let mut index = start;
        while let Some(parent) = plan.nodes[index].parent.filter(|_| !tops.contains(&index)) {
            let sibling = {
                let mut waiting = waiting.lock().expect("no holder of the lock panics");
                let Some(sibling) = waiting.remove(&parent) else {
                    waiting.insert(parent, frontier);
                    return Ok(None);
                };
                sibling
            };
            let is_first = matches!(plan.nodes[parent].work, Work::Join([first, _]) if first == index);
            let (mut joined, second) = if is_first { (frontier, sibling) } else { (sibling, frontier) };
            joined.extend(second);
            if needs_parent(&joined) {
                joined = scratch.run(plan.nodes[parent].key, |job| Ok(vec![tiler.parent(job, joined)?]))?;
            }
            (index, frontier) = (parent, joined);
        }
        Ok(Some(frontier).filter(|_| index == plan.root()))
    };
    Ok(lanes::map(&starts, climb)?.into_iter().flatten().next())
}
