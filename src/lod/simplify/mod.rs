//! Makes a tile's mesh from its children's, or a coarser mesh from a whole one, with the least largest error.
//!
//! meshoptimizer takes the first pass of a large reduction (`bulk`).
//! Collapses, merged blocks and dropped parts all cost the distance that they cause, and one rising limit admits them
//! in turn (`reduce`). Costs are estimates that steer the work; only [`deviation`](crate::deviation) proves anything.

mod blocks;
mod border;
mod bulk;
mod collapse;
mod colour;
mod cuboid;
mod decimator;
mod draft;
mod fan;
mod parts;
mod patch;
mod polish;
mod reduce;
mod samples;
mod sweep;
#[cfg(test)]
mod tests;
mod tidy;

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::decimator::{Decimator, Goal};
use self::{
    border::Border,
    reduce::{Care, Plan, reduce},
};
use crate::geometry::{LatticePoint, Mesh, triangle::area};

/// How much time goes into lowering the largest error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// Most on the upper levels, which are few and which every viewer loads
    #[default]
    Normal,
    /// The most on every level
    High,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The number of triangles to aim for.
    pub triangles: usize,
    /// The number that what is drawn never exceeds.
    pub max_triangles: usize,
    pub effort: Effort,
    /// 1 for a parent of leaves, 2 for its parent, and so on.
    pub height: u32,
    /// The largest deviation among the children, in lattice steps.
    pub child_error: f64,
}

/// Both meshes keep colours, materials and features, and have neither normals nor UVs.
#[derive(Clone, Debug, PartialEq)]
pub struct Simplified {
    /// Has every locked vertex and border edge, and feeds the next level.
    pub working: Mesh<LatticePoint>,
    /// What to draw in place of `working`, where that is too large.
    pub drawn: Option<Mesh<LatticePoint>>,
    /// How large the loss of vertex colours and of materials' borders looks, in lattice steps.
    pub colour_detail: f64,
}

/// From this height up tiles are few, so they get more care and several threads each.
const UPPER_HEIGHT: u32 = 3;
/// A border is thinned within this share of the tile's error.
const BORDER_TOLERANCE: f64 = 1.0 / 16.0;
/// A border that would still take more than this share of the budget is thinned further.
const BORDER_SHARE: f64 = 0.6;

/// Simplifies a welded mesh that has a triangle. `locked` marks the vertices that it shares with its neighbours.
pub fn simplify(mesh: &Mesh<LatticePoint>, locked: &[bool], target: &Target) -> Simplified {
    assert_eq!(locked.len(), mesh.positions.len());
    let budget = target.max_triangles.max(1);
    let (aim, border) = (target.triangles.clamp(1, budget), locked.iter().filter(|&&locked| locked).count());
    let (care, runs) = match target.effort {
        Effort::High => (Care::Thorough, 4),
        Effort::Normal if target.height >= UPPER_HEIGHT => (Care::TouchedUp, 4),
        Effort::Normal => (Care::Quick, 1),
    };
    // Each locked vertex takes a triangle, which the inside should not pay for beyond a quarter.
    let triangles = aim.max(aim - aim / 4 + border);
    let plan = Plan { triangles, error: f64::MAX, care, runs, drops_freely: true };
    let reduced = reduce(mesh, locked, &plan);
    let mut simplified = Simplified { working: reduced.mesh, drawn: None, colour_detail: reduced.colour_detail };
    if border > budget / 4 || simplified.working.triangles.len() > budget {
        let held = mesh.positions.iter().zip(locked).filter(|(_, locked)| **locked).map(|(&position, _)| position);
        let error = reduced.error.max(target.child_error);
        fit_budget(&mut simplified, &held.collect(), error, &Plan { triangles: budget, ..plan });
    }
    simplified
}

/// Sets `drawn`, unless `working` fits the plan and thinning its border would save little.
fn fit_budget(simplified: &mut Simplified, held: &FxHashSet<LatticePoint>, error: f64, plan: &Plan) {
    let (working, budget) = (&simplified.working, plan.triangles);
    let locked = locks(working, held);
    let border = Border::new(working, &locked, budget);
    let least = (BORDER_TOLERANCE * error).max(1.0);
    if working.triangles.len() <= budget && border.plan(least, 0.0).cost > held.len() * 3 / 4 {
        return;
    }
    let mut tolerance = least;
    loop {
        // Past the least tolerance, cut parts about as small as the error are let go, and in the end all are.
        let thinning = border.plan(tolerance, if tolerance > least { 4.0 * tolerance } else { 0.0 });
        if thinning.cost as f64 <= BORDER_SHARE * budget as f64 {
            let thinned = border.thin(&thinning);
            let plan = Plan { triangles: budget - thinned.gutters.triangles.len(), ..*plan };
            let mut reduced = reduce(&thinned.mesh, &locks(&thinned.mesh, &thinned.held), &plan);
            reduced.mesh.append(&thinned.gutters);
            let fits = (1..=budget).contains(&reduced.mesh.triangles.len());
            if thinning.cost == 0 || (fits && reduced.error <= 4.0 * error.max(tolerance)) {
                simplified.colour_detail = simplified.colour_detail.max(reduced.colour_detail);
                simplified.drawn = Some(keep_largest(reduced.mesh, budget));
                return;
            }
        }
        tolerance *= 1.5;
    }
}

fn locks(mesh: &Mesh<LatticePoint>, held: &FxHashSet<LatticePoint>) -> Vec<bool> {
    mesh.positions.iter().map(|position| held.contains(position)).collect()
}

/// The last resort, for a budget of a few triangles.
fn keep_largest(mesh: Mesh<LatticePoint>, count: usize) -> Mesh<LatticePoint> {
    if mesh.triangles.len() <= count {
        return mesh;
    }
    let mut faces: Vec<u32> = (0..mesh.triangles.len() as u32).collect();
    let size = |face: u32| area(mesh.corners(face as usize).map(|p| p.map(f64::from)));
    faces.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
    mesh.select(&faces[..count])
}
