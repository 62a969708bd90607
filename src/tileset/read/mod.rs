//! Reads any tileset, versions 0.0 to 1.1, with all its external tilesets and implicit subtrees.
//!
//! The reader is as lenient as CesiumJS, and records each liberty it takes as a [`Fault`]. It fails
//! only when the entry file is no tileset, or when the tree is beyond a limit.

mod availability;
mod implicit;
mod json;
mod metadata;
pub mod spans;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::json::{Node, Parsed};
use super::{
    Handover, HandoverKind, Refine, Tile, TileId, Tileset, Transform,
    store::{self, Store, Unavailable},
    uri,
};

pub const MAX_TILES: usize = 5_000_000;
/// Counting hand-overs. Code that walks a tree may recurse this deep.
pub const MAX_DEPTH: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An external tileset or a subtree does not exist.
    Missing,
    /// An external tileset or a subtree cannot be read or understood.
    Corrupt,
    /// An external tileset or a subtree is on another server.
    Elsewhere,
    Cycle,
    /// `geometricError` is absent or negative.
    Error,
    Volume,
    /// A volume of a kind that an extension defines.
    UnknownVolume,
    /// A subtree has properties that the model does not hold.
    UnreadMetadata,
    RefineMissing,
    RefineMisspelt,
    /// Any other breach of the schema.
    Malformed,
}

impl FaultKind {
    /// Whether part of the tree is absent from the model.
    pub fn loses_tiles(self) -> bool {
        matches!(self, Self::Missing | Self::Corrupt | Self::Elsewhere | Self::Cycle)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

impl Fault {
    fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// A file that holds part of the tree gave `error`.
    fn unread(uri: &str, error: &anyhow::Error) -> Self {
        let kind = match Unavailable::cause_of(error) {
            Some(Unavailable::Missing) => FaultKind::Missing,
            Some(Unavailable::Elsewhere) => FaultKind::Elsewhere,
            _ => FaultKind::Corrupt,
        };
        Self::new(kind, format!("cannot read {}: {error:#}", uri::shown(uri)))
    }
}

/// Stops the whole reading, where any other error is one file's fault.
#[derive(Debug)]
struct TooManyTiles;

impl std::fmt::Display for TooManyTiles {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the tileset has more than the limit of {MAX_TILES} tiles; name one of its external tilesets")
    }
}

impl std::error::Error for TooManyTiles {}

impl Tileset {
    /// Reads a tileset from its JSON file, its folder, a `.3tz` or an http(s) URL.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        let location = location.as_ref();
        let (store, entry) = Store::open(location)?;
        let file = if location.is_dir() { &location.join(&entry) } else { location };
        read(store, &entry).with_context(|| format!("cannot read {}", Self::name(file)))
    }

    /// A location for messages. A URL loses its query and its user, which may be secrets.
    pub fn name(location: &Path) -> String {
        Store::url(location).map_or_else(|| location.display().to_string(), uri::without_secrets)
    }

    /// Fails if an external tileset or a subtree could not be read.
    pub fn require_whole(&self) -> Result<()> {
        match self.faults.iter().find(|(_, fault)| fault.kind.loses_tiles()) {
            Some((id, fault)) => bail!("{}: {}; `truetile check` lists every fault", self.path(*id), fault.message),
            None => Ok(()),
        }
    }
}

/// What a content URI that might be a tileset turned out to be.
enum Target {
    Document(usize),
    Drawn,
    Unread(Fault),
}

struct Files {
    documents: Vec<Parsed>,
    targets: FxHashMap<Arc<str>, Target>,
}

/// Reading every content file to find the tilesets among them would be slow, so these names are trusted.
fn may_be_tileset(uri: &str) -> bool {
    let extension = uri::split(uri).0.rsplit_once('.').map_or("", |(_, extension)| extension);
    !["b3dm", "glb", "gltf", "i3dm", "pnts", "cmpt"].iter().any(|drawn| extension.eq_ignore_ascii_case(drawn))
}

fn is_named_json(uri: &str) -> bool {
    uri::split(uri).0.to_ascii_lowercase().ends_with(".json")
}

/// `None` for a file that is not a tileset.
fn load(store: &Store, uri: &Arc<str>, budget: &implicit::Budget) -> Result<Option<Parsed>> {
    let stored = store.stored(uri)?;
    let bytes = stored.len() as u64;
    json::parse(&store::unpack(stored)?, json::Context { uri, bytes, store, budget })
}

fn load_all(store: &Store, entry: &str) -> Result<Files> {
    let (entry, budget): (Arc<str>, _) = (entry.into(), implicit::Budget::default());
    let first = load(store, &entry, &budget)?.context("it is not a tileset: it has no \"root\"")?;
    let mut files = Files { documents: vec![first], targets: FxHashMap::from_iter([(entry, Target::Document(0))]) };
    let mut explored = 0;
    for _ in 0..=MAX_DEPTH {
        let mut seen = FxHashSet::default();
        let links = files.documents[explored..].iter().flat_map(|document| &document.links);
        let fresh: Vec<Arc<str>> =
            links.filter(|&uri| !files.targets.contains_key(uri) && seen.insert(uri)).cloned().collect();
        if fresh.is_empty() {
            return Ok(files);
        }
        explored = files.documents.len();
        let load_link = |uri: &Arc<str>| {
            // Content with an unusual name is told by its first bytes; what is wrong with it shows later.
            let is_json = is_named_json(uri) || store.head(uri).is_ok_and(|head| json::is_object(&head.start));
            if is_json { load(store, uri, &budget) } else { Ok(None) }
        };
        let loaded: Vec<_> = fresh.par_iter().map(load_link).collect();
        for (uri, loaded) in fresh.into_iter().zip(loaded) {
            let target = match loaded {
                Ok(Some(parsed)) => {
                    files.documents.push(parsed);
                    Target::Document(files.documents.len() - 1)
                }
                Ok(None) => Target::Drawn,
                Err(error) if error.is::<TooManyTiles>() => return Err(error),
                Err(error) => Target::Unread(Fault::unread(&uri, &error)),
            };
            files.targets.insert(uri, target);
        }
    }
    bail!("external tilesets nest deeper than the limit of {MAX_DEPTH}")
}

fn read(store: Store, entry: &str) -> Result<Tileset> {
    let files = load_all(&store, entry)?;
    let mut count = 0;
    files.count(0, &mut Vec::new(), &mut count)?;
    let documents = files.documents.iter().map(|parsed| parsed.document.clone()).collect();
    let mut tileset = Tileset { tiles: Vec::with_capacity(count), documents, faults: Vec::new(), store };
    files.expand(&mut tileset, &files.documents[0].root, None, &mut vec![0])?;
    // Freeing a large tree takes as long as a tenth of its check, so it is done meanwhile.
    rayon::spawn(move || drop(files));
    Ok(tileset)
}

impl Files {
    /// Adds up the tiles before any is made: a few files that each name the next twice imply billions.
    fn count(&self, document: usize, open: &mut Vec<usize>, total: &mut usize) -> Result<()> {
        *total += self.documents[document].tiles;
        ensure!(*total <= MAX_TILES, TooManyTiles);
        ensure!(open.len() <= MAX_DEPTH as usize, "external tilesets nest deeper than the limit of {MAX_DEPTH}");
        open.push(document);
        for uri in &self.documents[document].links {
            match self.targets[uri] {
                Target::Document(next) if !open.contains(&next) => self.count(next, open, total)?,
                _ => {}
            }
        }
        open.pop();
        Ok(())
    }

    /// `open` lists the documents from the entry file to the one that holds `node`.
    fn expand(&self, tileset: &mut Tileset, node: &Node, parent: Option<TileId>, open: &mut Vec<usize>) -> Result<()> {
        let document = open[open.len() - 1];
        let id = tileset.attach(parent, inherit(tileset, node, parent, document));
        ensure!(tileset.tiles[id].depth <= MAX_DEPTH, "the tree is deeper than the limit of {MAX_DEPTH} levels");
        tileset.faults.extend(node.faults.iter().map(|fault| (id, fault.clone())));
        for child in &node.children {
            self.expand(tileset, child, Some(id), open)?;
        }
        for content in &node.contents {
            let uri = content.uri.clone();
            let mut bytes = 0;
            match may_be_tileset(&uri).then(|| &self.targets[&uri]) {
                None | Some(Target::Drawn) => {
                    tileset.tiles[id].contents.push(content.clone());
                    continue;
                }
                Some(Target::Unread(fault)) => tileset.faults.push((id, fault.clone())),
                Some(Target::Document(next)) if open.contains(next) => {
                    let message = format!("{} contains itself, so a client loads it without end", uri::shown(&uri));
                    tileset.faults.push((id, Fault::new(FaultKind::Cycle, message)));
                }
                Some(&Target::Document(next)) => {
                    if !node.children.is_empty() {
                        let message = "a tile that refers to an external tileset must have no children";
                        tileset.faults.push((id, Fault::new(FaultKind::Malformed, message)));
                    }
                    bytes = tileset.documents[next].bytes;
                    open.push(next);
                    self.expand(tileset, &self.documents[next].root, Some(id), open)?;
                    open.pop();
                }
            }
            tileset.tiles[id].handovers.push(Handover { kind: HandoverKind::External, uri, bytes });
        }
        Ok(())
    }
}

/// The tile of `node`, without its contents, taking what it leaves unsaid from above as CesiumJS does.
fn inherit(tileset: &Tileset, node: &Node, parent: Option<TileId>, document: usize) -> Tile {
    let parent = parent.map(|parent| &tileset.tiles[parent]);
    let above = parent.map_or_else(|| Arc::new(Transform::identity()), |parent| parent.transform.clone());
    let transform = match &node.transform {
        Some(own) => Arc::new(*above * **own),
        None => above,
    };
    Tile {
        geometric_error: node
            .error
            .or(parent.map(|parent| parent.geometric_error))
            .unwrap_or(tileset.top_level_error()),
        refine: node.refine.or(parent.map(|parent| parent.refine)).unwrap_or(Refine::Replace),
        request_volume: node.request_volume.clone(),
        children: Vec::with_capacity(node.children.len()),
        contents: Vec::with_capacity(node.contents.len()),
        handovers: node.subtree.iter().map(|subtree| (**subtree).clone()).collect(),
        extras: node.extras.clone(),
        document,
        origin: node.origin,
        ..Tile::in_frame(node.volume, transform)
    }
}
