//! The properties of a subtree that override what implicit tiling derives: errors, volumes and heights.

use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::availability::SubtreeFile;
use crate::tileset::{Volume, store::Store};

/// A tileset's metadata schema. One in a file of its own is read only when a subtree needs it.
pub struct Schema {
    inline: Value,
    uri: Option<String>,
    fetched: OnceLock<Result<Value, String>>,
}

impl Schema {
    pub fn new(inline: Option<Value>, uri: Option<String>) -> Self {
        Self { inline: inline.unwrap_or_default(), uri, fetched: OnceLock::new() }
    }

    fn get(&self, store: &Store) -> Result<&Value> {
        let Some(uri) = &self.uri else { return Ok(&self.inline) };
        let fetch = || -> Result<Value> { Ok(serde_json::from_slice(&store.read(uri)?)?) };
        let fetched = self.fetched.get_or_init(|| fetch().map_err(|error| error.to_string()));
        fetched.as_ref().map_err(|error| anyhow!("cannot read its schema: {error}"))
    }
}

/// The columns of one property table that have a meaning here, by their semantic without its prefix.
#[derive(Default)]
pub struct Overrides {
    columns: Vec<(&'static str, Vec<f64>)>,
    /// The table has properties that are not among them.
    pub has_others: bool,
}

const SEMANTICS: [(&str, usize); 6] = [
    ("GEOMETRIC_ERROR", 1),
    ("BOUNDING_BOX", 12),
    ("BOUNDING_REGION", 6),
    ("BOUNDING_SPHERE", 4),
    ("MINIMUM_HEIGHT", 1),
    ("MAXIMUM_HEIGHT", 1),
];

impl Overrides {
    /// Reads the property table numbered `table`, whose semantics start with `prefix`.
    pub fn read(file: &SubtreeFile, table: &Value, prefix: &str, schema: &Schema, store: &Store) -> Result<Self> {
        let Some(index) = table.as_u64() else { return Ok(Self::default()) };
        let table = &file.json["propertyTables"][index as usize];
        let class = &schema.get(store)?["classes"][table["class"].as_str().context("a property table has no class")?];
        let mut overrides = Self::default();
        for (name, stored) in table["properties"].as_object().into_iter().flatten() {
            let declared = &class["properties"][name];
            let semantic = declared["semantic"].as_str().and_then(|semantic| semantic.strip_prefix(prefix));
            match SEMANTICS.iter().find(|(known, _)| Some(*known) == semantic) {
                Some(&(semantic, width)) => {
                    let values = numbers(file, declared, stored).with_context(|| format!("property {name}"))?;
                    let needed = table["count"].as_u64().unwrap_or(0).saturating_mul(width as u64);
                    ensure!(values.len() as u64 >= needed, "property {name} has too few values");
                    overrides.columns.push((semantic, values));
                }
                None => overrides.has_others = true,
            }
        }
        Ok(overrides)
    }

    fn row<const N: usize>(&self, semantic: &str, row: usize) -> Option<[f64; N]> {
        let (_, values) = self.columns.iter().find(|(known, _)| *known == semantic)?;
        values.as_chunks().0.get(row).copied().filter(|row: &[f64; N]| row.iter().all(|n| n.abs() < 1e100))
    }

    pub fn error(&self, row: usize) -> Option<f64> {
        self.row("GEOMETRIC_ERROR", row).map(|[error]| error)
    }

    /// What the table makes of the `derived` volume, if it says anything.
    pub fn volume(&self, row: usize, derived: Volume) -> Option<Volume> {
        let stated = (self.row("BOUNDING_BOX", row).map(Volume::Box))
            .or_else(|| self.row("BOUNDING_REGION", row).map(Volume::Region))
            .or_else(|| self.row("BOUNDING_SPHERE", row).map(Volume::Sphere));
        let heights = ["MINIMUM_HEIGHT", "MAXIMUM_HEIGHT"].map(|semantic| self.row(semantic, row).map(|[h]| h));
        match (stated, derived) {
            (Some(Volume::Region(mut region)), _) | (_, Volume::Region(mut region)) if heights != [None; 2] => {
                (region[4], region[5]) = (heights[0].unwrap_or(region[4]), heights[1].unwrap_or(region[5]));
                Some(Volume::Region(region))
            }
            _ => stated,
        }
    }
}

fn numbers(file: &SubtreeFile, declared: &Value, stored: &Value) -> Result<Vec<f64>> {
    let is_plain = ["offset", "scale"].iter().all(|key| declared[key].is_null() && stored[key].is_null());
    ensure!(is_plain, "an offset or a scale on it is not supported");
    let bytes = file.view(&stored["values"])?;
    Ok(match declared["componentType"].as_str() {
        Some("FLOAT64") => bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect(),
        Some("FLOAT32") => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect(),
        _ => bail!("it must be FLOAT64 or FLOAT32"),
    })
}
