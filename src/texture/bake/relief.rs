//! Bakes a normal map: the finer level's shading normals, in the parent's tangent frames.
//!
//! The map also takes up the relief that simplifying smoothed away.

use super::{
    Coarse, Finer, resolve,
    sight::{Seen, Sight, in_samples},
};
use crate::{
    geometry::{
        LatticePoint, Map, Mesh, NO_NORMAL, Point,
        triangle::{add, cross, dot, normal, scale, sub, unit},
        unpack_normal,
    },
    texture::{
        Pixels,
        frame::{Frame, Place},
        pack::Chart,
        pixels::Encoding,
        raster::{Ramp, Spot},
    },
};

/// A triangle's tangent frame across a chart.
struct Frames {
    normal: [Ramp; 3],
    /// Where a normal map's red and green point: right and up in its image.
    right: Point,
    up: Point,
}

impl Frames {
    /// `places` are the triangle's corners in its normal map.
    fn new(mesh: &Mesh<LatticePoint>, triangle: usize, places: [Place; 3], ramp: impl Fn([f32; 3]) -> Ramp) -> Self {
        let corners @ [a, b, c] = mesh.corners(triangle).map(|corner| corner.map(f64::from));
        let flat = unit(normal(corners)).map(|part| part as f32);
        let normals = mesh.normals.get(triangle).filter(|normals| !normals.contains(&NO_NORMAL));
        let normals = normals.map_or([flat; 3], |normals| normals.map(unpack_normal));
        let [[ub, vb], [uc, vc]] = [1, 2].map(|to| [0, 1].map(|axis| places[to][axis] - places[0][axis]));
        let blend = |of_b: f64, of_c: f64| {
            scale(add(scale(sub(b, a), of_b), scale(sub(c, a), of_c)), (ub * vc - uc * vb).signum())
        };
        let normal = [0, 1, 2].map(|axis| ramp(normals.map(|normal| normal[axis])));
        Self { normal, right: blend(vc, -vb), up: blend(uc, -ub) }
    }

    /// Tangent, bitangent and normal.
    fn at(&self, spot: Spot) -> [Point; 3] {
        let normal = unit(self.normal.map(|ramp| ramp.at(spot).into()));
        let tangent = unit(sub(self.right, scale(normal, dot(normal, self.right))));
        let bitangent = cross(normal, tangent);
        [tangent, scale(bitangent, dot(bitangent, self.up).signum()), normal]
    }
}

pub fn bake(coarse: &Coarse, chart: &Chart, finer: &Finer, sight: &Sight) -> (Pixels, Vec<u8>) {
    let mut owners = vec![0; sight.samples.len()];
    let mut parents = Vec::with_capacity(chart.triangles.len());
    for (&triangle, &spots) in chart.triangles.iter().zip(&chart.corners) {
        sight.on_triangle(spots, |y, xs| owners[y * sight.size[0]..][xs].fill(parents.len()));
        let places = spots.map(|spot| spot.map(f64::from));
        parents.push(Frames::new(&coarse.model.mesh, triangle as usize, places, Ramp::over(in_samples(spots))));
    }
    let child = |seen: &Seen| {
        let (triangle, mesh) = (seen.triangle as usize, &finer.model.mesh);
        let texture = finer.model.material(triangle).texture(Map::Normal);
        let places = texture.map_or([[0.0; 2]; 3], |texture| Frame::of(texture).places(mesh.uvs[triangle]));
        (Frames::new(mesh, triangle, places, seen.ramps()), texture.map_or(0.0, |texture| texture.strength))
    };
    let children: Vec<(Frames, f32)> = sight.seen.iter().map(child).collect();
    let shaders = finer.shaders(sight, Map::Normal, coarse.model.material(chart.triangles[0] as usize));
    resolve(sight, Encoding::Linear, false, |sample, seen, spot| {
        let (frames, strength) = &children[seen];
        let [x, y, z, _] = shaders[seen].light(spot, Encoding::Linear.table()).map(|value| 2.0 * value - 1.0);
        let parts = frames.at(spot).into_iter().zip([x * strength, y * strength, z]);
        let shading = unit(parts.fold([0.0; 3], |sum, (axis, part)| add(sum, scale(axis, part.into()))));
        let [x, y, z] = parents[owners[sample]].at(spot).map(|axis| dot(axis, shading) as f32);
        // A tangent-space normal never points into the surface.
        [0.5 + 0.5 * x, 0.5 + 0.5 * y, 0.5 + 0.5 * z.abs(), 1.0]
    })
}
