//! The types of the numbers in a table's binary columns.

use serde_json::Value;

#[derive(Clone, Copy)]
pub enum Component {
    Integer { bytes: usize, is_signed: bool },
    F32,
    F64,
}

impl Component {
    /// By its name in 3D Metadata, or in the tables of 3D Tiles 1.0.
    pub fn named(name: &str) -> Option<Self> {
        let unsigned = name.strip_prefix("UNSIGNED_").or(name.strip_prefix('U'));
        let bytes = match unsigned.unwrap_or(name) {
            "FLOAT32" | "FLOAT" => return Some(Self::F32),
            "FLOAT64" | "DOUBLE" => return Some(Self::F64),
            "INT8" | "BYTE" => 1,
            "INT16" | "SHORT" => 2,
            "INT32" | "INT" => 4,
            "INT64" => 8,
            _ => return None,
        };
        Some(Self::Integer { bytes, is_signed: unsigned.is_none() })
    }

    /// How many components an element of this type has.
    pub fn count_in(shape: &str) -> Option<usize> {
        let shapes = [("SCALAR", 1), ("VEC2", 2), ("VEC3", 3), ("VEC4", 4), ("MAT2", 4), ("MAT3", 9), ("MAT4", 16)];
        shapes.into_iter().find_map(|(name, count)| (name == shape).then_some(count))
    }

    /// The number at `index`, if `values` reach that far.
    pub fn at(self, values: &[u8], index: usize) -> Option<Value> {
        Some(match self {
            Self::F32 => f32::from_le_bytes(*values.as_chunks().0.get(index)?).into(),
            Self::F64 => f64::from_le_bytes(*values.as_chunks().0.get(index)?).into(),
            Self::Integer { bytes, is_signed } => {
                let (mut word, spare) = ([0; 8], 64 - 8 * bytes);
                word[..bytes].copy_from_slice(values.chunks_exact(bytes).nth(index)?);
                if is_signed {
                    (i64::from_le_bytes(word) << spare >> spare).into()
                } else {
                    u64::from_le_bytes(word).into()
                }
            }
        })
    }

    /// A number, or an array of `width` numbers.
    pub fn element(self, values: &[u8], index: usize, width: usize) -> Option<Value> {
        let first = index.checked_mul(width)?;
        if width == 1 {
            self.at(values, first)
        } else {
            (0..width).map(|i| self.at(values, first.checked_add(i)?)).collect()
        }
    }

    /// An integer as a fraction of its type's range.
    pub fn normalized(self, raw: f64) -> f64 {
        let Self::Integer { bytes, is_signed } = self else { return raw };
        (raw / (u64::MAX >> (64 - 8 * bytes + usize::from(is_signed))) as f64).max(-1.0)
    }
}
