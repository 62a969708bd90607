//! The source, coloured by how far each vertex is from the simplified mesh.

use std::array::from_fn;

use rayon::prelude::*;

use crate::{
    deviation::Surface,
    geometry::{Mesh, Point, Rgba, bvh::Search},
};

/// Blue at no distance, through pale yellow, to red at the largest.
const RAMP: [[f64; 3]; 5] =
    [[40.0, 70.0, 160.0], [110.0, 180.0, 215.0], [250.0, 245.0, 190.0], [245.0, 140.0, 70.0], [180.0, 20.0, 35.0]];

pub fn colour(source: &Surface, simplified: &Surface, largest: f64) -> Mesh {
    let mut mesh = source.bvh().sorted().clone();
    let colour_run = |positions: &[Point]| {
        let mut hint = None;
        let colour = |&position: &Point| {
            let hit = simplified.bvh().nearest(position, Search { hint, ..Search::default() });
            hint = hit.map(|hit| hit.slot);
            ramp(hit.map_or(1.0, |hit| hit.distance_squared.sqrt() / (largest + f64::MIN_POSITIVE)))
        };
        positions.iter().map(colour).collect::<Vec<_>>()
    };
    let colours: Vec<Rgba> = mesh.positions.par_chunks(4096).flat_map_iter(colour_run).collect();
    mesh.colours = mesh.triangles.iter().map(|vertices| vertices.map(|vertex| colours[vertex as usize])).collect();
    mesh
}

fn ramp(share: f64) -> Rgba {
    let place = share.min(1.0) * (RAMP.len() - 1) as f64;
    let step = (place as usize).min(RAMP.len() - 2);
    let [red, green, blue] = from_fn(|channel| {
        let (from, to) = (RAMP[step][channel], RAMP[step + 1][channel]);
        (from + (to - from) * (place - step as f64)).round() as u8
    });
    [red, green, blue, u8::MAX]
}
