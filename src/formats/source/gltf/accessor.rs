//! Typed access to glTF arrays: any component type, interleaved, quantized or sparse.
//!
//! An accessor is checked against its bytes once, when it is opened. Only the elements asked for
//! are read, so one huge primitive needs no more memory than a batch.

use std::{array::from_fn, ops::Range};

use anyhow::{Context, Result, bail, ensure};

use super::{
    document::{Bytes, Document},
    schema::{self, get},
};

/// The most elements of an accessor that has no bytes, and so no file size to hold it to.
const MAX_IMPLIED_ZEROS: u32 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Component {
    I8,
    U8,
    I16,
    U16,
    U32,
    F32,
}

impl Component {
    fn of(code: u32) -> Result<Self> {
        Ok(match code {
            5120 => Self::I8,
            5121 => Self::U8,
            5122 => Self::I16,
            5123 => Self::U16,
            5125 => Self::U32,
            5126 => Self::F32,
            _ => bail!("{code} is not a componentType"),
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::U32 | Self::F32 => 4,
        }
    }
}

/// The component type of a declared accessor, and how many make an element.
pub fn layout(declared: &schema::Accessor) -> Result<(Component, usize)> {
    let width = match &*declared.shape {
        "SCALAR" => 1,
        "VEC2" => 2,
        "VEC3" => 3,
        "VEC4" | "MAT2" => 4,
        "MAT3" => 9,
        "MAT4" => 16,
        other => bail!("{other:?} is not a type"),
    };
    Ok((Component::of(declared.component_type)?, width))
}

pub struct Accessor<'a> {
    /// Absent where all elements are zero.
    bytes: Option<Bytes<'a>>,
    stride: usize,
    component: Component,
    pub width: usize,
    pub count: u32,
    pub normalized: bool,
    /// Rising indices, and the elements that replace those.
    sparse: Option<(Vec<u32>, Box<Accessor<'a>>)>,
}

impl<'a> Accessor<'a> {
    pub fn open(document: &Document<'a>, index: usize) -> Result<Self> {
        let declared = get(&document.root.accessors, index, "accessor")?;
        let open = || {
            let (layout, normalized) = (layout(declared)?, declared.normalized);
            let mut accessor = Self { normalized, ..Self::over_view(document, declared, layout, declared.count)? };
            if let Some(sparse) = &declared.sparse {
                let index_layout = (Component::of(sparse.indices.component_type)?, 1);
                let indices =
                    Self::over_view(document, &sparse.indices, index_layout, sparse.count)?.indices(0..sparse.count)?;
                ensure!(indices.is_sorted_by(|a, b| a < b), "its sparse indices do not rise");
                accessor.sparse =
                    Some((indices, Box::new(Self::over_view(document, &sparse.values, layout, sparse.count)?)));
            }
            Ok(accessor)
        };
        open().with_context(|| format!("accessor {index}"))
    }

    fn over_view(
        document: &Document<'a>,
        declared: &schema::Accessor,
        (component, width): (Component, usize),
        count: u32,
    ) -> Result<Self> {
        let size = width * component.size();
        let mut accessor = Self { bytes: None, stride: size, component, width, count, normalized: false, sparse: None };
        let Some(index) = declared.buffer_view else {
            ensure!(count <= MAX_IMPLIED_ZEROS, "it has {count} elements but no buffer view");
            return Ok(accessor);
        };
        let view = document.view(index)?;
        if let stride @ 1.. = document.root.buffer_views[index].byte_stride.max(declared.byte_stride) as usize {
            ensure!((size..=256).contains(&stride), "a stride of {stride} does not suit elements of {size} bytes");
            accessor.stride = stride;
        }
        accessor.bytes = Some(view.slice(declared.byte_offset, accessor.span(count))?);
        Ok(accessor)
    }

    pub fn packed(bytes: Vec<u8>, component: Component, width: usize, normalized: bool) -> Self {
        let stride = width * component.size();
        let count = (bytes.len() / stride) as u32;
        Self { bytes: Some(bytes.into()), stride, component, width, count, normalized, sparse: None }
    }

    /// The bytes from the start of one element to the end of the `count`th.
    fn span(&self, count: u32) -> u64 {
        let size = (self.width * self.component.size()) as u64;
        count.checked_sub(1).map_or(0, |before| u64::from(before) * self.stride as u64 + size)
    }

    /// A run of elements as vertex indices.
    pub fn indices(&self, range: Range<u32>) -> Result<Vec<u32>> {
        let is_packed = self.sparse.is_none() && self.stride == self.component.size();
        let Some(bytes) = self.bytes.as_ref().filter(|_| is_packed) else {
            return self.gather(&Vec::from_iter(range), |[index]| index as u32);
        };
        let bytes = bytes.slice(u64::from(range.start) * self.stride as u64, self.span(range.len() as u32))?;
        let bytes = bytes.read()?;
        Ok(match self.component {
            Component::I8 | Component::U8 => bytes.iter().map(|&index| index.into()).collect(),
            Component::I16 | Component::U16 => {
                bytes.as_chunks().0.iter().map(|&b| u16::from_le_bytes(b).into()).collect()
            }
            Component::U32 => bytes.as_chunks().0.iter().map(|&b| u32::from_le_bytes(b)).collect(),
            Component::F32 => bail!("its indices are not whole numbers"),
        })
    }

    /// The first `N` components of the elements at the rising `indices`.
    pub fn gather<const N: usize, T>(&self, indices: &[u32], convert: impl Fn([f64; N]) -> T) -> Result<Vec<T>> {
        ensure!(self.width >= N, "an attribute has {} components where {N} are needed", self.width);
        if let Some(last) = indices.last().filter(|&&last| last >= self.count) {
            bail!("it uses vertex {last}, but an attribute has {}, counted from 0", self.count);
        }
        let mut values = self.stored(indices, self.normalized, &convert)?;
        if let Some((replaced, replacements)) = &self.sparse {
            let found = indices
                .iter()
                .enumerate()
                .filter_map(|(at, index)| Some((at, replaced.binary_search(index).ok()? as u32)));
            let (places, wanted): (Vec<usize>, Vec<u32>) = found.unzip();
            for (place, value) in places.into_iter().zip(replacements.stored(&wanted, self.normalized, &convert)?) {
                values[place] = value;
            }
        }
        Ok(values)
    }

    fn stored<const N: usize, T>(
        &self,
        indices: &[u32],
        normalized: bool,
        convert: &impl Fn([f64; N]) -> T,
    ) -> Result<Vec<T>> {
        let Some(bytes) = &self.bytes else {
            return Ok(indices.iter().map(|_| convert([0.0; N])).collect());
        };
        let mut values = Vec::with_capacity(indices.len());
        macro_rules! read_as {
            ($type:ty, $full:expr) => {
                bytes.visit(indices, self.stride, N * size_of::<$type>(), |element| {
                    let numbers: [f64; N] = from_fn(|i| <$type>::from_le_bytes(element.as_chunks().0[i]).into());
                    let full = f64::from($full);
                    let is_fraction = normalized && full > 1.0;
                    values.push(convert(if is_fraction { numbers.map(|n| (n / full).max(-1.0)) } else { numbers }));
                })
            };
        }
        match self.component {
            Component::I8 => read_as!(i8, i8::MAX),
            Component::U8 => read_as!(u8, u8::MAX),
            Component::I16 => read_as!(i16, i16::MAX),
            Component::U16 => read_as!(u16, u16::MAX),
            Component::U32 => read_as!(u32, u32::MAX),
            Component::F32 => read_as!(f32, 1),
        }?;
        Ok(values)
    }
}
