//! The finer level, and the value of each of its maps at a point.

use std::{array::from_fn, cell::OnceCell};

use rustc_hash::FxHashMap;

use super::sight::{Seen, Sight};
use crate::{
    geometry::{AlphaMode, ImageId, LatticePoint, Map, Material, Model, WHITE, Wrap, bvh::Bvh, colour, triangle},
    texture::{
        Pixels,
        frame::{Frame, area},
        islands::wrapped,
        pixels::{Encoding, Light, to_light},
        raster::{Ramp, Spot},
    },
};

/// An atlas's gutters last for this many halvings.
const ATLAS_LEVELS: usize = 2;

/// An image and its mipmaps, which are made when first asked for.
struct Mipmaps<'a> {
    full: &'a Pixels,
    halved: [OnceCell<Pixels>; 15],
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
        let texel = self.image.as_ref().map_or(WHITE, |(pixels, place)| {
            let [x, y] = [place[0].at(spot), place[1].at(spot)];
            pixels.sample(self.wrap.map_or([x, y], |[across, down]| {
                [wrapped(x, pixels.width as f32, across), wrapped(y, pixels.height as f32, down)]
            }))
        });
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
        sight.seen.iter().map(|seen| self.shader(seen, sight.sample_size, map, parent)).collect()
    }

    fn shader(&self, seen: &Seen, sample_size: f64, map: Map, parent: &Material) -> Shader<'_> {
        let (index, mesh, ramp) = (seen.triangle as usize, &self.model.mesh, seen.ramps());
        let material = self.model.material(index);
        let texture = material.texture(map);
        let image = texture.map(|texture| {
            let (mipmaps, frame) = (&self.images[&texture.image.id], Frame::of(texture));
            let places = mesh.uvs[index].map(|uv| frame.place(uv));
            let normal = triangle::normal(mesh.corners(index).map(|corner| corner.map(f64::from)));
            // One filtered read covers about three texels.
            let mut excess = 2.0 * area(places) * sample_size * sample_size / (3.0 * triangle::length(normal));
            let (mut level, last) = (0, if material.reuses_texels { mipmaps.halved.len() } else { ATLAS_LEVELS });
            while excess > 1.0 && level < last {
                (level, excess) = (level + 1, excess / 4.0);
            }
            let pixels = mipmaps.level(level, Encoding::of(map));
            let shrink = 1.0 / f64::from(1 << level);
            (pixels, [0, 1].map(|axis| ramp(places.map(|place| (place[axis] * shrink) as f32))))
        });
        let [own, parents] = [material, parent].map(|material| factors(material, map));
        let colours = mesh.colours.get(index).copied().filter(|_| map == Map::BaseColour).unwrap_or([WHITE; 3]);
        let tint = (own != parents || colours != [WHITE; 3]).then(|| {
            let lights = colours.map(|colour| to_light(colour, &colour::LINEAR));
            Box::new(from_fn(|i| ramp(lights.map(|light| light[i] * own[i] / parents[i].max(1e-6)))))
        });
        let wrap = texture.map(|texture| texture.wrap).filter(|&wrap| wrap != [Wrap::Clamp; 2]);
        Shader { image, wrap, tint, is_opaque: material.alpha == AlphaMode::Opaque }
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
