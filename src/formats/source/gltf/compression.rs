//! EXT_meshopt_compression and KHR_draco_mesh_compression.

use anyhow::{Context, Result, anyhow, bail, ensure};
use draco_core::{DataType, DecodeLimits, DecoderBuffer, MeshDecoder, PointIndex};
use meshopt::ffi;

use super::{
    Unsupported,
    accessor::{Accessor, Component},
    schema::Meshopt,
};

/// The most that one compressed view or primitive may decode to.
const MAX_DECODED_BYTES: u64 = 2 << 30;
/// Twice what meshopt's best case, a constant attribute, achieves.
const MAX_MESHOPT_RATIO: u64 = 2048;

pub fn decode_meshopt(view: &Meshopt, encoded: &[u8]) -> Result<Vec<u8>> {
    let (count, stride) = (view.count as usize, view.byte_stride as usize);
    let size = u64::from(view.count) * u64::from(view.byte_stride);
    ensure!(
        size <= MAX_DECODED_BYTES,
        Unsupported(format!("it decodes to {size} bytes, and the limit is 2 GiB; split the mesh"))
    );
    ensure!(size <= MAX_MESHOPT_RATIO * encoded.len() as u64, "{} bytes cannot decode to {size}", encoded.len());
    // The library checks strides and counts only by assertions, which its release builds lack.
    let decode = match (&*view.mode, stride) {
        ("ATTRIBUTES", 4..=256) if stride.is_multiple_of(4) => ffi::meshopt_decodeVertexBuffer,
        ("TRIANGLES", 2 | 4) if count.is_multiple_of(3) => ffi::meshopt_decodeIndexBuffer,
        ("INDICES", 2 | 4) => ffi::meshopt_decodeIndexSequence,
        (mode, _) => bail!("meshopt has no mode {mode:?} for {count} elements of {stride} bytes"),
    };
    let filter: Option<unsafe extern "C" fn(_, _, _)> = match (view.filter.as_deref().unwrap_or("NONE"), stride) {
        ("NONE", _) => None,
        ("OCTAHEDRAL", 4 | 8) => Some(ffi::meshopt_decodeFilterOct),
        ("QUATERNION", 8) => Some(ffi::meshopt_decodeFilterQuat),
        ("EXPONENTIAL", 4..) => Some(ffi::meshopt_decodeFilterExp),
        ("COLOR", 4 | 8) => Some(ffi::meshopt_decodeFilterColor),
        (filter, _) => bail!("meshopt has no filter {filter:?} for elements of {stride} bytes"),
    };
    // The library writes whole words, so the output must be aligned for them.
    let mut bytes = vec![0u8; size as usize + 3];
    let slack = bytes.as_ptr().align_offset(4);
    let output = bytes[slack..][..size as usize].as_mut_ptr().cast();
    // SAFETY: `output` is aligned and holds `count` elements of `stride` bytes, both of which meet
    // the decoder's preconditions, and the decoder reads no more of `encoded` than it is told of.
    let status = unsafe { decode(output, count, stride, encoded.as_ptr(), encoded.len()) };
    ensure!(status == 0, "its meshopt data is damaged");
    if let Some(filter) = filter {
        // SAFETY: the same buffer, and a stride that this filter accepts.
        unsafe { filter(output, count, stride) };
    }
    bytes.drain(..slack);
    bytes.truncate(size as usize);
    Ok(bytes)
}

pub struct DracoMesh(draco_core::Mesh);

impl DracoMesh {
    /// `declared` is the sum of the corners and vertices that the document promises.
    pub fn decode(encoded: &[u8], declared: u64) -> Result<Self> {
        // Encoders split and merge points, so the promise bounds the result only loosely.
        let most = 4 * declared + 1024;
        let limits = DecodeLimits::default().with_max_faces(most).with_max_points(most);
        let mut buffer = DecoderBuffer::new(encoded).with_limits(limits.with_max_decoded_bytes(MAX_DECODED_BYTES));
        let mut mesh = draco_core::Mesh::new();
        MeshDecoder::new()
            .decode(&mut buffer, &mut mesh)
            .map_err(|error| anyhow!("its Draco data is damaged: {error}"))?;
        Ok(Self(mesh))
    }

    pub fn indices(&self) -> Accessor<'static> {
        let bytes = self.0.faces().as_flattened().iter().flat_map(|point| point.0.to_le_bytes()).collect();
        Accessor::packed(bytes, Component::U32, 1, false)
    }

    pub fn attribute(&self, id: u32, normalized: bool) -> Result<Accessor<'static>> {
        let attribute =
            self.0.attribute_by_unique_id(id).with_context(|| format!("its Draco data has no attribute {id}"))?;
        let component = match attribute.data_type() {
            DataType::Int8 => Component::I8,
            DataType::Uint8 => Component::U8,
            DataType::Int16 => Component::I16,
            DataType::Uint16 => Component::U16,
            DataType::Int32 | DataType::Uint32 => Component::U32,
            DataType::Float32 => Component::F32,
            other => bail!("its Draco data has an attribute of type {other:?}, which glTF lacks"),
        };
        let width = usize::from(attribute.num_components());
        ensure!((1..=4).contains(&width), "its Draco data has an attribute of {width} components");
        let (size, stride) = (width * component.size(), attribute.byte_stride() as usize);
        let mut bytes = Vec::with_capacity(attribute.buffer().data_size());
        for point in 0..self.0.num_points() as u32 {
            let start = (attribute.mapped_index(PointIndex(point)).0 as usize).saturating_mul(stride);
            let value = attribute.buffer().data().get(start..).and_then(|rest| rest.get(..size));
            bytes.extend_from_slice(value.context("its Draco data is damaged")?);
        }
        Ok(Accessor::packed(bytes, component, width, normalized))
    }
}
