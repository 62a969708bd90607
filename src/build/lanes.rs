//! Runs large jobs a few at a time.
//!
//! A plain parallel iterator would let a thread that waits inside one job start another, and
//! another, each with its working set. Here at most one job per thread is ever under way.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use rayon::prelude::*;

/// Maps `items` in order. After a failure no new job starts, and the earliest failure is returned.
pub fn map<T: Sync, R: Send>(items: &[T], job: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let lane = |_| {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return results };
            results.push((index, job(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))));
        }
    };
    let lanes = (0..rayon::current_num_threads().min(items.len())).into_par_iter().with_max_len(1);
    let mut results: Vec<_> = lanes.flat_map_iter(lane).collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
