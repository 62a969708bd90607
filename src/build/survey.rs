//! What choosing a frame needs to know of a source: its extent, and how large its triangles are.
//!
//! A survey is exact and adds up, so it does not depend on how a file was cut into batches.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    geometry::{Aabb, Model},
    lod::partition::Load,
    texture,
};

/// In the source's own coordinates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub bounds: Aabb,
    pub load: Load,
    /// The longest side of each triangle's box.
    pub sizes: Histogram,
    /// The same over x and y alone, for a source in degrees, whose heights are in another unit.
    pub plan_sizes: Histogram,
}

impl Default for Survey {
    fn default() -> Self {
        Self {
            bounds: Aabb::EMPTY,
            load: Load::default(),
            sizes: Histogram::default(),
            plan_sizes: Histogram::default(),
        }
    }
}

impl Survey {
    pub fn of(model: &Model) -> Self {
        let mesh = &model.mesh;
        let mut counts = [vec![0; Histogram::BUCKETS], vec![0; Histogram::BUCKETS]];
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        for triangle in 0..mesh.triangles.len() {
            let [a, b, c] = mesh.corners(triangle);
            let side = |i: usize| larger(larger((a[i] - b[i]).abs(), (b[i] - c[i]).abs()), (c[i] - a[i]).abs());
            let plan_size = larger(side(0), side(1));
            counts[0][Histogram::bucket(larger(plan_size, side(2)))] += 1;
            counts[1][Histogram::bucket(plan_size)] += 1;
        }
        let textured = if model.is_textured() { mesh.triangles.len() } else { 0 };
        let texels = (0..textured).map(|triangle| texels(model, triangle).into()).fold(0, u64::saturating_add);
        let [sizes, plan_sizes] = counts.map(Histogram::of_counts);
        let load = Load { triangles: mesh.triangles.len() as u64, texels };
        Self { bounds: Aabb::around(mesh.positions.iter().copied()), load, sizes, plan_sizes }
    }

    pub fn add(&mut self, other: &Self) {
        self.bounds = self.bounds.union(other.bounds);
        self.load = [self.load, other.load].into_iter().sum();
        self.sizes.add(&other.sizes, 1.0);
        self.plan_sizes.add(&other.plan_sizes, 1.0);
    }
}

/// Whole, so that sums do not depend on their order.
pub fn texels<P: Copy + Default>(model: &Model<P>, triangle: usize) -> u32 {
    (texture::texels(model, triangle) + 0.5) as u32
}

/// Counts of positive lengths, four buckets to each doubling.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<u16, u64>);

impl Histogram {
    /// A bucket is an `f32`'s exponent and the first two bits of its mantissa.
    const DROPPED_BITS: u32 = 21;
    const BUCKETS: usize = 1 << 10;

    #[inline]
    fn bucket(length: f64) -> usize {
        // A little more, so that rounding cannot put a length such as 1 on either side of an edge.
        ((length as f32 * 1.001).to_bits() >> Self::DROPPED_BITS) as usize % Self::BUCKETS
    }

    fn length(bucket: u16) -> f64 {
        f32::from_bits(u32::from(bucket) << Self::DROPPED_BITS).into()
    }

    fn of_counts(counts: Vec<u64>) -> Self {
        Self((0..).zip(counts).skip(1).filter(|&(_, count)| count > 0).collect())
    }

    pub fn add(&mut self, other: &Self, scale: f64) {
        for (&bucket, count) in &other.0 {
            *self.0.entry(Self::bucket(Self::length(bucket) * scale) as u16).or_default() += count;
        }
    }

    /// The length that `share` of the counts do not exceed, at most a fifth too low; `None` if there are none.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let wanted = share * self.0.values().sum::<u64>() as f64;
        let mut passed = 0;
        let (&bucket, _) = self.0.iter().find(|&(_, count)| {
            passed += count;
            passed as f64 >= wanted
        })?;
        Some(Self::length(bucket))
    }
}
