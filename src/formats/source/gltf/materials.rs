//! glTF materials as ours, and the images that they use.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    super::{companions::missing_texture, input::map_in_order, reading::Reading},
    document::Document,
    schema::{self, Pbr, Root, Sampler, Technique, TextureInfo, get},
};
use crate::{
    formats::Sink,
    geometry::{AlphaMode, Image, Map, Material, TextureRef, Wrap},
};

#[derive(Clone, Default)]
pub struct Look {
    material: Material,
    /// The `n` of the `TEXCOORD_n` that its maps use.
    pub uv_set: u32,
}

impl Look {
    pub fn is_textured(&self) -> bool {
        self.material.is_textured()
    }

    /// The material of a primitive with these attributes.
    pub fn material(&self, has_uvs: bool, has_normals: bool) -> Material {
        let mut material = self.material.clone();
        material.textures.retain(|_| has_uvs);
        // Photogrammetry is often exported as a glow on black, or as PBR with its factors left at their
        // defaults, and means no lighting by either.
        if let ([texture], [0.0, 0.0, 0.0, alpha]) = (&mut material.textures[..], material.base_colour)
            && texture.map == Map::Emissive
        {
            let [red, green, blue] = material.emissive;
            (texture.map, material.base_colour, material.unlit) = (Map::BaseColour, [red, green, blue, alpha], true);
        }
        let has_only_colour = matches!(&material.textures[..], [texture] if texture.map == Map::BaseColour);
        let is_polished_metal = material.metallic > 0.0 && material.roughness < 1.0 && has_normals;
        let is_photo = has_only_colour && material.emissive == [0.0; 3] && !is_polished_metal;
        if material.unlit || is_photo {
            let Material { mut base_colour, alpha, double_sided, textures, .. } = material;
            if alpha == AlphaMode::Opaque {
                base_colour[3] = 1.0;
            }
            material = Material { base_colour, alpha, double_sided, textures, unlit: true, ..Material::default() };
        }
        material
    }
}

/// A material's factors, and its maps as the document gives them.
pub struct Described {
    factors: Material,
    pub maps: Vec<(Map, TextureInfo)>,
}

pub fn describe(material: &schema::Material) -> Described {
    let extensions = &material.extensions;
    let from_shader = extensions.technique.as_ref().or(extensions.common.as_ref()).map(shader_colour);
    let pbr = &material.pbr_metallic_roughness;
    let has_colour = pbr.base_color_texture.is_some() || pbr.base_color_factor.is_some();
    // The older models say nothing of metal.
    let older = extensions.specular_glossiness.as_ref().or(from_shader.as_ref()).filter(|_| !has_colour);
    let pbr = older.unwrap_or(pbr);
    let unit = |value: f32| value.clamp(0.0, 1.0);
    let factors = Material {
        base_colour: pbr.base_color_factor.unwrap_or([1.0; 4]).map(unit),
        metallic: if older.is_some() { 0.0 } else { unit(pbr.metallic_factor.unwrap_or(1.0)) },
        roughness: unit(pbr.roughness_factor.or(pbr.glossiness_factor.map(|gloss| 1.0 - gloss)).unwrap_or(1.0)),
        emissive: material.emissive_factor.map(unit),
        alpha: match &*material.alpha_mode {
            "MASK" => AlphaMode::Mask { cutoff: unit(material.alpha_cutoff.unwrap_or(0.5)) },
            "BLEND" => AlphaMode::Blend,
            _ => AlphaMode::Opaque,
        },
        double_sided: material.double_sided,
        unlit: extensions.unlit.is_some(),
        ..Material::default()
    };
    let maps = [
        (Map::BaseColour, &pbr.base_color_texture),
        (Map::MetallicRoughness, &pbr.metallic_roughness_texture),
        (Map::Normal, &material.normal_texture),
        (Map::Occlusion, &material.occlusion_texture),
        (Map::Emissive, &material.emissive_texture),
    ];
    let shown = maps.into_iter().filter(|(map, _)| *map == Map::BaseColour || !factors.unlit);
    Described { maps: shown.filter_map(|(map, info)| Some((map, info.clone()?))).collect(), factors }
}

/// The diffuse colour or texture among a shader's arguments; failing that, its first texture.
fn shader_colour(technique: &Technique) -> Pbr {
    let diffuse = || {
        technique
            .values
            .iter()
            .filter(|(name, _)| name.to_ascii_lowercase().contains("diffuse"))
            .map(|(_, value)| value)
    };
    let texture = diffuse().chain(technique.values.values()).find(|value| value.get("index").is_some());
    let colour = diffuse().find_map(Value::as_array).filter(|_| texture.is_none());
    Pbr {
        base_color_texture: texture.and_then(|value| serde_json::from_value(value.clone()).ok()),
        base_color_factor: colour
            .map(|colour| std::array::from_fn(|i| colour.get(i).and_then(Value::as_f64).unwrap_or(1.0) as f32)),
        ..Pbr::default()
    }
}

pub fn sampler(root: &Root, texture: &schema::Texture) -> Result<Sampler> {
    texture.sampler.map_or(Ok(Sampler::default()), |index| get(&root.samplers, index, "sampler").copied())
}

impl Sampler {
    pub fn wrap(self) -> [Wrap; 2] {
        [self.wrap_s, self.wrap_t].map(|code| match code {
            33071 => Wrap::Clamp,
            33648 => Wrap::Mirror,
            _ => Wrap::Repeat,
        })
    }

    pub fn has_mipmaps(self) -> bool {
        (9984..=9987).contains(&self.min_filter)
    }
}

/// The looks of the `used` materials. Their images are read in parallel, each once.
pub fn load(document: &Document, used: BTreeSet<usize>, reading: &Reading) -> Result<BTreeMap<usize, Look>> {
    let root = &document.root;
    let described = used.into_iter().map(|index| Ok((index, describe(get(&root.materials, index, "material")?))));
    let described = described.collect::<Result<Vec<_>>>()?;

    // Images that name the same file count as the first of them.
    let (mut first_by_uri, mut image_of) = (BTreeMap::new(), BTreeMap::new());
    for (_, info) in described.iter().flat_map(|(_, described)| &described.maps) {
        let texture = get(&root.textures, info.index, "texture")?;
        if let Some(index) = texture.source.or(texture.extensions.webp.source).or(texture.extensions.ktx2.source) {
            let uri = external_uri(get(&root.images, index, "image")?);
            image_of.insert(info.index, uri.map_or(index, |uri| *first_by_uri.entry(uri).or_insert(index)));
        } else {
            let what = format!("texture {} has no image in a known format", info.index);
            missing_texture(reading.name, &what, reading.options, reading)?;
        }
    }
    let wanted = Vec::from_iter(BTreeSet::from_iter(image_of.values().copied()));
    let images = BTreeMap::from_iter(map_in_order(wanted, |index| Ok((index, load_image(document, index, reading)?)))?);

    let look = |(index, Described { factors, maps }): (usize, Described)| {
        let uv_set = |info: &TextureInfo| info.extensions.transform.tex_coord.unwrap_or(info.tex_coord);
        let mut look = Look { material: factors, uv_set: maps.first().map_or(0, |(_, info)| uv_set(info)) };
        for (map, info) in maps {
            let Some(image) = image_of.get(&info.index).and_then(|image| images[image]) else { continue };
            if uv_set(&info) == look.uv_set {
                look.material.textures.push(texture_ref(map, image, &info, sampler(root, &root.textures[info.index])?));
            } else {
                reading.note("unused-maps", format_args!("{map:?} maps on a second set of UVs are left out"));
            }
        }
        Ok((index, look))
    };
    described.into_iter().map(look).collect()
}

fn external_uri(image: &schema::Image) -> Option<&str> {
    image.uri.as_deref().filter(|uri| image.buffer_view.is_none() && !uri.starts_with("data:"))
}

fn load_image(document: &Document, index: usize, reading: &Reading) -> Result<Option<Image>> {
    let uri = external_uri(&document.root.images[index]);
    let name = uri.map_or_else(|| format!("image {index} of {}", reading.name), String::from);
    let bytes = match document.image(index) {
        Err(error) if uri.is_some() && !reading.options.allow_missing_textures => {
            return Err(error.context("a texture is missing (--allow-missing-textures builds without it)"));
        }
        Err(error) if uri.is_some() => {
            return missing_texture(reading.name, &format!("the texture {error:#}"), reading.options, reading)
                .map(|()| None);
        }
        bytes => bytes.with_context(|| format!("image {index}"))?,
    };
    reading.image(&name, bytes.read()?.into_owned()).map(Some)
}

fn texture_ref(map: Map, image: Image, info: &TextureInfo, sampler: Sampler) -> TextureRef {
    let moved = &info.extensions.transform;
    let ([scale_u, scale_v], (sin, cos)) = (moved.scale.unwrap_or([1.0; 2]), libm::sincosf(moved.rotation));
    // Adding zero turns -0 into 0, so that equal materials have equal bytes.
    let transform = [[cos * scale_u, sin * scale_v, moved.offset[0]], [-sin * scale_u, cos * scale_v, moved.offset[1]]];
    let transform = transform.map(|row| row.map(|entry| if entry.is_finite() { entry + 0.0 } else { 0.0 }));
    let strength = info.strength.filter(|value| value.is_finite() && matches!(map, Map::Normal | Map::Occlusion));
    TextureRef { map, image, wrap: sampler.wrap(), transform, strength: strength.unwrap_or(1.0) }
}
