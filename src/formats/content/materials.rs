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
use crate::geometry::{AlphaMode, Image, ImageId, Map, Material};

/// A tile's images, each written when a material first names it.
pub struct Textures<'a> {
    images: &'a [(Image, Vec<u8>)],
    written: Vec<(ImageId, Index<Texture>)>,
}

impl<'a> Textures<'a> {
    pub fn new(images: &'a [(Image, Vec<u8>)]) -> Self {
        Self { images, written: Vec::new() }
    }

    fn index(&mut self, document: &mut Document, image: Image) -> Result<Index<Texture>> {
        if let Some(&(_, index)) = self.written.iter().find(|(id, _)| *id == image.id) {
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
        let texels = u64::from(image.width.next_power_of_two()) * u64::from(image.height.next_power_of_two());
        document.decoded_bytes += texels * bytes_per_texel * 4 / 3;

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
            Texture { source, sampler: Some(sampler(document)), name: None, extensions: None, extras: None };
        if let Some(extension) = extension {
            document.requires(extension);
            // gltf-json leaves out a source with this index.
            texture.source = Index::new(u32::MAX);
            texture.extensions.get_or_insert_default().others.insert(extension.into(), json!({ "source": source }));
        }
        let index = document.root.push(texture);
        self.written.push((image.id, index));
        Ok(index)
    }
}

fn sampler(document: &mut Document) -> Index<Sampler> {
    if document.root.samplers.is_empty() {
        document.root.push(Sampler {
            mag_filter: Some(Valid(MagFilter::Linear)),
            min_filter: Some(Valid(MinFilter::LinearMipmapLinear)),
            wrap_s: Valid(WrappingMode::ClampToEdge),
            wrap_t: Valid(WrappingMode::ClampToEdge),
            ..Sampler::default()
        });
    }
    Index::new(0)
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
        let index = textures.index(document, texture.image)?;
        let mut others = serde_json::Map::new();
        if let Some(steps) = uv_steps {
            document.requires("KHR_texture_transform");
            others.insert("KHR_texture_transform".into(), json!({ "scale": steps.map(|n| 1.0 / f64::from(n)) }));
        }
        use gltf::extensions::{material as extended, texture::Info as ExtendedInfo};
        let info = |others| {
            let extensions = uv_steps.map(|_| ExtendedInfo { others, texture_transform: None });
            Some(Info { index, tex_coord: 0, extensions, extras: None })
        };
        match texture.map {
            Map::BaseColour => written.pbr_metallic_roughness.base_color_texture = info(others),
            Map::MetallicRoughness => written.pbr_metallic_roughness.metallic_roughness_texture = info(others),
            Map::Emissive => written.emissive_texture = info(others),
            Map::Normal => {
                let (scale, extensions) = (texture.strength, uv_steps.map(|_| extended::NormalTexture { others }));
                written.normal_texture = Some(NormalTexture { index, scale, tex_coord: 0, extensions, extras: None });
            }
            Map::Occlusion => {
                let strength = StrengthFactor(texture.strength);
                let extensions = uv_steps.map(|_| extended::OcclusionTexture { others });
                written.occlusion_texture =
                    Some(OcclusionTexture { index, strength, tex_coord: 0, extensions, extras: None });
            }
        }
    }
    Ok(document.root.push(written))
}
