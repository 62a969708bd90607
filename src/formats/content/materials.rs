//! Writes materials and the images that they name.

use anyhow::{Context, Result, bail};
use gltf_json::{
    self as gltf, Index, Texture,
    extensions::material::Unlit,
    material::{
        self, AlphaCutoff, EmissiveFactor, NormalTexture, OcclusionTexture, PbrBaseColorFactor, StrengthFactor,
    },
    texture::{Info, MagFilter, MinFilter, Sampler, WrappingMode},
    validation::Checked::Valid,
};
use serde_json::json;

use super::document::Document;
use crate::geometry::{AlphaMode, Image, Map, Material, TextureRef, Wrap};

/// A tile's images, each written when a material first names it.
pub struct Textures<'a> {
    images: &'a [(Image, Vec<u8>)],
    written: Vec<(Image, Sampling, Index<Texture>)>,
}

/// How a page wraps; `None` for an atlas.
type Sampling = Option<[Wrap; 2]>;

impl<'a> Textures<'a> {
    pub fn new(images: &'a [(Image, Vec<u8>)]) -> Self {
        Self { images, written: Vec::new() }
    }

    fn index(&mut self, document: &mut Document, image: Image, sampling: Sampling) -> Result<Index<Texture>> {
        if let Some(&(.., index)) = self.written.iter().find(|known| (known.0, known.1) == (image, sampling)) {
            return Ok(index);
        }
        let (_, encoded) = self.images.iter().find(|(held, _)| held.id == image.id).context("a tile lacks an image")?;
        let (mime_type, extension, bytes_per_texel) = match encoded[..] {
            [0xff, 0xd8, ..] => ("image/jpeg", None, 4),
            [0x89, b'P', b'N', b'G', ..] => ("image/png", None, 4),
            [b'R', b'I', b'F', b'F', ..] => ("image/webp", Some("EXT_texture_webp"), 4),
            [0xab, b'K', b'T', b'X', ..] => ("image/ktx2", Some("KHR_texture_basisu"), 1),
            _ => bail!("a tile's image is of no known type"),
        };
        // CesiumJS enlarges a mipmapped image to powers of two; the mipmaps add a third.
        let sides = [image.width, image.height].map(u64::from);
        let mipmapped = sides.map(u64::next_power_of_two).iter().product::<u64>() * 4 / 3;
        document.decoded_bytes += bytes_per_texel * if sampling.is_some() { mipmapped } else { sides[0] * sides[1] };

        let view = document.add_bytes(encoded);
        let source = document.root.push(gltf::Image {
            buffer_view: Some(view),
            mime_type: Some(gltf::image::MimeType(mime_type.into())),
            name: None,
            uri: None,
            extensions: None,
            extras: None,
        });
        let mut texture =
            Texture { source, sampler: Some(sampler(document, sampling)), name: None, extensions: None, extras: None };
        if let Some(extension) = extension {
            document.requires(extension);
            // gltf-json leaves out a source with this index.
            texture.source = Index::new(u32::MAX);
            texture.extensions.get_or_insert_default().others.insert(extension.into(), json!({ "source": source }));
        }
        let index = document.root.push(texture);
        self.written.push((image, sampling, index));
        Ok(index)
    }
}

/// Atlases have no mipmaps: the coarser tiles are their mipmaps, and CesiumJS then keeps them at their own size.
fn sampler(document: &mut Document, sampling: Sampling) -> Index<Sampler> {
    let [wrap_s, wrap_t] = sampling.unwrap_or([Wrap::Clamp; 2]).map(|wrap| match wrap {
        Wrap::Repeat => Valid(WrappingMode::Repeat),
        Wrap::Mirror => Valid(WrappingMode::MirroredRepeat),
        Wrap::Clamp => Valid(WrappingMode::ClampToEdge),
    });
    let min_filter = Some(Valid(if sampling.is_some() { MinFilter::LinearMipmapLinear } else { MinFilter::Linear }));
    let is_same = |known: &Sampler| (known.min_filter, known.wrap_s, known.wrap_t) == (min_filter, wrap_s, wrap_t);
    if let Some(known) = document.root.samplers.iter().position(is_same) {
        return Index::new(known as u32);
    }
    let mag_filter = Some(Valid(MagFilter::Linear));
    document.root.push(Sampler { mag_filter, min_filter, wrap_s, wrap_t, ..Sampler::default() })
}

/// The value of KHR_texture_transform, where one is needed.
fn transform(texture: &TextureRef, uv_steps: Option<[u32; 2]>) -> Option<serde_json::Value> {
    if let Some(steps) = uv_steps {
        return Some(json!({ "scale": steps.map(|steps| 1.0 / f64::from(steps)) }));
    }
    let [[a, b, u], [c, d, v]] = texture.transform.map(|row| row.map(f64::from));
    let rotation = libm::atan2(-c, a);
    let (sin, cos) = libm::sincos(rotation);
    let parts = json!({ "offset": [u, v], "rotation": rotation, "scale": [a * cos - c * sin, b * sin + d * cos] });
    (texture.transform != TextureRef::NO_TRANSFORM).then_some(parts)
}

/// `uv_steps` is how many units of the primitive's UVs span the image, where that is not 1.
pub fn write(
    document: &mut Document,
    textures: &mut Textures,
    material: &Material,
    uv_steps: Option<[u32; 2]>,
) -> Result<Index<gltf::Material>> {
    let (alpha_mode, alpha_cutoff) = match material.alpha {
        AlphaMode::Opaque => (material::AlphaMode::Opaque, None),
        AlphaMode::Mask { cutoff } => (material::AlphaMode::Mask, Some(AlphaCutoff(cutoff))),
        AlphaMode::Blend => (material::AlphaMode::Blend, None),
    };
    let mut written = gltf::Material {
        alpha_mode: Valid(alpha_mode),
        alpha_cutoff,
        double_sided: material.double_sided,
        emissive_factor: EmissiveFactor(material.emissive),
        pbr_metallic_roughness: material::PbrMetallicRoughness {
            base_color_factor: PbrBaseColorFactor(material.base_colour),
            metallic_factor: StrengthFactor(material.metallic),
            roughness_factor: StrengthFactor(material.roughness),
            ..Default::default()
        },
        ..Default::default()
    };
    if material.unlit {
        document.uses("KHR_materials_unlit");
        written.extensions.get_or_insert_default().unlit = Some(Unlit {});
    }
    for texture in &material.textures {
        let index = textures.index(document, texture.image, material.reuses_texels.then_some(texture.wrap))?;
        let others = transform(texture, uv_steps).map(|transform| {
            document.requires("KHR_texture_transform");
            serde_json::Map::from_iter([("KHR_texture_transform".into(), transform)])
        });
        use gltf::extensions::{material as extended, texture::Info as ExtendedInfo};
        let info = |others: Option<_>| {
            let extensions = others.map(|others| ExtendedInfo { others, texture_transform: None });
            Some(Info { index, tex_coord: 0, extensions, extras: None })
        };
        match texture.map {
            Map::BaseColour => written.pbr_metallic_roughness.base_color_texture = info(others),
            Map::MetallicRoughness => written.pbr_metallic_roughness.metallic_roughness_texture = info(others),
            Map::Emissive => written.emissive_texture = info(others),
            Map::Normal => {
                let (scale, extensions) = (texture.strength, others.map(|others| extended::NormalTexture { others }));
                written.normal_texture = Some(NormalTexture { index, scale, tex_coord: 0, extensions, extras: None });
            }
            Map::Occlusion => {
                let strength = StrengthFactor(texture.strength);
                let extensions = others.map(|others| extended::OcclusionTexture { others });
                written.occlusion_texture =
                    Some(OcclusionTexture { index, strength, tex_coord: 0, extensions, extras: None });
            }
        }
    }
    Ok(document.root.push(written))
}
