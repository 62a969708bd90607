//! Vertex colours: what a collapse does to them, and the filter that fits them to the result.
//!
//! A colour error has a size: the side of the square that, at full contrast, would hold as much error.

use std::array::from_fn;

use nalgebra::Vector4;

use super::{
    draft::{Cell, Corner, Draft, Position},
    patch::Patch,
};
use crate::geometry::{
    LatticePoint, Mesh, Rgba, VertexIndex,
    colour::{LINEAR, to_srgb},
    triangle::{area, closest},
};

/// A colour error weighs as much as a distance of this share of its size, squared.
const WEIGHT: f32 = 0.25 * 0.25;
/// Differences up to this are rounding.
const UNSEEN: f32 = 2.0 / 255.0;
/// The clients' default threshold: a tile refines when a lost feature would cover one pixel.
const PIXELS: f32 = 16.0;
/// A tile need not refine while its triangles are this many pixels across, or fewer.
const SHARP_ENOUGH_PIXELS: f32 = 4.0;

/// Linear light, and alpha.
type Light = [f32; 4];

pub struct Tints {
    corners: Vec<[Cell<Rgba>; 3]>,
    /// The colour at the centre of each input triangle, and its area.
    centres: Vec<(Light, f32)>,
    /// The number of the first centre's sample.
    first_sample: u32,
}

impl Tints {
    /// `None` unless colours vary.
    pub fn new(mesh: &Mesh<LatticePoint>) -> Option<Self> {
        let all = mesh.colours.as_flattened();
        all.iter().any(|colour| *colour != all[0]).then(|| {
            let centre = |(face, &colours): (usize, &[Rgba; 3])| {
                (blend(colours, [1.0 / 3.0; 3]), area(mesh.corners(face).map(|p| p.map(f64::from))) as f32)
            };
            Self {
                corners: mesh.colours.iter().map(|colours| colours.map(Cell::new)).collect(),
                centres: mesh.colours.iter().enumerate().map(centre).collect(),
                first_sample: mesh.positions.len() as u32,
            }
        })
    }

    pub fn corners(&self, face: u32) -> [Rgba; 3] {
        self.corners[face as usize].each_ref().map(Cell::get)
    }

    fn centre(&self, sample: u32) -> Option<&(Light, f32)> {
        self.centres.get(sample.checked_sub(self.first_sample)? as usize)
    }

    /// The colours of a triangle, starting at `corner`.
    fn from(&self, corner: &Corner) -> [Rgba; 3] {
        let colours = self.corners(corner.face);
        from_fn(|i| colours[(corner.index as usize + i) % 3])
    }

    /// The colour that a corner has at `onto`: that of a vanishing triangle on its side of any hard edge.
    fn arriving(&self, corner: &Corner, ring: &[Corner], onto: u32) -> Rgba {
        let own = self.from(corner)[0];
        let guide = ring.iter().find(|other| other.touches(onto) && self.from(other)[0] == own);
        guide.map_or(own, |guide| self.from(guide)[if guide.rim[0] == onto { 1 } else { 2 }])
    }

    /// The cost of the colours that a spanned patch would get wrong.
    pub fn cost(&self, draft: &Draft, patch: &mut Patch, apex: Position, onto: u32) -> f32 {
        patch.locate();
        let ring = &patch.ring.corners;
        let error = |point: usize| {
            let &(light, area) = self.centre(patch.samples[point])?;
            let corner = ring.get(patch.nearest[point].1 as usize)?;
            let [_, a, b] = self.from(corner);
            let shown = blend([self.arriving(corner, ring, onto), a, b], patch.foot(draft, apex, point).weights);
            Some(area * contrast_squared(light, shown))
        };
        WEIGHT * (0..patch.points.len()).filter_map(error).sum::<f32>()
    }

    /// Recolours the corners of a vertex that is merged into `onto`.
    pub fn follow(&self, star: &[Corner], onto: u32) {
        for corner in star.iter().filter(|corner| !corner.touches(onto)) {
            self.corners[corner.face as usize][corner.index as usize].set(self.arriving(corner, star, onto));
        }
    }

    /// Fits the free vertices' colours to the input's by least squares, and returns the size of what was lost.
    pub fn filter(&self, draft: &Draft) -> f64 {
        let faces = || (0..self.corners.len() as u32).filter_map(|face| Some((face, draft.triangle(face)?)));
        // Corners that share a vertex and a colour stay alike, and hard edges stay hard.
        let mut wedges = VertexIndex::with_capacity(3 * faces().count());
        let (mut fit, mut lost) = (Fit::default(), Vec::new());
        for (face, vertices) in faces() {
            let (colours, triangle) = (self.corners(face), vertices.map(|v| draft.position(v).map(f64::from)));
            fit.start_triangle(from_fn(|i| wedges.insert([vertices[i], u32::from_le_bytes(colours[i])]) as usize));
            let mut error = 0.0;
            draft.for_samples(face, |sample, point| {
                let Some(&(light, area)) = self.centre(sample) else { return };
                let weights = closest(triangle, point.map(f64::from)).weights;
                let shown = blend(colours, weights);
                error += area * contrast_squared(light, shown);
                fit.add(weights.map(|weight| weight as f32), area, Vector4::from(light) - Vector4::from(shown));
            });
            if error > 0.0 {
                lost.push(PIXELS * error.sqrt().min(area(triangle).sqrt() as f32 / SHARP_ENOUGH_PIXELS));
            }
        }
        let corrections = fit.solve();
        for ((face, vertices), (wedges, _)) in faces().zip(&fit.triangles) {
            for corner in (0..3).filter(|&corner| !draft.is_locked(vertices[corner])) {
                let cell = &self.corners[face as usize][corner];
                let light = Vector4::from(to_light(cell.get())) + corrections[wedges[corner]];
                cell.set([to_srgb(light.x), to_srgb(light.y), to_srgb(light.z), (light.w * 255.0 + 0.5) as u8]);
            }
        }
        // A few odd triangles should not make every viewer load the next level.
        lost.sort_unstable_by(f32::total_cmp);
        lost.get(lost.len() * 95 / 100).map_or(0.0, |&size| size.into())
    }
}

/// The normal equations for the corrections to the wedges' colours.
#[derive(Default)]
struct Fit {
    /// Each triangle's wedges, and how strongly its samples tie each two of them.
    triangles: Vec<([usize; 3], [[f32; 3]; 3])>,
    /// Each wedge's weighted sum of errors, and of weights.
    wedges: Vec<(Vector4<f32>, f32)>,
}

impl Fit {
    fn start_triangle(&mut self, wedges: [usize; 3]) {
        self.wedges
            .resize(wedges.iter().fold(self.wedges.len(), |count, wedge| count.max(wedge + 1)), Default::default());
        self.triangles.push((wedges, Default::default()));
    }

    fn add(&mut self, weights: [f32; 3], area: f32, error: Vector4<f32>) {
        let (wedges, ties) = self.triangles.last_mut().expect("a triangle was started");
        for (corner, weight) in weights.map(|weight| weight * area).into_iter().enumerate() {
            ties[corner] = from_fn(|other| ties[corner][other] + weight * weights[other]);
            self.wedges[wedges[corner]].0 += error * weight;
            self.wedges[wedges[corner]].1 += weight;
        }
    }

    /// A few Jacobi steps from zero. They remove aliasing, and stop short of the overshoot that few samples allow.
    fn solve(&self) -> Vec<Vector4<f32>> {
        let mut corrections = vec![Vector4::zeros(); self.wedges.len()];
        for _ in 0..6 {
            let mut left = self.wedges.clone();
            for (wedges, ties) in &self.triangles {
                for (&wedge, ties) in wedges.iter().zip(ties) {
                    left[wedge].0 -= (0..3).map(|other| corrections[wedges[other]] * ties[other]).sum::<Vector4<f32>>();
                }
            }
            for (correction, (error, weight)) in
                corrections.iter_mut().zip(left).filter(|(_, (_, weight))| *weight > 0.0)
            {
                *correction += error * (1.5 / weight);
            }
        }
        corrections
    }
}

fn to_light([r, g, b, alpha]: Rgba) -> Light {
    let linear = &*LINEAR;
    [linear[usize::from(r)], linear[usize::from(g)], linear[usize::from(b)], f32::from(alpha) / 255.0]
}

fn blend(colours: [Rgba; 3], weights: [f64; 3]) -> Light {
    let ([a, b, c], [of_a, of_b, of_c]) = (colours.map(to_light), weights.map(|weight| weight as f32));
    from_fn(|i| of_a * a[i] + of_b * b[i] + of_c * c[i])
}

/// From 0 to 1, for the channel that differs most. The square root of light is near enough to how bright it looks.
fn contrast_squared(a: Light, b: Light) -> f32 {
    let largest = (0..4).map(|i| (a[i].sqrt() - b[i].sqrt()).abs()).fold(UNSEEN, f32::max);
    (largest - UNSEEN) * (largest - UNSEEN)
}
