//! Materials in glTF's metallic-roughness terms, comparable by value.

use serde::{Deserialize, Serialize};

/// The BLAKE3 hash of an image's encoded bytes.
pub type ImageId = [u8; 32];

/// An image, by identity; its bytes are held elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub id: ImageId,
    pub width: u32,
    pub height: u32,
    /// The file has an alpha channel, though every pixel may be opaque.
    pub has_alpha: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Wrap {
    #[default]
    Repeat,
    Mirror,
    Clamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Map {
    BaseColour,
    MetallicRoughness,
    Normal,
    Occlusion,
    Emissive,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextureRef {
    pub map: Map,
    pub image: Image,
    /// Along u, then v.
    pub wrap: [Wrap; 2],
    /// Rows of the affine map from the mesh's UVs to this image's.
    pub transform: [[f32; 3]; 2],
    /// The scale of a normal map or the strength of an occlusion map; otherwise 1.
    pub strength: f32,
}

impl TextureRef {
    pub const NO_TRANSFORM: [[f32; 3]; 2] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];

    pub fn new(map: Map, image: Image) -> Self {
        Self { map, image, wrap: [Wrap::Repeat; 2], transform: Self::NO_TRANSFORM, strength: 1.0 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum AlphaMode {
    #[default]
    Opaque,
    Mask {
        cutoff: f32,
    },
    Blend,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Material {
    /// Linear RGBA, multiplied with vertex colours and the base colour map.
    pub base_colour: [f32; 4],
    pub metallic: f32,
    pub roughness: f32,
    /// Linear RGB.
    pub emissive: [f32; 3],
    pub alpha: AlphaMode,
    pub double_sided: bool,
    /// Drawn in its own colours, with no normals: right for photographs, which hold their lighting.
    pub unlit: bool,
    /// At most one per [`Map`], in that order.
    pub textures: Vec<TextureRef>,
    /// Its texels are drawn many times over, so tiles keep its images whole, with their wrap and
    /// transform, instead of copying them into atlases.
    pub reuses_texels: bool,
}

impl Default for Material {
    /// Matt white. Both sides show, because most mesh formats promise nothing about winding.
    fn default() -> Self {
        Self {
            base_colour: [1.0; 4],
            metallic: 0.0,
            roughness: 1.0,
            emissive: [0.0; 3],
            alpha: AlphaMode::Opaque,
            double_sided: true,
            unlit: false,
            textures: Vec::new(),
            reuses_texels: false,
        }
    }
}

impl Material {
    pub fn texture(&self, map: Map) -> Option<&TextureRef> {
        self.textures.iter().find(|texture| texture.map == map)
    }

    pub fn is_textured(&self) -> bool {
        !self.textures.is_empty()
    }
}
