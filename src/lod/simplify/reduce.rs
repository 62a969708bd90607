//! Raises one limit on the error, pass by pass, and lets everything that can save triangles within it do so.

use super::{
    bulk::{Bulk, Removed, remove_bulk},
    draft::Draft,
    parts::Parts,
    samples,
    sweep::Sweeper,
    tidy::tidy,
};
use crate::geometry::{
    Aabb, LatticePoint, Mesh,
    bvh::{Bvh, Search},
    triangle::sub,
};

/// From this ratio meshoptimizer goes first, up to the cost within which this share of the vertices could each go.
const BULK_RATIO: usize = 12;
const BULK_SHARE: f32 = 0.97;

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
    let bulk = bulk(mesh, locked, plan);
    let start = bulk.as_ref().map_or(mesh, |(reduced, _)| reduced);
    let surface = || {
        let origin = Draft::origin_of(mesh);
        Bvh::over(mesh.positions.iter().map(|&p| sub(p, origin).map(f64::from)).collect(), &mesh.triangles)
    };
    let (mut draft, input) = rayon::join(|| Draft::new(start, locked), || (plan.care != Care::Quick).then(surface));
    for &(face, vertex) in bulk.iter().flat_map(|(_, removed)| removed) {
        // Two pieces may each remove a vertex at which they only touch.
        if draft.is_at_home(vertex) {
            draft.host(face, vertex);
        }
    }
    if plan.care == Care::Thorough {
        let hosts = bulk.as_ref().map(|(reduced, _)| Bvh::new(reduced));
        for (face, point) in samples::on_large_triangles(mesh, plan.triangles) {
            let nearest = hosts.as_ref().and_then(|hosts| hosts.nearest(point, Search::default()));
            let position = sub(point, draft.origin().map(f64::from)).map(|c| c as f32);
            draft.add_sample(nearest.map_or(face, |hit| hit.triangle), position);
        }
    }
    let mut sweeper = Sweeper::new(&draft, plan.runs);
    let mut parts = Parts::new(&draft, plan);
    // No edit can cost more than a few times the size of the mesh.
    let ceiling = plan.error.min(4.0 * Aabb::around(mesh.positions.iter().copied()).diagonal());
    let ceiling = (ceiling * ceiling) as f32;
    let (mut count, mut limit, mut reached, mut idle) = (draft.input.triangles.len(), 0.0f32, 0.0, 0);
    while count > plan.triangles {
        let is_late = count as f32 <= POLISH_FROM * plan.triangles as f32 || limit >= ceiling * POLISH_GAIN;
        if let Some(input) =
            input.as_ref().filter(|_| plan.care == Care::Thorough && is_late && !sweeper.is_polishing())
        {
            sweeper.start_polishing(input);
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
    if let Some(input) = input.as_ref().filter(|_| reached > 0.0) {
        let settled = reached * if plan.care == Care::Thorough { FINAL_THOROUGH } else { FINAL_TOUCH };
        sweeper.start_polishing(input);
        if plan.care == Care::TouchedUp {
            sweeper.screen(settled);
        }
        (0..FINAL_PASSES).for_each(|_| sweeper.polish(settled, 0.0));
    }
    let colour_detail = draft.tints.as_ref().map_or(0.0, |tints| tints.filter(&draft)).max(draft.bleed());
    let mut mesh = draft.to_mesh();
    parts.append_blocks(&mut mesh);
    Reduced { mesh, error: f64::from(reached).sqrt(), colour_detail }
}

/// meshoptimizer's pass, where the reduction is large and the mesh has one look. Its vertices are the input's.
fn bulk(mesh: &Mesh<LatticePoint>, locked: &[bool], plan: &Plan) -> Option<(Mesh<LatticePoint>, Removed)> {
    if mesh.triangles.len() / BULK_RATIO < plan.triangles {
        return None;
    }
    let draft = Draft::new(mesh, locked);
    if draft.has_labels || draft.tints.is_some() {
        return None;
    }
    // Nearly all vertices must go, so the final error is above what it costs to remove most of them one at a time.
    let cost = price(Sweeper::new(&draft, 1).offers(OFFERS), BULK_SHARE * mesh.triangles.len() as f32);
    let Bulk { triangles, removed } = remove_bulk(mesh, locked, f64::from(cost).sqrt().min(plan.error / 3.0));
    let attributes = mesh.select(&vec![0; triangles.len()]);
    Some((Mesh { positions: mesh.positions.clone(), triangles, ..attributes }, removed))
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
