//! The one assignment of `geometricError`.
//!
//! A tile's error is the largest of its scaled deviation, its detail term, and its largest child's
//! error plus a margin. Values are rounded upward and fall strictly from each drawn tile to the
//! next: a tie hides tiles in 3d-tiles-renderer. Only a tile with nothing beneath it can be 0.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DEFAULT_THRESHOLD, ROOT, Refine, Tile, TileId, Tileset};

/// Rounding up to this many digits overstates by at most 1%.
const SIGNIFICANT_DIGITS: usize = 3;
/// A parent's error is at least this multiple of its child's.
const MARGIN: f64 = 1.01;
/// A model is drawn until it is this many pixels across.
const VANISHING_PIXELS: f64 = 4.0;

/// What was measured of a tile, in metres.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Terms {
    pub deviation: f64,
    /// The error that stands for lost texture or colour.
    pub detail: f64,
}

/// The detail term of a texture: at the default threshold, it refines when a texel covers a pixel.
pub fn texel_detail(texel_size: f64) -> f64 {
    DEFAULT_THRESHOLD * texel_size
}

/// Which term set a tile's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SetBy {
    /// It holds full detail, so its error is 0.
    Leaf,
    Deviation,
    Detail,
    /// Its largest child's error, plus the margin.
    Children,
    /// It loses nothing, but must be above 0 for its children to load.
    Floor,
    /// It draws nothing itself, and repeats the error of the tile that it leads to or from.
    PassThrough,
    /// `assign` could not measure it, and kept the error that it had.
    Kept,
}

/// Sets every tile's error and the top-level one. `terms` and the result have one entry per tile.
///
/// `error_scale` multiplies the deviation alone.
pub fn assign(tileset: &mut Tileset, terms: &[Terms], error_scale: f64) -> Vec<SetBy> {
    let (errors, set_by): (Vec<f64>, _) = derive(tileset, terms, error_scale).into_iter().unzip();
    tileset.tiles.iter_mut().zip(errors).for_each(|(tile, error)| tile.geometric_error = error);
    tileset.set_top_level_error(top_level(tileset, ROOT));
    set_by
}

/// The error that [`assign`] gives each tile, in the tile's own units.
pub fn derive(tileset: &Tileset, terms: &[Terms], error_scale: f64) -> Vec<(f64, SetBy)> {
    let tiles = &tileset.tiles;
    assert_eq!(terms.len(), tiles.len(), "one set of terms per tile");
    let passes = pass_through_tiles(tileset);
    let written = |id: TileId, metres: f64| round_up(metres / nonzero(tiles[id].scale()));
    let mut errors = vec![(0.0, SetBy::PassThrough); tiles.len()];
    for (id, tile) in tiles.iter().enumerate().rev() {
        let largest_child =
            tile.children.iter().map(|&child| errors[child].0 * tiles[child].scale()).fold(0.0, f64::max);
        let (metres, set_by) = if passes[id] || tile.is_handover() {
            (largest_child, SetBy::PassThrough)
        } else {
            let candidates = [
                (terms[id].deviation * error_scale, SetBy::Deviation),
                (terms[id].detail, SetBy::Detail),
                (largest_child * MARGIN, SetBy::Children),
                (if tile.children.is_empty() { 0.0 } else { least_error(tile) }, SetBy::Floor),
            ];
            candidates.into_iter().fold((0.0, SetBy::Leaf), |best, next| if next.0 > best.0 { next } else { best })
        };
        errors[id] = (written(id, metres), set_by);
    }
    for id in (0..tiles.len()).filter(|&id| passes[id]) {
        let above = tileset.ancestors(id).find(|&above| tiles[above].has_content()).unwrap_or(ROOT);
        errors[id].0 = written(id, errors[above].0 * tiles[above].scale());
    }
    errors
}

/// The least error that a tile with children is given, in metres. Clients never refine a 0, and refine
/// less than this only when the camera all but touches the volume.
pub fn least_error(tile: &Tile) -> f64 {
    const SHARE_OF_SIZE: f64 = 1e-5;
    tile.placed_volume().diameter().filter(|size| size.is_normal()).unwrap_or(1.0) * SHARE_OF_SIZE
}

fn nonzero(scale: f64) -> f64 {
    if scale.is_normal() { scale } else { 1.0 }
}

/// For each tile, whether it is an empty one between a REPLACE tile's content and what replaces it.
///
/// A client that stopped there would have withdrawn the one and not yet drawn the other. With the
/// error of the tile above, it is passed through.
pub fn pass_through_tiles(tileset: &Tileset) -> Vec<bool> {
    let beneath = tileset.content_beneath();
    let mut is_replacing = vec![false; tileset.tiles.len()];
    for (id, tile) in tileset.tiles.iter().enumerate() {
        let inherited = tile.parent.is_some_and(|parent| is_replacing[parent]);
        is_replacing[id] = if tile.has_content() { tile.refine == Refine::Replace } else { inherited };
    }
    let tiles = tileset.tiles.iter().enumerate();
    tiles.map(|(id, tile)| is_replacing[id] && beneath[id] && !tile.has_content() && !tile.is_handover()).collect()
}

/// The error of drawing nothing in place of `root`, in its units.
pub fn top_level(tileset: &Tileset, root: TileId) -> f64 {
    let root = &tileset.tiles[root];
    let size = root.placed_volume().diameter().unwrap_or(0.0) / nonzero(root.scale());
    // Well above the root's, so that the root is drawn before it refines.
    let error = (size * DEFAULT_THRESHOLD / VANISHING_PIXELS).max(2.0 * root.geometric_error);
    if error > 0.0 { round_up(error) } else { 1.0 }
}

/// The least number of three significant digits that is not below `value`.
pub fn round_up(value: f64) -> f64 {
    if !value.is_normal() {
        return value;
    }
    // Decimal text makes the result exactly the number that its short spelling parses to.
    let nearest = format!("{value:.*e}", SIGNIFICANT_DIGITS - 1).replace('.', "");
    let (digits, exponent) = nearest.split_once('e').expect("scientific notation has an exponent");
    let (digits, exponent): (i32, i32) = (digits.parse().expect("digits"), exponent.parse().expect("an exponent"));
    let number = |digits: i32| -> f64 {
        format!("{digits}e{}", exponent + 1 - SIGNIFICANT_DIGITS as i32).parse().expect("a number")
    };
    if number(digits) >= value { number(digits) } else { number(digits + 1) }
}

/// Fails unless the errors are finite, fall strictly, and are 0 only where nothing lies beneath.
pub fn assert_sound(tileset: &Tileset) -> Result<()> {
    let top_level = tileset.top_level_error();
    ensure!(top_level > tileset.root().geometric_error, "the top-level error {top_level} is not above the root's");
    let (beneath, passes) = (tileset.content_beneath(), pass_through_tiles(tileset));
    let stops = |id: &TileId| !passes[*id] && !tileset.tiles[*id].is_handover();
    for id in (0..tileset.tiles.len()).filter(stops) {
        let error = tileset.tiles[id].scaled_error();
        ensure!(error.is_finite() && error >= 0.0, "{}: the error is {error}", tileset.path(id));
        ensure!(error > 0.0 || !beneath[id], "{}: the error is 0, but there is content beneath", tileset.path(id));
        if let Some(above) = tileset.ancestors(id).find(stops).map(|above| tileset.tiles[above].scaled_error()) {
            ensure!(error < above, "{}: the error {error} does not fall below {above}", tileset.path(id));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::tileset::{Transform, Volume};

    fn empty() -> Tile {
        Tile::new(Volume::Sphere([0.0, 0.0, 0.0, 50.0]))
    }

    fn chain(tiles: impl IntoIterator<Item = Tile>) -> Tileset {
        let mut tiles = tiles.into_iter();
        let mut tileset = Tileset::new(tiles.next().unwrap());
        tiles.fold(ROOT, |parent, tile| tileset.push(parent, tile));
        tileset
    }

    fn errors(tileset: &Tileset) -> Vec<f64> {
        tileset.tiles.iter().map(|tile| tile.geometric_error).collect()
    }

    fn deviations(values: &[f64]) -> Vec<Terms> {
        values.iter().map(|&deviation| Terms { deviation, detail: 0.0 }).collect()
    }

    #[test]
    fn rounds_upward_to_three_digits() {
        for (value, rounded) in [(0.1231, 0.124), (0.123, 0.123), (999.01, 1000.0), (4e-9, 4e-9), (0.0, 0.0)] {
            assert_eq!(round_up(value), rounded);
        }
        assert_eq!(round_up(0.5f64.next_up()), 0.501);
    }

    #[test]
    fn each_term_can_set_the_error() {
        let mut tileset = chain((0..5).map(|_| empty().with_content("a.glb")));
        let mut terms = deviations(&[1.0, 1.0, 1.0, 0.0, 0.0]);
        terms[1].detail = 8.0;
        let set_by = assign(&mut tileset, &terms, 2.0);
        assert_eq!(set_by, [SetBy::Children, SetBy::Detail, SetBy::Deviation, SetBy::Floor, SetBy::Leaf]);
        assert_eq!(errors(&tileset), [8.08, 8.0, 2.0, 0.001, 0.0]);
        assert_eq!(tileset.top_level_error(), 400.0);
    }

    #[test]
    fn an_empty_tile_under_content_is_passed_through() {
        let mut tileset = chain([empty(), empty().with_content("a"), empty(), empty().with_content("b")]);
        assign(&mut tileset, &deviations(&[90.0, 3.0, 90.0, 0.0]), 1.0);
        assert_eq!(errors(&tileset), [90.0, 3.0, 3.0, 0.0]);
        assert_sound(&tileset).unwrap();
    }

    #[test]
    fn errors_are_written_in_the_tiles_own_units() {
        let mut tileset = chain((0..3).map(|_| empty().with_content("a")));
        tileset.tiles[1].transform = Arc::new(Transform::new_scaling(0.25));
        assign(&mut tileset, &deviations(&[3.0, 2.0, 0.0]), 1.0);
        assert_eq!(errors(&tileset), [3.0, 8.0, 0.0]);
    }

    #[test]
    fn random_trees_come_out_sound_and_never_understated() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut tileset = chain([empty().with_content("a")]);
            for id in 1..30 {
                let mut tile = if random.u8(..5) == 0 { empty() } else { empty().with_content("a") };
                tile.refine = if random.u8(..5) == 0 { Refine::Add } else { Refine::Replace };
                tileset.push(random.usize(..id), tile);
                tileset.tiles[id].transform = Arc::new(Transform::new_scaling([1.0, 1.0, 0.3, 7.0][random.usize(..4)]));
            }
            let terms = deviations(&(0..30).map(|_| f64::from(random.u8(..4)) * 0.333).collect::<Vec<_>>());
            assign(&mut tileset, &terms, 1.0);
            assert_sound(&tileset).unwrap();
            for (tile, terms) in tileset.tiles.iter().zip(&terms).filter(|(tile, _)| tile.has_content()) {
                assert!(tile.scaled_error() >= terms.deviation * (1.0 - 1e-15));
            }
        }
    }

    #[test]
    fn the_assertion_refuses_ties_and_interior_zeros() {
        for (errors, words) in [([2.0, 2.0, 0.0], "does not fall"), ([2.0, 0.0, 0.0], "is 0"), ([9.0, 1.0, 0.0], "top")]
        {
            let mut tileset = chain(errors.map(|error| empty().with_content("a").with_error(error)));
            tileset.set_top_level_error(9.0);
            assert!(assert_sound(&tileset).unwrap_err().to_string().contains(words));
        }
    }
}
