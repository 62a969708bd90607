//! Raises one limit on the error, pass by pass, and lets everything that can save triangles within it do so.

use super::{draft::Draft, parts::Parts, sweep::Sweeper, tidy::tidy};
use crate::geometry::{
    Aabb, LatticePoint, Mesh,
    adjacency::neighbours,
    triangle::{area, dot, length, normal, sub, unit},
};
use std::array::from_fn;

// Limits and costs are squared distances, and so these shares of them are squared too.
/// The number of vertices that are rated to set each pass's limit.
const OFFERS: usize = 256;
const POLISHING_OFFERS: usize = 64;
/// The share of the triangles that a pass offers to save. Small steps come nearer to taking the cheapest first.
const PACE: f32 = 0.5;
const POLISHING_PACE: f32 = 0.4;
const LEAST_PACE: f32 = 0.02;
/// Offers fall through when a neighbour goes first, so the last passes invite more than they need.
const OVERBOOKING: f32 = 1.3;
/// Thorough work starts at this multiple of the final count, and brings the limit down to this share.
const POLISH_FROM: f32 = 4.5;
const POLISH_GAIN: f32 = 0.3;
/// Errors under these shares of the limit are not polished: between passes, and at the end.
const SETTLED: f32 = 0.55;
const FINAL_THOROUGH: f32 = 0.7;
const FINAL_TOUCH: f32 = 1.5;
const FINAL_PASSES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Care {
    /// Every vertex that remains stays where it is.
    Quick,
    /// Then the worst places are polished.
    TouchedUp,
    /// The last collapses are all polished, and so is the mesh between them.
    Thorough,
}

/// What to reduce a mesh to, and how.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub triangles: usize,
    /// Stop sooner rather than pass this distance, in steps.
    pub error: f64,
    pub care: Care,
    /// How many threads can share the work.
    pub runs: usize,
    /// Whether a lost part counts for its size alone, as in a tileset, and not for its distance to the rest.
    pub drops_freely: bool,
}

pub struct Reduced {
    /// Not empty. Over the count only where locks or `error` leave no choice, or the count is a handful.
    pub mesh: Mesh<LatticePoint>,
    /// The limit that was reached, in steps: an estimate of the distance to the input.
    pub error: f64,
    pub colour_detail: f64,
}

pub fn reduce(mesh: &Mesh<LatticePoint>, locked: &[bool], plan: &Plan) -> Reduced {
    let mesh = &*tidy(mesh, locked);
    let mut draft = Draft::new(mesh, locked);
    if plan.care == Care::Thorough {
        sample_large_triangles(&mut draft, plan.triangles);
    }
    let mut sweeper = Sweeper::new(&draft, plan.runs);
    let mut parts = Parts::new(&draft, plan);
    // No edit can cost more than a few times the size of the mesh.
    let ceiling = plan.error.min(4.0 * Aabb::around(mesh.positions.iter().copied()).diagonal());
    let ceiling = (ceiling * ceiling) as f32;
    let (mut count, mut limit, mut reached, mut idle) = (mesh.triangles.len(), 0.0f32, 0.0, 0);
    while count > plan.triangles {
        let is_late = count as f32 <= POLISH_FROM * plan.triangles as f32 || limit >= ceiling * POLISH_GAIN;
        if plan.care == Care::Thorough && is_late && !sweeper.is_polishing() {
            sweeper.start_polishing();
            sweeper.polish(limit * SETTLED, 0.0);
            limit *= POLISH_GAIN;
        }
        let (before, wanted) = (count, count - plan.triangles);
        let (asked, pace) = if sweeper.is_polishing() { (POLISHING_OFFERS, POLISHING_PACE) } else { (OFFERS, PACE) };
        let mut offers = sweeper.offers(asked);
        parts.offers(&mut offers);
        // The dearest offers are never taken up at once: cheap edits may make room for more.
        let on_offer: f32 = offers.iter().map(|(_, saving)| saving).sum();
        let sought =
            (OVERBOOKING * wanted as f32).max(LEAST_PACE * count as f32).min(pace * on_offer.min(count as f32));
        // Passes that achieve little raise the limit ever faster.
        limit = price(offers, sought).max((limit + 0.01) * (1.0 + 0.02 * (idle * idle * idle) as f32)).min(ceiling);
        count = parts.advance(limit, count, plan.triangles);
        count -= sweeper.collapse(limit, count.saturating_sub(plan.triangles));
        if sweeper.is_polishing() {
            sweeper.polish(limit * SETTLED, limit);
        }
        let saved = before.saturating_sub(count);
        idle = if saved as f32 <= sought / 16.0 { idle + 1 } else { 0 };
        reached = if saved > 0 { limit } else { reached };
        if limit >= ceiling && saved <= count / 500 {
            break;
        }
    }
    if plan.care != Care::Quick && reached > 0.0 {
        let settled = reached * if plan.care == Care::Thorough { FINAL_THOROUGH } else { FINAL_TOUCH };
        sweeper.start_polishing();
        (0..FINAL_PASSES).for_each(|_| sweeper.polish(settled, 0.0));
    }
    let colour_detail = draft.tints.as_ref().map_or(0.0, |tints| tints.filter(&draft));
    let mut mesh = draft.to_mesh();
    parts.append_blocks(&mut mesh);
    Reduced { mesh, error: f64::from(reached).sqrt(), colour_detail }
}

/// Adds samples to triangles that are not small beside the result's, where their vertices alone would miss errors.
fn sample_large_triangles(draft: &mut Draft, goal: usize) {
    /// As a share of the side of a square that has a resulting triangle's area.
    const SPACING: f64 = 0.5;
    /// The cosine of the fold at which an edge, like an open one, needs closer samples.
    const SHARP: f64 = 0.8;
    const MOST_DIVISIONS: f64 = 5.0;
    let mesh = draft.input;
    let corners = |face: usize| mesh.corners(face).map(|p| p.map(f64::from));
    let total: f64 = (0..mesh.triangles.len()).map(|face| area(corners(face))).sum();
    let normals: Vec<_> = (0..mesh.triangles.len()).map(|face| unit(normal(corners(face)))).collect();
    let spacing = SPACING * (total / goal as f64).sqrt();
    for (face, (&vertices, across)) in (0..).zip(mesh.triangles.iter().zip(neighbours(&mesh.triangles))) {
        let points = vertices.map(|vertex| draft.position(vertex));
        let mut least = MOST_DIVISIONS;
        for edge in 0..3 {
            let (a, b) = (points[edge], points[(edge + 1) % 3]);
            let is_sharp =
                normals.get(across[edge] as usize).is_none_or(|&other| dot(normals[face as usize], other) < SHARP);
            let spacing = if is_sharp { spacing / 3.0 } else { spacing };
            let divisions = (length(sub(a, b).map(f64::from)) / spacing).ceil().min(MOST_DIVISIONS);
            least = least.min(divisions);
            for step in (1..divisions as u32).filter(|_| face < across[edge]) {
                draft.add_sample(face, from_fn(|i| a[i] + (b[i] - a[i]) * step as f32 / divisions as f32));
            }
        }
        if least > 2.0 {
            draft.add_sample(face, from_fn(|i| (points[0][i] + points[1][i] + points[2][i]) / 3.0));
        }
    }
}

/// The lowest cost at which the offers save `sought` triangles, or else the highest.
fn price(mut offers: Vec<(f32, f32)>, sought: f32) -> f32 {
    offers.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut saved = 0.0;
    let enough = offers.iter().find(|(_, saving)| {
        saved += saving;
        saved >= sought
    });
    enough.or(offers.last()).map_or(0.0, |&(cost, _)| cost)
}
