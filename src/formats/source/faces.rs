//! Turns polygons that index a whole file's vertices into a compact mesh.

use anyhow::Result;

use super::table::Table;
use crate::geometry::{Mesh, Point, Rgba, Uv, polygon};

/// Cutting a polygon can take time in proportion to the square of its corners.
pub const MAX_CORNERS: usize = 50_000;
pub const TOO_MANY_CORNERS: &str = "a face has more corners than the limit of 50,000; triangulate it before export";

/// Polygons of three or more corners.
#[derive(Default)]
pub struct Faces {
    /// The vertex at each corner.
    pub corners: Vec<u32>,
    /// Where each face ends in `corners`.
    pub ends: Vec<u32>,
}

/// The triangles of some faces, and the way back to what they came from.
pub struct Triangulated {
    pub mesh: Mesh,
    /// The file's index for each of the mesh's positions, rising.
    pub vertices: Vec<u32>,
    /// The face and corners of each triangle; absent where every face is one triangle.
    origins: Option<Vec<(u32, [u32; 3])>>,
}

impl Faces {
    pub fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end as usize)..end as usize))
    }

    /// Every corner must be in `positions`.
    pub fn triangulate(mut self, positions: &Table<Point>) -> Result<Triangulated> {
        let vertices = compact(&mut self.corners);
        let positions = positions.gather(&vertices)?;
        if self.corners.len() == 3 * self.ends.len() {
            let mesh = Mesh::new(positions, self.corners.as_chunks().0.to_vec());
            return Ok(Triangulated { mesh, vertices, origins: None });
        }
        let mut origins = Vec::with_capacity(self.corners.len() - 2 * self.ends.len());
        let (mut ring, mut pieces) = (Vec::new(), Vec::new());
        for (face, range) in (0..).zip(self.ranges()) {
            let first = range.start as u32;
            if range.len() == 3 {
                origins.push((face, [first, first + 1, first + 2]));
                continue;
            }
            ring.clear();
            ring.extend(self.corners[range].iter().map(|&vertex| positions[vertex as usize]));
            polygon::triangulate(&ring, &[], &mut pieces);
            origins.extend(pieces.iter().map(|piece| (face, piece.map(|corner| first + corner))));
        }
        let triangles = origins.iter().map(|(_, corners)| corners.map(|c| self.corners[c as usize])).collect();
        Ok(Triangulated { mesh: Mesh::new(positions, triangles), vertices, origins: Some(origins) })
    }
}

impl Triangulated {
    /// A value for each triangle's corners, from the corner's place in [`Faces::corners`].
    pub fn per_corner<T>(&self, value: impl Fn(usize) -> T) -> Vec<[T; 3]> {
        match &self.origins {
            None => (0..self.mesh.triangles.len()).map(|t| [0, 1, 2].map(|corner| value(3 * t + corner))).collect(),
            Some(origins) => origins.iter().map(|(_, corners)| corners.map(|c| value(c as usize))).collect(),
        }
    }

    /// A value for each triangle, from the index of its face.
    pub fn per_face<T>(&self, value: impl FnMut(usize) -> T) -> Vec<T> {
        match &self.origins {
            None => (0..self.mesh.triangles.len()).map(value).collect(),
            Some(origins) => origins.iter().map(|(face, _)| *face as usize).map(value).collect(),
        }
    }

    /// A value for each triangle's corners, from a table that runs beside the positions.
    pub fn per_vertex<T: bytemuck::Pod>(&self, table: &Table<T>) -> Result<Vec<[T; 3]>> {
        Ok(at_corners(&self.mesh.triangles, &table.gather(&self.vertices)?))
    }
}

/// Spreads values from vertices to corners. No values give none.
pub fn at_corners<T: Copy>(triangles: &[[u32; 3]], values: &[T]) -> Vec<[T; 3]> {
    if values.is_empty() {
        return Vec::new();
    }
    triangles.iter().map(|triangle| triangle.map(|vertex| values[vertex as usize])).collect()
}

/// Gives the distinct `indices` in rising order, and renumbers each to its place there.
pub fn compact(indices: &mut [u32]) -> Vec<u32> {
    let (low, high) = indices.iter().fold((u32::MAX, 0), |(low, high), &index| (low.min(index), high.max(index)));
    let span = high.saturating_sub(low) as usize + 1;
    // A table over the whole span beats sorting until it is mostly empty.
    if span > 16 * indices.len() {
        return compact_by_sorting(indices);
    }
    let mut places = vec![0u32; span];
    indices.iter().for_each(|&index| places[(index - low) as usize] = 1);
    let mut distinct = Vec::with_capacity(span.min(indices.len()));
    for (offset, place) in places.iter_mut().enumerate().filter(|(_, place)| **place == 1) {
        *place = distinct.len() as u32;
        distinct.push(low + offset as u32);
    }
    indices.iter_mut().for_each(|index| *index = places[(*index - low) as usize]);
    distinct
}

fn compact_by_sorting(indices: &mut [u32]) -> Vec<u32> {
    let mut keys: Vec<u64> = (0..).zip(&*indices).map(|(slot, &index)| u64::from(index) << 32 | slot).collect();
    keys.sort_unstable();
    let mut distinct = Vec::new();
    for run in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
        run.iter().for_each(|&key| indices[key as u32 as usize] = distinct.len() as u32);
        distinct.push((run[0] >> 32) as u32);
    }
    distinct
}

/// The triangles of a strip, without those that only join its parts.
pub fn strip_triangles<T: Copy + PartialEq>(strip: &[T]) -> impl Iterator<Item = [T; 3]> {
    let triangles = strip.windows(3).enumerate().map(|(i, w)| [w[0], w[1 + i % 2], w[2 - i % 2]]);
    triangles.filter(|[a, b, c]| a != b && b != c && c != a)
}

/// From the convention of OBJ and PLY, where (0, 0) is the image's bottom left corner.
#[inline]
pub fn flipped_uv(u: f64, v: f64) -> Uv {
    finite_uv([u, 1.0 - v])
}

#[inline]
pub fn finite_uv(uv: [f64; 2]) -> Uv {
    uv.map(|c| c as f32).map(|c| if c.is_finite() { c } else { 0.0 })
}

/// Colours of unstated range, which run either to 1 or to 255. Fractions overshoot a little, never to 2.
pub fn colours_of_either_range(colours: &[[f32; 3]]) -> impl Iterator<Item = Rgba> {
    let full = if colours.as_flattened().iter().any(|&channel| channel >= 2.0) { 255.0 } else { 1.0 };
    colours.iter().map(move |&colour| opaque_colour(colour, full))
}

#[inline]
pub fn opaque_colour(channels: [f32; 3], full: f32) -> Rgba {
    let [red, green, blue] = channels.map(|channel| (channel * (255.0 / full) + 0.5) as u8);
    [red, green, blue, 255]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_keeps_what_each_index_names() {
        let mut random = fastrand::Rng::with_seed(2);
        for range in [7..=7, 100..=140, 0..=u32::MAX] {
            let indices: Vec<u32> = (0..200).map(|_| random.u32(range.clone())).collect::<Vec<_>>().repeat(2);
            let mut renumbered = indices.clone();
            let distinct = compact(&mut renumbered);
            assert!(distinct.is_sorted_by(|a, b| a < b) && distinct.iter().all(|index| indices.contains(index)));
            assert_eq!(renumbered.iter().map(|&place| distinct[place as usize]).collect::<Vec<_>>(), indices);
        }
        assert!(compact(&mut []).is_empty());
    }
}
