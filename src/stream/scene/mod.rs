//! A tileset as one client understands it, laid out for walking many times a second.
//!
//! Nodes are numbered breadth first, so siblings are consecutive and a parent precedes its children. Content files
//! are looked at only when their size is first asked for.

mod payload;
mod shape;
mod site;
mod volumes;

use std::{
    ops::{Index, Range},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
pub use payload::Payload;
use rayon::prelude::*;
pub use shape::{Horizon, Planes, Shape};
pub use site::{Heights, Site};

use super::{
    camera::Vector,
    client::{Client, Size},
};
use crate::tileset::{self, Origin, PlacedVolume, Refine, Tile, TileId, Tileset};

pub type NodeId = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Empty,
    Content,
    /// Its file holds more of the tree: an external tileset or a subtree.
    Index,
}

/// Volumes that few tiles have.
pub struct Limits {
    pub content: Option<Shape>,
    pub request: Option<PlacedVolume>,
}

pub struct Node {
    /// For culling.
    pub shape: Shape,
    /// For distance.
    volume: PlacedVolume,
    /// In metres, as the client takes it.
    pub error: f64,
    pub parent: Option<NodeId>,
    pub children: Range<NodeId>,
    pub role: Role,
    pub additive: bool,
    pub parent_is_additive: bool,
    /// CesiumJS trusts this tile's children to say whether it is visible.
    pub encloses_children: bool,
    /// 3d-tiles-renderer never stops at this tile: it is an index, or its error is not below its ancestor's.
    pub always_refines: bool,
    pub limits: Option<Box<Limits>>,
}

impl Node {
    #[inline]
    pub fn distance(&self, from: &Vector) -> f64 {
        self.volume.distance((*from).into())
    }
}

pub struct Scene {
    pub tileset: Arc<Tileset>,
    pub client: Client,
    /// The error of drawing nothing, in metres.
    pub top_error: f64,
    pub site: Site,
    pub heights: Heights,
    nodes: Vec<Node>,
    tiles: Vec<TileId>,
    payloads: Vec<OnceLock<Payload>>,
}

impl Index<NodeId> for Scene {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl Scene {
    pub const ROOT: NodeId = 0;

    pub fn new(tileset: Arc<Tileset>, client: Client) -> Result<Self> {
        let (mut tiles, mut parents, mut families) = (vec![tileset::ROOT], vec![None], Vec::new());
        while let Some(&tile) = tiles.get(families.len()) {
            let first = tiles.len() as NodeId;
            tiles.extend(&tileset.tiles[tile].children);
            parents.resize(tiles.len(), Some(families.len() as NodeId));
            families.push(first..tiles.len() as NodeId);
        }
        let nodes = (&tiles, parents, families)
            .into_par_iter()
            .map(|(&tile, parent, children)| node(&tileset, tile, client, parent, children).ok_or(tile));
        // Collected in order, so that the tile named is always the first.
        let nodes = nodes.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>, _>>();
        let mut nodes = nodes.map_err(|tile| anyhow::anyhow!("{} has no box, sphere or region", tileset.path(tile)))?;
        relate(&mut nodes, client, |id| &tileset.tiles[tiles[id]]);
        Ok(Self {
            client,
            top_error: tileset.top_level_error() * last_made(&tileset).scale(),
            site: Site::of(&tileset).context("the tileset has no extent")?,
            heights: Heights::of(tileset.root()),
            payloads: tiles.iter().map(|_| OnceLock::new()).collect(),
            nodes,
            tiles,
            tileset,
        })
    }

    pub fn ids(&self) -> Range<NodeId> {
        0..self.nodes.len() as NodeId
    }

    pub fn tile(&self, id: NodeId) -> &Tile {
        &self.tileset.tiles[self.tile_id(id)]
    }

    pub fn tile_id(&self, id: NodeId) -> TileId {
        self.tiles[id as usize]
    }

    /// From the parent up to the root.
    pub fn ancestors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self[id].parent, |&above| self[above].parent)
    }

    /// How many tiles with content lie above this one.
    pub fn level(&self, id: NodeId) -> usize {
        self.ancestors(id).filter(|&above| self.tile(above).has_content()).count()
    }

    /// The files that a client fetches for the tile, without any query, which may hold an access token.
    pub fn uris(&self, id: NodeId) -> impl Iterator<Item = &str> {
        let tile = self.tile(id);
        let contents = tile.contents.iter().map(|content| &content.uri);
        contents.chain(tile.handovers.iter().map(|handover| &handover.uri)).map(|uri| tileset::uri::shown(uri))
    }

    pub fn name(&self, id: NodeId) -> String {
        self.uris(id).next().map_or_else(|| self.tileset.path(self.tile_id(id)), String::from)
    }

    #[inline]
    pub fn payload(&self, id: NodeId) -> &Payload {
        self.payloads[id as usize].get_or_init(|| Payload::of(&self.tileset, self.tile_id(id)))
    }

    /// What the tile takes of a cache. Clients do not count index files.
    #[inline]
    pub fn size(&self, id: NodeId) -> Size {
        if self[id].role == Role::Content { Size::of_tile(self.payload(id).decoded_bytes) } else { Size::default() }
    }

    /// Stands in for the files of a tree that was made in memory.
    #[cfg(test)]
    pub fn assuming(mut self, payload: impl Fn(&Tile) -> Payload) -> Self {
        self.payloads = self.ids().map(|id| payload(self.tile(id)).into()).collect();
        self
    }
}

/// None for a volume that is malformed, or that only an extension defines.
fn node(
    tileset: &Tileset,
    id: TileId,
    client: Client,
    parent: Option<NodeId>,
    children: Range<NodeId>,
) -> Option<Node> {
    let tile = &tileset.tiles[id];
    let (shape, volume) = volumes::as_seen_by(client, tile.placed_volume())?;
    let role = match tile.contents.len() {
        0 if tile.is_handover() => Role::Index,
        0 => Role::Empty,
        // It does not read `contents`.
        2.. if client == Client::Three => Role::Empty,
        _ => Role::Content,
    };
    let error = match (client, tile.origin) {
        (Client::Three, Origin::Implicit { level, .. }) => {
            libm::ldexp(tileset.tiles[tileset.json_tile(id)].geometric_error, -i32::from(level))
        }
        (Client::Three, Origin::Json(_)) => tile.geometric_error,
        _ => tile.scaled_error(),
    };
    let content = content_volume(tile).and_then(|volume| Shape::of(&volume));
    let request = tile.request_volume.as_ref().map(|volume| volume.place(&tile.transform));
    let has_limits = client == Client::Cesiumjs && (content.is_some() || request.is_some());
    Some(Node {
        shape,
        volume,
        error,
        parent,
        children,
        role,
        additive: tile.refine == Refine::Add,
        parent_is_additive: tile.parent.is_some_and(|parent| tileset.tiles[parent].refine == Refine::Add),
        encloses_children: false,
        always_refines: false,
        limits: has_limits.then(|| Box::new(Limits { content, request })),
    })
}

/// The tile of the entry file that CesiumJS constructs last. It means to scale the top-level error by the root's
/// transform, but each tile does so while it has yet to be given its parent.
fn last_made(tileset: &Tileset) -> &Tile {
    let (mut last, mut pending) = (tileset::ROOT, vec![tileset::ROOT]);
    while let Some(tile) = pending.pop().map(|id| &tileset.tiles[id]) {
        if !tile.is_handover() {
            pending.extend(&tile.children);
            last = tile.children.last().copied().unwrap_or(last);
        }
    }
    &tileset.tiles[last]
}

/// CesiumJS heeds a content's volume only where the tile has one content.
fn content_volume(tile: &Tile) -> Option<PlacedVolume> {
    let [content] = &tile.contents[..] else { return None };
    Some(content.volume.as_ref()?.place(&tile.transform))
}

/// Sets what depends on a node's relatives.
fn relate<'a>(nodes: &mut [Node], client: Client, tile: impl Fn(usize) -> &'a Tile) {
    // The error of the nearest tile, at or above each, where 3d-tiles-renderer may stop.
    let mut stopping_errors = Vec::with_capacity(nodes.len());
    for id in 0..nodes.len() {
        let node = &nodes[id];
        let above = node.parent.map_or(f64::INFINITY, |parent| stopping_errors[parent as usize]);
        let always_refines = client == Client::Three && (node.role == Role::Index || above <= node.error);
        stopping_errors.push(if always_refines { above } else { node.error });

        let is_tested = matches!(tile(id).origin, Origin::Json(_)) && node.role != Role::Index && !node.additive;
        let mut children = node.children.clone().map(|child| &nodes[child as usize].shape);
        let encloses =
            is_tested && children.len() > 0 && children.all(|child| volumes::seems_inside(child, &node.shape));
        (nodes[id].always_refines, nodes[id].encloses_children) = (always_refines, encloses);
    }
}
