//! Chooses which of the tiles that were built are published.
//!
//! A parent that loses nothing needs no children. A tile that is no better than its parent would be
//! fetched only to be passed over, so its children take its place.

use super::{options::ErrorOptions, tile::Built};
use crate::tileset::errors::{Terms, texel_detail};

/// A client fetches all of a tile's children before it draws any.
const MOST_CHILDREN: usize = 16;

pub struct Kept<'a> {
    pub tile: &'a Built,
    /// In lattice steps.
    pub terms: Terms,
    pub children: Vec<Kept<'a>>,
    /// How far the published leaves beneath it may lie from the source.
    leaf_error: f64,
    /// The largest error at or beneath it.
    subtree_error: f64,
}

pub fn prune(tile: &Built, errors: ErrorOptions) -> Kept<'_> {
    let deviation = tile.deviation.map_or(0.0, |found| found.upper(errors.metric));
    if tile.loses_nothing {
        return Kept { tile, terms: Terms::default(), children: Vec::new(), leaf_error: deviation, subtree_error: 0.0 };
    }
    let mut children: Vec<Kept> = tile.children.iter().map(|child| prune(child, errors)).collect();
    let leaf_error = children.iter().map(|child| child.leaf_error).fold(0.0, f64::max);
    // With the leaves' own error added, the bound holds against them as well as against the source.
    let terms =
        Terms { deviation: deviation + leaf_error, detail: texel_detail(tile.texel_size).max(tile.colour_detail) };
    let own_error = (terms.deviation * errors.error_scale).max(terms.detail);
    while let Some(index) = no_better(&children, own_error) {
        let grandchildren = std::mem::take(&mut children[index].children);
        children.splice(index..=index, grandchildren);
    }
    let subtree_error = children.iter().map(|child| child.subtree_error).fold(own_error, f64::max);
    Kept { tile, terms, children, leaf_error, subtree_error }
}

/// The worst of `children`, if its error is not below `parent_error` and there is room for its own children.
fn no_better(children: &[Kept], parent_error: f64) -> Option<usize> {
    let (index, worst) =
        children.iter().enumerate().max_by(|(_, a), (_, b)| a.subtree_error.total_cmp(&b.subtree_error))?;
    let fits = children.len() - 1 + worst.children.len() <= MOST_CHILDREN;
    (worst.subtree_error >= parent_error && !worst.children.is_empty() && fits).then_some(index)
}
