//! Moves vertices and turns edges to lower the largest distance, in both directions, without changing the count.
//!
//! Both minimise the sum of eighth powers of the distances. That is close to minimising the largest, is smooth, and
//! also frees room where the error is not yet the worst, which later collapses use.

use std::array::from_fn;

use nalgebra::{Matrix3, Vector3};

use super::{
    draft::{Corner, Draft, NONE, Position},
    patch::{MOST_CORNERS, Patch, point_on},
};
use crate::geometry::{
    Point,
    bvh::{Bvh, Search},
    triangle::{closest, dot, scale, sub},
};

/// Where each new triangle is measured against the input, as the weights of its rim vertices.
const PROBES: [[f32; 2]; 3] = [[0.33, 0.0], [0.0, 0.67], [0.33, 0.33]];
/// The middle of its first edge, and its centre.
const GLANCES: [[f32; 2]; 2] = [[0.5, 0.0], [0.33, 0.33]];
const OPEN_EDGE_STEPS: u32 = 12;
/// Squared distances under this share of the largest do not steer.
const NEGLIGIBLE: f32 = 0.1;

/// Nor are squared distances to the input under this share of the largest made exact.
const UNSEEN: f32 = 0.3;
/// An edit must bring the sum down to this share.
const GAIN: f64 = 0.75;
const DESCENTS: usize = 2;
/// Sliding along the surface changes the contacts little at first, and then in ways that they do not foresee.
const DAMPING: f64 = 0.003;

/// How well a fan matches the input.
#[derive(Clone, Copy)]
struct Fit {
    /// The largest squared distance.
    worst: f32,
    /// The sum of eighth powers.
    energy: f64,
}

impl Fit {
    fn add(&mut self, squared: f32) {
        let fourth = f64::from(squared) * f64::from(squared);
        (self.worst, self.energy) = (self.worst.max(squared), self.energy + fourth * fourth);
    }
}

/// A gap between the fan and the input.
struct Contact {
    distance: f64,
    /// How fast the gap closes as the apex moves along each axis.
    gradient: Vector3<f64>,
}

impl Contact {
    /// `gap` leads from the fan to the input, at a point where the apex has `weight`.
    fn new(gap: Point, weight: f64) -> Self {
        let distance = dot(gap, gap).sqrt();
        Self { distance, gradient: scale(gap, weight / distance.max(1e-9)).into() }
    }
}

pub struct Polisher<'a> {
    draft: &'a Draft<'a>,
    /// The input, in the draft's coordinates.
    input: &'a Bvh,
    hint: Option<u32>,
    /// Squared distances to the input below this are not looked into.
    unseen: f32,
    /// A fan that misses its samples by more than this is not measured the other way.
    hopeless: f32,
    contacts: Vec<Contact>,
    quad: Patch,
}

impl<'a> Polisher<'a> {
    pub fn new(draft: &'a Draft<'a>, input: &'a Bvh) -> Self {
        Self {
            draft,
            input,
            hint: None,
            unseen: 0.0,
            hopeless: f32::INFINITY,
            contacts: Vec::new(),
            quad: Patch::default(),
        }
    }

    /// The best apex found from `starts`, and its cost. The search ends once that is within `limit`.
    pub fn place(
        &mut self,
        patch: &mut Patch,
        starts: &[Position],
        onto: u32,
        can_move: bool,
        limit: f32,
    ) -> (Position, f32) {
        let (mut apex, mut least) = (starts[0], f32::INFINITY);
        if starts.len() > 1 {
            for (index, start) in starts.iter().enumerate() {
                let start = if index == 0 { *start } else { start.map(f32::round) };
                let penalty = patch.fan.span(&patch.ring, start, onto);
                let missed = patch.missed(penalty, least);
                (apex, least) = if missed < least { (start, missed) } else { (apex, least) };
                if least <= limit {
                    break;
                }
            }
        }
        (self.unseen, self.hopeless) = (UNSEEN * limit, 1.5 * limit);
        let fit = self.fit(patch, apex, onto, f64::INFINITY);
        let (apex, fit) = self.descend(patch, apex, fit, onto, if can_move { limit } else { f32::INFINITY });
        self.hopeless = f32::INFINITY;
        (apex, fit.worst)
    }

    /// Whether a star's samples, and a quarter of the points that [`shift`](Self::shift) would try, are within `settled`.
    ///
    /// Each edge and triangle is tried from its lowest vertex alone, and not at all if it is still the input's.
    pub fn looks_settled(&mut self, star: &mut Patch, vertex: u32, settled: f32) -> bool {
        let (draft, apex, mut fit) = (self.draft, self.draft.position(vertex), Fit { worst: 0.0, energy: 0.0 });
        let is_new =
            |corner: &&Corner| draft.triangle(corner.face) != Some(draft.input.triangles[corner.face as usize]);
        if !star.is_closed() {
            return star.points.len() <= 1 && !star.ring.corners.iter().any(|corner| is_new(&corner));
        }
        let penalty = star.fan.span(&star.ring, apex, NONE);
        if star.missed(penalty.max(settled), settled.next_up()) > settled {
            return false;
        }
        self.unseen = settled;
        for corner in star.ring.corners.iter().filter(|corner| vertex < corner.rim[0]).filter(is_new) {
            let points = if vertex < corner.rim[1] { &GLANCES[..] } else { &GLANCES[..1] };
            points.iter().for_each(|&weights| self.probe(point_on(draft, apex, corner, weights), 0.0, &mut fit));
        }
        self.contacts.clear();
        fit.worst <= settled
    }

    /// Moves a star's vertex if that fits better, and says whether it did. `None` if the error is within `settled`.
    pub fn shift(&mut self, star: &mut Patch, vertex: u32, settled: f32, limit: f32) -> Option<bool> {
        if star.ring.corners.len() > MOST_CORNERS {
            return None;
        }
        let (draft, start) = (self.draft, self.draft.position(vertex));
        // With no limit to use up, most stars are settled, and a rough look will tell.
        self.unseen = if limit == 0.0 { settled } else { UNSEEN * settled };
        let before = self.fit(star, start, NONE, f64::INFINITY);
        self.unseen = UNSEEN * settled;
        if before.worst <= settled {
            return None;
        }
        if draft.is_locked(vertex) || !star.has_one_label(draft) {
            return Some(false);
        }
        let before = if limit == 0.0 { self.fit(star, start, NONE, f64::INFINITY) } else { before };
        let (apex, after) = self.descend(star, start, before, NONE, settled);
        let improves = after.energy < GAIN * before.energy && after.worst <= before.worst.max(limit);
        if improves {
            star.fan.span(&star.ring, apex, NONE);
            star.rehost(draft, NONE);
            draft.set_position(vertex, apex);
        }
        Some(improves)
    }

    /// Turns the first edge at a gathered star's vertex that fits better the other way, and returns the four vertices.
    pub fn turn(&mut self, star: &Patch, vertex: u32, settled: f32, limit: f32) -> Option<[u32; 4]> {
        let (draft, corners) = (self.draft, &star.ring.corners);
        let mut quad = std::mem::take(&mut self.quad);
        let turned = corners.iter().find_map(|first| {
            let [a, b] = first.rim;
            let second = corners.iter().find(|corner| corner.rim[0] == b).filter(|_| vertex < b)?;
            let c = second.rim[1];
            let is_manifold = corners.iter().filter(|corner| corner.touches(b)).count() == 2 && a != c;
            let is_free = !(draft.is_locked(vertex) && draft.is_locked(b));
            let may_turn = is_manifold && is_free && draft.label(first.face) == draft.label(second.face);
            (may_turn && self.turn_edge(&mut quad, vertex, [first, second], settled, limit))
                .then_some([vertex, a, b, c])
        });
        self.quad = quad;
        turned
    }

    /// Replaces the edge between two triangles at `vertex` by the other diagonal, if that fits better.
    fn turn_edge(
        &mut self,
        quad: &mut Patch,
        vertex: u32,
        [first, second]: [&Corner; 2],
        settled: f32,
        limit: f32,
    ) -> bool {
        let (draft, [a, b], c) = (self.draft, first.rim, second.rim[1]);
        let (old_apex, apex) = (draft.position(vertex), draft.position(a));
        quad.clear();
        quad.ring.push(draft, *first, old_apex);
        quad.ring.push(draft, *second, old_apex);
        quad.add_samples(draft, 0);
        let before = self.fit_samples(quad, old_apex, NONE);
        if before.worst <= settled {
            return false;
        }
        quad.ring.clear();
        quad.ring.push(draft, Corner { rim: [c, vertex], ..*first }, draft.position(b));
        quad.ring.push(draft, *second, old_apex);
        let after = self.fit(quad, apex, NONE, GAIN * before.energy);
        if after.energy >= GAIN * before.energy || after.worst > before.worst.max(limit) {
            return false;
        }
        let mut is_joined = false;
        draft.walk_corners(a, |corner| {
            is_joined = corner.touches(c);
            !is_joined
        });
        if !is_joined {
            quad.rehost(draft, NONE);
            let at_b = Corner { index: (first.index + 2) % 3, ..*first };
            draft.detach(&at_b, b);
            draft.attach(&at_b, c);
            draft.detach(second, vertex);
            draft.attach(second, a);
        }
        !is_joined
    }

    /// Steps downhill from `apex`, whose fit was the last one made, until the worst is within `goal`.
    fn descend(
        &mut self,
        patch: &mut Patch,
        mut apex: Position,
        mut fit: Fit,
        onto: u32,
        goal: f32,
    ) -> (Position, Fit) {
        for _ in 0..DESCENTS {
            if fit.worst <= goal {
                break;
            }
            let step = best_step(&self.contacts, f64::from(fit.worst).sqrt());
            let better = [1.0, 0.4].into_iter().find_map(|share| {
                let moved: Position = from_fn(|i| (apex[i] + (share * step[i]) as f32).round());
                let trial = (moved != apex).then(|| self.fit(patch, moved, onto, fit.energy))?;
                (trial.energy < fit.energy).then_some((moved, trial))
            });
            let Some(better) = better else { break };
            (apex, fit) = better;
        }
        (apex, fit)
    }

    fn fit_samples(&mut self, patch: &mut Patch, apex: Position, onto: u32) -> Fit {
        let mut fit = Fit { worst: 0.0, energy: 0.0 };
        fit.add(patch.fan.span(&patch.ring, apex, onto));
        patch.locate();
        patch.nearest.iter().for_each(|&(squared, _)| fit.add(squared));
        fit
    }

    /// Measures the fan at `apex` both ways and lists its contacts, unless the energy reaches `enough` first.
    fn fit(&mut self, patch: &mut Patch, apex: Position, onto: u32, enough: f64) -> Fit {
        let draft = self.draft;
        let mut fit = self.fit_samples(patch, apex, onto);
        if fit.energy >= enough {
            return fit;
        }
        self.contacts.clear();
        let negligible = NEGLIGIBLE * fit.worst;
        if fit.worst <= self.hopeless {
            self.probe_fan(patch, apex, onto, &mut fit);
        }
        for point in (0..patch.points.len()).filter(|&point| patch.nearest[point].0 > negligible) {
            let foot = patch.foot(draft, apex, point);
            self.contacts.push(Contact::new(sub(patch.points[point].map(f64::from), foot.point), foot.weights[0]));
        }
        fit
    }

    fn probe_fan(&mut self, patch: &Patch, apex: Position, onto: u32, fit: &mut Fit) {
        let kept = || patch.ring.corners.iter().filter(|corner| !corner.touches(onto));
        self.probe(apex, 1.0, fit);
        for (corner, weights) in kept().flat_map(|corner| PROBES.map(|weights| (corner, weights))) {
            self.probe(point_on(self.draft, apex, corner, weights), 1.0 - weights[0] - weights[1], fit);
        }
        if patch.is_closed() || patch.ring.corners.len() > MOST_CORNERS {
            return;
        }
        // An open edge can cut across a hole or a notch anywhere along its length.
        for (corner, side) in kept().flat_map(|corner| [(corner, 0), (corner, 1)]) {
            if kept().all(|other| other.rim[1 - side] != corner.rim[side]) {
                for share in (1..OPEN_EDGE_STEPS).map(|step| step as f32 / OPEN_EDGE_STEPS as f32) {
                    let weights = from_fn(|i| if i == side { share } else { 0.0 });
                    self.probe(point_on(self.draft, apex, corner, weights), 1.0 - share, fit);
                }
            }
        }
    }

    /// Measures from a point of the fan, where the apex has `weight`, to the input.
    fn probe(&mut self, point: Position, weight: f32, fit: &mut Fit) {
        let (point, negligible) = (point.map(f64::from), f64::from(self.unseen.max(UNSEEN * fit.worst)));
        let search = Search { hint: self.hint, within: f64::INFINITY, enough: negligible.sqrt() };
        let Some(hit) = self.input.nearest(point, search) else { return };
        self.hint = Some(hit.slot);
        if hit.distance_squared > negligible {
            fit.add(hit.distance_squared as f32);
            let foot = closest(self.input.corners(hit.slot), point).point;
            self.contacts.push(Contact::new(sub(foot, point), weight.into()));
        }
    }
}

/// The move of the apex that minimises the contacts' eighth powers, were they linear in it: damped Newton steps.
fn best_step(contacts: &[Contact], worst: f64) -> Vector3<f64> {
    let gaps =
        |step: Vector3<f64>| contacts.iter().map(move |c| (c.distance / worst - c.gradient.dot(&step), c.gradient));
    let sixth = |gap: f64| (gap * gap) * (gap * gap) * (gap * gap);
    let energy =
        |step| gaps(step).map(|(gap, _)| sixth(gap) * gap * gap).sum::<f64>() + 4.0 * DAMPING * step.dot(&step);
    let mut step = Vector3::zeros();
    for _ in 0..3 {
        let (mut slope, mut curvature) = (-DAMPING * step, Matrix3::identity() * DAMPING);
        for (gap, gradient) in gaps(step) {
            slope += gradient * (sixth(gap) * gap);
            curvature += gradient * gradient.transpose() * (7.0 * sixth(gap));
        }
        let Some(inverse) = curvature.try_inverse() else { break };
        // Newton's step on a high power falls short.
        let (near, far) = (step + inverse * slope, step + inverse * slope * 2.5);
        step = if energy(far) < energy(near) { far } else { near };
    }
    step * worst
}
