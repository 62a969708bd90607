//! Turns measured tiles into a staged tileset: assigns the errors, asserts them, and writes the JSON.

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{files::FileRecord, frame::Frame, manifest::TileRecord, options::ErrorOptions, publish::Output};
use crate::{
    check,
    deviation::{Deviation, Method, Metric},
    formats::content::Container,
    geometry::Aabb,
    tileset::{
        ROOT, Tile, TileId, Tileset, Volume,
        errors::{self, SetBy, Terms},
        write,
    },
};

/// A tile whose content is ready. Lengths are in lattice steps.
#[derive(Clone, Debug)]
pub struct Measured {
    /// The index of its parent, which comes before it; `None` for the first.
    pub parent: Option<usize>,
    /// The user's own name for it.
    pub id: Option<String>,
    /// The content, already staged.
    pub content: FileRecord,
    /// Of its own content. Its volume also holds all that is beneath it.
    pub bounds: Aabb,
    pub triangles: u64,
    pub decoded_bytes: u64,
    pub terms: Terms,
    pub deviation: Option<Deviation>,
    pub texel_size: f64,
}

/// Stages content under the name of its hash, so that no cache can serve it stale.
pub fn stage_content(output: &Output, bytes: &[u8], container: Container) -> Result<FileRecord> {
    let name = format!("tiles/{}.{}", &blake3::hash(bytes).to_hex()[..16], container.extension());
    output.write(&name, bytes)
}

/// Returns a record of each tile and of every file that is staged.
pub fn assemble(
    output: &Output,
    tiles: &[Measured],
    frame: &Frame,
    container: Container,
    options: ErrorOptions,
) -> Result<(Vec<TileRecord>, Vec<FileRecord>)> {
    let step = frame.lattice.step;
    let mut tileset = tree(tiles, frame);
    let in_metres = |Terms { deviation, detail }| Terms { deviation: deviation * step, detail: detail * step };
    let terms: Vec<Terms> = tiles.iter().map(|tile| in_metres(tile.terms)).collect();
    let set_by = errors::assign(&mut tileset, &terms, options.error_scale);
    errors::assert_sound(&tileset).context("the errors are unsound; this is a bug")?;

    let documents = write::documents(&tileset, container.asset_version(), &extras(options, Some(step)));
    let mut files: Vec<FileRecord> =
        documents.par_iter().map(|(name, json)| output.write(name, json)).collect::<Result<_>>()?;
    files.extend(tiles.iter().map(|tile| tile.content.clone()));
    files.sort();
    files.dedup();
    ensure!(files.array_windows().all(|[a, b]| a.path != b.path), "two different tiles have one name; this is a bug");

    check::gate(&output.staging())?;

    let record = |id: TileId| record(&tileset, id, &tiles[id], set_by[id], frame);
    Ok(((0..tiles.len()).map(record).collect(), files))
}

fn tree(tiles: &[Measured], frame: &Frame) -> Tileset {
    let step = frame.lattice.step;
    let mut bounds: Vec<Aabb> = tiles.iter().map(|tile| tile.bounds).collect();
    for (index, tile) in tiles.iter().enumerate().rev() {
        tile.parent.inspect(|&parent| bounds[parent] = bounds[parent].union(bounds[index]));
    }
    let tile = |index: usize| {
        let Measured { id, content, triangles, decoded_bytes, terms, .. } = &tiles[index];
        let mut extras = json!({ "decodedBytes": decoded_bytes, "triangles": triangles });
        if terms.detail > 0.0 {
            extras["detail"] = errors::round_up(terms.detail * step).into();
        }
        id.as_deref().inspect(|&id| extras["id"] = id.into());
        let volume = Volume::around(&bounds[index].map(|corner| corner.map(|steps| steps * step)));
        Tile::new(volume).with_content(&content.path).with_extras(&extras)
    };
    let mut tileset = Tileset::new(tile(ROOT).with_transform(frame.transform()));
    for (index, measured) in tiles.iter().enumerate().skip(1) {
        tileset.push(measured.parent.expect("only the first tile has no parent"), tile(index));
    }
    tileset
}

/// Says in the tileset itself how its errors were derived.
pub fn extras(options: ErrorOptions, lattice_step: Option<f64>) -> Value {
    let distance = match options.metric {
        Metric::TwoSided => "Hausdorff distance between each tile and the source",
        Metric::OneSided => "one-sided Hausdorff distance from each tile to the source",
    };
    let kind = match options.method {
        Method::Certified => "A proven upper bound on the",
        Method::Sampled => "An estimate, from samples, of the",
    };
    let mut truetile = json!({
        "geometricError": format!("{kind} {distance}, times errorScale; or the tile's texture or colour detail, or its children's error, if larger."),
        "metric": options.metric,
        "method": options.method,
        "errorScale": options.error_scale,
    });
    lattice_step.inspect(|&step| truetile["latticeStep"] = step.into());
    json!({ "truetile": truetile })
}

fn record(tileset: &Tileset, id: TileId, tile: &Measured, set_by: SetBy, frame: &Frame) -> TileRecord {
    let step = frame.lattice.step;
    let deviation = tile.deviation.map(|found| found.scaled(step));
    let in_world = |mut distance: crate::deviation::Distance| {
        distance.worst = frame.to_world(distance.worst);
        distance
    };
    TileRecord {
        tile: tileset.path(id),
        id: tile.id.clone(),
        depth: tileset.tiles[id].depth,
        uri: Some(tile.content.path.clone()),
        geometric_error: tileset.tiles[id].geometric_error,
        set_by,
        to_source: deviation.map(|found| in_world(found.to_source)),
        from_source: deviation.map(|found| in_world(found.from_source)),
        texel_size: tile.texel_size * step,
        detail: tile.terms.detail * step,
        triangles: tile.triangles,
        bytes: tile.content.bytes,
        decoded_bytes: tile.decoded_bytes,
    }
}
