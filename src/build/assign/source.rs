//! Measures a tileset against the meshes that it was made from. Both are held in memory.
//!
//! Each source triangle belongs to the full-detail tile nearest its centre. A tile's border need not
//! follow those triangles, so what a tile misses is measured to the tile together with the full detail
//! of its neighbours, and how far it strays is measured to the whole source.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Measured;
use crate::{
    Warning,
    build::{
        files::SourceRoot,
        manifest::Manifest,
        options::{self, ErrorOptions},
        sources,
    },
    deviation::{self, Deviation, Metric, Settings, Surface, Tight},
    formats::{
        ReadOptions,
        source::{self, Collector},
    },
    geometry::{
        Aabb, Mesh, Point,
        bvh::{Bvh, Search},
        triangle,
    },
    georef::{LocalFrame, PlacementOptions, Placer, ellipsoid},
    tileset::{
        self, TileId, Tileset,
        content::apply,
        survey::{self, Frame, NOISE_SHARE, Outcome, Survey},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AssignSource")]
pub struct Source {
    /// Paths from the source root.
    pub meshes: Vec<String>,
    pub placement: PlacementOptions,
}

impl Source {
    /// `None` for no inputs.
    pub(super) fn new(inputs: &[PathBuf], placement: &PlacementOptions, root: &SourceRoot) -> Result<Option<Self>> {
        if inputs.is_empty() {
            ensure!(*placement == PlacementOptions::default(), "placement options describe a source; pass --source");
            return Ok(None);
        }
        let inputs: Vec<String> = inputs.iter().map(|input| root.name(input)).collect::<Result<_>>()?;
        Ok(Some(Self { meshes: sources::expand(&inputs, root)?, placement: options::recorded(placement, root)? }))
    }

    /// All the triangles, in `frame`.
    pub(super) fn load(
        &self,
        tileset: &Tileset,
        frame: &Frame,
        root: &SourceRoot,
        manifest: &mut Manifest,
        warnings: &mut Vec<Warning>,
    ) -> Result<Mesh> {
        let placer = Placer::new(&options::located(&self.placement, root))?;
        let reading = ReadOptions { geometry_only: true, ..ReadOptions::default() };
        let (top, mut whole) = (tileset.root(), Mesh::default());
        let is_placed_on_earth = ellipsoid::is_near_surface(apply(&top.transform, [0.0; 3]));
        for path in self.meshes.iter().map(|mesh| root.locate(mesh)) {
            let read = if sources::is_tileset(&path) { tileset::source::read } else { source::read };
            let loaded = Collector::gather(|sink| read(&path, &reading, sink))?;
            let mut mesh = Mesh::new(loaded.model.mesh.positions, loaded.model.mesh.triangles);
            let placement = placer.place(&path, &loaded.declared, &Aabb::around(mesh.positions.iter().copied()))?;
            placement.apply(&mut mesh, &LocalFrame::at([0.0; 3], false))?;
            // A source with no place of its own was put on Earth by the root's transform.
            let is_in_roots_frame = is_placed_on_earth && !placement.is_on_earth();
            let in_world = |point| if is_in_roots_frame { apply(&top.transform, point) } else { point };
            whole.append(&mesh.map_positions(|point| frame.to_local(in_world(point))));
            for file in loaded.files.iter().chain(placement.files()).chain(Some(&path).filter(|path| path.is_file())) {
                manifest.sources.push(root.record(file)?);
            }
            if !manifest.placements.contains(placement.summary()) {
                manifest.placements.push(placement.summary().clone());
            }
            warnings.extend(loaded.warnings.into_iter().chain(placement.warnings().iter().cloned()));
        }
        ensure!(!whole.triangles.is_empty(), "the source has no triangles");
        warnings.sort();
        warnings.dedup();
        Ok(whole)
    }
}

/// Raises each tile's deviation to that from `source`, and gives leaves theirs.
pub(super) fn measure(
    tileset: &Tileset,
    survey: &Survey,
    source: &Mesh,
    options: ErrorOptions,
    measured: &mut [Measured],
) -> Result<()> {
    let pair = Pair::new(tileset, survey, source)?;
    let is_due =
        |id: TileId| tileset.tiles[id].has_content() && !matches!(survey.tiles[id].outcome, Outcome::NotMeasured(_));
    let outcomes = measured.par_iter_mut().enumerate().filter(|(id, _)| is_due(*id)).map(|(id, tile)| {
        let metric = tile.deviation.map_or(options.metric, |(_, metric)| metric);
        let found = pair.deviation(id, options).with_context(|| format!("cannot measure {}", tileset.path(id)))?;
        if let Some((found, noise)) = found {
            // A leaf that matches its source to within rounding holds it in full.
            let upper = Some(found.upper(metric)).filter(|&upper| upper > noise).unwrap_or(0.0);
            tile.terms.deviation = tile.terms.deviation.max(upper);
            tile.deviation = Some((found, metric));
        }
        Ok(())
    });
    outcomes.collect::<Vec<Result<()>>>().into_iter().collect()
}

/// The source and the tileset's full detail, each knowing where it lies in the other.
struct Pair<'a> {
    tileset: &'a Tileset,
    frame: &'a Frame,
    source: &'a Mesh,
    source_bvh: Bvh,
    detail: Mesh,
    detail_bvh: Bvh,
    /// The tile of each triangle of `detail`.
    owners: Vec<TileId>,
    /// For each tile, the source triangles that belong to it.
    pieces: Vec<Vec<u32>>,
}

fn nearest(bvh: &Bvh, points: impl Iterator<Item = Point>) -> impl Iterator<Item = (u32, f64)> {
    points.scan(None, |hint, point| {
        let hit = bvh.nearest(point, Search { hint: *hint, ..Search::default() })?;
        *hint = Some(hit.slot);
        Some((hit.triangle, hit.distance_squared.sqrt()))
    })
}

/// The triangles of `bvh` that may be nearest to some point of `mesh`.
fn near(bvh: &Bvh, mesh: &Mesh) -> Vec<u32> {
    let bounds = Aabb::around(mesh.positions.iter().copied());
    // Between its vertices a surface can stray further than at them.
    let reach =
        nearest(bvh, mesh.positions.iter().copied()).map(|hit| hit.1).fold(0.0, f64::max) + bounds.diagonal() / 16.0;
    let mut found = Vec::new();
    let region = Aabb { min: bounds.min.map(|c| c - reach), max: bounds.max.map(|c| c + reach) };
    bvh.slots_in(&region, |slot| found.push(bvh.original(slot)));
    found
}

impl<'a> Pair<'a> {
    fn new(tileset: &'a Tileset, survey: &'a Survey, source: &'a Mesh) -> Result<Self> {
        let (mut detail, mut owners) = (Mesh::default(), Vec::new());
        let decode = |id| Ok((id, survey::geometry(tileset, id, &survey.frame)?));
        for (id, mesh) in tileset.full_detail().into_par_iter().map(decode).collect::<Result<Vec<_>>>()? {
            detail.append(&mesh);
            owners.resize(detail.triangles.len(), id);
        }
        ensure!(!owners.is_empty(), "the tileset has no triangles to hold against the source");
        let (source_bvh, detail_bvh) = rayon::join(|| Bvh::new(source), || Bvh::new(&detail));
        let (own, other) = (source_bvh.bounds(), detail_bvh.bounds());
        let apart = triangle::length(triangle::sub(own.centre(), other.centre()));
        ensure!(
            apart.max((own.diagonal() - other.diagonal()).abs()) < own.diagonal().max(other.diagonal()) / 2.0,
            "the source does not lie where the tileset does: it is {:.3} m across and the tileset {:.3} m, and their \
             centres are {apart:.3} m apart; describe it with --up, --units, --crs, --offset or --anchor",
            own.diagonal(),
            other.diagonal()
        );
        let all: Vec<u32> = (0..source.triangles.len() as u32).collect();
        let centre = |&index: &u32| triangle::point_at(source.corners(index as usize), [1.0 / 3.0; 3]);
        let hits: Vec<_> =
            all.par_chunks(4096).flat_map_iter(|chunk| nearest(&detail_bvh, chunk.iter().map(centre))).collect();
        let mut pieces = vec![Vec::new(); tileset.tiles.len()];
        all.iter().zip(hits).for_each(|(&index, (hit, _))| pieces[owners[hit as usize]].push(index));
        Ok(Self { tileset, frame: &survey.frame, source, source_bvh, detail, detail_bvh, owners, pieces })
    }

    /// Also returns the distance that rounding could explain. `None` for a tile that draws no triangles.
    fn deviation(&self, id: TileId, options: ErrorOptions) -> Result<Option<(Deviation, f64)>> {
        let mut drawn = survey::geometry(self.tileset, id, self.frame)?;
        if drawn.triangles.is_empty() {
            return Ok(None);
        }
        let noise = self.source_bvh.bounds().diagonal() * NOISE_SHARE;
        let settings = Settings::tile(options.method, Metric::OneSided, noise);
        let around = Arc::new(Surface::new(&self.source.select(&near(&self.source_bvh, &drawn))));
        let to_source = deviation::between(&Surface::new(&drawn), &around, &settings)?.to_source;

        // Tiles that were read are numbered depth first, so those beneath one follow it without a gap.
        let beneath = id..id + self.tileset.subtree(id).count();
        let piece = self.source.select(&self.pieces[beneath.clone()].concat());
        if piece.triangles.is_empty() {
            return Ok(Some((Deviation { to_source, ..Deviation::default() }, noise)));
        }
        let mut neighbours = near(&self.detail_bvh, &piece);
        neighbours.retain(|&index| !beneath.contains(&self.owners[index as usize]));
        drawn.append(&self.detail.select(&neighbours));
        let settings = Settings { tight: Tight::Both, ..settings };
        let missing = deviation::between(&Surface::new(&drawn), &Arc::new(Surface::new(&piece)), &settings)?;
        Ok(Some((Deviation { to_source, ..missing }, noise)))
    }
}
