//! A tile's features as a table: one row each, in the order given, and one column per attribute.
//!
//! The column `id` holds the features' ids. An attribute whose own name is taken gets the prefix
//! `attribute_`. An integer that a JavaScript number cannot hold is written as a string of its digits.

mod columns;
mod component;
mod property_table;
mod structural;

use columns::{Cell, Table};
pub use component::Component;
pub use property_table::PropertyTable;
use serde_json::{Map, Value};
pub use structural::structural_metadata;

use crate::geometry::Feature;

/// The feature that a row of someone's table describes. It is called `name` unless the row has an id.
pub fn feature(name: std::sync::Arc<str>, mut row: Map<String, Value>) -> Feature {
    let id = row.get(columns::ID).and_then(Value::as_str).map(Into::into);
    if id.is_some() {
        row.shift_remove(columns::ID);
    }
    Feature { id: id.unwrap_or(name), attributes: Value::from(row).to_string().into() }
}

/// The JSON section of a b3dm batch table, unpadded. Values keep their JSON types; a missing one is null.
pub fn batch_table(features: &[Feature]) -> Vec<u8> {
    let quoted = |text: &str| Value::from(text).to_string();
    let column = |name: &str, cells: Vec<String>| format!("{}:[{}]", quoted(name), cells.join(","));
    let mut columns = vec![column(columns::ID, features.iter().map(|feature| quoted(&feature.id)).collect())];
    for (name, values) in Table::of(features).columns {
        let written = |json: &str| if Cell::is_long_integer(json) { quoted(json) } else { json.to_owned() };
        columns.push(column(&name, values.into_iter().map(written).collect()));
    }
    format!("{{{}}}", columns.join(",")).into_bytes()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    pub fn features(attributes: &[&str]) -> Vec<Feature> {
        let feature =
            |(row, text): (usize, &&str)| Feature { id: format!("f{row}").into(), attributes: (*text).into() };
        attributes.iter().enumerate().map(feature).collect()
    }

    #[test]
    fn a_batch_table_keeps_types_and_fills_gaps() {
        let table = batch_table(&features(&[
            r#"{"h": 2.5, "id": 7, "attribute_id": 1, "extras": {"a": [1]}, "never": null, "big": 9007199254740993}"#,
            r#"{"h": "tall", "say \"hi\"": true, "big": 5}"#,
        ]));
        let expected = json!({
            "id": ["f0", "f1"], "h": [2.5, "tall"], "attribute_id": [1, null], "attribute_attribute_id": [7, null],
            "attribute_extras": [{"a": [1]}, null], "say \"hi\"": [null, true], "big": ["9007199254740993", 5],
        });
        assert_eq!(serde_json::from_slice::<Value>(&table).unwrap(), expected);
    }
}
