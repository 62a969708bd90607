//! Turns features' attribute objects into columns, leaving each value as the source wrote it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::geometry::Feature;

pub const ID: &str = "id";
/// Besides ours, the keys that mean something else in a batch table.
const TAKEN: [&str; 4] = [ID, "extensions", "extras", "HIERARCHY"];
const NULL: &str = "null";
const LARGEST_EXACT_INTEGER: u64 = (1 << 53) - 1;

pub struct Table<'a> {
    /// JSON text by name, then row. No column is all null.
    pub columns: BTreeMap<String, Vec<&'a str>>,
}

impl<'a> Table<'a> {
    pub fn of(features: &'a [Feature]) -> Self {
        let mut columns = BTreeMap::new();
        for (row, feature) in features.iter().enumerate() {
            let attributes: BTreeMap<String, &RawValue> =
                serde_json::from_str(&feature.attributes).expect("a feature's attributes are a JSON object");
            for (name, value) in attributes.into_iter().filter(|(_, value)| value.get() != NULL) {
                columns.entry(name).or_insert_with(|| vec![NULL; features.len()])[row] = value.get();
            }
        }
        for taken in TAKEN {
            if let Some(values) = columns.remove(taken) {
                let mut name = format!("attribute_{taken}");
                while columns.contains_key(&name) {
                    name.insert_str(0, "attribute_");
                }
                columns.insert(name, values);
            }
        }
        Self { columns }
    }
}

/// A value that is not null.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Flag(bool),
    Number(f64),
    /// A string's contents, or the JSON text of anything that no other kind holds.
    Text(String),
}

impl Cell {
    pub fn parse(json: &str) -> Option<Self> {
        let as_written = || Self::Text(json.into());
        Some(match json {
            NULL => return None,
            "true" | "false" => Self::Flag(json == "true"),
            _ if json.starts_with('"') => serde_json::from_str(json).map_or_else(|_| as_written(), Self::Text),
            _ if Self::is_long_integer(json) => as_written(),
            _ => json.parse().ok().filter(|number: &f64| number.is_finite()).map_or_else(as_written, Self::Number),
        })
    }

    pub fn is_long_integer(json: &str) -> bool {
        let digits = json.trim_start_matches('-');
        digits.bytes().all(|byte| byte.is_ascii_digit())
            && !digits.parse().is_ok_and(|n: u64| n <= LARGEST_EXACT_INTEGER)
    }
}
