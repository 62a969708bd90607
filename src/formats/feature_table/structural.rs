//! The `EXT_structural_metadata` extension: one class and one property table.
//!
//! Each column takes the smallest type that holds its values exactly. Strings that repeat become an
//! enum, whose names clients hand back as strings. A column of mixed or nested values becomes text.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::columns::{Cell, ID, Table};
use crate::geometry::Feature;

const CLASS: &str = "feature";
/// Name, bytes and least value, smallest first. Wider integers are exact as FLOAT64, which clients read as numbers.
const INTEGERS: [(&str, usize, i64); 6] = [
    ("UINT8", 1, 0),
    ("INT8", 1, -(1 << 7)),
    ("UINT16", 2, 0),
    ("INT16", 2, -(1 << 15)),
    ("UINT32", 4, 0),
    ("INT32", 4, -(1 << 31)),
];
/// What an enum spends in JSON on each of its values, besides the name.
const ENUM_VALUE_BYTES: usize = 24;

/// The extension's value for the glTF root; its table is number 0. `features` is not empty.
///
/// `add_view` stores bytes in a new buffer view that starts on a multiple of 8, and returns its index.
pub fn structural_metadata(features: &[Feature], add_view: &mut dyn FnMut(&[u8]) -> u32) -> Value {
    let table = Table::of(features);
    let mut writer = Writer { add_view, enums: Map::new(), definitions: Map::new(), stored: Map::new() };
    writer.texts(ID, &features.iter().map(|feature| Some(&*feature.id)).collect::<Vec<_>>());
    for (name, values) in &table.columns {
        let is_taken = |id: &str| writer.definitions.contains_key(id) || (id != name && table.columns.contains_key(id));
        let mut id = identifier(name);
        while is_taken(&id) {
            id.push('_');
        }
        writer.column(&id, values);
        if id != *name && !name.is_empty() {
            writer.definitions[&id]["name"] = json!(name);
        }
    }
    let mut schema = json!({ "id": "features", "classes": { CLASS: { "properties": writer.definitions } } });
    if !writer.enums.is_empty() {
        schema["enums"] = writer.enums.into();
    }
    json!({ "schema": schema, "propertyTables": [{ "class": CLASS, "count": features.len(), "properties": writer.stored }] })
}

/// The extension allows ASCII letters, digits and underscores. The result depends on the name alone,
/// so that it is the same in every tile.
fn identifier(name: &str) -> String {
    let mut id = String::from(if name.chars().next().is_none_or(|first| first.is_ascii_digit()) { "_" } else { "" });
    for character in name.chars() {
        match character {
            _ if character.is_ascii_alphanumeric() => id.push(character),
            _ if character.is_ascii() => id.push('_'),
            _ => id += &format!("u{:04X}", u32::from(character)),
        }
    }
    id
}

struct Writer<'a> {
    add_view: &'a mut dyn FnMut(&[u8]) -> u32,
    enums: Map<String, Value>,
    /// The class's properties.
    definitions: Map<String, Value>,
    /// The table's.
    stored: Map<String, Value>,
}

impl Writer<'_> {
    fn column(&mut self, id: &str, values: &[&str]) {
        let cells: Vec<Option<Cell>> = values.iter().map(|json| Cell::parse(json)).collect();
        let is_flag = |cell: &Cell| matches!(cell, Cell::Flag(_));
        if cells.iter().all(|cell| cell.as_ref().is_some_and(is_flag)) {
            let byte = |eight: &[&str]| eight.iter().rfold(0, |byte, &json| byte << 1 | u8::from(json == "true"));
            self.store(id, json!({ "type": "BOOLEAN" }), &values.chunks(8).map(byte).collect::<Vec<u8>>());
        } else if cells.iter().flatten().all(is_flag) {
            // A BOOLEAN cannot be missing, and 0 and 1 test the same.
            let number = |cell: &Option<Cell>| cell.as_ref().map(|cell| f64::from(*cell == Cell::Flag(true)));
            self.numbers(id, &cells.iter().map(number).collect::<Vec<_>>());
        } else if cells.iter().flatten().all(|cell| matches!(cell, Cell::Number(_))) {
            let number = |cell: &Option<Cell>| if let Some(Cell::Number(number)) = cell { Some(*number) } else { None };
            self.numbers(id, &cells.iter().map(number).collect::<Vec<_>>());
        } else {
            let texts = cells.iter().zip(values).map(|(cell, json)| match cell.as_ref()? {
                Cell::Text(text) => Some(text.as_str()),
                _ => Some(*json),
            });
            self.texts(id, &texts.collect::<Vec<_>>());
        }
    }

    fn store(&mut self, id: &str, definition: Value, values: &[u8]) {
        self.definitions.insert(id.into(), definition);
        self.stored.insert(id.into(), json!({ "values": (self.add_view)(values) }));
    }

    fn numbers(&mut self, id: &str, values: &[Option<f64>]) {
        let no_data = values.contains(&None).then(|| {
            let present: BTreeSet<i64> = values.iter().flatten().map(|&value| value as i64).collect();
            (1..).map(|n| -n).find(|n| !present.contains(n)).expect("a column is finite")
        });
        let values: Vec<f64> = values.iter().map(|value| value.or(no_data.map(|n| n as f64)).unwrap_or(0.0)).collect();
        let (component, bytes) = pack_integers(&values).unwrap_or_else(|| {
            if values.iter().all(|&value| f64::from(value as f32) == value) {
                ("FLOAT32", values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect())
            } else {
                ("FLOAT64", values.iter().flat_map(|value| value.to_le_bytes()).collect())
            }
        });
        let mut definition = json!({ "type": "SCALAR", "componentType": component });
        if let Some(no_data) = no_data {
            definition["noData"] = json!(no_data);
        }
        self.store(id, definition, &bytes);
    }

    fn texts(&mut self, id: &str, values: &[Option<&str>]) {
        let present: BTreeSet<&str> = values.iter().flatten().copied().collect();
        let unused = |from: usize| (from..).map(|n| "?".repeat(n)).find(|mark| !present.contains(mark.as_str()));
        let as_enum = present.iter().map(|text| text.len() + ENUM_VALUE_BYTES).sum::<usize>() + 2 * ENUM_VALUE_BYTES;
        let is_enum = !present.contains("") && as_enum < values.iter().flatten().map(|text| text.len()).sum();
        // An enum's names cannot be empty.
        let no_data = unused(usize::from(is_enum)).filter(|_| values.contains(&None));
        let values: Vec<&str> = values.iter().map(|value| value.or(no_data.as_deref()).unwrap_or_default()).collect();
        if is_enum {
            self.enumerated(id, &values);
        } else {
            self.strings(id, &values);
        }
        if let Some(no_data) = no_data {
            self.definitions[id]["noData"] = json!(no_data);
        }
    }

    fn enumerated(&mut self, id: &str, values: &[&str]) {
        let names: BTreeSet<&str> = values.iter().copied().collect();
        let codes: BTreeMap<&str, u32> = names.into_iter().zip(0..).collect();
        let coded: Vec<f64> = values.iter().map(|value| codes[value].into()).collect();
        let (value_type, bytes) = pack_integers(&coded).expect("codes fit 32 bits");
        let listed: Vec<Value> = codes.iter().map(|(name, code)| json!({ "name": name, "value": code })).collect();
        self.enums.insert(id.into(), json!({ "valueType": value_type, "values": listed }));
        self.store(id, json!({ "type": "ENUM", "enumType": id }), &bytes);
    }

    fn strings(&mut self, id: &str, values: &[&str]) {
        let joined = values.concat();
        if joined.is_empty() {
            // A buffer view cannot be empty.
            self.definitions.insert(id.into(), json!({ "type": "STRING", "default": "" }));
            return;
        }
        let mut offsets = vec![0.0];
        for value in values {
            offsets.push(offsets[offsets.len() - 1] + value.len() as f64);
        }
        let (offset_type, offsets) = pack_integers(&offsets).expect("a GLB is under 4 GiB");
        self.store(id, json!({ "type": "STRING" }), joined.as_bytes());
        self.stored[id]["stringOffsets"] = json!((self.add_view)(&offsets));
        self.stored[id]["stringOffsetType"] = json!(offset_type);
    }
}

/// The smallest integer type that holds every value, unsigned if it can be, and the values in it.
fn pack_integers(values: &[f64]) -> Option<(&'static str, Vec<u8>)> {
    let integers: Vec<i64> =
        values.iter().map(|&v| (v as i64 as f64 == v).then_some(v as i64)).collect::<Option<_>>()?;
    let (least, most) = (*integers.iter().min()?, *integers.iter().max()?);
    let (name, size, _) =
        INTEGERS.into_iter().find(|&(_, size, from)| from <= least && most < from + (1 << (8 * size)))?;
    Some((name, integers.iter().flat_map(|integer| integer.to_le_bytes().into_iter().take(size)).collect()))
}

#[cfg(test)]
mod tests {
    use super::{super::tests::features, *};

    /// The definition and the value bytes of the column `x`.
    fn column(values: &[&str]) -> (Value, Vec<u8>) {
        let rows: Vec<String> = values.iter().map(|value| format!(r#"{{"x":{value}}}"#)).collect();
        let (extension, views) = write(&rows.iter().map(String::as_str).collect::<Vec<_>>());
        let view = extension["propertyTables"][0]["properties"]["x"]["values"].as_u64();
        let bytes = view.map(|view| views[view as usize].clone()).unwrap_or_default();
        (extension["schema"]["classes"][CLASS]["properties"]["x"].clone(), bytes)
    }

    fn write(rows: &[&str]) -> (Value, Vec<Vec<u8>>) {
        let mut views = Vec::new();
        let extension = structural_metadata(&features(rows), &mut |bytes| {
            views.push(bytes.to_vec());
            views.len() as u32 - 1
        });
        (extension, views)
    }

    #[test]
    fn numbers_take_the_smallest_exact_type() {
        for (values, component, bytes) in [
            (["0", "255"], "UINT8", vec![0, 255]),
            (["-1", "128.0"], "INT16", vec![255, 255, 128, 0]),
            (["0.5", "1e3"], "FLOAT32", [0.5f32, 1e3].map(f32::to_le_bytes).concat()),
            (["0.1", "5000000001"], "FLOAT64", [0.1f64, 5_000_000_001.0].map(f64::to_le_bytes).concat()),
        ] {
            assert_eq!(column(&values), (json!({ "type": "SCALAR", "componentType": component }), bytes));
        }
    }

    #[test]
    fn a_missing_value_is_marked_by_one_that_does_not_occur() {
        let scalar = |no_data| json!({ "type": "SCALAR", "componentType": "INT8", "noData": no_data });
        assert_eq!(column(&["-1", "null", "3"]), (scalar(-2), vec![255, 254, 3]));
        assert_eq!(column(&["true", "null", "false"]), (scalar(-1), vec![1, 255, 0]));
        assert_eq!(column(&[r#""""#, "null"]), (json!({ "type": "STRING", "noData": "?" }), b"?".to_vec()));
    }

    #[test]
    fn flags_are_bits_and_the_rest_is_text() {
        assert_eq!(column(&["true", "false", "false", "true", "true"]), (json!({ "type": "BOOLEAN" }), vec![0b11001]));
        assert_eq!(column(&["1.50", r#""a\n""#, "[1]"]).1, b"1.50a\n[1]");
        assert_eq!(column(&["18446744073709551617", "2"]).1, b"184467440737095516172");
        assert_eq!(column(&[r#""""#]), (json!({ "type": "STRING", "default": "" }), vec![]));
    }

    #[test]
    fn repeated_strings_cost_a_byte_each() {
        let (definition, bytes) = column(&[r#""Building""#, r#""Bridge""#].repeat(50));
        assert_eq!((definition, bytes), (json!({ "type": "ENUM", "enumType": "x" }), [1, 0].repeat(50)));
    }

    #[test]
    fn names_become_distinct_identifiers() {
        let (extension, _) = write(&[r#"{"a b": 1, "a-b": 2, "a_b": 3, "2d": 4, "höhe": 5, "": 6}"#]);
        let properties = extension["schema"]["classes"][CLASS]["properties"].as_object().unwrap();
        assert_eq!(properties.keys().collect::<Vec<_>>(), ["id", "_", "_2d", "a_b_", "a_b__", "a_b", "hu00F6he"]);
        assert_eq!(properties["hu00F6he"]["name"], "höhe");
    }
}
