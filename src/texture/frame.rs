//! Where a triangle lies among its material's texels, and how many of them it shows.

use crate::geometry::{Material, Model, TextureRef, Uv};

/// A position in texels: the first texel spans 0..1 both ways.
pub type Place = [f64; 2];

/// The affine map from a mesh's UVs to an image's texels, before wrapping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame([[f64; 3]; 2]);

impl Frame {
    #[inline(always)]
    pub fn of(texture: &TextureRef) -> Self {
        let row = |[a, b, c]: [f32; 3], side: f64| [f64::from(a) * side, f64::from(b) * side, f64::from(c) * side];
        Self([
            row(texture.transform[0], texture.image.width.into()),
            row(texture.transform[1], texture.image.height.into()),
        ])
    }

    #[inline(always)]
    pub fn places(&self, [a, b, c]: [Uv; 3]) -> [Place; 3] {
        let place = |[u, v]: Uv| self.apply([u.into(), v.into()]);
        [place(a), place(b), place(c)]
    }

    #[inline(always)]
    pub fn apply(&self, [u, v]: [f64; 2]) -> Place {
        let [x, y] = self.0;
        [x[0] * u + x[1] * v + x[2], y[0] * u + y[1] * v + y[2]]
    }

    /// The map from `other`'s texels to this frame's.
    pub fn after_undoing(&self, other: &Self) -> Self {
        let [[a, b, x], [c, d, y]] = other.0;
        let scale = Some(1.0 / other.determinant()).filter(|scale| scale.is_finite()).unwrap_or(0.0);
        Self(self.0.map(|[p, q, offset]| {
            let (along_x, along_y) = ((p * d - q * c) * scale, (q * a - p * b) * scale);
            [along_x, along_y, offset - along_x * x - along_y * y]
        }))
    }

    /// Texels per unit of UV area; negative for a mirror image.
    fn determinant(&self) -> f64 {
        self.0[0][0] * self.0[1][1] - self.0[0][1] * self.0[1][0]
    }
}

/// The material's map with the most texels on the surface, the first among equals. Leaves are laid out in its texels.
#[inline(always)]
pub fn sharpest(material: &Material) -> Option<&TextureRef> {
    if material.textures.len() < 2 {
        return material.textures.first();
    }
    let density = |texture: &TextureRef| Frame::of(texture).determinant().abs();
    material.textures.iter().rev().max_by(|a, b| density(a).total_cmp(&density(b)))
}

#[inline(always)]
pub fn area([a, b, c]: [Place; 3]) -> f64 {
    ((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])).abs() / 2.0
}

/// The triangle's corners in the texels of its sharpest map; `None` if it takes no room in an atlas.
#[inline(always)]
pub fn places<P: Copy + Default>(model: &Model<P>, triangle: usize) -> Option<[Place; 3]> {
    let material = model.material(triangle);
    let frame = Frame::of(sharpest(material).filter(|_| !material.reuses_texels)?);
    Some(frame.places(*model.mesh.uvs.get(triangle)?))
}

/// A triangle takes about as many bytes as this many texels, so dense meshes get tiles of fewer texels.
pub const TEXELS_PER_TRIANGLE: f64 = 14.0;

/// What the triangle takes of a leaf's texel budget.
#[inline]
pub fn texels<P: Copy + Default>(model: &Model<P>, triangle: usize) -> f32 {
    places(model, triangle).map_or(0.0, |corners| (footprint(corners) + TEXELS_PER_TRIANGLE) as f32)
}

/// The triangle's area in the texels of its sharpest map; `None` if it is plain.
#[inline]
pub fn texel_area<P: Copy + Default>(model: &Model<P>, triangle: usize) -> Option<f64> {
    let frame = Frame::of(sharpest(model.material(triangle))?);
    Some(area(frame.places(*model.mesh.uvs.get(triangle)?)))
}

/// The area, or for a sliver the row of texels that it runs through.
#[inline(always)]
pub fn footprint(corners @ [a, b, c]: [Place; 3]) -> f64 {
    // Half the way round the triangle along an axis is its extent.
    let extent = |i: usize| ((a[i] - b[i]).abs() + (b[i] - c[i]).abs() + (c[i] - a[i]).abs()) / 2.0;
    area(corners).max(extent(0).max(extent(1)) - 1.0)
}
