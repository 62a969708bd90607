//! Settles one triangle against a surface by cutting it into pieces. This handles any input.
//!
//! The distance to one triangle is convex, so a piece whose corners are all within the limit of one target triangle is
//! within the limit everywhere. Other pieces are cut, by choice along the target's own edges. Any cut is sound: a poor
//! one, such as bad topology gives, costs only time.

use std::array::from_fn;

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::{
    overlay::Estimate,
    surface::{Found, Surface},
};
use crate::geometry::{
    Point,
    adjacency::OPEN,
    triangle::{self, Triangle, add, cross, dot, scale, simd_level, splat, sub, unit},
};

/// A piece's corners and its centre fill one vector.
const LANES: usize = 8;
const CENTRE: usize = LANES - 1;
/// How often a piece may pass from one target triangle to another before it must be cut.
const MOVES: u32 = 5;
/// How far one cut may move a piece's outline, as a share of its largest coordinate.
const DRIFT: f64 = 8.0 * f64::EPSILON;

type Lanes = [f64; LANES];

/// A convex polygon.
#[derive(Clone, Copy)]
struct Piece {
    /// By axis. Lanes past the corners hold the centre.
    points: [Lanes; 3],
    corners: usize,
    /// The target triangle to try first.
    witness: u32,
    cuts: u32,
}

pub(super) struct Walk<'a> {
    target: &'a Surface,
    pieces: Vec<Piece>,
    /// The target triangles that settled the pieces so far, each with its squared distance.
    witnesses: Vec<(u32, f64)>,
    last_witness: u32,
    most_cuts: u32,
    magnitude: f64,
}

impl<'a> Walk<'a> {
    pub fn new(target: &'a Surface) -> Self {
        Self { target, pieces: Vec::new(), witnesses: Vec::new(), last_witness: 0, most_cuts: 0, magnitude: 0.0 }
    }

    /// Drops any unfinished triangle and takes up another.
    pub fn start(&mut self, triangle: Triangle, estimate: &Estimate) {
        self.pieces.clear();
        self.witnesses.clear();
        self.push(&triangle, estimate.hint().unwrap_or(self.last_witness), 0);
        self.magnitude = triangle.as_flattened().iter().fold(0.0, |largest, c| c.abs().max(largest));
        self.most_cuts = 0;
    }

    /// Goes on until the triangle is proven within `limit`, or a point of it is found beyond `known`.
    ///
    /// After a find, call again with `known` at least that distance. `limit` must be above `known`.
    pub fn advance(&mut self, known: f64, limit: f64) -> Option<Found> {
        while let Some(piece) = self.pieces.pop() {
            if let Some(found) = self.settle_or_cut(piece, known, limit) {
                return Some(found);
            }
        }
        None
    }

    /// Every point of a finished triangle is within one of these distances of its target triangle.
    pub fn witnesses(&self) -> impl Iterator<Item = (u32, f64)> {
        let drift = f64::from(self.most_cuts) * DRIFT * self.magnitude;
        self.witnesses.iter().map(move |&(slot, squared)| (slot, squared.sqrt() + drift))
    }

    /// The bound that a finished triangle was proven within.
    pub fn upper(&self) -> f64 {
        self.witnesses().fold(0.0, |upper, (_, distance)| distance.max(upper))
    }

    /// Tries to prove `triangle` within `limit`, where failing costs little.
    pub fn is_within(&mut self, triangle: Triangle, estimate: &Estimate, limit: f64) -> bool {
        // An overlay that succeeds is nearly exact. Giving up early keeps triangles that graze the limit cheap.
        let is_hopeless = limit <= 0.0 || (estimate.upper.is_finite() && f64::from(estimate.likely) > 0.9 * limit);
        !is_hopeless && {
            self.start(triangle, estimate);
            self.advance(0.9 * limit, limit).is_none()
        }
    }

    fn settle_or_cut(&mut self, mut piece: Piece, known: f64, limit: f64) -> Option<Found> {
        let (mut moves, mut is_seated) = (0, false);
        // Cuts thinner than this gain nothing, and could repeat for ever.
        let margin = limit / 1024.0;
        loop {
            let corners = self.target.corners(piece.witness);
            let squares = piece.distances_squared(corners);
            let worst = (1..CENTRE).fold(0, |worst, lane| if squares[lane] > squares[worst] { lane } else { worst });
            if self.settles(&piece, squares[worst], limit) {
                return None;
            }
            let is_adrift = !is_seated && squares[CENTRE] > known * known;
            let is_lost = is_adrift && squares[CENTRE] > triangle::longest_side_squared(corners);
            if !is_lost && let Some((values, across)) = self.edge_between(&piece, corners, worst, margin) {
                if values[..piece.corners].iter().any(|&value| value < -margin) {
                    self.cut(&piece, &values, if across == OPEN { piece.witness } else { across });
                    return None;
                }
                if across != OPEN && moves < MOVES && !is_seated {
                    (piece.witness, moves) = (across, moves + 1);
                    continue;
                }
            }
            let (lane, mut other) = (if is_adrift { CENTRE } else { worst }, piece.witness);
            let found = self.target.find(piece.point(lane), known, &mut other);
            if found.distance > known {
                self.pieces.push(Piece { witness: other, ..piece });
                self.last_witness = other;
                return Some(found);
            }
            if is_adrift {
                (piece.witness, is_seated) = (other, true);
                continue;
            }
            self.share_out(piece, &squares, other, limit);
            return None;
        }
    }

    fn settles(&mut self, piece: &Piece, distance_squared: f64, limit: f64) -> bool {
        let is_within = distance_squared <= limit * limit;
        if is_within {
            self.witnesses.push((piece.witness, distance_squared));
            self.last_witness = piece.witness;
            self.most_cuts = self.most_cuts.max(piece.cuts);
        }
        is_within
    }

    /// An edge of the witness that corner `worst` lies beyond: how far beyond it each corner is, and the triangle
    /// across. The plane used bisects the two faces.
    fn edge_between(&self, piece: &Piece, corners: Triangle, worst: usize, margin: f64) -> Option<(Lanes, u32)> {
        let point = piece.point(worst);
        let normal = triangle::normal(corners);
        let along = |edge: usize| sub(corners[(edge + 1) % 3], corners[edge]);
        let outward: [Point; 3] = from_fn(|edge| unit(cross(along(edge), normal)));
        let beyond: [f64; 3] = from_fn(|edge| dot(outward[edge], sub(point, corners[edge])));
        let edge = (1..3).fold(0, |best, edge| if beyond[edge] > beyond[best] { edge } else { best });
        let (start, across) = (corners[edge], self.target.neighbours()[piece.witness as usize][edge]);
        let mut direction = outward[edge];
        if across != OPEN {
            let [a, b, c] = self.target.corners(across);
            let inward = add(add(sub(a, start), sub(b, start)), sub(c, start));
            let onward = unit(cross(cross(along(edge), inward), along(edge)));
            // A face folded right back over this one has no useful bisector.
            if dot(onward, direction) > -0.9 {
                direction = add(direction, onward);
            }
        }
        let values: Lanes = from_fn(|lane| dot(direction, sub(piece.point(lane), start)));
        (values[worst] > margin).then_some((values, across))
    }

    /// Divides a piece between its witness and `other`, which is near its worst corner.
    fn share_out(&mut self, piece: Piece, squares: &Lanes, other: u32, limit: f64) {
        let others = piece.distances_squared(self.target.corners(other));
        if self.settles(&Piece { witness: other, ..piece }, others.into_iter().fold(0.0, f64::max), limit) {
            return;
        }
        let values: Lanes = from_fn(|lane| squares[lane].sqrt() - others[lane].sqrt());
        // Halving now and then makes pieces shrink whatever else happens.
        if piece.cuts % 3 != 2 && values[..piece.corners].iter().any(|&value| value < -limit / 256.0) {
            return self.cut(&piece, &values, other);
        }
        let from = |origin: Point| {
            let squares: Lanes = from_fn(|lane| triangle::distance_squared(piece.point(lane), origin));
            piece.point((1..CENTRE).fold(0, |far, lane| if squares[lane] > squares[far] { lane } else { far }))
        };
        let end = from(piece.point(CENTRE));
        let span = sub(from(end), end);
        let halves = from_fn(|lane| dot(sub(piece.point(lane), end), span) - dot(span, span) / 2.0);
        self.cut(&piece, &halves, piece.witness);
    }

    /// Cuts where `values`, taken as linear along each side, is zero. The positive side goes to `beyond`.
    ///
    /// Both sides get every crossing, so their hulls cover the piece whatever the values are.
    fn cut(&mut self, piece: &Piece, values: &Lanes, beyond: u32) {
        let mut sides = [[[0.0; 3]; 2 * LANES]; 2];
        let mut counts = [0; 2];
        let mut keep = |side: bool, point: Point| {
            sides[usize::from(side)][counts[usize::from(side)]] = point;
            counts[usize::from(side)] += 1;
        };
        for lane in 0..piece.corners {
            let next = if lane + 1 == piece.corners { 0 } else { lane + 1 };
            let (from, to) = (values[lane], values[next]);
            keep(from > 0.0, piece.point(lane));
            if (from > 0.0) != (to > 0.0) {
                let crossing =
                    add(piece.point(lane), scale(sub(piece.point(next), piece.point(lane)), from / (from - to)));
                keep(false, crossing);
                keep(true, crossing);
            }
        }
        self.push(&sides[1][..counts[1]], beyond, piece.cuts + 1);
        self.push(&sides[0][..counts[0]], piece.witness, piece.cuts + 1);
    }

    fn push(&mut self, polygon: &[Point], witness: u32, cuts: u32) {
        if polygon.len() > CENTRE {
            let half = polygon.len() / 2;
            self.push(&polygon[..=half], witness, cuts);
            return self.push(&[&polygon[half..], &polygon[..1]].concat(), witness, cuts);
        }
        let Some(&first) = polygon.first() else { return };
        let spread = polygon.iter().fold([0.0; 3], |sum, &corner| add(sum, sub(corner, first)));
        let mut points = add(first, scale(spread, 1.0 / polygon.len() as f64)).map(|centre| [centre; LANES]);
        for (lane, corner) in polygon.iter().enumerate() {
            (points[0][lane], points[1][lane], points[2][lane]) = (corner[0], corner[1], corner[2]);
        }
        self.pieces.push(Piece { points, corners: polygon.len(), witness, cuts });
    }
}

impl Piece {
    #[inline(always)]
    fn point(&self, lane: usize) -> Point {
        [self.points[0][lane], self.points[1][lane], self.points[2][lane]]
    }

    fn distances_squared(&self, [a, b, c]: Triangle) -> Lanes {
        let [x, y, z] = &self.points;
        dispatch!(simd_level(), simd => {
            let points = [f64x8::load_array_ref(simd, x), f64x8::load_array_ref(simd, y), f64x8::load_array_ref(simd, z)];
            triangle::distances_squared(simd, [splat(simd, a), splat(simd, b), splat(simd, c)], points).to_array()
        })
    }
}
