//! The parts of a glTF 2.0 document that we read.
//!
//! gltf-json holds node transforms as `f32`, which moves Earth-centred models by decimetres, and
//! refuses documents that clients draw. No index here is checked until [`get`] follows it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

pub fn get<'a, T>(list: &'a [T], index: usize, kind: &str) -> Result<&'a T> {
    list.get(index).with_context(|| format!("there is no {kind} {index}; the file has {}", list.len()))
}

/// Declares objects whose keys are in camel case and may all be left out.
macro_rules! objects {
    ($($item:item)*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

objects! {
    pub struct Root {
        pub asset: Option<Asset>,
        pub extensions_used: Vec<String>,
        pub extensions_required: Vec<String>,
        pub extensions: RootExtensions,
        pub scene: Option<usize>,
        pub scenes: Vec<Scene>,
        pub nodes: Vec<Node>,
        pub meshes: Vec<Mesh>,
        pub accessors: Vec<Accessor>,
        pub buffer_views: Vec<View>,
        pub buffers: Vec<Buffer>,
        pub materials: Vec<Material>,
        pub textures: Vec<Texture>,
        pub samplers: Vec<Sampler>,
        pub images: Vec<Image>,
    }

    pub struct Asset {
        pub version: Value,
    }

    pub struct RootExtensions {
        #[serde(rename = "CESIUM_RTC")]
        pub rtc: Option<Rtc>,
        #[serde(rename = "EXT_structural_metadata")]
        pub metadata: Value,
    }

    pub struct Rtc {
        pub center: [f64; 3],
    }

    pub struct Scene {
        pub nodes: Vec<usize>,
    }

    pub struct Node {
        pub name: Option<String>,
        pub children: Vec<usize>,
        pub mesh: Option<usize>,
        /// glTF 1.0 allows several.
        pub meshes: Vec<usize>,
        pub skin: Option<Value>,
        pub matrix: Option<[f64; 16]>,
        pub translation: Option<[f64; 3]>,
        pub rotation: Option<[f64; 4]>,
        pub scale: Option<[f64; 3]>,
        pub extensions: NodeExtensions,
        pub extras: Option<Box<RawValue>>,
    }

    pub struct NodeExtensions {
        #[serde(rename = "EXT_mesh_gpu_instancing")]
        pub instancing: Option<Instancing>,
    }

    pub struct Instancing {
        pub attributes: BTreeMap<String, usize>,
    }

    pub struct Mesh {
        pub primitives: Vec<Primitive>,
        pub weights: Vec<f64>,
    }

    pub struct Primitive {
        pub attributes: BTreeMap<String, usize>,
        pub indices: Option<usize>,
        pub material: Option<usize>,
        pub mode: Option<u32>,
        pub extensions: PrimitiveExtensions,
    }

    pub struct PrimitiveExtensions {
        #[serde(rename = "KHR_draco_mesh_compression")]
        pub draco: Option<Draco>,
        #[serde(rename = "EXT_mesh_features")]
        pub features: MeshFeatures,
    }

    pub struct MeshFeatures {
        pub feature_ids: Vec<FeatureIds>,
    }

    pub struct FeatureIds {
        pub attribute: Option<u32>,
        pub property_table: Option<usize>,
        pub null_feature_id: Option<u32>,
    }

    pub struct Draco {
        pub buffer_view: usize,
        pub attributes: BTreeMap<String, u32>,
    }

    pub struct Accessor {
        pub buffer_view: Option<usize>,
        pub byte_offset: u64,
        /// glTF 1.0 has it here and not in the view.
        pub byte_stride: u32,
        pub component_type: u32,
        pub normalized: bool,
        pub count: u32,
        #[serde(rename = "type")]
        pub shape: String,
        pub sparse: Option<Box<Sparse>>,
    }

    /// Its two parts have an accessor's keys, less those that they inherit.
    pub struct Sparse {
        pub count: u32,
        pub indices: Accessor,
        pub values: Accessor,
    }

    pub struct View {
        pub buffer: usize,
        pub byte_offset: u64,
        pub byte_length: u64,
        pub byte_stride: u32,
        pub extensions: ViewExtensions,
    }

    pub struct ViewExtensions {
        #[serde(rename = "EXT_meshopt_compression", alias = "KHR_meshopt_compression")]
        pub meshopt: Option<Meshopt>,
    }

    pub struct Meshopt {
        pub buffer: usize,
        pub byte_offset: u64,
        pub byte_length: u64,
        pub byte_stride: u32,
        pub count: u32,
        pub mode: String,
        pub filter: Option<String>,
    }

    pub struct Buffer {
        pub uri: Option<String>,
    }

    pub struct Material {
        pub pbr_metallic_roughness: Pbr,
        pub normal_texture: Option<TextureInfo>,
        pub occlusion_texture: Option<TextureInfo>,
        pub emissive_texture: Option<TextureInfo>,
        pub emissive_factor: [f32; 3],
        pub alpha_mode: String,
        pub alpha_cutoff: Option<f32>,
        pub double_sided: bool,
        pub extensions: MaterialExtensions,
    }

    pub struct Pbr {
        #[serde(alias = "diffuseFactor")]
        pub base_color_factor: Option<[f32; 4]>,
        #[serde(alias = "diffuseTexture")]
        pub base_color_texture: Option<TextureInfo>,
        pub metallic_factor: Option<f32>,
        pub roughness_factor: Option<f32>,
        pub glossiness_factor: Option<f32>,
        pub metallic_roughness_texture: Option<TextureInfo>,
    }

    pub struct MaterialExtensions {
        #[serde(rename = "KHR_materials_unlit")]
        pub unlit: Option<Value>,
        #[serde(rename = "KHR_materials_pbrSpecularGlossiness")]
        pub specular_glossiness: Option<Pbr>,
        #[serde(rename = "KHR_techniques_webgl")]
        pub technique: Option<Technique>,
        #[serde(rename = "KHR_materials_common")]
        pub common: Option<Technique>,
    }

    /// The arguments of a shader, which only their names explain.
    pub struct Technique {
        pub values: BTreeMap<String, Value>,
    }

    #[derive(Clone)]
    pub struct TextureInfo {
        pub index: usize,
        pub tex_coord: u32,
        #[serde(alias = "scale")]
        pub strength: Option<f32>,
        pub extensions: TextureInfoExtensions,
    }

    #[derive(Clone)]
    pub struct TextureInfoExtensions {
        #[serde(rename = "KHR_texture_transform")]
        pub transform: TextureTransform,
    }

    #[derive(Clone)]
    pub struct TextureTransform {
        pub offset: [f32; 2],
        pub rotation: f32,
        pub scale: Option<[f32; 2]>,
        pub tex_coord: Option<u32>,
    }

    pub struct Texture {
        pub sampler: Option<usize>,
        pub source: Option<usize>,
        pub extensions: TextureExtensions,
    }

    pub struct TextureExtensions {
        #[serde(rename = "EXT_texture_webp")]
        pub webp: TextureSource,
        #[serde(rename = "KHR_texture_basisu")]
        pub ktx2: TextureSource,
    }

    pub struct TextureSource {
        pub source: Option<usize>,
    }

    #[derive(Clone, Copy)]
    pub struct Sampler {
        pub min_filter: u32,
        pub wrap_s: u32,
        pub wrap_t: u32,
    }

    pub struct Image {
        pub uri: Option<String>,
        pub buffer_view: Option<usize>,
    }
}

/// A primitive's `mode`.
pub mod mode {
    pub const POINTS: u32 = 0;
    pub const LINES: u32 = 1;
    pub const LINE_LOOP: u32 = 2;
    pub const LINE_STRIP: u32 = 3;
    pub const TRIANGLES: u32 = 4;
    pub const TRIANGLE_STRIP: u32 = 5;
    pub const TRIANGLE_FAN: u32 = 6;
}
