//! Rules on the declared errors alone, against each other and against the sizes of volumes.
//!
//! Errors are compared in metres, scaled by their tiles' transforms. No client stops at a hand-over,
//! so its own error is never judged.

use std::f64::consts::FRAC_PI_3;

use rayon::prelude::*;

use super::{Code, Found, figure, manifest::Provenance};
use crate::tileset::{DEFAULT_THRESHOLD, Lens, Origin, ROOT, Refine, TileId, Tileset, errors};

/// A model that vanishes while it is this many pixels across fills a screen.
const SCREEN_PIXELS: f64 = 1024.0;
/// A model that appears at this many pixels across is seen to pop.
const NOTICED_PIXELS: f64 = 128.0;

pub fn examine(tileset: &Tileset, provenance: &Provenance) -> Vec<Found> {
    let rules =
        Rules { tileset, provenance, beneath: tileset.content_beneath(), passes: errors::pass_through_tiles(tileset) };
    let of_tile = |id| [rules.order(id), rules.size(id), rules.leaf(id), rules.hole(id)].into_iter().flatten();
    let mut found: Vec<Found> = (0..tileset.tiles.len()).into_par_iter().flat_map_iter(of_tile).collect();
    found.extend(rules.top_level());
    found
}

/// How near a full-HD view of 60° must be for `error` to refine, in metres.
fn refine_distance(error: f64) -> String {
    figure(Lens::new(1920.0, FRAC_PI_3).refine_distance(error, DEFAULT_THRESHOLD))
}

/// How many pixels across a volume of `size` is when `error` reaches the threshold.
fn pixels_at_refining(size: f64, error: f64) -> f64 {
    DEFAULT_THRESHOLD * size / error
}

struct Rules<'a> {
    tileset: &'a Tileset,
    provenance: &'a Provenance<'a>,
    beneath: Vec<bool>,
    passes: Vec<bool>,
}

impl Rules<'_> {
    fn error(&self, id: TileId) -> f64 {
        self.tileset.tiles[id].scaled_error()
    }

    fn drawn_above(&self, id: TileId) -> Option<TileId> {
        self.tileset.ancestors(id).find(|&above| self.tileset.tiles[above].has_content())
    }

    fn order(&self, id: TileId) -> Option<Found> {
        let tiles = &self.tileset.tiles;
        let (tile, error) = (&tiles[id], self.error(id));
        if !tile.has_content() {
            return None;
        }
        // Under an empty tile a tie skips nothing that is drawn, but it still hides a leaf.
        let parent = self.tileset.ancestors(id).find(|&above| !tiles[above].is_handover());
        let mut rivals = parent.filter(|_| tile.children.is_empty()).into_iter().chain(self.drawn_above(id));
        let above = rivals.find(|&above| error >= self.error(above) && self.error(above) > 0.0)?;
        let relation = if error == self.error(above) { "equals" } else { "exceeds" };
        let effect = if tile.children.is_empty() {
            "3d-tiles-renderer fetches this leaf, never draws it, and holds back its siblings"
        } else {
            "clients fetch this level and pass over it"
        };
        let (rival, name) = (self.error(above), self.tileset.path(above));
        Some(Found(Code::ErrorNotFalling, id, format!("its error {error} {relation} the {rival} of {name}; {effect}")))
    }

    fn size(&self, id: TileId) -> Option<Found> {
        let (tile, error) = (&self.tileset.tiles[id], self.error(id));
        if !self.beneath[id] || tile.is_handover() || error < 0.0 {
            return None;
        }
        if error == 0.0 {
            return Some(Found(Code::InteriorZero, id, "its error is 0, so no client ever draws its children".into()));
        }
        let size = tile.placed_volume().diameter().filter(|size| *size > 0.0)?;
        let declared = || format!("its error is {} for a volume {} m across", figure(error), figure(size));
        // The share allows for rounding in a scaled transform.
        if error < errors::least_error(tile) * 0.999 {
            let reach = refine_distance(error);
            let message = format!("{}, so at full HD its children load only within {reach} m of it", declared());
            return Some(Found(Code::ErrorTooSmall, id, message));
        }
        let is_early = |size: f64| pixels_at_refining(size, error) < 1.0;
        let is_explained =
            || !is_early(size.max(tile.recorded().detail.unwrap_or(0.0)) * self.provenance.error_scale());
        (tile.has_content() && is_early(size) && !is_explained()).then(|| {
            let pixels = figure(pixels_at_refining(size, error));
            Found(
                Code::ErrorTooLarge,
                id,
                format!("{}, so its children load when it is {pixels} px across", declared()),
            )
        })
    }

    fn leaf(&self, id: TileId) -> Option<Found> {
        let (tile, error) = (&self.tileset.tiles[id], self.error(id));
        // Implicit tiling cannot give a leaf 0.
        let is_leaf = tile.has_content() && tile.children.is_empty() && matches!(tile.origin, Origin::Json(_));
        (is_leaf && error > 0.0 && !self.provenance.has_outside_source()).then(|| {
            let message = format!("its error is {error}, but it has no children, so no client can reduce it");
            Found(Code::LeafError, id, message)
        })
    }

    fn hole(&self, id: TileId) -> Option<Found> {
        let tile = &self.tileset.tiles[id];
        if self.passes[id] {
            let above =
                self.drawn_above(id).filter(|&above| self.error(id) > 0.0 && self.error(id) < self.error(above))?;
            let (far, near) = (refine_distance(self.error(above)), refine_distance(self.error(id)));
            let name = self.tileset.path(above);
            let message =
                format!("at full HD {name} is withdrawn at {far} m, and nothing replaces it here until {near} m");
            return Some(Found(Code::EmptyTileHole, id, message));
        }
        let is_replaced = tile.has_content() && tile.refine == Refine::Replace && !tile.children.is_empty();
        let is_whole = || self.tileset.subtree(id).all(|below| !self.tileset.tiles[below].is_handover());
        (is_replaced && !self.beneath[id] && self.error(id) > 0.0 && is_whole()).then(|| {
            Found(Code::EmptyTileHole, id, "no tile beneath it has content, so it vanishes when it refines".into())
        })
    }

    /// CesiumJS draws nothing until the top-level error, at the root's distance, exceeds the threshold.
    fn top_level(&self) -> Option<Found> {
        let root = self.tileset.root();
        let error = self.tileset.top_level_error() * root.scale();
        let found =
            |code, effect: &str| Some(Found(code, ROOT, format!("the top-level error is {error}, so {effect}")));
        if error <= 0.0 {
            return found(Code::ModelHidden, "CesiumJS never draws the model");
        }
        let pixels = root.placed_volume().diameter().map_or(0.0, |size| pixels_at_refining(size, error));
        if pixels > NOTICED_PIXELS {
            let code = if pixels > SCREEN_PIXELS { Code::ModelHidden } else { Code::TopLevelLow };
            return found(code, &format!("CesiumJS draws nothing until the root's volume is {pixels:.0} px across"));
        }
        let is_skipped = root.has_content() && root.refine == Refine::Replace && self.beneath[ROOT];
        (is_skipped && error <= root.scaled_error())
            .then(|| found(Code::TopLevelLow, "CesiumJS goes from nothing to the root's children, past the root"))?
    }
}
