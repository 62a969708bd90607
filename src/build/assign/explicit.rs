//! An implicit tree as explicit JSON, since only CesiumJS honours an error that a subtree gives.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use crate::tileset::{HandoverKind, Origin, Tile, TileId, Tileset, Volume, read::FaultKind, uri};

const TILING_EXTENSION: &str = "3DTILES_implicit_tiling";
const CONTENTS_EXTENSION: &str = "3DTILES_multiple_contents";

/// Fails where writing the tree out would lose something.
pub fn ensure_possible(tileset: &Tileset) -> Result<()> {
    let with_metadata = tileset.faults.iter().find(|(_, fault)| fault.kind == FaultKind::UnreadMetadata);
    let is_shapeless = |tile: &Tile| tile.volume == Volume::Unknown && matches!(tile.origin, Origin::Implicit { .. });
    let (id, lost) = match (with_metadata, tileset.tiles.iter().position(is_shapeless)) {
        (Some((id, _)), _) => (*id, "the metadata in its subtree"),
        (_, Some(id)) => (id, "its volume, which is not a box or a region"),
        _ => return Ok(()),
    };
    bail!(
        "{}: writing this implicit tile out would lose {lost}; export the tileset with explicit tiling",
        tileset.path(id)
    )
}

/// The tile `id`, which has implicit tiling and whose JSON is `header`, with everything beneath it.
pub fn spell_out(tileset: &Tileset, id: TileId, mut header: Value) -> Value {
    remove(&mut header, "implicitTiling");
    remove(&mut header, "children");
    let single = remove(&mut header, "content");
    let mut several = remove(&mut header, "contents");
    let mut is_draft = false;
    if let Some(extensions) = header.get_mut("extensions") {
        remove(extensions, TILING_EXTENSION);
        if let Some(mut draft) = remove(extensions, CONTENTS_EXTENSION) {
            several = several.or_else(|| remove(&mut draft, "contents")).or_else(|| remove(&mut draft, "content"));
            is_draft = true;
        }
        if extensions.as_object().is_some_and(Map::is_empty) {
            remove(&mut header, "extensions");
        }
    }
    let templates = several.as_ref().and_then(Value::as_array).cloned().unwrap_or_else(|| Vec::from_iter(single));
    let writer = Writer { tileset, templates, is_draft };
    header["geometricError"] = tileset.tiles[id].geometric_error.into();
    match writer.past_handover(id) {
        Some(root) => writer.tile(root, header),
        None => header,
    }
}

fn remove(json: &mut Value, key: &str) -> Option<Value> {
    json.as_object_mut()?.shift_remove(key).filter(|value| !value.is_null())
}

struct Writer<'a> {
    tileset: &'a Tileset,
    /// Content objects, whose URIs have places for a tile's coordinates.
    templates: Vec<Value>,
    /// Several contents go in the extension that 1.0 needs.
    is_draft: bool,
}

impl Writer<'_> {
    /// The tile itself, or the root of the subtree that it hands over to.
    fn past_handover(&self, id: TileId) -> Option<TileId> {
        let tile = &self.tileset.tiles[id];
        let hands_over = tile.handovers.iter().any(|handover| handover.kind == HandoverKind::Subtree);
        if hands_over { tile.children.first().copied() } else { Some(id) }
    }

    fn tile(&self, id: TileId, mut json: Value) -> Value {
        let tile = &self.tileset.tiles[id];
        json["boundingVolume"] = json!(tile.volume);
        json["geometricError"] = tile.geometric_error.into();
        match &self.templates.iter().filter_map(|template| self.content(tile, template)).collect::<Vec<_>>()[..] {
            [] => {}
            [single] => json["content"] = single.clone(),
            several if self.is_draft => json["extensions"][CONTENTS_EXTENSION] = json!({ "contents": several }),
            several => json["contents"] = several.into(),
        }
        let own = tile.children.iter().filter(|&&child| self.tileset.tiles[child].document == tile.document);
        let children: Vec<Value> =
            own.filter_map(|&child| Some(self.tile(self.past_handover(child)?, json!({})))).collect();
        if !children.is_empty() {
            json["children"] = children.into();
        }
        json
    }

    /// The template filled in, if the tile has that content.
    fn content(&self, tile: &Tile, template: &Value) -> Option<Value> {
        let key = if template["uri"].is_string() { "uri" } else { "url" };
        let reference = tile.origin.fill(template[key].as_str()?);
        let resolved = uri::resolve(&self.tileset.documents[tile.document].uri, &reference);
        let drawn = tile.contents.iter().find(|content| *content.uri == resolved);
        if drawn.is_none() && tile.handovers.iter().all(|handover| *handover.uri != resolved) {
            return None;
        }
        let mut json = template.clone();
        json[key] = reference.into();
        remove(&mut json, "boundingVolume");
        if let Some(volume) = drawn.and_then(|content| content.volume.as_ref()) {
            json["boundingVolume"] = json!(volume);
        }
        Some(json)
    }
}

/// A 1.0 file that no longer uses the extension must not require it.
pub fn without_extension(text: &str) -> Result<String> {
    if !text.contains(TILING_EXTENSION) {
        return Ok(text.into());
    }
    let mut json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    for list in ["extensionsUsed", "extensionsRequired"] {
        if let Some(names) = json.get_mut(list).and_then(Value::as_array_mut) {
            names.retain(|name| name != TILING_EXTENSION);
            if names.is_empty() {
                remove(&mut json, list);
            }
        }
    }
    Ok(json.to_string())
}
