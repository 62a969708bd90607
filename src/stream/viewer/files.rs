//! Which files the viewer may serve: those that the tileset names, inside its own folder, and no others.
//!
//! A tileset often shares its folder with unrelated files, so being there is not enough. The tree names the
//! contents. What those name in turn, such as images, is learnt as each is served, which is before a client can ask.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, RwLock},
};

use memchr::memmem;
use rustc_hash::FxHashMap;

use crate::{
    formats::container::{Gltf, Piece, pieces},
    tileset::{Tileset, store::Store, uri},
};

pub struct Files {
    tileset: Arc<Tileset>,
    /// From a file's name to its URI, which may have a query that its server needs.
    named: RwLock<FxHashMap<String, String>>,
}

impl Files {
    /// Also returns the URIs that lead out of the folder, and so will not load.
    pub fn of(tileset: Arc<Tileset>) -> (Self, Vec<String>) {
        let files = Self { tileset: tileset.clone(), named: RwLock::default() };
        let of_tiles = tileset.tiles.iter().flat_map(|tile| {
            tile.contents.iter().map(|content| &content.uri).chain(tile.handovers.iter().map(|file| &file.uri))
        });
        let outside = of_tiles.chain([&tileset.documents[0].uri]).filter(|uri| !files.allow(uri) && !uri::is_data(uri));
        let outside = outside.map(|uri| uri::shown(uri).into()).collect();
        (files, outside)
    }

    fn allow(&self, uri: &str) -> bool {
        let name = uri::file_name(uri);
        let is_inside = uri::is_relative(uri) && is_plain(&name);
        if is_inside {
            self.named.write().expect("nothing panics under this lock").insert(name.into(), uri.into());
        }
        is_inside
    }

    /// The unpacked bytes behind a request's path, taken from the tileset's folder.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        let uri = self.named.read().expect("nothing panics under this lock").get(&*uri::file_name(path))?.clone();
        // The user named the entry file, so it may be a link to anywhere.
        if let Store::Folder { path: folder, .. } = &self.tileset.store
            && uri != *self.tileset.documents[0].uri
        {
            within(folder, &uri::file_name(&uri))?;
        }
        let bytes = self.tileset.store.read(&uri).ok()?;
        for reference in json_references(&bytes).chain(instanced_references(&bytes)) {
            self.allow(&uri::resolve(&uri, &reference));
        }
        Some(bytes)
    }
}

fn is_plain(name: &str) -> bool {
    !name.starts_with('/') && name.split(['/', '\\']).all(|part| part != "..")
}

/// The file `name` in `folder`, unless the name or a symbolic link leads out of it.
pub fn within(folder: &Path, name: &str) -> Option<PathBuf> {
    let folder = fs::canonicalize(folder).ok()?;
    let file = fs::canonicalize(folder.join(name)).ok()?;
    (is_plain(name) && file.starts_with(folder) && file.is_file()).then_some(file)
}

/// The values of `uri` and `schemaUri` in any JSON within the bytes: that of a glTF, a subtree or a tileset.
fn json_references(bytes: &[u8]) -> impl Iterator<Item = String> {
    [&b"\"uri\""[..], b"\"schemaUri\""].into_iter().flat_map(move |key| {
        memmem::find_iter(bytes, key).filter_map(move |at| {
            let value = bytes[at + key.len()..].trim_ascii_start().strip_prefix(b":")?;
            serde_json::Deserializer::from_slice(value).into_iter().next()?.ok()
        })
    })
}

/// The glTF files that i3dm content names in place of embedding them.
fn instanced_references(bytes: &[u8]) -> impl Iterator<Item = String> {
    pieces(bytes).unwrap_or_default().into_iter().filter_map(|piece| match piece {
        Piece::Model { gltf: Gltf::Uri(uri), .. } => Some(uri.into()),
        _ => None,
    })
}
