//! The source as a tree of surfaces, loaded a few at a time.

use std::sync::Arc;

use anyhow::Result;

use super::{Certificate, Surface};
use crate::geometry::Aabb;

/// The tiles beneath the one being measured. Its leaves are the source.
///
/// Both methods are called often and from several threads, so `surface` should keep a bounded cache.
pub trait SourceTree: Sync {
    fn node(&self, id: usize) -> Node;

    /// What a node draws. Asked only of leaves and of nodes with a certificate.
    fn surface(&self, id: usize) -> Result<Arc<Surface>>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Encloses the leaves at and under this node.
    pub bounds: Aabb,
    /// The area of those leaves.
    pub area: f64,
    pub children: Vec<usize>,
    /// How this node's surface was proven to lie to those leaves. A node without one only groups its children.
    pub certificate: Option<Certificate>,
}

impl Node {
    pub fn leaf(surface: &Surface) -> Self {
        Self { bounds: surface.bounds(), area: surface.area(), children: Vec::new(), certificate: None }
    }
}

/// Pieces held in memory, each a leaf.
impl SourceTree for Vec<Arc<Surface>> {
    fn node(&self, id: usize) -> Node {
        Node::leaf(&self[id])
    }

    fn surface(&self, id: usize) -> Result<Arc<Surface>> {
        Ok(self[id].clone())
    }
}
