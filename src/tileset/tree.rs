//! The tile tree as one flat arena, in which every parent comes before its children.
//!
//! Hand-overs stay visible, as in CesiumJS: a tile that refers to an external tileset or to an
//! implicit subtree is a tile without content, whose child is the root of what it refers to.

use std::sync::Arc;

use nalgebra::Matrix4;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{PlacedVolume, Volume, read::Fault, store::Store};

/// An index into [`Tileset::tiles`].
pub type TileId = usize;
pub const ROOT: TileId = 0;

pub type Transform = Matrix4<f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refine {
    Replace,
    Add,
}

/// A file that is drawn.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// As a client requests it, relative to the entry file's folder.
    pub uri: Arc<str>,
    pub volume: Option<Box<Volume>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandoverKind {
    External,
    Subtree,
}

/// A file that holds more of the tree. One that could not be read adds no child, and a [`Fault`].
#[derive(Clone, Debug, PartialEq)]
pub struct Handover {
    pub kind: HandoverKind,
    /// As a client requests it, relative to the entry file's folder.
    pub uri: Arc<str>,
    /// The size as stored.
    pub bytes: u64,
}

/// Where in its document a tile comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The tile object with this number, counting depth first.
    Json(u32),
    /// Implied by the nearest JSON tile above it. `z` is absent in a quadtree.
    Implicit { level: u8, x: u32, y: u32, z: Option<u32> },
}

impl Origin {
    /// Puts an implicit tile's coordinates into a URI template.
    pub fn fill(self, template: &str) -> String {
        let Self::Implicit { level, x, y, z } = self else { return template.into() };
        let values = [("{level}", level.into()), ("{x}", x), ("{y}", y), ("{z}", z.unwrap_or(0))];
        values.iter().fold(template.to_owned(), |uri, (name, value)| uri.replace(name, &value.to_string()))
    }
}

#[derive(Clone, Debug)]
pub struct Tile {
    pub parent: Option<TileId>,
    pub children: Vec<TileId>,
    /// The root's is 0. Hand-overs count.
    pub depth: u32,
    /// As written, in the tile's own units; see [`Tile::scaled_error`].
    pub geometric_error: f64,
    /// Its own or inherited.
    pub refine: Refine,
    /// In the tile's frame.
    pub volume: Volume,
    pub request_volume: Option<Box<Volume>>,
    /// From the tile's frame to the world: its own transform and those of all its ancestors.
    pub transform: Arc<Transform>,
    pub contents: Vec<Content>,
    pub handovers: Vec<Handover>,
    pub extras: Option<Box<RawValue>>,
    /// An index into [`Tileset::documents`].
    pub document: usize,
    pub origin: Origin,
}

/// What a build records in a tile's `extras`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    pub decoded_bytes: Option<u64>,
    pub triangles: Option<u64>,
    /// The error that stands for lost texture or colour, in the tile's own units.
    pub detail: Option<f64>,
}

impl Tile {
    /// A REPLACE tile with no content and no error, for [`Tileset::new`] or [`Tileset::push`].
    pub fn new(volume: Volume) -> Self {
        Self::in_frame(volume, Arc::new(Transform::identity()))
    }

    pub(super) fn in_frame(volume: Volume, transform: Arc<Transform>) -> Self {
        Self {
            parent: None,
            children: Vec::new(),
            depth: 0,
            geometric_error: 0.0,
            refine: Refine::Replace,
            volume,
            request_volume: None,
            transform,
            contents: Vec::new(),
            handovers: Vec::new(),
            extras: None,
            document: 0,
            origin: Origin::Json(0),
        }
    }

    pub fn with_content(mut self, uri: &str) -> Self {
        self.contents.push(Content { uri: uri.into(), volume: None });
        self
    }

    pub fn with_error(self, geometric_error: f64) -> Self {
        Self { geometric_error, ..self }
    }

    /// For a root: column-major, as in JSON.
    pub fn with_transform(self, columns: [f64; 16]) -> Self {
        Self { transform: Arc::new(Transform::from_column_slice(&columns)), ..self }
    }

    pub fn with_extras(self, extras: &serde_json::Value) -> Self {
        Self { extras: Some(serde_json::value::to_raw_value(extras).expect("a JSON value serialises")), ..self }
    }

    pub fn has_content(&self) -> bool {
        !self.contents.is_empty()
    }

    pub fn is_handover(&self) -> bool {
        !self.handovers.is_empty()
    }

    /// Metres in one of the tile's units.
    pub fn scale(&self) -> f64 {
        largest_scale(&self.transform)
    }

    /// The error in metres, as CesiumJS and cesium-native use it.
    pub fn scaled_error(&self) -> f64 {
        self.geometric_error * self.scale()
    }

    pub fn placed_volume(&self) -> PlacedVolume {
        self.volume.place(&self.transform)
    }

    /// Nothing, for extras that another program wrote.
    pub fn recorded(&self) -> Recorded {
        let object = self.extras.as_ref().map(|extras| extras.get()).filter(|text| text.starts_with('{'));
        object.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

/// The length of the longest column. Rounding leaves that of a rotation near 1; it counts as 1.
pub fn largest_scale(transform: &Transform) -> f64 {
    let longest = (0..3).map(|i| transform.fixed_view::<3, 1>(0, i).norm_squared()).fold(0.0, f64::max).sqrt();
    if (longest - 1.0).abs() < 1e-12 { 1.0 } else { longest }
}

/// One tileset JSON file.
#[derive(Clone, Debug, Default)]
pub struct Document {
    /// Relative to the entry file's folder.
    pub uri: Arc<str>,
    /// The size as stored.
    pub bytes: u64,
    pub version: String,
    /// The top-level value: the error of drawing nothing, in the root's units.
    pub geometric_error: f64,
    /// The up axis of its glTF content: 0, 1 or 2 for X, Y or Z.
    pub up_axis: usize,
    /// Of its metadata schema, if that is a file of its own.
    pub schema_uri: Option<String>,
    pub extras: Option<Box<RawValue>>,
}

#[derive(Debug)]
pub struct Tileset {
    /// The root is first.
    pub tiles: Vec<Tile>,
    /// The entry file is first.
    pub documents: Vec<Document>,
    /// What was wrong in the files, and was read as a client would read it.
    pub faults: Vec<(TileId, Fault)>,
    pub store: Store,
}

impl Tileset {
    /// A tree in memory, with no files behind it.
    pub fn new(root: Tile) -> Self {
        let entry = Document { uri: "tileset.json".into(), version: "1.1".into(), up_axis: 1, ..Document::default() };
        Self { tiles: vec![root], documents: vec![entry], faults: Vec::new(), store: Store::Nowhere }
    }

    /// Adds `tile` as the last child of `parent`, in the parent's frame.
    pub fn push(&mut self, parent: TileId, tile: Tile) -> TileId {
        let transform = self.tiles[parent].transform.clone();
        self.attach(Some(parent), Tile { transform, ..tile })
    }

    pub(super) fn attach(&mut self, parent: Option<TileId>, tile: Tile) -> TileId {
        let id = self.tiles.len();
        let depth = parent.map_or(0, |parent| {
            self.tiles[parent].children.push(id);
            self.tiles[parent].depth + 1
        });
        self.tiles.push(Tile { parent, depth, ..tile });
        id
    }

    pub fn root(&self) -> &Tile {
        &self.tiles[ROOT]
    }

    /// The error of drawing nothing, in the root's units.
    pub fn top_level_error(&self) -> f64 {
        self.documents[0].geometric_error
    }

    pub fn set_top_level_error(&mut self, error: f64) {
        self.documents[0].geometric_error = error;
    }

    /// From the parent up to the root.
    pub fn ancestors(&self, id: TileId) -> impl Iterator<Item = TileId> {
        std::iter::successors(self.tiles[id].parent, |&above| self.tiles[above].parent)
    }

    /// `id` and everything beneath it, depth first.
    pub fn subtree(&self, id: TileId) -> impl Iterator<Item = TileId> {
        let mut pending = vec![id];
        std::iter::from_fn(move || {
            pending.pop().inspect(|&next| pending.extend(self.tiles[next].children.iter().rev()))
        })
    }

    /// For each tile, whether any tile beneath it has content.
    pub fn content_beneath(&self) -> Vec<bool> {
        let mut beneath = vec![false; self.tiles.len()];
        for (id, tile) in self.tiles.iter().enumerate().rev() {
            if let Some(parent) = tile.parent {
                beneath[parent] |= beneath[id] || tile.has_content();
            }
        }
        beneath
    }

    /// The tiles whose content is drawn once everything is refined.
    pub fn full_detail(&self) -> Vec<TileId> {
        let beneath = self.content_beneath();
        let stays = |id: TileId| self.tiles[id].refine == Refine::Add || !beneath[id];
        (0..self.tiles.len()).filter(|&id| self.tiles[id].has_content() && stays(id)).collect()
    }

    /// Names a tile for people: `root/2/0` is the first child of the root's third child.
    ///
    /// A tile of an external tileset is `file.json#root/2`; an implicit one is `root@level/x/y`.
    pub fn path(&self, id: TileId) -> String {
        let tile = &self.tiles[id];
        match (tile.origin, tile.parent) {
            (_, None) => "root".into(),
            (Origin::Implicit { level, x, y, z }, _) => {
                let z = z.map(|z| format!("/{z}")).unwrap_or_default();
                format!("{}@{level}/{x}/{y}{z}", self.path(self.json_tile(id)))
            }
            (_, Some(parent)) if self.tiles[parent].document != tile.document => {
                format!("{}#root", super::uri::shown(&self.documents[tile.document].uri))
            }
            (_, Some(parent)) => {
                let place = self.tiles[parent].children.partition_point(|&sibling| sibling < id);
                format!("{}/{place}", self.path(parent))
            }
        }
    }

    /// The tile itself if JSON spells it out; otherwise the one whose implicit tiling implies it.
    pub fn json_tile(&self, id: TileId) -> TileId {
        let is_json = |&id: &TileId| matches!(self.tiles[id].origin, Origin::Json(_));
        std::iter::once(id).chain(self.ancestors(id)).find(is_json).unwrap_or(ROOT)
    }
}
