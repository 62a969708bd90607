//! The finer level, and the value of each of its maps at a point.

use std::{array::from_fn, cell::OnceCell};

use rustc_hash::FxHashMap;

use super::sight::{Seen, Sight};
use crate::{
    geometry::{AlphaMode, ImageId, LatticePoint, Map, Material, Mesh, Model, WHITE, Wrap, bvh::Bvh, colour, triangle},
    texture::{
        Pixels,
        frame::{Frame, area},
        islands::wrapped,
        pixels::{Encoding, Light, to_light},
        raster::{Ramp, Spot},
    },
};

/// Enough to bring the largest page down to one texel.
const LEVELS: usize = 15;
/// An atlas's gutters last for this many halvings.
const ATLAS_LEVELS: usize = 2;

/// An image and its mipmaps, which are made when first asked for.
struct Mipmaps<'a> {
    full: &'a Pixels,
    halved: [OnceCell<Pixels>; LEVELS],
}

impl Mipmaps<'_> {
    fn level(&self, level: usize, encoding: Encoding) -> &Pixels {
        let Some(finer) = level.checked_sub(1) else { return self.full };
        self.halved[finer].get_or_init(|| self.level(finer, encoding).halved(encoding))
    }
}

pub struct Finer<'a> {
    pub(super) model: Model<LatticePoint>,
    pub(super) bvh: Bvh,
    images: FxHashMap<ImageId, Mipmaps<'a>>,
}

/// One map on one triangle, as a function of the place in a chart.
pub struct Shader<'a> {
    image: Option<(&'a Pixels, [Ramp; 2])>,
    wrap: Option<[Wrap; 2]>,
    tint: Option<Box<[Ramp; 4]>>,
    /// The material is opaque, whatever its image's alpha says.
    is_opaque: bool,
}

impl Shader<'_> {
    #[inline(always)]
    pub fn light(&self, spot: Spot, table: &[f32; 256]) -> Light {
        let mut texel = WHITE;
        if let Some((pixels, place)) = &self.image {
            let [mut x, mut y] = [place[0].at(spot), place[1].at(spot)];
            if let Some([across, down]) = self.wrap {
                [x, y] = [wrapped(x, pixels.width as f32, across), wrapped(y, pixels.height as f32, down)];
            }
            texel = pixels.sample([x, y]);
        }
        let mut light = to_light(texel, table);
        if let Some(tint) = &self.tint {
            light = from_fn(|channel| light[channel] * tint[channel].at(spot));
        }
        [light[0], light[1], light[2], if self.is_opaque { 1.0 } else { light[3] }]
    }
}

impl<'a> Finer<'a> {
    /// `images` has every image that the model names.
    pub fn new(model: Model<LatticePoint>, images: impl IntoIterator<Item = (ImageId, &'a Pixels)>) -> Self {
        let images = images.into_iter().map(|(id, full)| (id, Mipmaps { full, halved: Default::default() })).collect();
        Self { bvh: Bvh::new(&model.mesh), model, images }
    }

    /// For each triangle seen, what `map` must hold for `parent` to look like it.
    pub(super) fn shaders(&self, sight: &Sight, map: Map, parent: &Material) -> Vec<Shader<'_>> {
        let paint = |material: &'_ Material| {
            let ([own, parents], texture) =
                ([material, parent].map(|material| factors(material, map)), material.texture(map));
            Paint {
                image: texture.map(|texture| (&self.images[&texture.image.id], Frame::of(texture))),
                last_level: if material.reuses_texels { LEVELS } else { ATLAS_LEVELS },
                wrap: texture.map(|texture| texture.wrap).filter(|&wrap| wrap != [Wrap::Clamp; 2]),
                tint: (own != parents).then(|| from_fn(|i| own[i] / parents[i].max(1e-6))),
                is_opaque: material.alpha == AlphaMode::Opaque,
            }
        };
        let (mut shaders, mesh) = (Vec::with_capacity(sight.seen.len()), &self.model.mesh);
        for run in sight.seen.chunk_by(|a, b| mesh.material(a.triangle as usize) == mesh.material(b.triangle as usize))
        {
            let paint = paint(self.model.material(run[0].triangle as usize));
            shaders.extend(run.iter().map(|seen| paint.shader(mesh, seen, sight.sample_size, map)));
        }
        shaders
    }
}

/// One map of one material.
struct Paint<'a, 'b> {
    image: Option<(&'a Mipmaps<'b>, Frame)>,
    last_level: usize,
    wrap: Option<[Wrap; 2]>,
    tint: Option<Light>,
    is_opaque: bool,
}

impl<'a> Paint<'a, '_> {
    #[inline(always)]
    fn shader(&self, mesh: &Mesh<LatticePoint>, seen: &Seen, sample_size: f64, map: Map) -> Shader<'a> {
        let (index, ramp) = (seen.triangle as usize, seen.ramps());
        let image = self.image.map(|(mipmaps, frame)| {
            let places @ [a, b, c] = frame.places(mesh.uvs[index]);
            let normal = triangle::normal(mesh.corners(index).map(|[x, y, z]| [x.into(), y.into(), z.into()]));
            // One filtered read covers about three texels.
            let mut excess = 2.0 * area(places) * sample_size * sample_size / (3.0 * triangle::length(normal));
            let (mut level, mut shrink) = (0, 1.0);
            while excess > 1.0 && level < self.last_level {
                (level, shrink, excess) = (level + 1, shrink / 2.0, excess / 4.0);
            }
            let pixels = if level == 0 { mipmaps.full } else { mipmaps.level(level, Encoding::of(map)) };
            let along = |axis: usize| [(a[axis] * shrink) as f32, (b[axis] * shrink) as f32, (c[axis] * shrink) as f32];
            (pixels, [ramp(along(0)), ramp(along(1))])
        });
        let colours = mesh.colours.get(index).filter(|_| map == Map::BaseColour);
        let tint = (self.tint.is_some() || colours.is_some()).then(|| {
            let lights = colours.unwrap_or(&[WHITE; 3]).map(|colour| to_light(colour, &colour::LINEAR));
            Box::new(from_fn(|i| ramp(lights.map(|light| light[i] * self.tint.map_or(1.0, |tint| tint[i])))))
        });
        Shader { image, wrap: self.wrap, tint, is_opaque: self.is_opaque }
    }
}

/// What a material multiplies each channel of a map by.
fn factors(material: &Material, map: Map) -> Light {
    let [red, green, blue] = material.emissive;
    match map {
        Map::BaseColour => material.base_colour,
        Map::MetallicRoughness => [1.0, material.roughness, material.metallic, 1.0],
        Map::Emissive => [red, green, blue, 1.0],
        Map::Normal | Map::Occlusion => [1.0; 4],
    }
}
