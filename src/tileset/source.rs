//! A tileset's full detail, with its textures and attributes, as the source of a build.

use std::{
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::{HandoverKind, Tileset, store::Store, uri};
use crate::{
    Warning,
    formats::{ReadOptions, Sink, source::BATCH_TRIANGLES},
    geometry::Model,
    georef::{self, Declared, ellipsoid},
};

/// Ordinals set aside for the batches of one content.
const ORDINALS_PER_CONTENT: u64 = 1 << 20;

/// Streams what a client draws once everything is refined: in EPSG:4978 on Earth, otherwise in metres, Z up.
pub fn read(path: &Path, options: &ReadOptions, sink: &dyn Sink) -> Result<Declared> {
    ensure!(Store::url(path).is_none(), "a source must be on disk, so that its build can be repeated; download it");
    let tileset = Tileset::open(path)?;
    tileset.require_whole()?;
    let subtrees = tileset.tiles.iter().flat_map(|tile| &tile.handovers).filter(|to| to.kind == HandoverKind::Subtree);
    let structure = tileset.documents.iter().map(|document| &document.uri).chain(subtrees.map(|subtree| &subtree.uri));
    structure.filter_map(|uri| tileset.store.file(uri)).for_each(|file| sink.depends_on(&file));

    let tiles = tileset.full_detail().into_iter().map(|id| &tileset.tiles[id]);
    let contents: Vec<_> = tiles.flat_map(|tile| tile.contents.iter().map(move |content| (tile, content))).collect();
    let (incomplete, off_earth) = (AtomicU64::new(0), AtomicU64::new(0));
    let options = &ReadOptions { attributes: !options.geometry_only, ..options.clone() };
    let outcomes = contents.par_iter().enumerate().map(|(index, (tile, content))| {
        let decoded = (tileset.decode(tile, content, &tile.transform, options, sink))
            .with_context(|| format!("{}: cannot read {}", path.display(), uri::shown(&content.uri)))?;
        incomplete.fetch_add((decoded.left_out.is_some() || !decoded.points.is_empty()).into(), Ordering::Relaxed);
        let first = decoded.models.iter().find_map(|model| model.mesh.positions.first());
        off_earth.fetch_add(first.is_some_and(|&point| !ellipsoid::is_near_surface(point)).into(), Ordering::Relaxed);
        let batches = decoded.models.into_iter().flat_map(batches);
        (index as u64 * ORDINALS_PER_CONTENT..).zip(batches).try_for_each(|(ordinal, batch)| sink.batch(ordinal, batch))
    });
    // The first failure in file order, whichever thread meets one first.
    outcomes.find_first(Result::is_err).transpose()?;

    if let count @ 1.. = incomplete.into_inner() {
        let name = path.file_name().unwrap_or_default().display();
        let message =
            format!("{name}: contents that were left out in whole or part, as only surfaces are tiled: {count}");
        sink.warn(Warning::new("content-skipped", message));
    }
    let crs = if off_earth.into_inner() == 0 { "EPSG:4978" } else { georef::LOCAL_CRS };
    Ok(Declared { crs: Some(crs.into()), ..Declared::default() })
}

/// Instancing can make a model larger than a batch.
fn batches(model: Model) -> Vec<Model> {
    if model.mesh.triangles.len() <= BATCH_TRIANGLES {
        return vec![model];
    }
    let all: Vec<u32> = (0..model.mesh.triangles.len() as u32).collect();
    model.mesh.split(all.chunks(BATCH_TRIANGLES)).map(|piece| model.with_mesh(piece)).collect()
}
