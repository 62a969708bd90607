//! Writes a primitive with KHR_draco_mesh_compression, without moving any vertex.
//!
//! Draco spreads its quantization grid over the range of the values. One extra point, which no face
//! uses, stretches that range until the grid is the lattice itself.

use std::{array::from_fn, collections::BTreeMap};

use anyhow::{Context, Result};
use bytemuck::Pod;
use draco_core::{DataType, EncoderBuffer, EncoderOptions, GeometryAttributeType as Kind, MeshEncoder, PointAttribute};
use gltf_json::{
    self as gltf,
    accessor::{ComponentType, Type},
    mesh::Semantic,
    validation::Checked::Valid,
};
use serde_json::json;

use super::{
    Attributes, EXACT_SPAN,
    document::{Document, Layout},
    primitive::Primitive,
    streams::{LinearColours, colour_shape, index_layout},
};
use crate::geometry::Aabb;

const DRACO: &str = "KHR_draco_mesh_compression";
const DIRECTION_BITS: u32 = 8;

pub fn write(
    document: &mut Document,
    primitive: &Primitive,
    feature_attribute: Semantic,
) -> Result<gltf::mesh::Primitive> {
    let range = Aabb::around(primitive.positions.iter().copied());
    let mut builder = Builder::new(primitive);
    builder.add_positions(primitive, range);
    builder.add_shading(primitive);
    if !primitive.features.is_empty() {
        let ids = primitive.features.iter();
        if ids.clone().all(|&feature| feature <= u16::MAX.into()) {
            let layout = Layout::plain(ComponentType::U16, Type::Scalar);
            builder.add(feature_attribute, layout, ids.map(|&feature| [feature as u16]), [0], None);
        } else {
            builder.add(feature_attribute, floats(Type::Scalar), ids.map(|&feature| [feature as f32]), [0.0], None);
        }
    }

    let Builder { mut mesh, options, columns } = builder;
    mesh.deduplicate_attribute_values().context("Draco could not index a tile")?;
    let mut encoder = MeshEncoder::new();
    encoder.set_mesh(mesh);
    let mut encoded = EncoderBuffer::new();
    let info = encoder.encode_with_info(&options, &mut encoded).context("Draco could not encode a tile")?;

    let (mut attributes, mut ids) = (Attributes::new(), BTreeMap::new());
    for (id, Column { semantic, layout, decoded_size }) in columns.into_iter().enumerate() {
        ids.insert(semantic.to_string(), id);
        attributes.insert(Valid(semantic), document.add_accessor(None, layout, info.num_encoded_points));
        document.decoded_bytes += (decoded_size * info.num_encoded_points) as u64;
    }
    document.set_range(attributes[&Valid(Semantic::Positions)], range.min, range.max);
    let (layout, count) = (index_layout(info.num_encoded_points), 3 * info.num_encoded_faces);
    document.decoded_bytes += (layout.size() * count) as u64;
    let mut written = super::triangles(attributes, document.add_accessor(None, layout, count));
    document.requires(DRACO);
    let extension = json!({ "bufferView": document.add_bytes(encoded.data()), "attributes": ids });
    written.extensions.get_or_insert_default().others.insert(DRACO.into(), extension);
    Ok(written)
}

const fn floats(shape: Type) -> Layout {
    Layout::plain(ComponentType::F32, shape)
}

struct Builder {
    mesh: draco_core::Mesh,
    options: EncoderOptions,
    columns: Vec<Column>,
}

struct Column {
    semantic: Semantic,
    layout: Layout,
    /// Bytes per vertex on the GPU, where clients keep quantized values as integers.
    decoded_size: usize,
}

impl Builder {
    fn new(primitive: &Primitive) -> Self {
        let mut mesh = draco_core::Mesh::new();
        mesh.set_num_points(primitive.positions.len() + 1);
        mesh.set_num_faces(primitive.indices.len() / 3);
        mesh.set_faces_from_flat_indices(&primitive.indices);
        Self { mesh, options: EncoderOptions::new(), columns: Vec::new() }
    }

    fn add_positions(&mut self, primitive: &Primitive, range: Aabb<i32>) {
        let span = range.longest_side() as u32;
        let unit = span.div_ceil(EXACT_SPAN as u32).next_power_of_two();
        let bits = (span / unit + 1).next_power_of_two().ilog2().max(1);
        // From the lowest axis, so that the far end is a whole number that an f32 holds.
        let lowest = (0..3).min_by_key(|&axis| range.min[axis]).unwrap_or(0);
        let stretch = |axis: usize| if axis == lowest { i64::from(unit) * ((1 << bits) - 1) } else { 0 };
        let far = from_fn(|axis| (i64::from(range.min[axis]) + stretch(axis)) as f32);
        let positions = primitive.positions.iter().map(|position| position.map(|steps| steps as f32));
        self.add(Semantic::Positions, floats(Type::Vec3), positions, far, Some(bits));
    }

    fn add_shading(&mut self, primitive: &Primitive) {
        if !primitive.normals.is_empty() {
            let normals = primitive.normals.iter().map(|&[x, y, z, _]| [x, y, z]);
            self.add(Semantic::Normals, floats(Type::Vec3), normals, [0.0, 1.0, 0.0], Some(DIRECTION_BITS));
        }
        if !primitive.tangents.is_empty() {
            let tangents = primitive.tangents.iter().copied();
            self.add(Semantic::Tangents, floats(Type::Vec4), tangents, [1.0; 4], Some(DIRECTION_BITS));
        }
        if !primitive.uvs.is_empty() {
            let steps = primitive.uv_steps.unwrap_or([1; 2]);
            let uvs = primitive.uvs.iter().map(|uv| [0, 1].map(|axis| uv[axis] / steps[axis] as f32));
            let bits = primitive.uv_steps.map(|[across, down]| across.max(down).next_power_of_two().ilog2());
            self.add(Semantic::TexCoords(0), floats(Type::Vec2), uvs, [0.0; 2], bits);
        }
        if !primitive.colours.is_empty() {
            match LinearColours::of(&primitive.colours) {
                LinearColours::Bytes(colours) => self.add_colours(colours, ComponentType::U8, colour_shape(primitive)),
                LinearColours::Words(colours) => self.add_colours(colours, ComponentType::U16, colour_shape(primitive)),
            }
        }
    }

    fn add_colours<T: Pod>(&mut self, colours: Vec<[T; 4]>, component: ComponentType, shape: Type) {
        let spare = colours[0];
        self.add(Semantic::Colors(0), Layout::normalized(component, shape), colours.into_iter(), spare, None);
    }

    /// Writes as many components of each value as `layout` has. `spare` is the extra point's value.
    fn add<T: Pod, const N: usize>(
        &mut self,
        semantic: Semantic,
        layout: Layout,
        values: impl Iterator<Item = [T; N]>,
        spare: [T; N],
        bits: Option<u32>,
    ) {
        let kind = match semantic {
            Semantic::Positions => Kind::Position,
            Semantic::Normals => Kind::Normal,
            Semantic::Colors(_) => Kind::Color,
            Semantic::TexCoords(_) => Kind::TexCoord,
            _ => Kind::Generic,
        };
        let data_type = match layout.component {
            ComponentType::U8 => DataType::Uint8,
            ComponentType::U16 => DataType::Uint16,
            _ => DataType::Float32,
        };
        let components = layout.shape.multiplicity();
        let values: Vec<T> = values.chain([spare]).flat_map(|value| value.into_iter().take(components)).collect();
        let mut attribute = PointAttribute::new();
        attribute.init(kind, components as u8, data_type, layout.normalized, values.len() / components);
        attribute.buffer_mut().write(0, bytemuck::cast_slice(&values));
        let id = self.mesh.add_attribute(attribute);
        bits.inspect(|&bits| self.options.set_attribute_quantization(id, bits as i32));
        let decoded_size = match bits {
            Some(_) if kind == Kind::Normal => 2,
            Some(bits) => components * bits.div_ceil(8).next_power_of_two() as usize,
            None => layout.size(),
        };
        self.columns.push(Column { semantic, layout, decoded_size });
    }
}
