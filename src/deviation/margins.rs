//! A certificate refined triangle by triangle.
//!
//! A tile's deviation is set by its worst spot, and most of it is several times better. Knowing that, a proof for its
//! parent seldom has to look beneath it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::Certificate;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    ToSource,
    FromSource,
}

impl Direction {
    pub fn of(self, certificate: &Certificate) -> f64 {
        match self {
            Self::ToSource => certificate.to_source,
            Self::FromSource => certificate.from_source,
        }
    }
}

/// Two bytes for each triangle of a tile, which belong with one [`Certificate`] and with the [`Surface`](super::Surface)
/// of the very mesh that was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Margins {
    /// By slot, in 255ths of the certificate. The whole triangle is within this of the source.
    #[serde(with = "crate::geometry::raw")]
    to_source: Vec<u8>,
    /// Every source point outside the dropped parts is within this of some triangle.
    #[serde(with = "crate::geometry::raw")]
    from_source: Vec<u8>,
}

impl Margins {
    pub(super) fn new([to_source, from_source]: &[Ledger; 2], certificate: &Certificate, rounding: f64) -> Self {
        let shares = |ledger: &Ledger, whole: f64| {
            let length = |bits: &AtomicU32| f64::from(f32::from_bits(bits.load(Relaxed))) + rounding;
            // Up to the next share, and a little past it, as the notes were rounded to single precision.
            let per_length = 255.0 / whole;
            ledger.0.iter().map(|bits| (length(bits) * per_length + 1.01) as u8).collect()
        };
        Self {
            to_source: shares(to_source, certificate.to_source),
            from_source: shares(from_source, certificate.from_source),
        }
    }

    /// What the certificate alone says.
    pub(super) fn whole(triangles: usize) -> Self {
        Self { to_source: vec![u8::MAX; triangles], from_source: vec![u8::MAX; triangles] }
    }

    fn shares(&self, direction: Direction) -> &[u8] {
        match direction {
            Direction::ToSource => &self.to_source,
            Direction::FromSource => &self.from_source,
        }
    }

    pub(super) fn lengths(&self, direction: Direction, whole: f64) -> Vec<f32> {
        let unit = (whole / 255.0 * (1.0 + 2.0 * f64::from(f32::EPSILON))) as f32;
        self.shares(direction).iter().map(|&share| f32::from(share) * unit).collect()
    }

    pub(super) fn mean_share(&self, direction: Direction) -> f64 {
        let shares = self.shares(direction);
        shares.iter().map(|&share| u64::from(share)).sum::<u64>() as f64 / (255 * shares.len()) as f64
    }
}

/// The largest length noted for each drawn slot, from any thread. The default keeps nothing.
///
/// A note too many only loosens a margin, so lengths may be noted before they are known to be needed.
#[derive(Default)]
pub(super) struct Ledger(Vec<AtomicU32>);

impl Ledger {
    pub fn new(slots: usize) -> Self {
        Self((0..slots).map(|_| AtomicU32::new(0)).collect())
    }

    pub fn slots(&self) -> usize {
        self.0.len()
    }

    /// Positive floats order as their bits do.
    #[inline]
    pub fn note(&self, slot: u32, length: f64) {
        if let Some(noted) = self.0.get(slot as usize) {
            noted.fetch_max((length as f32).to_bits(), Relaxed);
        }
    }
}
