//! An indexed triangle mesh whose attributes belong to corners, not vertices.
//!
//! Welding, splitting and merging then move attributes with their triangles, and a UV seam or a
//! crease never divides the surface.

use serde::{Deserialize, Serialize};

use super::NO_FEATURE;

pub type Point = [f64; 3];
/// A unit vector as signed 16-bit fractions.
pub type Normal = [i16; 3];
/// sRGB colour with linear alpha.
pub type Rgba = [u8; 4];
/// Texture coordinates in glTF's convention: (0, 0) is the image's top left corner.
pub type Uv = [f32; 2];

/// Marks a corner whose source gave no normal.
pub const NO_NORMAL: Normal = [0; 3];
pub const WHITE: Rgba = [255; 4];

/// Each attribute list is empty or holds one entry per triangle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "P: bytemuck::Pod")]
pub struct Mesh<P = Point> {
    #[serde(with = "super::raw")]
    pub positions: Vec<P>,
    /// Counter-clockwise seen from the front.
    #[serde(with = "super::raw")]
    pub triangles: Vec<[u32; 3]>,
    #[serde(with = "super::raw")]
    pub normals: Vec<[Normal; 3]>,
    #[serde(with = "super::raw")]
    pub colours: Vec<[Rgba; 3]>,
    #[serde(with = "super::raw")]
    pub uvs: Vec<[Uv; 3]>,
    /// Indices into [`Model::materials`](super::Model); all 0 when empty.
    #[serde(with = "super::raw")]
    pub materials: Vec<u32>,
    /// Indices into [`Model::features`](super::Model), or [`NO_FEATURE`].
    #[serde(with = "super::raw")]
    pub features: Vec<u32>,
}

impl<P: Copy + Default> Mesh<P> {
    pub fn new(positions: Vec<P>, triangles: Vec<[u32; 3]>) -> Self {
        Self { positions, triangles, ..Self::default() }
    }

    #[inline]
    pub fn corners(&self, triangle: usize) -> [P; 3] {
        let [a, b, c] = self.triangles[triangle];
        [self.positions[a as usize], self.positions[b as usize], self.positions[c as usize]]
    }

    #[inline]
    pub fn material(&self, triangle: usize) -> u32 {
        self.materials.get(triangle).copied().unwrap_or(0)
    }

    #[inline]
    pub fn feature(&self, triangle: usize) -> u32 {
        self.features.get(triangle).copied().unwrap_or(NO_FEATURE)
    }

    /// The same triangles and attributes on other positions.
    pub fn with_positions<Q>(self, positions: Vec<Q>) -> Mesh<Q> {
        let Self { triangles, normals, colours, uvs, materials, features, .. } = self;
        Mesh { positions, triangles, normals, colours, uvs, materials, features }
    }

    pub fn map_positions<Q>(self, convert: impl FnMut(P) -> Q) -> Mesh<Q> {
        let positions = self.positions.iter().copied().map(convert).collect();
        self.with_positions(positions)
    }

    /// The chosen triangles, in the order given, with their vertices in order of first use.
    pub fn select(&self, chosen: &[u32]) -> Self {
        self.select_with(chosen, &mut vec![u32::MAX; self.positions.len()])
    }

    /// One mesh per group of triangles, as [`select`](Self::select) gives it.
    pub fn split<'a>(&'a self, groups: impl IntoIterator<Item = &'a [u32]>) -> impl Iterator<Item = Self> {
        let mut renumbered = vec![u32::MAX; self.positions.len()];
        groups.into_iter().map(move |group| self.select_with(group, &mut renumbered))
    }

    /// `renumbered` is all `u32::MAX` before and after, so that one table serves many selections.
    fn select_with(&self, chosen: &[u32], renumbered: &mut [u32]) -> Self {
        let mut used = Vec::with_capacity(chosen.len());
        let mut renumber = |vertex: u32| {
            let slot = &mut renumbered[vertex as usize];
            if *slot == u32::MAX {
                *slot = used.len() as u32;
                used.push(vertex);
            }
            *slot
        };
        let triangles = chosen.iter().map(|&t| self.triangles[t as usize].map(&mut renumber)).collect();
        for &vertex in &used {
            renumbered[vertex as usize] = u32::MAX;
        }
        Self {
            positions: gather(&self.positions, &used),
            triangles,
            normals: gather(&self.normals, chosen),
            colours: gather(&self.colours, chosen),
            uvs: gather(&self.uvs, chosen),
            materials: gather(&self.materials, chosen),
            features: gather(&self.features, chosen),
        }
    }

    /// Adds `other` without welding. An attribute that only one side has is neutral on the other.
    pub fn append(&mut self, other: &Self) {
        let counts = (self.triangles.len(), other.triangles.len());
        let base = self.positions.len() as u32;
        self.positions.extend_from_slice(&other.positions);
        self.triangles.extend(other.triangles.iter().map(|t| t.map(|vertex| vertex + base)));
        extend(&mut self.normals, &other.normals, counts, [NO_NORMAL; 3]);
        extend(&mut self.colours, &other.colours, counts, [WHITE; 3]);
        extend(&mut self.uvs, &other.uvs, counts, [[0.0; 2]; 3]);
        extend(&mut self.materials, &other.materials, counts, 0);
        extend(&mut self.features, &other.features, counts, NO_FEATURE);
    }

    /// Turns every triangle over, as a mirroring transform requires. Normals keep their direction.
    pub fn reverse_winding(&mut self) {
        fn reverse<T>(corners: &mut [[T; 3]]) {
            corners.iter_mut().for_each(|triangle| triangle.swap(1, 2));
        }
        reverse(&mut self.triangles);
        reverse(&mut self.normals);
        reverse(&mut self.colours);
        reverse(&mut self.uvs);
    }
}

fn gather<T: Copy>(values: &[T], chosen: &[u32]) -> Vec<T> {
    if values.is_empty() {
        return Vec::new();
    }
    chosen.iter().map(|&index| values[index as usize]).collect()
}

fn extend<T: Copy>(own: &mut Vec<T>, other: &[T], (before, added): (usize, usize), neutral: T) {
    if !own.is_empty() || !other.is_empty() {
        own.resize(before, neutral);
        own.extend_from_slice(other);
        own.resize(before + added, neutral);
    }
}

/// Normalises `direction`; one with no length gives [`NO_NORMAL`].
pub fn pack_normal([x, y, z]: [f32; 3]) -> Normal {
    let scale = f32::from(i16::MAX) / (x * x + y * y + z * z).sqrt();
    if scale.is_finite() { [x, y, z].map(|c| (c * scale + 0.5f32.copysign(c)) as i16) } else { NO_NORMAL }
}

pub fn unpack_normal(normal: Normal) -> [f32; 3] {
    normal.map(|c| f32::from(c) / f32::from(i16::MAX))
}
