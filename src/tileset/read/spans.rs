//! Where each tile lies in the text of its file: for line numbers, and for edits that leave the rest alone.

use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::without_mark;

/// Byte ranges of a JSON object and of its `geometricError` value.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub object: Range<usize>,
    pub error: Option<Range<usize>>,
}

pub struct Spans {
    pub top_level: Span,
    /// The top-level `extras`.
    pub extras: Option<Range<usize>>,
    /// Indexed by [`Origin::Json`](crate::tileset::Origin).
    pub tiles: Vec<Span>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    geometric_error: Option<&'a RawValue>,
    root: Option<&'a RawValue>,
    extras: Option<&'a RawValue>,
    children: Option<Vec<&'a RawValue>>,
    implicit_tiling: Option<&'a RawValue>,
    extensions: Option<serde_json::Value>,
}

fn even_if_null<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// `text` is a file that the reader has accepted.
pub fn locate(text: &str) -> Result<Spans> {
    let range = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    };
    let span =
        |value: &RawValue, object: &Object| Span { object: range(value), error: object.geometric_error.map(range) };
    let whole: &RawValue = serde_json::from_slice(without_mark(text.as_bytes()))?;
    let top: Object = serde_json::from_str(whole.get())?;
    let mut spans = Spans { top_level: span(whole, &top), extras: top.extras.map(range), tiles: Vec::new() };
    let mut pending = Vec::from_iter(top.root);
    while let Some(value) = pending.pop() {
        let tile: Object = serde_json::from_str(value.get())?;
        spans.tiles.push(span(value, &tile));
        let is_draft = tile.extensions.is_some_and(|extensions| !extensions["3DTILES_implicit_tiling"].is_null());
        if tile.implicit_tiling.is_none() && !is_draft {
            pending.extend(tile.children.into_iter().flatten().rev());
        }
    }
    Ok(spans)
}
