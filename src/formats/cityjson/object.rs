//! The second pass: each city object's chosen geometry, and its attributes.

use std::{collections::BTreeMap, rc::Rc, sync::atomic::Ordering};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    batch::Batch,
    document::{Document, Run},
    geometry::{self, Geometry, Kind},
    json::{Stream, minified},
};
use crate::{formats::source::reading::Skipped, geometry::Feature};

/// Real hierarchies are three deep. The limit also ends cycles.
const MAX_ANCESTORS: usize = 16;

#[derive(Deserialize)]
#[serde(expecting = "a city object")]
struct CityObject<G> {
    #[serde(rename = "type")]
    kind: String,
    attributes: Option<BTreeMap<String, Box<RawValue>>>,
    parents: Option<Vec<String>>,
    geometry: Option<G>,
}

type Ancestor = CityObject<IgnoredAny>;

pub fn read_run(stream: &mut Stream, run: &Run, document: &Document, batch: &mut Batch) -> Result<()> {
    let mut read_ancestors = FxHashMap::default();
    stream.seek(run.offset);
    for index in 0..run.count {
        if index > 0 {
            stream.expect(b',')?;
        }
        let id = stream.key()?;
        let start = stream.offset();
        let object: CityObject<Vec<Geometry>> = stream.value()?;
        let ancestors = ancestors(&object.parents, stream, document, &mut read_ancestors)?;
        let drawn = draw(&id, &object, &ancestors, document, batch);
        drawn.map_err(|error| stream.fault(start, format_args!("city object {id:?}: {error:#}")))?;
    }
    Ok(())
}

/// With their ids, nearest first.
fn ancestors<'a>(
    parents: &Option<Vec<String>>,
    stream: &mut Stream,
    document: &'a Document,
    known: &mut FxHashMap<u64, Rc<Ancestor>>,
) -> Result<Vec<(&'a str, Rc<Ancestor>)>> {
    let first_found =
        |ids: &Option<Vec<String>>| ids.iter().flatten().find_map(|id| document.parents.get_key_value(id));
    let (mut next, mut ancestors) = (first_found(parents), Vec::new());
    while let Some((id, &offset)) = next.filter(|_| ancestors.len() < MAX_ANCESTORS) {
        let ancestor = match known.get(&offset) {
            Some(ancestor) => ancestor.clone(),
            None => {
                let ancestor: Rc<Ancestor> = stream.value_at(offset)?;
                known.insert(offset, ancestor.clone());
                ancestor
            }
        };
        next = first_found(&ancestor.parents);
        ancestors.push((id.as_str(), ancestor));
    }
    Ok(ancestors)
}

fn draw(
    id: &str,
    object: &CityObject<Vec<Geometry>>,
    ancestors: &[(&str, Rc<Ancestor>)],
    document: &Document,
    batch: &mut Batch,
) -> Result<()> {
    let city = batch.city;
    let mut candidates = Vec::new();
    for written in object.geometry.iter().flatten() {
        let shape = match written.kind {
            Kind::GeometryInstance => {
                let template = written.template.and_then(|index| city.header.templates.get(index));
                template.context("its GeometryInstance names no template of the file")?
            }
            _ => written,
        };
        if shape.kind.has_surfaces() {
            candidates.push((shape.lod.unwrap_or_default(), written, shape));
        } else {
            let what = if shape.kind == Kind::MultiPoint { Skipped::Points } else { Skipped::Lines };
            city.reading.skip(what, geometry::parse::<Vec<IgnoredAny>>(&shape.boundaries)?.len() as u64);
        }
    }
    let Some(lod) = city.lod.choose(candidates.iter().map(|(lod, ..)| *lod)) else { return Ok(()) };
    if document.part_lods.get(id).is_some_and(|parts| city.lod.prefers_parts(lod, parts)) {
        // A footprint under its own parts is no loss.
        city.replaced_by_parts.fetch_add(u64::from(lod.major > 0), Ordering::Relaxed);
        return Ok(());
    }
    batch.begin(Feature { id: id.into(), attributes: attributes(object, ancestors).into() });
    for (_, written, shape) in candidates.into_iter().filter(|(level, ..)| *level == lod) {
        match written.kind {
            Kind::GeometryInstance => batch.add_instance(written, shape, &object.kind, document)?,
            _ => batch.add(shape, &object.kind, document)?,
        }
    }
    Ok(())
}

/// The object's attributes over its ancestors', with its `type` and, as `parent`, its topmost ancestor's id.
fn attributes<G>(object: &CityObject<G>, ancestors: &[(&str, Rc<Ancestor>)]) -> String {
    let quoted = |text: &str| Value::from(text).to_string();
    let (kind, parent) = (quoted(&object.kind), ancestors.last().map(|(id, _)| quoted(id)));
    let mut members: BTreeMap<&str, &str> = BTreeMap::from([("type", kind.as_str())]);
    members.extend(parent.as_deref().map(|parent| ("parent", parent)));
    let inherited = ancestors.iter().rev().map(|(_, ancestor)| &ancestor.attributes);
    for (name, value) in inherited.chain([&object.attributes]).flatten().flatten() {
        let name = match name.as_str() {
            "type" => "attribute_type",
            "parent" => "attribute_parent",
            name => name,
        };
        if value.get() != "null" {
            members.insert(name, value.get());
        }
    }
    let mut text = String::new();
    for (name, value) in members {
        text.push(if text.is_empty() { '{' } else { ',' });
        text += &quoted(name);
        text.push(':');
        text.extend(minified(value));
    }
    text + "}"
}
