//! Mends two faults that would waste the budget: repeated triangles, and a surface in loose pieces.

use std::{array::from_fn, borrow::Cow};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::geometry::{LatticePoint, Mesh, triangle::distance_squared};

/// A whole surface has half as many vertices as triangles, and boxes have up to as many.
const LOOSE_VERTICES_PER_TRIANGLE: f64 = 1.2;
/// A vertex joins another within this share of its shortest edge, so no triangle is lost or much changed.
const STITCH: f64 = 0.125;
/// A trial takes triangles in runs of this many, since those near in order are near in space.
const TRIAL_RUN: u32 = 256;

/// A mesh with the same vertices, some of which may now be unused. Locked vertices stay in their triangles.
pub fn tidy<'a>(mesh: &'a Mesh<LatticePoint>, locked: &[bool]) -> Cow<'a, Mesh<LatticePoint>> {
    let mut mesh = Cow::Borrowed(mesh);
    if mesh.positions.len() as f64 > LOOSE_VERTICES_PER_TRIANGLE * mesh.triangles.len() as f64
        && let Some(joined) = stitches(&mesh, locked)
    {
        mesh.to_mut().triangles.as_flattened_mut().iter_mut().for_each(|vertex| *vertex = joined[*vertex as usize]);
    }
    if has_many_repeats(&mesh.triangles) {
        let mut seen = FxHashSet::default();
        let firsts = (0..).zip(&mesh.triangles).filter(|(_, triangle)| seen.insert(lowest_first(**triangle)));
        let firsts: Vec<u32> = firsts.map(|(face, _)| face).collect();
        let triangles = firsts.iter().map(|&face| mesh.triangles[face as usize]).collect();
        mesh = Cow::Owned(Mesh { positions: mesh.positions.clone(), triangles, ..mesh.select(&firsts) });
    }
    mesh
}

/// The same triangle with the same winding. A back face is not a repeat.
fn lowest_first([a, b, c]: [u32; 3]) -> [u32; 3] {
    [a, b, c].min([b, c, a]).min([c, a, b])
}

/// Looks at a few triangles of a large mesh, chosen so that repeats are chosen together.
fn has_many_repeats(triangles: &[[u32; 3]]) -> bool {
    let mask = (triangles.len() as u32 / 512).next_power_of_two() - 1;
    let is_chosen = |&&[a, b, c]: &&[u32; 3]| a.min(b).min(c) & mask == 0;
    let mut seen = FxHashSet::default();
    let repeats = triangles.iter().filter(is_chosen).filter(|triangle| !seen.insert(lowest_first(**triangle))).count();
    50 * repeats > seen.len() || seen.len() < 16
}

/// For each vertex, the one that it joins, or itself. `None` where a trial joins next to nothing, as in foliage.
fn stitches(mesh: &Mesh<LatticePoint>, locked: &[bool]) -> Option<Vec<u32>> {
    let all = 0..mesh.triangles.len() as u32;
    if all.len() > 16 * TRIAL_RUN as usize {
        let trial = mesh.select(&Vec::from_iter(all.filter(|face| (face / TRIAL_RUN).is_multiple_of(16))));
        let joined = join_near(&trial, &vec![false; trial.positions.len()]);
        if (0..).zip(&joined).filter(|&(vertex, &onto)| vertex != onto).count() < joined.len() / 100 {
            return None;
        }
    }
    Some(join_near(mesh, locked))
}

fn join_near(mesh: &Mesh<LatticePoint>, locked: &[bool]) -> Vec<u32> {
    let point = |vertex: u32| mesh.positions[vertex as usize].map(f64::from);
    let mut reaches = vec![f64::MAX; mesh.positions.len()];
    for &[a, b, c] in &mesh.triangles {
        for (from, to) in [(a, b), (b, c), (c, a)] {
            let reach = STITCH * distance_squared(point(from), point(to)).sqrt();
            [from, to].into_iter().for_each(|end| reaches[end as usize] = reaches[end as usize].min(reach));
        }
    }
    let middle = reaches.len() / 2;
    let typical = reaches.clone().select_nth_unstable_by(middle, f64::total_cmp).1.max(1.0);
    // Cells are wide, so that most searches look in one or two.
    let cell_of = |p: [f64; 3], shift: f64| p.map(|c| ((c + shift) / (8.0 * typical)).floor() as i32);
    let mut cells: FxHashMap<[i32; 3], u32> = FxHashMap::default();
    let mut next_in_cell = vec![None; reaches.len()];
    let mut joined: Vec<u32> = (0..reaches.len() as u32).collect();
    for vertex in 0..reaches.len() as u32 {
        let (place, reach) = (point(vertex), reaches[vertex as usize].min(typical));
        let (low, high) = (cell_of(place, -reach), cell_of(place, reach));
        let split = (0..3).map(|axis| usize::from(low[axis] != high[axis]) << axis).sum::<usize>();
        let near_cells =
            (0..8).filter(|bits| bits & !split == 0).map(|bits| from_fn(|i| low[i] + (bits >> i & 1) as i32));
        // The limit keeps a dense clump from taking quadratic time.
        let members =
            |cell: [i32; 3]| std::iter::successors(cells.get(&cell).copied(), |&at| next_in_cell[at as usize]).take(32);
        let is_near = |&other: &u32| distance_squared(place, point(other)) <= reach * reach;
        match near_cells.flat_map(members).find(is_near).filter(|_| !locked[vertex as usize]) {
            Some(other) => joined[vertex as usize] = other,
            None => next_in_cell[vertex as usize] = cells.insert(cell_of(place, 0.0), vertex),
        }
    }
    joined
}
