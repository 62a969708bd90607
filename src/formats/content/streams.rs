//! Writes a primitive as quantized vertex streams, plain or through meshopt's codec.

use anyhow::Result;
use bytemuck::Pod;
use gltf_json::{
    self as gltf, Accessor, Index,
    accessor::{ComponentType, Type},
    mesh::Semantic,
    validation::Checked::Valid,
};

use super::{
    Attributes, Compression,
    document::{Document, Layout, MeshoptMode},
    primitive::Primitive,
};
use crate::geometry::{Aabb, AlphaMode, Rgba, colour};

pub fn write(
    document: &mut Document,
    primitive: &Primitive,
    feature_attribute: Semantic,
    compression: Compression,
) -> Result<gltf::mesh::Primitive> {
    document.requires("KHR_mesh_quantization");
    let mut streams = Streams { document, compress: compression == Compression::Meshopt };
    let mut attributes = Attributes::new();
    attributes.insert(Valid(Semantic::Positions), streams.positions(primitive)?);
    if !primitive.normals.is_empty() {
        attributes.insert(Valid(Semantic::Normals), streams.directions(&primitive.normals, Type::Vec3)?);
    }
    if !primitive.tangents.is_empty() {
        attributes.insert(Valid(Semantic::Tangents), streams.directions(&primitive.tangents, Type::Vec4)?);
    }
    if !primitive.colours.is_empty() {
        let shape = colour_shape(primitive);
        let accessor = match LinearColours::of(&primitive.colours) {
            LinearColours::Bytes(colours) => streams.add(&colours, Layout::normalized(ComponentType::U8, shape), None),
            LinearColours::Words(colours) => streams.add(&colours, Layout::normalized(ComponentType::U16, shape), None),
        };
        attributes.insert(Valid(Semantic::Colors(0)), accessor?);
    }
    if !primitive.uvs.is_empty() {
        let accessor = if primitive.uv_steps.is_some() {
            let steps: Vec<[u16; 2]> = primitive.uvs.iter().map(|uv| uv.map(|steps| steps as u16)).collect();
            streams.add(&steps, Layout::plain(ComponentType::U16, Type::Vec2), None)
        } else {
            streams.add(&primitive.uvs, Layout::plain(ComponentType::F32, Type::Vec2), None)
        };
        attributes.insert(Valid(Semantic::TexCoords(0)), accessor?);
    }
    if !primitive.features.is_empty() {
        attributes.insert(Valid(feature_attribute), streams.features(&primitive.features)?);
    }
    Ok(super::triangles(attributes, streams.indices(primitive)?))
}

struct Streams<'a> {
    document: &'a mut Document,
    compress: bool,
}

impl Streams<'_> {
    fn add<T: Pod>(&mut self, values: &[T], layout: Layout, filter: Option<&'static str>) -> Result<Index<Accessor>> {
        let view = if self.compress {
            // EXT_meshopt_compression allows only version 0 of the codec.
            let encoded = meshopt::encode_vertex_buffer_level(values, 2, Some(0))?;
            self.document.add_meshopt(&encoded, values.len(), size_of::<T>(), MeshoptMode::Attributes { filter })
        } else {
            self.document.add_geometry(bytemuck::cast_slice(values), Some(size_of::<T>()))
        };
        self.document.decoded_bytes += size_of_val(values) as u64;
        Ok(self.document.add_accessor(Some(view), layout, values.len()))
    }

    fn positions(&mut self, primitive: &Primitive) -> Result<Index<Accessor>> {
        let positions = primitive.positions.iter();
        let range = Aabb::around(positions.clone().copied());
        let reach = range.min.iter().chain(&range.max).fold(0, |reach, steps| steps.unsigned_abs().max(reach));
        let floats = Layout::plain(ComponentType::F32, Type::Vec3);
        let accessor = if reach <= i16::MAX as u32 {
            let words: Vec<[i16; 4]> = positions.map(|&[x, y, z]| [x as i16, y as i16, z as i16, 0]).collect();
            self.add(&words, Layout::plain(ComponentType::I16, Type::Vec3), None)
        } else if self.compress {
            // The filter's input is an exponent above a signed 24-bit mantissa, which compresses as integers do.
            let exponent = reach.ilog2().saturating_sub(22);
            let filtered = |steps: i32| exponent << 24 | (steps >> exponent) as u32 & 0xff_ffff;
            self.add(&positions.map(|position| position.map(filtered)).collect::<Vec<_>>(), floats, Some("EXPONENTIAL"))
        } else {
            self.add(&positions.map(|position| position.map(|steps| steps as f32)).collect::<Vec<_>>(), floats, None)
        }?;
        self.document.set_range(accessor, range.min, range.max);
        Ok(accessor)
    }

    fn directions(&mut self, directions: &[[f32; 4]], shape: Type) -> Result<Index<Accessor>> {
        let layout = Layout::normalized(ComponentType::I8, shape);
        if self.compress {
            return self.add(&meshopt::encode_filter_oct::<i8>(directions, 8), layout, Some("OCTAHEDRAL"));
        }
        let bytes: Vec<_> = directions.iter().map(|direction| direction.map(|c| (c * 127.0).round() as i8)).collect();
        self.add(&bytes, layout, None)
    }

    fn features(&mut self, features: &[u32]) -> Result<Index<Accessor>> {
        if features.iter().all(|&feature| feature <= u16::MAX.into()) {
            // Each is padded to four bytes, as glTF requires of a vertex attribute.
            let words: Vec<[u16; 2]> = features.iter().map(|&feature| [feature as u16, 0]).collect();
            return self.add(&words, Layout::plain(ComponentType::U16, Type::Scalar), None);
        }
        let floats: Vec<f32> = features.iter().map(|&feature| feature as f32).collect();
        self.add(&floats, Layout::plain(ComponentType::F32, Type::Scalar), None)
    }

    fn indices(&mut self, primitive: &Primitive) -> Result<Index<Accessor>> {
        let indices = &primitive.indices;
        let layout = index_layout(primitive.positions.len());
        let view = if self.compress {
            let encoded = meshopt::encode_index_buffer(indices, primitive.positions.len())?;
            self.document.add_meshopt(&encoded, indices.len(), layout.size(), MeshoptMode::Triangles)
        } else if layout.size() == 2 {
            let words: Vec<u16> = indices.iter().map(|&index| index as u16).collect();
            self.document.add_geometry(bytemuck::cast_slice(&words), None)
        } else {
            self.document.add_geometry(bytemuck::cast_slice(indices), None)
        };
        self.document.decoded_bytes += (indices.len() * layout.size()) as u64;
        Ok(self.document.add_accessor(Some(view), layout, indices.len()))
    }
}

pub fn index_layout(vertices: usize) -> Layout {
    Layout::plain(if vertices <= u16::MAX.into() { ComponentType::U16 } else { ComponentType::U32 }, Type::Scalar)
}

pub fn colour_shape(primitive: &Primitive) -> Type {
    if primitive.material.alpha == AlphaMode::Opaque { Type::Vec3 } else { Type::Vec4 }
}

/// glTF's vertex colours are linear, and eight linear bits cannot tell dark shades apart.
pub enum LinearColours {
    Bytes(Vec<[u8; 4]>),
    Words(Vec<[u16; 4]>),
}

impl LinearColours {
    /// From this sRGB level up, the nearest linear byte is within two levels.
    const DARKEST_IN_A_BYTE: u8 = 33;

    pub fn of(colours: &[Rgba]) -> Self {
        let linear = &*colour::LINEAR;
        let scaled = |full: f32| {
            colours.iter().map(move |&[r, g, b, a]| {
                let [r, g, b] = [r, g, b].map(|level| linear[usize::from(level)]);
                [r, g, b, f32::from(a) / 255.0].map(|channel| channel * full + 0.5)
            })
        };
        let is_dark = |level: &u8| (1..Self::DARKEST_IN_A_BYTE).contains(level);
        if colours.iter().any(|colour| colour[..3].iter().any(is_dark)) {
            Self::Words(scaled(65535.0).map(|colour| colour.map(|channel| channel as u16)).collect())
        } else {
            Self::Bytes(scaled(255.0).map(|colour| colour.map(|channel| channel as u8)).collect())
        }
    }
}
