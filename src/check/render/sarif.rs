//! SARIF 2.1.0, with each finding on the line of its tile.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::line;
use crate::{
    check::{Code, Finding, Report},
    tileset::{
        Origin, Tileset,
        read::spans,
        store::Store,
        uri::{self, of_file},
    },
};

/// `location` is the tileset as the user named it; files are named from the same folder.
pub fn sarif(report: &Report, tileset: &Tileset, location: &Path) -> Value {
    let rule = |code: &Code| {
        json!({
            "id": code,
            "shortDescription": { "text": code.summary() },
            "help": { "text": code.cure() },
            "defaultConfiguration": { "level": code.severity() },
        })
    };
    let mut files = FxHashMap::default();
    let result = |finding: &Finding| {
        let tile = &tileset.tiles[tileset.json_tile(finding.id)];
        let (file, lines) = files.entry(tile.document).or_insert_with(|| file(tileset, tile.document, location));
        let mut place = json!({ "artifactLocation": { "uri": file } });
        if let Origin::Json(number) = tile.origin
            && let Some(line) = lines.get(number as usize)
        {
            place["region"] = json!({ "startLine": line });
        }
        json!({
            "ruleId": finding.code,
            "level": finding.severity,
            // Brackets would make a link of a name from the tileset.
            "message": { "text": line(finding).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]") },
            "locations": [{ "physicalLocation": place, "logicalLocations": [{ "fullyQualifiedName": finding.tile }] }],
        })
    };
    let driver = json!({
        "name": "truetile",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": report.rules.iter().map(rule).collect::<Value>(),
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": { "driver": driver }, "results": report.findings.iter().map(result).collect::<Value>() }],
    })
}

/// The URI of a document, and the line on which each of its tiles starts if it is a plain file.
fn file(tileset: &Tileset, document: usize, location: &Path) -> (String, Vec<usize>) {
    let own = &tileset.documents[document].uri;
    let Some(path) = tileset.store.file(own) else {
        let url = Store::url(location).map(|url| uri::resolve(url, uri::shown(own))).unwrap_or_default();
        return (uri::without_secrets(&url), Vec::new());
    };
    let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    let name = relative.unwrap_or(&path).to_string_lossy();
    let name = if name.starts_with('/') {
        format!("file://{}", of_file(&name))
    } else {
        of_file(name.trim_start_matches("./"))
    };
    let lines = || {
        let text = String::from_utf8(tileset.store.stored(own).ok()?).ok()?;
        let ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let line = |span: &spans::Span| 1 + ends.partition_point(|&end| end < span.object.start);
        Some(spans::locate(&text).ok()?.tiles.iter().map(line).collect())
    };
    (name, matches!(tileset.store, Store::Folder { .. }).then(lines).flatten().unwrap_or_default())
}
