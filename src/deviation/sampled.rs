//! The classic estimate, which proves nothing: sample one surface, find each sample's nearest vertex of the other, and
//! take the largest exact distance among the hundredth that are farthest from a vertex.

use anyhow::{Result, anyhow};
use kiddo::{ImmutableKdTree, SquaredEuclidean};
use rayon::prelude::*;

use super::{
    Surface,
    bound::Bound,
    parts::Caps,
    source::{Source, around, gap},
    statistics::{points_in, points_on, shares},
    surface::Found,
};
use crate::geometry::{Aabb, Point, VertexIndex};

const SAMPLES: usize = 200_000;
const REFINED: usize = SAMPLES / 100;
/// How closely the diameter of a large dropped part is found.
const DIAMETER_TOLERANCE: f64 = 0.05;

pub(super) fn to_source(drawn: &Surface, source: &Source) -> Result<Bound> {
    let points: Vec<Point> = points_on(drawn, &shares(SAMPLES, (1, 1.0))).into_iter().map(|(_, point)| point).collect();
    // The leaf that seems nearest goes first; its answer rules out most others.
    let homes: Vec<usize> = points.par_iter().map(|&point| likely_leaf(source, point)).collect();
    let mut distances = vec![f64::INFINITY; points.len()];
    ask_leaves(source, &points, homes.iter().copied().zip(0..).collect(), &mut distances)?;
    let mut others = Vec::new();
    for (index, &point) in points.iter().enumerate() {
        let region = around(Aabb { min: point, max: point }, distances[index]);
        source.leaves_in(&region, &mut |leaf| others.extend((leaf != homes[index]).then_some((leaf, index))));
    }
    ask_leaves(source, &points, others, &mut distances)?;
    let mut bound = Bound::new(DIAMETER_TOLERANCE, 0.0, points[0]);
    let exact = farthest(&distances).into_par_iter().map(|index| source.find(points[index]));
    exact.collect::<Result<Vec<_>>>()?.into_iter().for_each(|found| bound.raise(Found { doubt: 0.0, ..found }));
    Ok(bound)
}

pub(super) fn from_source(drawn: &Surface, source: &Source, cap_by_part: bool) -> Result<Bound> {
    let samples = points_in(source, &shares(SAMPLES, (1, 1.0)))?;
    let distances = to_vertices(drawn, &samples.iter().map(|sample| sample.point).collect::<Vec<_>>())?;
    let (mut bound, mut caps) = (Bound::new(DIAMETER_TOLERANCE, 0.0, samples[0].point), Caps::new(source));
    let mut hint = 0;
    for sample in farthest(&distances).into_iter().map(|index| samples[index]) {
        let found = Found { doubt: 0.0, ..drawn.find(sample.point, bound.known, &mut hint) };
        if cap_by_part && found.distance > bound.known {
            caps.raise(sample.leaf, &*source.surface(sample.leaf)?, sample.slot, found, &mut bound)?;
        } else {
            bound.raise(found);
        }
    }
    bound.upper = bound.lower;
    Ok(bound)
}

fn likely_leaf(source: &Source, point: Point) -> usize {
    let (mut node, gap) = (source.root(), |&node: &usize| gap(&source[node].bounds, point));
    while let Some(&child) = source[node].children.iter().min_by(|a, b| gap(a).total_cmp(&gap(b))) {
        node = child;
    }
    node
}

/// For each pair of a leaf and a point's index, lowers that point's distance to that of the leaf's nearest vertex.
fn ask_leaves(source: &Source, points: &[Point], mut pairs: Vec<(usize, usize)>, distances: &mut [f64]) -> Result<()> {
    pairs.sort_unstable();
    let ask = |pairs: &[(usize, usize)]| {
        to_vertices(&*source.surface(pairs[0].0)?, &pairs.iter().map(|&(_, index)| points[index]).collect::<Vec<_>>())
    };
    let answers = pairs.par_chunk_by(|a, b| a.0 == b.0).map(ask).collect::<Result<Vec<_>>>()?;
    for (&(_, index), distance) in pairs.iter().zip(answers.into_iter().flatten()) {
        distances[index] = distances[index].min(distance);
    }
    Ok(())
}

/// Each point's distance to the nearest vertex of `surface`.
fn to_vertices(surface: &Surface, points: &[Point]) -> Result<Vec<f64>> {
    let mesh = surface.bvh().sorted();
    let mut used = mesh.select(&(0..mesh.triangles.len() as u32).collect::<Vec<_>>());
    // Repeated points make the tree very slow.
    VertexIndex::join_vertices(&mut used);
    let tree = ImmutableKdTree::<f64, 3>::new_from_slice(&used.positions)
        .map_err(|error| anyhow!("cannot index the vertices: {error}"))?;
    let nearest = |point| tree.query(point).nearest_one::<SquaredEuclidean<f64>>().execute().distance.sqrt();
    Ok(points.par_iter().with_min_len(1024).map(nearest).collect())
}

/// The indices of the largest distances, in rising order of index.
fn farthest(distances: &[f64]) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..distances.len()).collect();
    indices.select_nth_unstable_by(REFINED, |&a, &b| distances[b].total_cmp(&distances[a]).then(a.cmp(&b)));
    indices.truncate(REFINED);
    indices.sort_unstable();
    indices
}
