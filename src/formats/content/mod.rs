//! Writes one tile's content: glTF, alone or inside b3dm.
//!
//! Positions are written as whole lattice steps under a node that scales them, so a client decodes
//! exactly the mesh that was measured. Neighbouring tiles share one node transform, which makes a
//! shared vertex land on the same sub-pixel in both.

pub mod document;
mod draco;
mod materials;
mod primitive;
mod streams;

use std::{array::from_fn, collections::BTreeMap};

use anyhow::Result;
use gltf_json::{self as gltf, mesh::Semantic, validation::Checked::Valid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::{document::Document, primitive::Primitive};
use super::{container::b3dm, feature_table};
use crate::geometry::{Aabb, Feature, Image, LatticePoint, Mesh, Model, NO_FEATURE};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ContentOptions {
    /// The format of each tile
    #[arg(long, value_enum, default_value_t)]
    pub content: Container,
    /// How geometry is compressed
    #[arg(long, value_enum, default_value_t)]
    pub compression: Compression,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Container {
    /// 3D Tiles 1.0
    #[default]
    B3dm,
    /// 3D Tiles 1.1
    Glb,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Fastest to write and to decode
    #[default]
    Meshopt,
    /// Smaller and slower
    Draco,
    /// For clients with no decoder
    None,
}

impl Container {
    pub fn extension(self) -> &'static str {
        match self {
            Self::B3dm => "b3dm",
            Self::Glb => "glb",
        }
    }

    /// The `asset.version` of a tileset with this content.
    pub fn asset_version(self) -> &'static str {
        match self {
            Self::B3dm => "1.0",
            Self::Glb => "1.1",
        }
    }
}

pub struct Content {
    pub bytes: Vec<u8>,
    /// What a client's GPU holds: vertices, indices and textures.
    pub decoded_bytes: u64,
}

/// A tile this many steps across, or fewer, is written exactly: its coordinates fit an `f32`.
pub const EXACT_SPAN: i32 = 1 << 23;
/// Node origins lie on a grid of this many steps. A GPU's rounding stays far below one step.
const ORIGIN_GRID: i32 = 1 << 20;

/// Rounds a mesh wider than [`EXACT_SPAN`] to the positions that can be written for it.
pub fn make_exact(mesh: &mut Mesh<LatticePoint>) {
    let span = Aabb::around(mesh.positions.iter().copied()).longest_side() as u32;
    let shift = span.div_ceil(EXACT_SPAN as u32).next_power_of_two().ilog2();
    if shift > 0 {
        mesh.positions.as_flattened_mut().iter_mut().for_each(|steps| *steps = round_to(*steps, 1 << shift));
    }
}

fn round_to(steps: i32, grid: i32) -> i32 {
    (steps + grid / 2).div_euclid(grid) * grid
}

/// Encodes a model that has been through [`make_exact`]. `images` holds those that its materials name,
/// which are atlases unless the material reuses its texels.
pub fn write(
    model: &Model<LatticePoint>,
    images: &[(Image, Vec<u8>)],
    step: f64,
    options: ContentOptions,
) -> Result<Content> {
    let centre = Aabb::around(model.mesh.positions.iter().copied()).centre();
    let origin = centre.map(|steps| round_to(steps as i32, ORIGIN_GRID));
    let mut document = Document::default();
    let mut textures = materials::Textures::new(images);
    let mut primitives = Vec::new();
    for primitive in Primitive::all(model, origin) {
        let mut written = match options.compression {
            Compression::Draco => draco::write(&mut document, &primitive, feature_attribute(options.content))?,
            other => streams::write(&mut document, &primitive, feature_attribute(options.content), other)?,
        };
        let uv_steps = primitive.uv_steps.filter(|_| options.compression != Compression::Draco);
        written.material = Some(materials::write(&mut document, &mut textures, primitive.material, uv_steps)?);
        if options.content == Container::Glb && !primitive.features.is_empty() {
            let ids = feature_ids(&primitive, model.features.len());
            document.uses("EXT_mesh_features");
            written.extensions.get_or_insert_default().others.insert("EXT_mesh_features".into(), ids);
        }
        primitives.push(written);
    }
    let translation = y_up(origin).map(|steps| (f64::from(steps) * step) as f32);
    document.add_scene(primitives, translation, step as f32);

    let decoded_bytes = document.decoded_bytes;
    let bytes = match options.content {
        Container::B3dm => wrap_in_b3dm(document, model)?,
        Container::Glb => with_metadata(document, &model.features).into_glb()?,
    };
    Ok(Content { bytes, decoded_bytes })
}

fn y_up<T: std::ops::Neg<Output = T>>([x, y, z]: [T; 3]) -> [T; 3] {
    [x, z, -y]
}

fn feature_attribute(container: Container) -> Semantic {
    // gltf-json adds the leading underscore.
    Semantic::Extras(if container == Container::B3dm { "BATCHID" } else { "FEATURE_ID_0" }.into())
}

fn feature_ids(primitive: &Primitive, no_feature: usize) -> serde_json::Value {
    let mut distinct = primitive.features.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let mut ids = json!({ "featureCount": distinct.len(), "attribute": 0, "propertyTable": 0 });
    if distinct.last() == Some(&(no_feature as u32)) {
        ids["featureCount"] = (distinct.len() - 1).max(1).into();
        ids["nullFeatureId"] = no_feature.into();
    }
    json!({ "featureIds": [ids] })
}

fn with_metadata(mut document: Document, features: &[Feature]) -> Document {
    if !features.is_empty() {
        let metadata =
            feature_table::structural_metadata(features, &mut |bytes| document.add_bytes(bytes).value() as u32);
        document.uses("EXT_structural_metadata");
        document.root.extensions.get_or_insert_default().others.insert("EXT_structural_metadata".into(), metadata);
    }
    document
}

fn wrap_in_b3dm(document: Document, model: &Model<LatticePoint>) -> Result<Vec<u8>> {
    let mut features = model.features.clone();
    // b3dm has no way to say "no feature", so the rest of the tile gets a blank one.
    if !features.is_empty() && model.mesh.features.contains(&NO_FEATURE) {
        features.push(Feature { id: "".into(), attributes: "{}".into() });
    }
    let batch_table = if features.is_empty() { Vec::new() } else { feature_table::batch_table(&features) };
    Ok(b3dm::write(&document.into_glb()?, features.len() as u32, &batch_table))
}

type Attributes = BTreeMap<gltf::validation::Checked<Semantic>, gltf::Index<gltf::Accessor>>;

fn triangles(attributes: Attributes, indices: gltf::Index<gltf::Accessor>) -> gltf::mesh::Primitive {
    gltf::mesh::Primitive {
        attributes,
        indices: Some(indices),
        mode: Valid(gltf::mesh::Mode::Triangles),
        material: None,
        targets: None,
        extensions: None,
        extras: None,
    }
}

fn relative(position: LatticePoint, origin: LatticePoint) -> LatticePoint {
    y_up(from_fn(|axis| position[axis] - origin[axis]))
}
