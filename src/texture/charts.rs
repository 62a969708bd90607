//! A parent's charts: patches of its surface, each projected along one direction.
//!
//! Triangles start as charts of their own. Two charts merge while the area that slanting hides is
//! worth less than the seam between them, since a seam costs gutters and doubled vertices.

use std::sync::LazyLock;

use super::{
    pack::{Chart, MARGIN},
    raster::{Ramp, Spot, bounds, spans},
    sets::Sets,
};
use crate::geometry::{
    Point,
    adjacency::{OPEN, neighbours},
    triangle::{Triangle, add, cross, dot, length, normal, scale, sub, unit},
};

/// The area that a texel of seam is worth, in texels.
const SEAM_PRICE: f64 = 8.0;
/// A triangle slanted by more than this stretches its texels too visibly.
const LEAST_COSINE: f64 = 0.35;
/// A triangle that spans fewer texels than this along the view may face any way.
const SHALLOW: f64 = 1.5;

/// A view from the front, along parallel rays.
#[derive(Clone, Copy)]
pub struct Projection {
    /// Rightward, downward and toward the viewer, each as long as one over a texel's side.
    pub axes: [Point; 3],
    pub offset: Point,
}

impl Projection {
    /// The place in the chart and the height above it, in texels.
    #[inline(always)]
    pub fn apply(&self, point: Point) -> [f32; 3] {
        [0, 1, 2].map(|axis| (dot(self.axes[axis], point) - self.offset[axis]) as f32)
    }

    pub fn undo(&self, place: [f32; 3]) -> Point {
        let along = |axis: usize| scale(self.axes[axis], f64::from(place[axis]) + self.offset[axis]);
        scale(add(add(along(0), along(1)), along(2)), 1.0 / dot(self.axes[0], self.axes[0]))
    }
}

/// Triangles that can all be seen from `axis`, none hiding another.
pub struct Patch {
    pub triangles: Vec<u32>,
    axis: Point,
}

/// Triangles in any unit of length, and which of them may share a chart.
pub struct Surface<'a> {
    pub positions: &'a [Point],
    pub triangles: &'a [[u32; 3]],
    /// Triangles share a chart only if their kinds are equal.
    pub kind: &'a dyn Fn(u32) -> u32,
}

impl Surface<'_> {
    #[inline]
    pub fn corners(&self, triangle: u32) -> Triangle {
        self.triangles[triangle as usize].map(|vertex| self.positions[vertex as usize])
    }

    /// Divides the `chosen` triangles into patches for texels of about `texel_size`.
    pub fn patches(&self, chosen: &[u32], texel_size: f64) -> Vec<Patch> {
        let (mut patches, mut waiting) = (Vec::new(), chosen.to_vec());
        while !waiting.is_empty() {
            let merged = Merger::new(self, &waiting, texel_size).run();
            waiting.clear();
            for mut patch in merged {
                self.remove_hidden(&mut patch, texel_size, &mut waiting);
                patches.push(patch);
            }
        }
        patches
    }

    /// Moves to `hidden` each triangle that lies well above or below an earlier one, as a spiral ramp does.
    fn remove_hidden(&self, patch: &mut Patch, texel_size: f64, hidden: &mut Vec<u32>) {
        const COARSENESS: f64 = 2.0;
        const MOST_GAP: f32 = 1.5;
        if patch.triangles.len() < 4 {
            return;
        }
        let (projection, chart) = self.project(patch, view_from(patch.axis), COARSENESS * texel_size);
        let size = chart.size;
        let mut heights = vec![f32::NAN; size[0] * size[1]];
        let (mut corners, mut covered) = (chart.corners.into_iter(), Vec::new());
        patch.triangles.retain(|&triangle| {
            let spots = corners.next().expect("each triangle has corners");
            let height = Ramp::over(spots)(self.corners(triangle).map(|corner| projection.apply(corner)[2]));
            covered.clear();
            spans(spots, 0.0, size, |y, xs| {
                covered.extend(xs.map(|x| (y * size[0] + x, height.at([x as f32 + 0.5, y as f32 + 0.5]))));
            });
            let clashes = covered.iter().any(|&(texel, height)| (heights[texel] - height).abs() > MOST_GAP);
            if clashes {
                hidden.push(triangle);
            } else {
                covered.iter().for_each(|&(texel, height)| heights[texel] = height);
            }
            !clashes
        });
    }

    /// The view of a patch in which its bounding rectangle is smallest and lies flat, and that rectangle's length.
    pub fn tightest_view(&self, patch: &Patch) -> ([Point; 3], f64) {
        const TURNS: usize = 32;
        static DIRECTIONS: LazyLock<[[f32; TURNS]; 2]> = LazyLock::new(|| {
            [libm::cosf, libm::sinf].map(|f| std::array::from_fn(|i| f(i as f32 * std::f32::consts::PI / TURNS as f32)))
        });
        let [cos, sin] = *DIRECTIONS;
        let [right, down, axis] = view_from(patch.axis);
        let first = self.corners(patch.triangles[0])[0];
        let (mut low, mut high) = ([0f32; TURNS], [0f32; TURNS]);
        for corner in patch.triangles.iter().flat_map(|&triangle| self.corners(triangle)) {
            let [x, y] = [right, down].map(|direction| dot(direction, sub(corner, first)) as f32);
            for turn in 0..TURNS {
                let along = x * cos[turn] + y * sin[turn];
                low[turn] = if along < low[turn] { along } else { low[turn] };
                high[turn] = if along > high[turn] { along } else { high[turn] };
            }
        }
        let sides = |turn: usize| [turn, (turn + TURNS / 2) % TURNS].map(|turn| high[turn] - low[turn]);
        let area = |turn: usize| sides(turn)[0] * sides(turn)[1];
        let flat = (0..TURNS).filter(|&turn| sides(turn)[0] >= sides(turn)[1]);
        let turn = flat.min_by(|&a, &b| area(a).total_cmp(&area(b))).unwrap_or(0);
        let right = unit(add(scale(right, cos[turn].into()), scale(down, sin[turn].into())));
        ([right, cross(right, axis), axis], sides(turn)[0].into())
    }

    /// The area that the patch takes in an atlas.
    pub fn projected_area(&self, patch: &Patch) -> f64 {
        patch.triangles.iter().map(|&triangle| dot(normal(self.corners(triangle)), patch.axis).abs() / 2.0).sum()
    }

    pub fn project(&self, patch: &Patch, view: [Point; 3], texel_size: f64) -> (Projection, Chart) {
        let axes = view.map(|axis| scale(axis, 1.0 / texel_size));
        let first = self.corners(patch.triangles[0])[0];
        let mut projection = Projection { axes, offset: axes.map(|axis| dot(axis, first)) };
        let spot = |corner: Point| -> Spot {
            let [x, y, _] = projection.apply(corner);
            [x, y]
        };
        let mut corners: Vec<[Spot; 3]> = patch.triangles.iter().map(|&t| self.corners(t).map(spot)).collect();
        let [low, _] = bounds(corners.as_flattened().iter().copied());
        for axis in 0..2 {
            projection.offset[axis] += f64::from(low[axis] - MARGIN);
            corners.as_flattened_mut().iter_mut().for_each(|spot| spot[axis] = spot[axis] - low[axis] + MARGIN);
        }
        (projection, Chart::new(patch.triangles.clone(), corners))
    }
}

/// Unmirrored, so that a normal map's tangent frame has the handedness that every client assumes.
fn view_from(axis: Point) -> [Point; 3] {
    let right = unit(cross(if axis[2].abs() < 0.9 { [0.0, 0.0, 1.0] } else { [0.0, 1.0, 0.0] }, axis));
    [right, cross(right, axis), axis]
}

/// A chart as it grows. Lengths are in texels.
struct Growing {
    members: Vec<u32>,
    /// The sum of its triangles' normals, each as long as its area.
    normal: Point,
    axis: Point,
}

struct Face {
    normal: Point,
    edges: [Point; 2],
}

impl Face {
    /// It faces `axis`, or it is so shallow along it that being seen edge-on loses nothing.
    fn is_seen_from(&self, axis: Point) -> bool {
        let [b, c] = self.edges.map(|edge| dot(edge, axis));
        let facing = dot(self.normal, axis);
        facing > 0.0 && facing * facing > LEAST_COSINE * LEAST_COSINE * dot(self.normal, self.normal)
            || b.abs().max(c.abs()).max((b - c).abs()) < SHALLOW && facing > -2.0 * SHALLOW
    }
}

struct Seam {
    charts: [u32; 2],
    length: f32,
}

struct Merger<'a> {
    triangles: &'a [u32],
    faces: Vec<Face>,
    charts: Vec<Growing>,
    sets: Sets,
    seams: Vec<Seam>,
}

impl<'a> Merger<'a> {
    fn new(surface: &Surface, triangles: &'a [u32], texel_size: f64) -> Self {
        let face = |&triangle: &u32| {
            let [a, b, c] = surface.corners(triangle);
            let edges = [b, c].map(|to| scale(sub(to, a), 1.0 / texel_size));
            Face { normal: scale(cross(edges[0], edges[1]), 0.5), edges }
        };
        let faces: Vec<Face> = triangles.iter().map(face).collect();
        let corners: Vec<[u32; 3]> = triangles.iter().map(|&triangle| surface.triangles[triangle as usize]).collect();
        let kind = |member: u32| (surface.kind)(triangles[member as usize]);
        let mut seams = Vec::with_capacity(2 * triangles.len());
        for ((member, across), Face { edges: [b, c], .. }) in (0..).zip(neighbours(&corners)).zip(&faces) {
            for (other, edge) in across.into_iter().zip([*b, sub(*c, *b), *c]) {
                if other != OPEN && member < other && kind(member) == kind(other) {
                    seams.push(Seam { charts: [member, other], length: length(edge) as f32 });
                }
            }
        }
        let alone = |(member, face): (u32, &Face)| {
            let axis = if face.normal == [0.0; 3] { [0.0, 0.0, 1.0] } else { unit(face.normal) };
            Growing { members: vec![member], normal: face.normal, axis }
        };
        let charts = (0..).zip(&faces).map(alone).collect();
        Self { triangles, faces, charts, sets: Sets::new(triangles.len()), seams }
    }

    fn run(mut self) -> Vec<Patch> {
        // The cheap merges come first, so that planes form before anything bends them.
        for share in [1.0 / 64.0, 1.0 / 16.0, 0.25, 0.5, 1.0, 1.0, 1.0] {
            self.merge_cheaper_than(share * SEAM_PRICE);
        }
        let patch = |chart: &Growing| Patch {
            triangles: chart.members.iter().map(|&member| self.triangles[member as usize]).collect(),
            axis: Some(unit(chart.normal)).filter(|&mean| self.sees(chart, mean)).unwrap_or(chart.axis),
        };
        self.charts.iter().filter(|chart| !chart.members.is_empty()).map(patch).collect()
    }

    fn sees(&self, chart: &Growing, axis: Point) -> bool {
        let is_seen = |&member: &u32| self.faces[member as usize].is_seen_from(axis);
        axis == chart.axis || axis != [0.0; 3] && chart.members.iter().all(is_seen)
    }

    /// The area that one view of both charts hides.
    fn loss(&self, charts: [u32; 2]) -> f64 {
        let [a, b] = charts.map(|chart| self.charts[chart as usize].normal);
        length(a) + length(b) - length(add(a, b))
    }

    /// `price` is the area that a texel of seam is worth.
    fn merge_cheaper_than(&mut self, price: f64) {
        let mut seams = std::mem::take(&mut self.seams);
        seams.retain_mut(|seam| {
            let [a, b] = seam.charts.map(|chart| self.sets.find(chart));
            seam.charts = [a.min(b), a.max(b)];
            a != b
        });
        seams.sort_by_key(|seam| u64::from(seam.charts[0]) << 32 | u64::from(seam.charts[1]));
        seams.dedup_by(|seam, kept| {
            kept.length += if seam.charts == kept.charts { seam.length } else { 0.0 };
            seam.charts == kept.charts
        });
        let costs = seams.iter().map(|seam| self.loss(seam.charts).max(0.0) / f64::from(seam.length));
        let cheap = (0u32..).zip(costs).filter(|&(_, cost)| cost < price);
        let mut order: Vec<u64> =
            cheap.map(|(i, cost)| u64::from((cost as f32).to_bits()) << 32 | u64::from(i)).collect();
        order.sort_unstable();
        for seam in order.into_iter().map(|key| &seams[key as u32 as usize]) {
            let charts = seam.charts.map(|chart| self.sets.find(chart));
            if charts[0] != charts[1] && self.loss(charts) < price * f64::from(seam.length) {
                self.try_merge(charts);
            }
        }
        self.seams = seams;
    }

    fn try_merge(&mut self, mut pair: [u32; 2]) {
        pair.sort_by_key(|&chart| self.charts[chart as usize].members.len());
        let [small, large] = pair.map(|chart| &self.charts[chart as usize]);
        let normal = add(small.normal, large.normal);
        // A much larger chart keeps its view if it can, so that its triangles are not checked again.
        let mut axes = [unit(normal), large.axis];
        if large.members.len() > 4 * small.members.len() {
            axes.reverse();
        }
        let Some(axis) = axes.into_iter().find(|&axis| self.sees(small, axis) && self.sees(large, axis)) else {
            return;
        };
        let members = std::mem::take(&mut self.charts[pair[0] as usize].members);
        let merged = &mut self.charts[pair[1] as usize];
        merged.members.extend(members);
        (merged.normal, merged.axis) = (normal, axis);
        self.sets.join(pair[1], pair[0]);
    }
}
