//! A glTF document and its binary chunk, as they are built up and written as GLB.

use anyhow::{Context, Result};
use gltf_json::{
    self as gltf, Accessor, Index,
    accessor::{ComponentType, GenericComponentType, Type},
    buffer::{Stride, Target, View},
    validation::Checked::Valid,
};
use serde_json::json;

#[derive(Default)]
pub struct Document {
    pub root: gltf::Root,
    /// The size of the geometry and textures once decoded.
    pub decoded_bytes: u64,
    binary: Vec<u8>,
    /// The length of the buffer that meshopt's streams decode into, which has no bytes in the file.
    fallback_length: usize,
}

/// How the bytes of a buffer view are read.
#[derive(Clone, Copy)]
pub struct Layout {
    pub component: ComponentType,
    pub shape: Type,
    pub normalized: bool,
}

impl Layout {
    pub const fn plain(component: ComponentType, shape: Type) -> Self {
        Self { component, shape, normalized: false }
    }

    pub const fn normalized(component: ComponentType, shape: Type) -> Self {
        Self { component, shape, normalized: true }
    }

    pub fn size(self) -> usize {
        self.component.size() * self.shape.multiplicity()
    }
}

const MESHOPT: &str = "EXT_meshopt_compression";

impl Document {
    pub fn uses(&mut self, extension: &str) {
        if !self.root.extensions_used.iter().any(|used| used == extension) {
            self.root.extensions_used.push(extension.into());
        }
    }

    pub fn requires(&mut self, extension: &str) {
        self.uses(extension);
        if !self.root.extensions_required.iter().any(|required| required == extension) {
            self.root.extensions_required.push(extension.into());
        }
    }

    /// Returns where `bytes` start: on a multiple of 8, as 64-bit metadata requires.
    fn append(&mut self, bytes: &[u8]) -> usize {
        let offset = self.binary.len().next_multiple_of(8);
        self.binary.resize(offset, 0);
        self.binary.extend_from_slice(bytes);
        offset
    }

    /// A view of bytes that are neither vertices nor indices.
    pub fn add_bytes(&mut self, bytes: &[u8]) -> Index<View> {
        let offset = self.append(bytes);
        self.root.push(view(0, offset, bytes.len()))
    }

    /// A view of vertices, or of indices when there is no `stride`.
    pub fn add_geometry(&mut self, bytes: &[u8], stride: Option<usize>) -> Index<View> {
        let offset = self.append(bytes);
        self.root.push(for_geometry(view(0, offset, bytes.len()), stride))
    }

    /// A view of `count` elements of `size` bytes that meshopt decodes from `encoded`.
    pub fn add_meshopt(&mut self, encoded: &[u8], count: usize, size: usize, mode: MeshoptMode) -> Index<View> {
        self.requires(MESHOPT);
        let offset = self.append(encoded);
        let mut stream = json!({ "buffer": 0, "byteOffset": offset, "byteLength": encoded.len(), "byteStride": size, "count": count });
        let stride = match mode {
            MeshoptMode::Triangles => {
                stream["mode"] = "TRIANGLES".into();
                None
            }
            MeshoptMode::Attributes { filter } => {
                stream["mode"] = "ATTRIBUTES".into();
                filter.inspect(|filter| stream["filter"] = (*filter).into());
                Some(size)
            }
        };
        let mut decoded = for_geometry(view(1, self.fallback_length, count * size), stride);
        decoded.extensions.get_or_insert_default().others.insert(MESHOPT.into(), stream);
        self.fallback_length += (count * size).next_multiple_of(4);
        self.root.push(decoded)
    }

    pub fn add_accessor(&mut self, view: Option<Index<View>>, layout: Layout, count: usize) -> Index<Accessor> {
        self.root.push(Accessor {
            buffer_view: view,
            count: count.into(),
            component_type: Valid(GenericComponentType(layout.component)),
            type_: Valid(layout.shape),
            normalized: layout.normalized,
            byte_offset: None,
            min: None,
            max: None,
            name: None,
            sparse: None,
            extensions: None,
            extras: None,
        })
    }

    /// States the range of an accessor, as glTF demands of positions.
    pub fn set_range<T: serde::Serialize>(&mut self, accessor: Index<Accessor>, min: [T; 3], max: [T; 3]) {
        let accessor = &mut self.root.accessors[accessor.value()];
        (accessor.min, accessor.max) = (Some(json!(min)), Some(json!(max)));
    }

    /// Makes the document's scene: one node that scales the primitives, then moves them.
    pub fn add_scene(&mut self, primitives: Vec<gltf::mesh::Primitive>, translation: [f32; 3], scale: f32) {
        let mesh = self.root.push(gltf::Mesh { primitives, name: None, weights: None, extensions: None, extras: None });
        let node = self.root.push(gltf::Node {
            mesh: Some(mesh),
            translation: Some(translation).filter(|&translation| translation != [0.0; 3]),
            scale: Some([scale; 3]).filter(|_| scale != 1.0),
            ..gltf::Node::default()
        });
        let scene = self.root.push(gltf::Scene { nodes: vec![node], name: None, extensions: None, extras: None });
        self.root.scene = Some(scene);
    }

    pub fn into_glb(mut self) -> Result<Vec<u8>> {
        self.root.push(buffer(self.binary.len()));
        if self.fallback_length > 0 {
            let mut fallback = buffer(self.fallback_length);
            fallback.extensions.get_or_insert_default().others.insert(MESHOPT.into(), json!({ "fallback": true }));
            self.root.push(fallback);
        }
        // By way of `Value`, which widens each f32: printed as an f32, 2^-16 would read back as another f64.
        let mut text = serde_json::to_vec(&serde_json::to_value(&self.root)?)?;
        // The binary chunk's data then starts on a multiple of 8.
        text.resize((text.len() + 4).next_multiple_of(8) - 4, b' ');
        let length =
            |bytes: usize| u32::try_from(bytes).context("a GLB file cannot exceed 4 GiB").map(u32::to_le_bytes);
        self.binary.resize(self.binary.len().next_multiple_of(4), 0);
        let total = 28 + text.len() + self.binary.len();
        let header = [*b"glTF", 2u32.to_le_bytes(), length(total)?, length(text.len())?, *b"JSON"];
        let binary_header = [length(self.binary.len())?, *b"BIN\0"];
        Ok([header.as_flattened(), &text, binary_header.as_flattened(), &self.binary].concat())
    }
}

#[derive(Clone, Copy)]
pub enum MeshoptMode {
    Triangles,
    Attributes { filter: Option<&'static str> },
}

fn buffer(length: usize) -> gltf::Buffer {
    gltf::Buffer { byte_length: length.into(), name: None, uri: None, extensions: None, extras: None }
}

fn view(buffer: u32, offset: usize, length: usize) -> View {
    View {
        buffer: Index::new(buffer),
        byte_offset: (offset > 0).then(|| offset.into()),
        byte_length: length.into(),
        byte_stride: None,
        target: None,
        name: None,
        extensions: None,
        extras: None,
    }
}

fn for_geometry(view: View, stride: Option<usize>) -> View {
    let target = if stride.is_some() { Target::ArrayBuffer } else { Target::ElementArrayBuffer };
    View { byte_stride: stride.map(Stride), target: Some(Valid(target)), ..view }
}
