//! What a surface looks like: its texture, or else its material, or else a colour for its type.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    formats::source::{companions::photo_material, table::Table},
    geometry::{AlphaMode, Image, Material, Uv, Wrap, colour::LINEAR},
};

pub struct Appearance {
    pub materials: Vec<X3dMaterial>,
    pub textures: Vec<Texture>,
    pub uvs: Table<Uv>,
    pub material_theme: Option<String>,
    pub texture_theme: Option<String>,
}

impl Appearance {
    pub fn new() -> Self {
        let uvs = Table::new([0.0; 2], 0);
        Self { materials: Vec::new(), textures: Vec::new(), uvs, material_theme: None, texture_theme: None }
    }
}

/// The default theme if the geometry has it, or else its first by name.
pub fn theme<'a, T>(themes: &'a Option<BTreeMap<String, T>>, default: Option<&String>) -> Option<&'a T> {
    let themes = themes.as_ref()?;
    default.and_then(|name| themes.get(name)).or(themes.values().next())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a material")]
pub struct X3dMaterial {
    diffuse_color: Option<[f32; 3]>,
    emissive_color: Option<[f32; 3]>,
    transparency: Option<f32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a texture")]
pub struct Texture {
    pub image: String,
    wrap_mode: Option<String>,
    texture_type: Option<String>,
}

/// Colours are sRGB bytes, so that materials that look alike are one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Look {
    Plain { colour: [u8; 3], emissive: [u8; 3], opacity: u8 },
    Textured { image: Image, wrap: Wrap, is_photograph: bool },
}

impl Texture {
    pub fn look(&self, image: Image) -> Look {
        let wrap = match self.wrap_mode.as_deref() {
            None | Some("wrap") => Wrap::Repeat,
            Some("mirror") => Wrap::Mirror,
            Some(_) => Wrap::Clamp,
        };
        Look::Textured { image, wrap, is_photograph: self.texture_type.as_deref() != Some("typical") }
    }
}

impl Look {
    /// `by_type` stands in for a material that is absent, or is only a name.
    pub fn plain(material: Option<&X3dMaterial>, by_type: [u8; 3]) -> Self {
        let byte = |fraction: f32| (fraction * 255.0 + 0.5) as u8;
        Self::Plain {
            colour: material.and_then(|m| m.diffuse_color).map_or(by_type, |colour| colour.map(byte)),
            emissive: material.and_then(|m| m.emissive_color).unwrap_or_default().map(byte),
            opacity: u8::MAX - byte(material.and_then(|m| m.transparency).unwrap_or(0.0)),
        }
    }

    pub fn material(self) -> Material {
        let linear = |colour: [u8; 3]| colour.map(|byte| LINEAR[usize::from(byte)]);
        match self {
            Self::Plain { colour, emissive, opacity } => {
                let [red, green, blue] = linear(colour);
                Material {
                    base_colour: [red, green, blue, f32::from(opacity) / 255.0],
                    emissive: linear(emissive),
                    alpha: if opacity == u8::MAX { AlphaMode::Opaque } else { AlphaMode::Blend },
                    ..Material::default()
                }
            }
            Self::Textured { image, wrap, is_photograph } => {
                // Trees and railings are drawn as cut-outs.
                let alpha = if image.has_alpha { AlphaMode::Mask { cutoff: 0.5 } } else { AlphaMode::Opaque };
                let mut material = Material { alpha, unlit: is_photograph, ..photo_material(image) };
                material.textures[0].wrap = [wrap; 2];
                material
            }
        }
    }
}

const WATER: [u8; 3] = [112, 160, 200];
const ASPHALT: [u8; 3] = [128, 128, 132];
const GRASS: [u8; 3] = [138, 176, 110];

pub fn object_colour(kind: &str) -> [u8; 3] {
    match kind {
        "Road" | "TransportSquare" => ASPHALT,
        "Railway" => [110, 98, 92],
        "WaterBody" | "Waterway" => WATER,
        "PlantCover" => GRASS,
        "SolitaryVegetationObject" => [84, 134, 74],
        "LandUse" => [206, 200, 168],
        "TINRelief" => [176, 184, 146],
        _ if kind.contains("Building") => [228, 222, 210],
        _ => [184, 184, 184],
    }
}

/// Walls, floors and the rest take their object's colour: each colour is one more draw call.
pub fn surface_colour(kind: &str) -> Option<[u8; 3]> {
    match kind {
        "RoofSurface" => Some([178, 98, 78]),
        "Window" => Some([120, 156, 184]),
        "Door" => Some([124, 90, 62]),
        "WaterSurface" => Some(WATER),
        "TrafficArea" => Some(ASPHALT),
        "AuxiliaryTrafficArea" => Some(GRASS),
        "TransportationMarking" => Some([240, 240, 240]),
        _ => None,
    }
}
