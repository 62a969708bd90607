//! Stages the files of a tileset: its JSON with new errors, and all that it refers to, byte for byte.
//!
//! Nothing else in its folder is copied, so nothing is published that the tileset did not publish.

use std::{collections::BTreeMap, io::Write};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use rayon::prelude::*;
use serde_json::Value;

use super::edit;
use crate::{
    build::{
        files::{FileRecord, SourceRoot},
        manifest::{self, Manifest},
        options::ErrorOptions,
        publish::Output,
    },
    tileset::{
        HandoverKind, TileId, Tileset,
        store::{self, ENTRY_FILE, Store, Unavailable},
        uri,
    },
};

/// What becomes of a file that the tileset names.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// A tileset file, with this root.
    Edited(TileId),
    Copied,
    /// One that no client needs in order to draw, such as a schema or a fallback image.
    CopiedIfPresent,
    /// A subtree.
    OnlyRead,
}

/// Records in `manifest` what was read and what was staged. Returns the name of the staged entry file.
pub fn stage(
    tileset: &Tileset,
    options: ErrorOptions,
    root: &SourceRoot,
    output: &Output,
    manifest: &mut Manifest,
) -> Result<String> {
    let files = files(tileset)?;
    let entry = uri::file_name(&tileset.documents[0].uri);
    // Every command then finds it, given only the folder.
    let staged_entry = if files.contains_key(ENTRY_FILE) { &entry } else { ENTRY_FILE };
    let stage = |(name, (uri, fate)): (&String, &(String, Fate))| -> Result<_> {
        let stored = match tileset.store.stored(uri) {
            Err(Unavailable::Missing) if *fate == Fate::CopiedIfPresent => return Ok([None, None]),
            stored => stored.with_context(|| format!("cannot read {name}"))?,
        };
        let path = tileset.store.file(uri).filter(|_| matches!(tileset.store, Store::Folder { .. }));
        let read = path.map(|path| root.name(&path)).transpose()?.map(|name| FileRecord::of_bytes(&name, &stored));
        let bytes = match *fate {
            Fate::OnlyRead => return Ok([read, None]),
            Fate::Edited(first) => {
                edited(tileset, first, stored, options).with_context(|| format!("cannot edit {name}"))?
            }
            Fate::Copied | Fate::CopiedIfPresent => stored,
        };
        let name = if *name == entry { staged_entry } else { name };
        Ok([read, Some(output.write(name, &bytes)?)])
    };
    for staged in files.par_iter().map(stage).collect::<Vec<_>>() {
        let [read, written] = staged?;
        manifest.sources.extend(read);
        manifest.outputs.extend(written);
    }
    if let Store::Archive(archive) = &tileset.store {
        manifest.sources.push(root.record(archive.path())?);
    }
    manifest.sources.sort();
    manifest.sources.dedup();
    manifest.outputs.sort();
    Ok(staged_entry.into())
}

/// The URI and fate of each file, by its name.
fn files(tileset: &Tileset) -> Result<BTreeMap<String, (String, Fate)>> {
    let mut named: Vec<(String, Fate)> = Vec::new();
    for (id, tile) in tileset.tiles.iter().enumerate() {
        if tile.parent.is_none_or(|parent| tileset.tiles[parent].document != tile.document) {
            let own = &tileset.documents[tile.document].uri;
            ensure!(
                uri::is_relative(own),
                "{} is not a file beside the tileset, so it cannot be edited",
                uri::shown(own)
            );
            named.push((own.to_string(), Fate::Edited(id)));
        }
        named.extend(tile.contents.iter().map(|content| (content.uri.to_string(), Fate::Copied)));
        let subtrees = tile.handovers.iter().filter(|handover| handover.kind == HandoverKind::Subtree);
        named.extend(subtrees.map(|subtree| (subtree.uri.to_string(), Fate::OnlyRead)));
    }
    let contents = tileset.tiles.par_iter().flat_map_iter(|tile| &tile.contents);
    // Content that cannot be taken apart has been warned of.
    let companions = contents.flat_map_iter(|content| tileset.companions(content).unwrap_or_default());
    named.par_extend(companions.map(|uri| (uri, Fate::CopiedIfPresent)));
    let schemas = tileset.documents.iter().filter_map(|document| document.schema_uri.clone());
    named.extend(schemas.map(|uri| (uri, Fate::CopiedIfPresent)));

    let mut files = BTreeMap::new();
    for (uri, fate) in named.into_iter().filter(|(uri, _)| uri::is_relative(uri)) {
        let name = uri::file_name(&uri).into_owned();
        ensure!(
            fate == Fate::OnlyRead || !(name.starts_with('/') || name.split('/').any(|part| part == "..")),
            "{name} lies outside the tileset's folder, so it has no place in the copy; move it inside and correct its URI"
        );
        ensure!(
            name != manifest::FILE_NAME,
            "the tileset has a file named {name}, which the manifest needs; rename it"
        );
        files.entry(name.replace("//", "/")).or_insert((uri, fate));
    }
    Ok(files)
}

/// A gzipped file stays gzipped, as its server may say that it is.
fn edited(tileset: &Tileset, root: TileId, stored: Vec<u8>, options: ErrorOptions) -> Result<Vec<u8>> {
    let is_gzipped = store::is_gzipped(&stored);
    let text = String::from_utf8(store::unpack(stored)?).context("it is not UTF-8; save it so")?;
    let settings: Value = crate::build::assemble::extras(options, None);
    let text = edit::document(tileset, root, &text, &settings["truetile"])?;
    if !is_gzipped {
        return Ok(text.into_bytes());
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish()?)
}
