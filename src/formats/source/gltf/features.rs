//! The features that a primitive's vertices name, with their rows of the document's property tables.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    super::reading::Reading,
    document::Document,
    schema::{self, get},
};
use crate::{
    formats::feature_table::{self, PropertyTable},
    geometry::Feature,
};

const SKIPPED: &str = "attributes-skipped";

/// The property tables, if features or their attributes are wanted.
pub fn tables(document: &Document, reading: &Reading) -> Result<Vec<PropertyTable>> {
    if !reading.options.features && !reading.options.attributes {
        return Ok(Vec::new());
    }
    let (root, metadata) = (&document.root, &document.root.extensions.metadata);
    let is_unread = |name: &&String| matches!(name.as_str(), "EXT_feature_metadata" | "EXT_instance_features");
    let unread = ["propertyTextures", "propertyAttributes"].into_iter().filter(|&key| !metadata[key].is_null());
    for name in unread.chain(root.extensions_used.iter().filter(is_unread).map(String::as_str)) {
        reading.note(SKIPPED, format_args!("the attributes in {name} are left out"));
    }
    let fetch = |uri: &str| -> Result<Value> { Ok(serde_json::from_slice(&document.follow(uri)?.read()?)?) };
    let external = metadata["schemaUri"].as_str().map(fetch).transpose().context("its metadata schema")?;
    let schema = external.as_ref().unwrap_or(&metadata["schema"]);
    let read = |(index, table)| {
        PropertyTable::read(schema, table, &|view| Ok(document.view(view)?.read()?.into()))
            .with_context(|| format!("property table {index}"))
    };
    metadata["propertyTables"].as_array().into_iter().flatten().enumerate().map(read).collect()
}

/// What the feature ids of one primitive stand for.
pub struct FeatureSet<'a> {
    /// The vertex attribute that holds the ids.
    pub attribute: String,
    /// The id that stands for no feature.
    pub null: Option<u32>,
    table: Option<&'a PropertyTable>,
}

impl<'a> FeatureSet<'a> {
    /// The first set of ids that has a table, or else the first of any kind if all features are wanted.
    pub fn of(primitive: &schema::Primitive, tables: &'a [PropertyTable], reading: &Reading) -> Result<Option<Self>> {
        let sets = &primitive.extensions.features.feature_ids;
        let described = || sets.iter().filter(|set| set.property_table.is_some() && !tables.is_empty());
        let chosen = described().find_map(|set| Some((set.attribute?, set.property_table?, set.null_feature_id)));
        if described().count() > usize::from(chosen.is_some()) {
            reading.note(SKIPPED, "only one set of feature ids, held by the vertices, keeps its attributes");
        }
        if let Some((number, table, null)) = chosen {
            let table = Some(get(tables, table, "property table")?);
            return Ok(Some(Self { attribute: format!("_FEATURE_ID_{number}"), null, table }));
        }
        let null = sets.iter().find(|set| set.attribute == Some(0)).and_then(|set| set.null_feature_id);
        let name = ["_FEATURE_ID_0", "_BATCHID"].into_iter().find(|&name| primitive.attributes.contains_key(name));
        Ok(name.filter(|_| reading.options.features).map(|name| Self { attribute: name.into(), null, table: None }))
    }

    /// Named `file#id`, unless its row has an id.
    pub fn feature(&self, file: &str, id: u32) -> Result<Feature> {
        let row = self.table.map(|table| table.row(id as usize)).transpose()?;
        Ok(feature_table::feature(format!("{file}#{id}").into(), row.unwrap_or_default()))
    }
}
