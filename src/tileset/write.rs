//! A built tree as compact JSON: `tileset.json`, and external tilesets when the tree is large.
//!
//! An external tileset starts at a tile with content, and is named by its own hash, so that no cache
//! can serve it stale. Where the tree is cut depends only on the tiles nearby, so a local edit changes
//! only the files on the way to it.
//! The referring tile repeats the volume and error of the root that it leads to: no client stops there.

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{ROOT, Refine, TileId, Tileset, Transform, Volume, errors, store::ENTRY_FILE, uri};

/// A file is cut when it would hold more tiles than this: about 100 kB.
const MOST_TILES: usize = 512;
/// Fewer tiles than this are not worth a request of their own.
const FEWEST_TILES: usize = 32;

/// Spells a whole number without `.0`.
pub(super) struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = self.0 as i32;
        if f64::from(whole) == self.0 { serializer.serialize_i32(whole) } else { serializer.serialize_f64(self.0) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DocumentJson<'a> {
    asset: Value,
    geometric_error: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    extras: Option<&'a Value>,
    root: TileJson<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TileJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    transform: Option<Vec<Number>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refine: Option<&'static str>,
    bounding_volume: &'a Volume,
    geometric_error: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<ContentJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extras: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<TileJson<'a>>,
}

#[derive(Serialize)]
struct ContentJson {
    uri: String,
}

/// The JSON files of a tree made with [`Tileset::push`], by path, with `tileset.json` first.
///
/// Each tile has at most one content. `extras` goes in the entry file.
pub fn documents(tileset: &Tileset, version: &str, extras: &Value) -> Vec<(String, Vec<u8>)> {
    let (mut writer, mut files) = (Writer { tileset, names: FxHashMap::default() }, Vec::new());
    let starts_file = file_roots(tileset);
    // Deeper files come first, because those above must name them.
    for root in (0..tileset.tiles.len()).rev().filter(|&id| starts_file[id]) {
        let beside = if root == ROOT { ENTRY_FILE } else { &tileset.tiles[root].contents[0].uri };
        let top_level = if root == ROOT { tileset.top_level_error() } else { errors::top_level(tileset, root) };
        let json = DocumentJson {
            asset: serde_json::json!({ "version": version }),
            geometric_error: Number(top_level),
            extras: (root == ROOT && !extras.is_null()).then_some(extras),
            root: writer.tile(root, root, beside),
        };
        let bytes = serde_json::to_vec(&json).expect("a tile serialises");
        let hashed = format!("{}.json", &blake3::hash(&bytes).to_hex()[..16]);
        let name = uri::resolve(beside, if root == ROOT { ENTRY_FILE } else { &hashed });
        files.push((uri::file_name(&name).into_owned(), bytes));
        writer.names.insert(root, name);
    }
    files.reverse();
    files
}

/// For each tile, whether it is the root of a file.
fn file_roots(tileset: &Tileset) -> Vec<bool> {
    /// JSON parsers limit nesting; ours reads 62 levels of tiles.
    const MOST_LEVELS: usize = 48;
    let count = tileset.tiles.len();
    let (mut starts_file, mut tiles, mut levels) = (vec![false; count], vec![1; count], vec![1; count]);
    for (id, tile) in tileset.tiles.iter().enumerate().rev() {
        let is_crowded = tile.children.iter().map(|&child| tiles[child]).sum::<usize>() >= MOST_TILES;
        for &child in &tile.children {
            let is_due = (is_crowded && tiles[child] >= FEWEST_TILES) || levels[child] >= MOST_LEVELS;
            starts_file[child] = is_due && tileset.tiles[child].has_content();
            let (held, deep) = if starts_file[child] { (1, 1) } else { (tiles[child], levels[child]) };
            tiles[id] += held;
            levels[id] = levels[id].max(deep + 1);
        }
    }
    starts_file[ROOT] = true;
    starts_file
}

struct Writer<'a> {
    tileset: &'a Tileset,
    /// The URI of each file written so far, by its root.
    names: FxHashMap<TileId, String>,
}

impl<'a> Writer<'a> {
    /// URIs are made relative to the folder of `file`.
    fn tile(&self, id: TileId, file_root: TileId, file: &str) -> TileJson<'a> {
        let tile = &self.tileset.tiles[id];
        assert!(tile.contents.len() <= 1, "a built tile has at most one content");
        let external = self.names.get(&id).map(String::as_str);
        let (refers, target) = (external.is_some(), external.or(tile.contents.first().map(|content| &*content.uri)));
        let inherits = id != file_root && tile.parent.is_some_and(|up| self.tileset.tiles[up].refine == tile.refine);
        let is_placed = id == ROOT && *tile.transform != Transform::identity();
        let children = if refers { &[] } else { tile.children.as_slice() };
        TileJson {
            transform: is_placed.then(|| tile.transform.iter().copied().map(Number).collect()),
            refine: (!inherits).then_some(if tile.refine == Refine::Add { "ADD" } else { "REPLACE" }),
            bounding_volume: &tile.volume,
            geometric_error: Number(tile.geometric_error),
            content: target.map(|target| ContentJson { uri: uri::relative_to(file, target) }),
            extras: tile.extras.as_deref().filter(|_| !refers),
            children: children.iter().map(|&child| self.tile(child, file_root, file)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tileset::{Tile, errors::Terms};

    fn quadtree(levels: usize, without: &str) -> Tileset {
        let tile = |name: &str| Tile::new(Volume::Sphere([0.0, 0.5, 0.0, 9.0])).with_content(&format!("t/{name}.glb"));
        let mut tileset = Tileset::new(tile("r"));
        let mut pending = vec![(ROOT, "r".to_owned())];
        while let Some((parent, name)) = pending.pop() {
            for name in (0..4).map(|i| format!("{name}{i}")).filter(|name| name.len() <= levels && name != without) {
                pending.push((tileset.push(parent, tile(&name)), name));
            }
        }
        let terms = vec![Terms::default(); tileset.tiles.len()];
        errors::assign(&mut tileset, &terms, 1.0);
        tileset
    }

    #[test]
    fn a_small_tree_is_one_compact_file() {
        let [(name, bytes)] = &documents(&quadtree(1, ""), "1.0", &Value::Null)[..] else { panic!("one file") };
        assert_eq!(name, "tileset.json");
        let root = r#"{"refine":"REPLACE","boundingVolume":{"sphere":[0,0.5,0,9]},"geometricError":0,"content":{"uri":"t/r.glb"}}"#;
        assert_eq!(
            str::from_utf8(bytes).unwrap(),
            format!(r#"{{"asset":{{"version":"1.0"}},"geometricError":72,"root":{root}}}"#)
        );
    }

    #[test]
    fn a_large_tree_is_split_and_reads_back_the_same() {
        let (built, folder) = (quadtree(7, ""), tempfile::tempdir().unwrap());
        let files = documents(&built, "1.1", &Value::Null);
        for (name, bytes) in &files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, bytes)).unwrap();
        }
        assert_eq!(files.len(), 17);
        let read = Tileset::open(folder.path()).unwrap();
        assert!(read.faults.is_empty());
        errors::assert_sound(&read).unwrap();
        let drawn = |tileset: &Tileset| -> Vec<_> {
            let tiles = tileset.subtree(ROOT).map(|id| &tileset.tiles[id]).filter(|tile| tile.has_content());
            tiles.map(|tile| (tile.contents.clone(), tile.geometric_error, tile.volume)).collect()
        };
        assert_eq!(drawn(&read), drawn(&built));
    }

    #[test]
    fn a_local_edit_changes_only_the_files_on_the_way_to_it() {
        let [before, after] = ["", "r12301"].map(|without| documents(&quadtree(7, without), "1.1", &Value::Null));
        let changed: Vec<_> = after.iter().filter(|file| !before.contains(file)).map(|(name, _)| name).collect();
        assert!(changed.len() == 2 && changed[0] == "tileset.json", "{changed:?}");
    }
}
