//! The batch table of a b3dm or i3dm: the attributes of its features.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::formats::feature_table::Component;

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
        let values = self.binary.get(column["byteOffset"].as_u64()? as usize..)?;
        let width = Component::count_in(column["type"].as_str()?)?;
        Component::named(column["componentType"].as_str()?)?.element(values, row, width)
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
