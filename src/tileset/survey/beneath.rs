//! The tiles beneath one, as the distance engine sees them.
//!
//! Node `2 * id` is a tile with all beneath it. Node `2 * id + 1` is its own content, where that is full detail.

use std::sync::Arc;

use anyhow::Result;

use super::{Examined, Outcome, Walk, geometry};
use crate::{
    deviation::{Margins, Method, Node, SourceTree, Surface},
    tileset::TileId,
};

pub(super) struct Source<'a> {
    pub walk: &'a Walk<'a>,
    pub measured: TileId,
    pub own: Node,
}

impl Source<'_> {
    pub fn children(&self, id: TileId, own: &Node) -> Vec<usize> {
        let walk = self.walk;
        let below =
            walk.tileset.tiles[id].children.iter().filter(|&&child| !walk.examined(child).beneath.bounds.is_empty());
        let content = (walk.stays(id) && !own.bounds.is_empty()).then_some(2 * id + 1);
        // A leaf needs no node to group its one content.
        content
            .into_iter()
            .chain(below.map(|&child| 2 * child + usize::from(!walk.has_content_beneath[child])))
            .collect()
    }
}

impl SourceTree for Source<'_> {
    fn node(&self, node: usize) -> Node {
        let id = node / 2;
        if id == self.measured {
            return self.own.clone();
        }
        let Examined { own, beneath, outcome, .. } = self.walk.examined(id);
        if node % 2 == 1 {
            return own.clone();
        }
        let can_stand_in = self.walk.plan.method == Method::Certified && !self.walk.stays(id) && !own.bounds.is_empty();
        let certificate = match outcome {
            Outcome::Measured { deviation, .. } if can_stand_in => Some(deviation.certificate()),
            _ => None,
        };
        Node { bounds: beneath.bounds, area: beneath.area, children: self.children(id, own), certificate }
    }

    fn margins(&self, node: usize) -> Result<Option<Margins>> {
        Ok(self.node(node).certificate.and_then(|_| self.walk.margins(node / 2).clone()))
    }

    fn surface(&self, node: usize) -> Result<Arc<Surface>> {
        let (walk, id) = (self.walk, node / 2);
        walk.surfaces.get_or_make(id, || Ok(Surface::new(&geometry(walk.tileset, id, walk.frame)?)))
    }
}
