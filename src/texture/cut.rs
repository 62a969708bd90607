//! Makes every triangle small enough for one tile's atlas, without changing the surface or its look.
//!
//! An edge is halved in all the triangles that share it, so cutting opens no cracks.

use std::array::from_fn;

use rustc_hash::FxHashMap;

use super::{
    TextureOptions,
    frame::{area, footprint, places, sharpest},
};
use crate::geometry::{Mesh, Model, NO_NORMAL, Point, colour, pack_normal, unpack_normal};

/// Far beyond where an `f32` can still tell texels apart.
const UV_LIMIT: f32 = 1e6;
/// Images drawn more often than this are kept whole. Mirrored halves and a few repeats are copied.
const MOST_COPIES: f64 = 4.0;
/// The same for an image too large for a tile, where keeping it whole is the last resort.
const MOST_COPIES_OF_LARGE: f64 = 64.0;

/// Marks the materials that reuse their texels, and cuts the other materials' oversized triangles.
pub fn cut_oversized(mut model: Model, options: &TextureOptions) -> Model {
    if !model.is_textured() {
        return model;
    }
    model.mesh.uvs.resize(model.mesh.triangles.len(), [[0.0; 2]; 3]);
    for coordinate in model.mesh.uvs.as_flattened_mut().as_flattened_mut() {
        *coordinate = if coordinate.is_nan() { 0.0 } else { coordinate.clamp(-UV_LIMIT, UV_LIMIT) };
    }
    let largest = mark_reuse(&mut model, options);
    // No edge is longer than twice its triangle's footprint.
    while 2.0 * (largest + 1.0) > longest_edge(options).min(options.leaf_texels() as f64)
        && halve_oversized(&mut model, options)
    {}
    model
}

fn longest_edge(options: &TextureOptions) -> f64 {
    f64::from(options.max_size / 3)
}

/// Returns the largest footprint.
fn mark_reuse(model: &mut Model, options: &TextureOptions) -> f64 {
    let (mut drawn, mut largest) = (vec![0.0; model.materials.len()], 0.0);
    for triangle in 0..model.mesh.triangles.len() {
        let texels = places(model, triangle).map_or(0.0, footprint);
        drawn[model.mesh.material(triangle) as usize] += texels;
        largest = texels.max(largest);
    }
    for (material, drawn) in model.materials.iter_mut().zip(drawn) {
        let Some(image) = sharpest(material).map(|texture| texture.image) else { continue };
        let fits = image.width.max(image.height) <= options.max_size;
        let copies = drawn / (f64::from(image.width) * f64::from(image.height));
        material.reuses_texels |= !copies.is_finite() || copies > if fits { MOST_COPIES } else { MOST_COPIES_OF_LARGE };
    }
    largest
}

/// An edge by the positions of its ends, which neighbours share even across a UV seam.
type Edge = [[u64; 3]; 2];

fn edge(positions: &[Point], corners: [u32; 3], side: usize) -> Edge {
    let [a, b] = [side, (side + 1) % 3].map(|corner| positions[corners[corner] as usize].map(f64::to_bits));
    [a.min(b), a.max(b)]
}

/// Halves the longest edge of each oversized triangle. Returns whether there was one.
fn halve_oversized(model: &mut Model, options: &TextureOptions) -> bool {
    let most_area = options.leaf_texels() as f64 / 2.0;
    let longest_edge = longest_edge(options);
    let mut midpoints: FxHashMap<Edge, u32> = FxHashMap::default();
    let mut oversized = Vec::new();
    for triangle in 0..model.mesh.triangles.len() {
        let Some(corners) = places(model, triangle) else { continue };
        let squared = |side: usize| {
            let [x, y] = [0, 1].map(|axis| corners[side][axis] - corners[(side + 1) % 3][axis]);
            x * x + y * y
        };
        let side = (0..3).max_by(|&a, &b| squared(a).total_cmp(&squared(b))).unwrap_or(0);
        let [from, to] = [side, (side + 1) % 3].map(|corner| model.mesh.uvs[triangle][corner]);
        let can_halve = ![from, to].contains(&mean_uv(from, to));
        if can_halve && (area(corners) > most_area || squared(side) > longest_edge * longest_edge) {
            oversized.push((triangle, side));
        }
    }
    let mesh = &mut model.mesh;
    let mut first_side = vec![0; if oversized.is_empty() { 0 } else { mesh.triangles.len() }];
    for &(triangle, side) in &oversized {
        first_side[triangle] = side;
        let ends = edge(&mesh.positions, mesh.triangles[triangle], side);
        midpoints.entry(ends).or_insert_with(|| {
            let [a, b] = ends.map(|end| end.map(f64::from_bits));
            mesh.positions.push(from_fn(|axis| (a[axis] + b[axis]) / 2.0));
            mesh.positions.len() as u32 - 1
        });
    }
    for (triangle, first) in first_side.into_iter().enumerate() {
        let corners = mesh.triangles[triangle];
        let cuts = from_fn(|side| midpoints.get(&edge(&mesh.positions, corners, side)).copied());
        divide(mesh, triangle, cuts, first);
    }
    !oversized.is_empty()
}

/// Cuts the triangle at each side's vertex in `cuts`, starting the search at side `first`.
fn divide(mesh: &mut Mesh, triangle: usize, cuts: [Option<u32>; 3], first: usize) {
    let Some((side, vertex)) = (first..first + 3).find_map(|side| Some((side % 3, cuts[side % 3]?))) else { return };
    let (next, last) = ((side + 1) % 3, (side + 2) % 3);
    split(&mut mesh.triangles, triangle, side, |_, _| vertex);
    split(&mut mesh.uvs, triangle, side, mean_uv);
    split(&mut mesh.colours, triangle, side, |a, b| {
        let light = |channel: usize| colour::LINEAR[usize::from(a[channel])] + colour::LINEAR[usize::from(b[channel])];
        from_fn(|channel| if channel < 3 { colour::to_srgb(light(channel) / 2.0) } else { a[3].midpoint(b[3]) })
    });
    split(&mut mesh.normals, triangle, side, |a, b| {
        let sum = from_fn(|axis| unpack_normal(a)[axis] + unpack_normal(b)[axis]);
        if a == NO_NORMAL || b == NO_NORMAL { NO_NORMAL } else { pack_normal(sum) }
    });
    for per_triangle in [&mut mesh.materials, &mut mesh.features] {
        if let Some(&value) = per_triangle.get(triangle) {
            per_triangle.push(value);
        }
    }
    let added = mesh.triangles.len() - 1;
    let only = |kept: usize| from_fn(|side| cuts[side].filter(|_| side == kept));
    divide(mesh, triangle, only(last), 0);
    divide(mesh, added, only(next), 0);
}

/// Keeps the half at the start of `side` in place, and appends the other.
fn split<T: Copy>(corners: &mut Vec<[T; 3]>, triangle: usize, side: usize, mean: impl Fn(T, T) -> T) {
    let Some(&(mut other)) = corners.get(triangle) else { return };
    let next = (side + 1) % 3;
    other[side] = mean(other[side], other[next]);
    corners[triangle][next] = other[side];
    corners.push(other);
}

fn mean_uv(a: [f32; 2], b: [f32; 2]) -> [f32; 2] {
    [(a[0] + b[0]) / 2.0, (a[1] + b[1]) / 2.0]
}
