//! The one local frame and lattice of a tileset, chosen from its sources' surveys.

use std::array::from_fn;

use anyhow::{Context, Result, ensure};
use nalgebra::Vector3;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::survey::{Histogram, Survey};
use crate::{
    formats::content::EXACT_SPAN,
    geometry::{Aabb, Lattice, LatticePoint, Model, Point},
    georef::{LocalFrame, Placement},
    lod::partition::Load,
};

/// Snapping then moves no vertex by as much as 7 mm, however large the triangles are.
const COARSEST_STEP_METRES: f64 = 1.0 / 128.0;
/// What a bin should hold where the source is spread evenly: a small part of a job.
const BIN_LOAD: Load = Load { triangles: 1 << 12, texels: 1 << 18 };

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    pub local: LocalFrame,
    pub lattice: Lattice,
    /// Triangles are sorted into cubes of 2 to this power steps before they are divided among jobs.
    pub bin_shift: u32,
}

impl Frame {
    /// Moving all the sources together moves the frame with them and changes nothing else.
    pub fn choose(sources: &[(&Placement, &Survey)]) -> Result<Self> {
        let sources: Vec<_> = sources.iter().filter(|(_, survey)| survey.load.triangles > 0).collect();
        let on_earth = sources.first().context("the sources have no triangles")?.0.is_on_earth();
        let (mut corners, mut sizes) = (Vec::new(), Histogram::default());
        for (placement, survey) in &sources {
            for corner in 0..8 {
                let ends = [survey.bounds.min, survey.bounds.max];
                corners.push(placement.to_world(from_fn(|axis| ends[corner >> axis & 1][axis]))?);
            }
            let unit = |axis| metres_per_unit(placement, survey.bounds.centre(), axis);
            let (across, up) = (unit(1)?, unit(2)?);
            let is_in_degrees = across > 1000.0 * up;
            sizes.add(if is_in_degrees { &survey.plan_sizes } else { &survey.sizes }, across);
        }
        let centre = Aabb::around(corners.iter().copied()).centre();
        let local = LocalFrame::at(if on_earth { centre } else { [0.0; 3] }, on_earth);
        let bounds = Aabb::around(corners.iter().map(|&corner| local.to_local(corner)));
        let step = step(bounds.longest_side(), &sizes)?;
        // A whole number of steps from the lowest corner, so that round coordinates are kept exactly.
        let origin = from_fn(|axis| bounds.min[axis] + (bounds.size()[axis] / 2.0 / step + 0.25).floor() * step);

        let load: Load = sources.iter().map(|(_, survey)| survey.load).sum();
        let bin_side = bounds.longest_side() / step / load.share_of(BIN_LOAD).sqrt().max(1.0);
        Ok(Self { local, lattice: Lattice { origin, step }, bin_shift: (bin_side as u32).max(1).ilog2() })
    }

    /// The column-major matrix from lattice offsets, in metres, to the world.
    pub fn transform(&self) -> [f64; 16] {
        LocalFrame { origin: self.to_world([0.0; 3]), ..self.local }.transform()
    }

    /// Where a point lies that is `offset` metres from the lattice's origin.
    pub fn to_world(&self, offset: Point) -> Point {
        self.local.to_world(from_fn(|axis| self.lattice.origin[axis] + offset[axis]))
    }

    /// Takes a model from its file's coordinates to the lattice.
    pub fn snap(&self, mut model: Model, placement: &Placement) -> Result<Model<LatticePoint>> {
        placement.apply(&mut model.mesh, &self.local)?;
        let model = model.map_positions(|position| self.lattice.snap(position));
        let reach = Aabb { min: [-Lattice::REACH; 3], max: [Lattice::REACH; 3] };
        ensure!(
            model.mesh.positions.iter().all(|&position| reach.contains(position)),
            "it lies too far from the rest of the tileset; build afresh"
        );
        Ok(model)
    }
}

fn metres_per_unit(placement: &Placement, at: Point, axis: usize) -> Result<f64> {
    // Small enough for degrees, and large enough to survive the rounding of Earth-centred metres.
    const NUDGE: f64 = 1.0 / 1024.0;
    let mut nudged = at;
    nudged[axis] += NUDGE;
    Ok((Vector3::from(placement.to_world(nudged)?) - Vector3::from(placement.to_world(at)?)).norm() / NUDGE)
}

/// A power of two far below the source's detail. Each halving costs three bits a vertex.
fn step(extent: f64, sizes: &Histogram) -> Result<f64> {
    let size = |share| sizes.quantile(share).context("the sources have no triangles with any area");
    let wanted = (size(0.5)? / 64.0).min(size(0.1)? / 32.0).min(extent / 32768.0).min(COARSEST_STEP_METRES);
    // Everything must be within reach, with room for updates, and any one triangle must fit a leaf.
    let finest = (2.0 * extent / f64::from(Lattice::REACH)).max(16.0 * size(1.0)? / f64::from(EXACT_SPAN));
    ensure!(extent < 1e12 && finest > 1e-18, "the model is {extent:e} m across; check the coordinates, and --units");
    ensure!(
        finest < size(0.5)? / 2.0,
        "the model is {extent:.0} m across and its typical triangle {:.2e} m, too wide a range for one tileset; \
         remove stray geometry, or build the parts separately",
        size(0.5)?
    );
    const SIGN_AND_EXPONENT: u64 = 0xfff << 52;
    Ok(f64::from_bits((wanted.max(finest) * 1.001).to_bits() & SIGN_AND_EXPONENT))
}
