//! Writes and measures the user's tiles, from the leaves up. Lengths are in lattice steps.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::tree::Node;
use crate::{
    Warning,
    build::{
        ingest::Ingest,
        lanes,
        read::Source,
        scratch::{Blob, Job},
        surfaces::Surfaces,
        tile::{Built, FLOOR_STEPS, Tiler, add_normals},
    },
    deviation::{self, Deviation, Metric, Settings, SourceTree, Surface},
    formats::content,
    geometry::{Aabb, LatticePoint, Mesh, Model, weld},
    georef::Placement,
    texture,
    tileset::errors::{Terms, texel_detail},
};

/// A texture counts as sharper than another when its texels are under this share of the other's.
const SHARPER: f64 = 0.9;
const UNPOISONED: &str = "no holder of the lock panics";

#[derive(Serialize, Deserialize)]
pub struct Made {
    pub content: Blob,
    /// Holds the content, and the user's box.
    pub bounds: Aabb,
    pub triangles: u64,
    pub decoded_bytes: u64,
    pub texel_size: f64,
    /// The least at or beneath this tile; infinite where there is no texture.
    finest_texel_size: f64,
    from_leaves: Option<Deviation>,
    /// Where this tile, or one beneath it, names a source.
    from_sources: Option<Deviation>,
    leaks: bool,
}

impl Made {
    /// From the best detail that is known.
    pub fn deviation(&self) -> Option<Deviation> {
        self.from_sources.or(self.from_leaves)
    }

    /// The deviation also covers the leaves, which are all that a later check can measure against.
    pub fn terms<'a>(&self, mut children: impl Iterator<Item = &'a Self>, metric: Metric) -> Terms {
        let uppers = [self.from_leaves, self.from_sources].into_iter().flatten().map(|found| found.upper(metric));
        let has_sharper = children.any(|child| child.finest_texel_size < SHARPER * self.texel_size);
        Terms {
            deviation: uppers.fold(0.0, f64::max),
            detail: if has_sharper { texel_detail(self.texel_size) } else { 0.0 },
        }
    }
}

/// A tile whose parent is still to be made.
struct Finished {
    built: Built,
    /// The full detail that it stands in for.
    pieces: Vec<Piece>,
    has_sources: bool,
    finest_texel_size: f64,
}

type Piece = (Blob, deviation::Node);

pub struct Maker<'a> {
    ingest: &'a Ingest,
    tiler: &'a Tiler<'a>,
    files: FxHashMap<&'a str, (&'a Source, &'a Placement)>,
    /// How many of each file's triangles survived snapping.
    kept: Mutex<FxHashMap<&'a str, u64>>,
}

impl<'a> Maker<'a> {
    pub fn new(ingest: &'a Ingest, tiler: &'a Tiler<'a>) -> Self {
        let files = ingest.placed().map(|placed| (placed.0.name.as_str(), placed)).collect();
        Self { ingest, tiler, files, kept: Mutex::default() }
    }

    /// As read.
    pub fn triangles(&self, node: &Node) -> u64 {
        node.meshes.iter().map(|name| self.files[name.as_str()].0.survey.load.triangles).sum()
    }

    pub fn kept_triangles(self) -> u64 {
        self.kept.into_inner().expect(UNPOISONED).into_values().sum()
    }

    /// One result for each node, in their order.
    pub fn make_all(&self, job: &Job, nodes: &[Node], progress: &ProgressBar) -> Result<Vec<Made>> {
        let mut levels: Vec<Vec<usize>> = vec![vec![0]];
        while let Some(level) = levels.last().filter(|level| !level.is_empty()) {
            levels.push(level.iter().flat_map(|&index| &nodes[index].children).copied().collect());
        }
        let waiting: Mutex<FxHashMap<usize, Finished>> = Mutex::default();
        let make = |&index: &usize| {
            let take = |child| waiting.lock().expect(UNPOISONED).remove(child).expect("children are made first");
            let node = &nodes[index];
            let made = self.make(job, node, node.children.iter().map(take).collect());
            let (made, finished) = made.with_context(|| format!("cannot make a tile of {}", node.label()))?;
            waiting.lock().expect(UNPOISONED).insert(index, finished);
            progress.inc(1);
            Ok((index, made))
        };
        let mut made = Vec::new();
        for level in levels.iter().rev() {
            made.extend(lanes::map(level, make)?);
        }
        made.sort_by_key(|(index, _)| *index);
        Ok(made.into_iter().map(|(_, made)| made).collect())
    }

    fn make(&self, job: &Job, node: &Node, children: Vec<Finished>) -> Result<(Made, Finished)> {
        let mut model = self.load(job, &node.meshes)?;
        content::make_exact(&mut model.mesh);
        add_normals(&mut model, u32::from(!children.is_empty()));

        let has_sources = !node.sources.is_empty() || children.iter().any(|child| child.has_sources);
        let finest_beneath = children.iter().map(|child| child.finest_texel_size).fold(f64::INFINITY, f64::min);
        let (children, pieces): (Vec<Built>, Vec<_>) = children.into_iter().map(|c| (c.built, c.pieces)).unzip();
        let (built, _) = self.tiler.finish(job, self.tiler.painter.leaf(model)?, children)?;
        let surfaces = &self.tiler.surfaces;
        let pieces = if !node.sources.is_empty() {
            let (blob, surface) = surfaces.add(job, &self.load(job, &node.sources)?.mesh)?;
            vec![(blob, deviation::Node::leaf(&surface))]
        } else if node.children.is_empty() {
            vec![(built.geometry, deviation::Node::leaf(&*surfaces.get(job, built.geometry)?))]
        } else {
            pieces.concat()
        };
        let from_sources = has_sources.then(|| self.measure(job, built.geometry, &pieces)).transpose()?;

        let given = self.given_box(node)?;
        let roomy = |given: Aabb| Aabb { min: given.min.map(|at| at - 1.0), max: given.max.map(|at| at + 1.0) };
        let Built { content, bounds, triangles, decoded_bytes, texel_size, deviation: from_leaves, .. } = built;
        let finest_texel_size = if texel_size > 0.0 { finest_beneath.min(texel_size) } else { finest_beneath };
        let made = Made {
            content,
            bounds: given.map_or(bounds, |given| given.union(bounds)),
            triangles,
            decoded_bytes,
            texel_size,
            finest_texel_size,
            from_leaves,
            from_sources,
            leaks: given.is_some_and(|given| !roomy(given).encloses(&bounds.union(built.source_bounds))),
        };
        Ok((made, Finished { built, pieces, has_sources, finest_texel_size }))
    }

    /// Some files as one welded model on the lattice.
    fn load(&self, job: &Job, names: &[String]) -> Result<Model<LatticePoint>> {
        let mut parts = Vec::new();
        for name in names {
            let (source, placement) = self.files[name.as_str()];
            let first = parts.len();
            for &batch in &source.batches {
                let model = texture::cut_oversized(job.read_value(batch)?, &self.tiler.options.texture);
                let snapped = self.ingest.frame.snap(model, placement)?;
                parts.push(Model { mesh: weld(snapped.mesh), ..snapped });
            }
            let kept = parts[first..].iter().map(|part| part.mesh.triangles.len() as u64).sum();
            self.kept.lock().expect(UNPOISONED).insert(&source.name, kept);
        }
        let mut model = Model::merge(&parts);
        drop(parts);
        ensure!(!model.mesh.triangles.is_empty(), "{} has no triangles with any area", names.join(", "));
        let welded = weld(std::mem::take(&mut model.mesh));
        Ok(model.with_mesh(welded))
    }

    fn measure(&self, job: &Job, drawn: Blob, pieces: &[Piece]) -> Result<Deviation> {
        let (surfaces, errors) = (&self.tiler.surfaces, self.tiler.options.errors);
        let settings = Settings::tile(errors.method, errors.metric, FLOOR_STEPS);
        let roots = Vec::from_iter(0..pieces.len());
        deviation::measure(&*surfaces.get(job, drawn)?, &Pieces { surfaces, job, pieces }, &roots, &settings)
    }

    fn given_box(&self, node: &Node) -> Result<Option<Aabb>> {
        let corners = Model::from(Mesh::new(node.corners.clone(), Vec::new()));
        let snapped = self.ingest.frame.snap(corners, self.files[node.meshes[0].as_str()].1).context("its box")?;
        let bounds = Aabb::around(snapped.mesh.positions.iter().map(|corner| corner.map(f64::from)));
        Ok(Some(bounds).filter(|bounds| !bounds.is_empty()))
    }
}

struct Pieces<'a> {
    surfaces: &'a Surfaces,
    job: &'a Job<'a>,
    pieces: &'a [Piece],
}

impl SourceTree for Pieces<'_> {
    fn node(&self, id: usize) -> deviation::Node {
        self.pieces[id].1.clone()
    }

    fn surface(&self, id: usize) -> Result<Arc<Surface>> {
        self.surfaces.get(self.job, self.pieces[id].0)
    }
}

pub fn leaking_boxes(nodes: &[Node], made: &[Made]) -> Option<Warning> {
    let mut leaking = nodes.iter().zip(made).filter(|(_, tile)| tile.leaks);
    let first = leaking.next()?.0.label();
    let count = 1 + leaking.count();
    Some(Warning::new("box-enlarged", format!("boxes enlarged to hold their tiles' content: {count}, first {first}")))
}
