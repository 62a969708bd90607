//! The second job: sorts snapped triangles into lattice-aligned cubes.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    scratch::{Blob, Job, Key},
    survey,
};
use crate::{
    geometry::{Aabb, LatticePoint, Model},
    lod::partition::{self, Item, Load},
};

/// A feature of up to this many triangles is kept in one bin.
const SMALL_FEATURE_TRIANGLES: usize = 1024;

/// The triangles of one batch that fall in one bin.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Piece {
    /// The bin's lowest corner.
    pub bin: LatticePoint,
    pub load: Load,
    pub bounds: Aabb<i32>,
    /// A `Model<LatticePoint>`.
    pub blob: Blob,
    /// Names the contents, so that a job whose triangles are unchanged is reused whatever else their file holds.
    pub hash: Key,
}

impl Item for &Piece {
    fn position(&self) -> LatticePoint {
        self.bin
    }

    fn load(&self) -> Load {
        self.load
    }
}

/// Bins are 2 to the power `shift` steps wide. Triangles that have two corners at one point are left out.
pub fn sort_into_bins(job: &Job, model: &Model<LatticePoint>, shift: u32) -> Result<Vec<Piece>> {
    let mut groups: Vec<(LatticePoint, Vec<u32>)> = Vec::new();
    let mut group_of = FxHashMap::default();
    let mut current = 0;
    let anchors =
        partition::anchors(&model.mesh, &model.mesh.features, SMALL_FEATURE_TRIANGLES, f64::from(1 << shift) / 2.0);
    for (triangle, anchor) in anchors.into_iter().enumerate() {
        let [a, b, c] = model.mesh.corners(triangle);
        if a == b || b == c || c == a {
            continue;
        }
        let bin = anchor.map(|steps| steps >> shift << shift);
        if groups.get(current).is_none_or(|(last, _)| *last != bin) {
            current = *group_of.entry(bin).or_insert_with(|| {
                groups.push((bin, Vec::new()));
                groups.len() - 1
            });
        }
        groups[current].1.push(triangle as u32);
    }
    let meshes = model.mesh.split(groups.iter().map(|(_, triangles)| &triangles[..]));
    let piece = |(&(bin, _), mesh)| {
        let piece: Model<LatticePoint> = model.with_mesh(mesh);
        let triangles = piece.mesh.triangles.len();
        let textured = if piece.is_textured() { triangles } else { 0 };
        let texels = (0..textured).map(|triangle| u64::from(survey::texels(&piece, triangle))).sum();
        let bytes = postcard::to_stdvec(&piece)?;
        Ok(Piece {
            bin,
            load: Load { triangles: triangles as u64, texels },
            bounds: Aabb::around(piece.mesh.positions.iter().copied()),
            blob: job.put(&bytes)?,
            hash: Key::of_bytes(&bytes),
        })
    };
    groups.iter().zip(meshes).map(piece).collect()
}
