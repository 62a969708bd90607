//! Rules on content files that need no decoding: that they exist, that their headers are sound, and budgets.

use anyhow::Result;
use rayon::prelude::*;

use super::{Budgets, Code, Found};
use crate::{
    formats::{container, source::gltf},
    tileset::{Content, TileId, Tileset, content::Summary, store::Unavailable, uri},
};

/// Also returns, in order, the tiles with content that could not be read.
pub fn examine(tileset: &Tileset, budgets: &Budgets, found: &mut Vec<Found>) -> Vec<TileId> {
    let of_tile = |id| examine_tile(tileset, id, budgets);
    let start = found.len();
    found.par_extend((0..tileset.tiles.len()).into_par_iter().flat_map_iter(of_tile));
    let is_unreadable = |code: Code| matches!(code, Code::ContentMissing | Code::ContentCorrupt | Code::NotMeasured);
    found[start..].iter().filter(|found| is_unreadable(found.0)).map(|found| found.1).collect()
}

/// The finding for content that gave `error`.
pub fn unreadable(id: TileId, content: &Content, error: &anyhow::Error) -> Found {
    let code = match Unavailable::cause_of(error) {
        Some(Unavailable::Missing) => Code::ContentMissing,
        Some(Unavailable::Elsewhere) => Code::NotMeasured,
        _ if error.is::<gltf::Unsupported>() => Code::NotMeasured,
        _ => Code::ContentCorrupt,
    };
    let effect = if code == Code::NotMeasured { "" } else { "; CesiumJS will not refine the tile above it" };
    let (name, cause) = (uri::shown(&content.uri), format!("{error:#}"));
    Found(code, id, format!("{name}: {}{effect}", cause.strip_prefix(&format!("{name}: ")).unwrap_or(&cause)))
}

fn summarise(tileset: &Tileset, content: &Content, budgets: &Budgets) -> Result<Summary> {
    if budgets.triangles.is_some() || budgets.texture_side.is_some() {
        return tileset.summary(content);
    }
    let head = tileset.store.head(&content.uri)?;
    container::identify(&head.start, head.unpacked_bytes)?;
    Ok(Summary { stored_bytes: head.stored_bytes, ..Summary::default() })
}

fn examine_tile(tileset: &Tileset, id: TileId, budgets: &Budgets) -> Vec<Found> {
    let (mut found, mut bytes, mut triangles, mut side) = (Vec::new(), 0, 0u64, 0);
    for content in &tileset.tiles[id].contents {
        match summarise(tileset, content, budgets) {
            Ok(summary) => {
                bytes += summary.stored_bytes;
                triangles = triangles.saturating_add(summary.triangles);
                side = summary.largest_texture.into_iter().fold(side, u32::max);
                if summary.is_partial {
                    let message = format!("{} is of a kind that is not counted", uri::shown(&content.uri));
                    found.push(Found(Code::NotMeasured, id, message));
                }
            }
            Err(error) => found.push(unreadable(id, content, &error)),
        }
    }
    for (code, amount, budget, what) in [
        (Code::OverBytes, bytes, budgets.stored_bytes, "bytes"),
        (Code::OverTriangles, triangles, budgets.triangles, "triangles"),
        (Code::OverTextureSize, side.into(), budgets.texture_side.map(u64::from), "texels on one side of a texture"),
    ] {
        if let Some(budget) = budget.filter(|&budget| amount > budget) {
            found.push(Found(code, id, format!("it has {amount} {what}, and the budget is {budget}")));
        }
    }
    found
}
