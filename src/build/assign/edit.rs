//! Writes new errors into the text of a tileset file. Every other byte stays as it was.

use std::ops::Range;

use anyhow::Result;
use serde_json::Value;

use super::explicit;
use crate::tileset::{
    HandoverKind, Origin, TileId, Tileset, errors,
    read::spans::{self, Span},
};

type Edit = (Range<usize>, String);

/// The file `text`, whose root tile is `root`, with the errors that `tileset` now has.
///
/// If the file says how truetile derived its errors, that is brought up to date from `settings`.
pub fn document(tileset: &Tileset, root: TileId, text: &str, settings: &Value) -> Result<String> {
    let spans = spans::locate(text)?;
    let mut edits = vec![set_error(&spans.top_level, errors::top_level(tileset, root), text)];
    let (mut pending, mut had_implicit) = (vec![root], false);
    while let Some(id) = pending.pop() {
        let tile = &tileset.tiles[id];
        let Origin::Json(number) = tile.origin else { continue };
        let span = &spans.tiles[number as usize];
        if tile.handovers.iter().any(|handover| handover.kind == HandoverKind::Subtree) {
            let json = explicit::spell_out(tileset, id, serde_json::from_str(&text[span.object.clone()])?);
            edits.push((span.object.clone(), json.to_string()));
            had_implicit = true;
        } else {
            edits.push(set_error(span, tile.geometric_error, text));
            pending.extend(tile.children.iter().filter(|&&child| tileset.tiles[child].document == tile.document));
        }
    }
    if let Some(range) = spans.extras {
        let mut extras: Value = serde_json::from_str(&text[range.clone()])?;
        if let Some(recorded) = extras.get_mut("truetile").and_then(Value::as_object_mut) {
            recorded.extend(settings.as_object().cloned().unwrap_or_default());
            edits.push((range, extras.to_string()));
        }
    }
    let edited = apply(text, edits);
    if had_implicit { explicit::without_extension(&edited) } else { Ok(edited) }
}

fn set_error(span: &Span, error: f64, text: &str) -> Edit {
    let Some(range) = span.error.clone() else {
        let inside = span.object.start + 1;
        let comma = if text[inside..].trim_start().starts_with('}') { "" } else { "," };
        return (inside..inside, format!("\"geometricError\":{error}{comma}"));
    };
    (range, error.to_string())
}

fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut copied) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        edited.extend([&text[copied..range.start], &replacement]);
        copied = range.end;
    }
    edited + &text[copied..]
}
