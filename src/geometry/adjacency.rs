//! Which triangle lies across each edge.
//!
//! Edges match by vertex index, in either direction. Where more than two triangles share an edge they are paired off,
//! so the relation is always mutual.

use std::hint::select_unpredictable;

/// Marks an edge with no triangle across it.
pub const OPEN: u32 = u32::MAX;

/// Unpaired edges wait in a table that fits the cache. In a coherent mesh most meet their twin there.
const TABLE_BITS: u32 = 12;
/// Triangles between two collections of the edges that were pushed out of the table.
const RUN: usize = 64;
/// No edge has this key, as no vertex has the highest index.
const VACANT: u64 = u64::MAX;

/// For each triangle, the triangle across each edge, or [`OPEN`]. Edge `i` runs from corner `i` to the next.
pub fn neighbours(triangles: &[[u32; 3]]) -> Vec<[u32; 3]> {
    let mut neighbours = vec![[OPEN; 3]; triangles.len()];
    let across = neighbours.as_flattened_mut();
    let mut waiting = vec![(VACANT, 0u32); 1 << TABLE_BITS];
    let (mut left_over, mut evicted) = (Vec::new(), [(VACANT, 0); 3 * RUN + 1]);
    for (first, run) in (0u32..).step_by(RUN).zip(triangles.chunks(RUN)) {
        let mut count = 0;
        for (triangle, &[a, b, c]) in (first..).zip(run) {
            for (side, (from, to)) in [(a, b), (b, c), (c, a)].into_iter().enumerate() {
                let (edge, key) = (3 * triangle + side as u32, u64::from(from.min(to)) << 32 | u64::from(from.max(to)));
                let slot = &mut waiting[(key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - TABLE_BITS)) as usize];
                let (held, twin) = *slot;
                // Whether an edge has come before is a coin toss, so it selects and does not branch.
                let met = held == key;
                across[select_unpredictable(met, twin, edge) as usize] = triangle;
                across[edge as usize] = select_unpredictable(met, twin / 3, OPEN);
                *slot = (select_unpredictable(met, VACANT, key), edge);
                evicted[count] = (held, twin);
                count += usize::from(!met & (held != VACANT));
            }
        }
        left_over.extend_from_slice(&evicted[..count]);
    }
    left_over.extend(waiting.into_iter().filter(|&(key, _)| key != VACANT));
    if left_over.len() > triangles.len() {
        // Most are then the edges of separate triangles, which need not be sorted to find that they have no twin.
        let uses = uses(triangles, triangles.as_flattened().iter().max().map_or(0, |&last| last as usize + 1));
        left_over.retain(|&(key, _)| uses[key as u32 as usize] > 1);
    }
    left_over.sort_unstable();
    for run in left_over.chunk_by(|a, b| a.0 == b.0) {
        for &[(_, first), (_, second)] in run.as_chunks().0 {
            across[first as usize] = second / 3;
            across[second as usize] = first / 3;
        }
    }
    neighbours
}

/// How many triangles use each of `vertices`.
pub fn uses(triangles: &[[u32; 3]], vertices: usize) -> Vec<u32> {
    let mut uses = vec![0; vertices];
    triangles.as_flattened().iter().for_each(|&vertex| uses[vertex as usize] += 1);
    uses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_pair_off_mutually_and_at_most_one_of_a_kind_stays_open() {
        let mut random = fastrand::Rng::with_seed(2);
        let triangles: Vec<[u32; 3]> =
            (0..9000).map(|_| [random.u32(0..50), random.u32(50..100), random.u32(100..150)]).collect();
        let neighbours = neighbours(&triangles);
        let mut open = std::collections::BTreeSet::new();
        for (triangle, corners) in triangles.iter().enumerate() {
            for (edge, &other) in neighbours[triangle].iter().enumerate() {
                let ends = |corners: &[u32; 3]| (corners[edge], corners[(edge + 1) % 3]);
                if other == OPEN {
                    assert!(open.insert(ends(corners)));
                } else {
                    assert_eq!(ends(&triangles[other as usize]), ends(corners));
                    assert_eq!(neighbours[other as usize][edge], triangle as u32);
                }
            }
        }
        assert!(!open.is_empty());
    }
}
