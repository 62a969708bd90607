//! Where a triangle lies among its material's texels, and how many of them it shows.

use crate::geometry::{Material, Model, TextureRef, Uv};

/// A position in texels: the first texel spans 0..1 both ways.
pub type Place = [f64; 2];

/// The affine map from a mesh's UVs to an image's texels, before wrapping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame([[f64; 3]; 2]);

impl Frame {
    pub fn of(texture: &TextureRef) -> Self {
        let size = [texture.image.width, texture.image.height];
        Self([0, 1].map(|axis| texture.transform[axis].map(|entry| f64::from(entry) * f64::from(size[axis]))))
    }

    #[inline]
    pub fn place(&self, [u, v]: Uv) -> Place {
        self.apply([u.into(), v.into()])
    }

    #[inline]
    pub fn apply(&self, [u, v]: [f64; 2]) -> Place {
        self.0.map(|[a, b, c]| a * u + b * v + c)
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
pub fn sharpest(material: &Material) -> Option<&TextureRef> {
    let density = |texture: &TextureRef| Frame::of(texture).determinant().abs();
    material.textures.iter().rev().max_by(|a, b| density(a).total_cmp(&density(b)))
}

pub fn area([a, b, c]: [Place; 3]) -> f64 {
    ((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])).abs() / 2.0
}

/// The triangle's corners in the texels of its sharpest map; `None` if it takes no room in an atlas.
pub fn places<P: Copy + Default>(model: &Model<P>, triangle: usize) -> Option<[Place; 3]> {
    let material = model.material(triangle);
    let frame = Frame::of(sharpest(material).filter(|_| !material.reuses_texels)?);
    Some(model.mesh.uvs.get(triangle)?.map(|uv| frame.place(uv)))
}

/// How many texels the triangle adds to a leaf's atlas.
pub fn texels<P: Copy + Default>(model: &Model<P>, triangle: usize) -> f32 {
    places(model, triangle).map_or(0.0, |corners| footprint(corners) as f32)
}

/// The triangle's area in the texels of its sharpest map; `None` if it is plain.
pub fn texel_area<P: Copy + Default>(model: &Model<P>, triangle: usize) -> Option<f64> {
    let frame = Frame::of(sharpest(model.material(triangle))?);
    Some(area(model.mesh.uvs.get(triangle)?.map(|uv| frame.place(uv))))
}

/// The area, or for a sliver the row of texels that it runs through.
pub fn footprint(corners @ [a, b, c]: [Place; 3]) -> f64 {
    let extent = |axis: usize| a[axis].max(b[axis]).max(c[axis]) - a[axis].min(b[axis]).min(c[axis]);
    area(corners).max(extent(0).max(extent(1)) - 1.0)
}
