//! The batch table of a b3dm: the attributes of its features.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Default)]
pub struct BatchTable<'a> {
    pub(super) json: &'a [u8],
    pub(super) binary: &'a [u8],
}

/// A parsed [`BatchTable`].
pub struct Columns<'a> {
    columns: Map<String, Value>,
    binary: &'a [u8],
    /// It also has classes that inherit attributes, which no row shows.
    pub has_hierarchy: bool,
}

impl<'a> BatchTable<'a> {
    pub fn columns(&self) -> Result<Columns<'a>> {
        let text = String::from_utf8_lossy(self.json);
        let mut columns: Map<String, Value> = match text.trim_end_matches([' ', '\0']) {
            "" => Map::new(),
            text => serde_json::from_str(text).context("its batch table is not a JSON object")?,
        };
        let [extensions, draft, _] = ["extensions", "HIERARCHY", "extras"].map(|name| columns.shift_remove(name));
        let has_hierarchy =
            draft.is_some() || extensions.is_some_and(|all| all["3DTILES_batch_table_hierarchy"].is_object());
        Ok(Columns { columns, binary: self.binary, has_hierarchy })
    }
}

impl Columns<'_> {
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// The values that the feature with this batch id has.
    pub fn row(&self, row: usize) -> Map<String, Value> {
        let value = |column: &Value| column.get(row).cloned().or_else(|| self.binary_value(column, row));
        let values = self.columns.iter().filter_map(|(name, column)| Some((name.clone(), value(column)?)));
        values.filter(|(_, value)| !value.is_null()).collect()
    }

    fn binary_value(&self, column: &Value, row: usize) -> Option<Value> {
        let width = 1 + ["SCALAR", "VEC2", "VEC3", "VEC4"].iter().position(|name| column["type"] == *name)?;
        let values = self.binary.get(column["byteOffset"].as_u64()? as usize..)?;
        fn at<const SIZE: usize>(values: &[u8], index: usize) -> Option<[u8; SIZE]> {
            values.as_chunks().0.get(index).copied()
        }
        let component = |index: usize| -> Option<Value> {
            Some(match column["componentType"].as_str()? {
                "BYTE" => i8::from_le_bytes(at(values, index)?).into(),
                "UNSIGNED_BYTE" => u8::from_le_bytes(at(values, index)?).into(),
                "SHORT" => i16::from_le_bytes(at(values, index)?).into(),
                "UNSIGNED_SHORT" => u16::from_le_bytes(at(values, index)?).into(),
                "INT" => i32::from_le_bytes(at(values, index)?).into(),
                "UNSIGNED_INT" => u32::from_le_bytes(at(values, index)?).into(),
                "FLOAT" => f32::from_le_bytes(at(values, index)?).into(),
                "DOUBLE" => f64::from_le_bytes(at(values, index)?).into(),
                _ => return None,
            })
        };
        if width == 1 { component(row) } else { (row * width..(row + 1) * width).map(component).collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_row_joins_json_and_binary_columns() {
        let json = br#"{"name": ["a", "b", null], "extras": [1, 2, 3],
            "pair": {"byteOffset": 2, "componentType": "SHORT", "type": "VEC2"}}  "#;
        let columns = BatchTable { json, binary: &[9, 9, 1, 0, 2, 0, 3, 0, 255, 255] }.columns().unwrap();
        assert_eq!(Value::from(columns.row(1)), json!({ "name": "b", "pair": [3, -1] }));
        assert!(columns.row(2).is_empty());
    }
}
