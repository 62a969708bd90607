//! The source as a tree of surfaces, loaded a few at a time.

use std::{array::from_fn, ops::Index, sync::Arc};

use anyhow::{Result, ensure};

use super::{Certificate, Margins, Surface, margins::Direction, surface::Found};
use crate::geometry::{Aabb, Point, bvh::Search, triangle::length};

/// The tiles beneath the one being measured. Its leaves are the source.
///
/// Both methods are called often and from several threads, so `surface` should keep a bounded cache.
pub trait SourceTree: Sync {
    fn node(&self, id: usize) -> Node;

    /// What a node draws. Asked only of leaves and of nodes with a certificate.
    fn surface(&self, id: usize) -> Result<Arc<Surface>>;

    /// What [`measure_tile`](super::measure_tile) gave with the node's certificate. Without it proofs go deeper.
    fn margins(&self, _id: usize) -> Result<Option<Margins>> {
        Ok(None)
    }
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
        let bounds = if surface.triangles() == 0 { Aabb::EMPTY } else { surface.bounds() };
        Self { bounds, area: surface.area(), children: Vec::new(), certificate: None }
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

/// A node has at most this many children once they are grouped.
const FAN_OUT: usize = 8;

/// The part of a [`SourceTree`] that one measurement sees, under a single root, with nothing empty in it.
pub(super) struct Source<'a> {
    tree: &'a dyn SourceTree,
    /// Children are indices into this list. The root is last.
    nodes: Vec<Node>,
    /// Each node's id in `tree`; a group has none.
    ids: Vec<Option<usize>>,
}

impl<'a> Source<'a> {
    pub fn new(tree: &'a dyn SourceTree, roots: &[usize]) -> Option<Self> {
        let mut source = Self { tree, nodes: Vec::new(), ids: Vec::new() };
        let roots = source.copy(roots);
        (!roots.is_empty()).then(|| {
            source.group(roots);
            source
        })
    }

    fn copy(&mut self, ids: &[usize]) -> Vec<usize> {
        let mut copies = Vec::new();
        for &id in ids {
            let mut node = self.tree.node(id);
            let is_leaf = node.children.is_empty();
            node.children = self.copy(&node.children);
            if is_leaf {
                node.certificate = None;
            }
            if !node.bounds.is_empty() && is_leaf == node.children.is_empty() {
                copies.push(self.add(node, Some(id)));
            }
        }
        self.narrow(copies)
    }

    /// Puts a long list of siblings under two groups, so that searches stay logarithmic.
    fn narrow(&mut self, mut siblings: Vec<usize>) -> Vec<usize> {
        if siblings.len() <= FAN_OUT {
            return siblings;
        }
        let size = Aabb::around(siblings.iter().map(|&node| self[node].bounds.centre())).size();
        let axis = (1..3).fold(0, |longest, axis| if size[axis] > size[longest] { axis } else { longest });
        siblings.sort_by(|&a, &b| self[a].bounds.centre()[axis].total_cmp(&self[b].bounds.centre()[axis]));
        let later = siblings.split_off(siblings.len() / 2);
        let halves = [siblings, later].map(|half| self.narrow(half));
        halves.map(|children| self.group(children)).to_vec()
    }

    fn group(&mut self, children: Vec<usize>) -> usize {
        let bounds = children.iter().fold(Aabb::EMPTY, |bounds, &child| bounds.union(self[child].bounds));
        let area = children.iter().map(|&child| self[child].area).sum();
        self.add(Node { bounds, area, children, certificate: None }, None)
    }

    fn add(&mut self, node: Node, id: Option<usize>) -> usize {
        self.nodes.push(node);
        self.ids.push(id);
        self.nodes.len() - 1
    }

    pub fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    pub fn is_leaf(&self, node: usize) -> bool {
        self[node].children.is_empty()
    }

    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.is_leaf(node))
    }

    pub fn surface(&self, node: usize) -> Result<Arc<Surface>> {
        let surface = self.tree.surface(self.ids[node].expect("a group has no certificate and is no leaf"))?;
        ensure!(surface.triangles() > 0, "a piece of the source has bounds but no triangles");
        Ok(surface)
    }

    /// By slot of the node's `surface`, how far the source may lie beyond it.
    pub fn margins(&self, node: usize, surface: &Surface, direction: Direction) -> Result<Vec<f32>> {
        let (Some(id), Some(certificate)) = (self.ids[node], self[node].certificate) else { return Ok(Vec::new()) };
        let margins = self.tree.margins(id)?.unwrap_or_else(|| Margins::whole(surface.triangles()));
        let lengths = margins.lengths(direction, direction.of(&certificate));
        ensure!(lengths.len() == surface.triangles(), "a tile's margins are not those of its surface");
        Ok(lengths)
    }

    /// Whether a certified node leaves enough of `limit` to settle much.
    pub fn is_useful(&self, node: usize, direction: Direction, limit: f64) -> Result<bool> {
        let (Some(id), Some(certificate)) = (self.ids[node], self[node].certificate) else { return Ok(false) };
        let length = direction.of(&certificate);
        let is_typically_small = |margins: Margins| length * margins.mean_share(direction) <= 0.6 * limit;
        Ok(length <= 0.6 * limit || self.tree.margins(id)?.map_or(length <= 0.8 * limit, is_typically_small))
    }

    /// Visits each leaf whose bounds meet `region`.
    pub fn leaves_in(&self, region: &Aabb, visit: &mut impl FnMut(usize)) {
        self.leaves_under(self.root(), region, visit);
    }

    fn leaves_under(&self, node: usize, region: &Aabb, visit: &mut impl FnMut(usize)) {
        if self[node].bounds.intersects(region) {
            if self.is_leaf(node) {
                visit(node);
            }
            self[node].children.iter().for_each(|&child| self.leaves_under(child, region, visit));
        }
    }

    /// The distance from `point` to the whole source.
    pub fn find(&self, point: Point) -> Result<Found> {
        let mut found = Found { point, distance: f64::INFINITY, doubt: 0.0 };
        self.find_under(self.root(), &mut found)?;
        Ok(found)
    }

    fn find_under(&self, node: usize, found: &mut Found) -> Result<()> {
        if self.is_leaf(node) {
            let surface = self.surface(node)?;
            let hit = surface.bvh().nearest(found.point, Search { within: found.distance, ..Search::default() });
            found.distance = hit.map_or(found.distance, |hit| hit.distance_squared.sqrt());
            found.doubt = found.doubt.max(surface.doubt());
        }
        let mut children: Vec<(f64, usize)> =
            self[node].children.iter().map(|&child| (gap(&self[child].bounds, found.point), child)).collect();
        children.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (gap, child) in children {
            if gap < found.distance {
                self.find_under(child, found)?;
            }
        }
        Ok(())
    }

    /// The leaf that lies `share` of the way through the area, and how far through that leaf's area this is.
    pub fn leaf_at(&self, share: f64) -> (usize, f64) {
        let (mut node, mut area) = (self.root(), share * self[self.root()].area);
        while let Some((&last, earlier)) = self[node].children.split_last() {
            let holds = |&child: &usize| {
                area < self[child].area || {
                    area -= self[child].area;
                    false
                }
            };
            node = earlier.iter().copied().find(holds).unwrap_or(last);
        }
        (node, area / (self[node].area + f64::MIN_POSITIVE))
    }
}

impl Index<usize> for Source<'_> {
    type Output = Node;

    fn index(&self, node: usize) -> &Node {
        &self.nodes[node]
    }
}

/// The distance from a box to a point.
pub(super) fn gap(bounds: &Aabb, point: Point) -> f64 {
    length(from_fn(|axis| (bounds.min[axis] - point[axis]).max(point[axis] - bounds.max[axis]).max(0.0)))
}

/// A box that holds everything within `reach` of `bounds`.
pub(super) fn around(bounds: Aabb, reach: f64) -> Aabb {
    Aabb { min: bounds.min.map(|c| (c - reach).next_down()), max: bounds.max.map(|c| (c + reach).next_up()) }
}
