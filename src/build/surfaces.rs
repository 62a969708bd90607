//! Shows the tiles beneath a parent to the distance engine, holding only the most recent in memory.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    scratch::{Blob, Job},
    tile::Built,
};
use crate::{
    deviation::{Margins, Method, Node, PackedSurface, SourceTree, Surface},
    geometry::{LatticePoint, Mesh},
    tileset::survey::SurfaceCache,
};

/// An upper tile touches many descendants in a few spots each, so they are stored ready to search.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(with = "crate::geometry::raw")]
    positions: Vec<LatticePoint>,
    surface: PackedSurface,
}

pub struct Surfaces(SurfaceCache<Blob>);

impl Surfaces {
    pub fn new(budget_bytes: u64) -> Self {
        Self(SurfaceCache::new(budget_bytes))
    }

    /// Stores a tile's geometry for its ancestors.
    pub fn add(&self, job: &Job, mesh: &Mesh<LatticePoint>) -> Result<(Blob, Arc<Surface>)> {
        let surface = Surface::new(mesh);
        let blob = job.put_value(&Stored { positions: mesh.positions.clone(), surface: surface.pack() })?;
        Ok((blob, self.0.hold(blob, surface)))
    }

    pub fn get(&self, job: &Job, blob: Blob) -> Result<Arc<Surface>> {
        self.0.get_or_make(blob, || {
            job.read_value(blob).map(|Stored { positions, surface }| Surface::unpack(&positions, surface))
        })
    }

    /// The trees under `children`, whose own ids are 0, 1, 2 and so on.
    pub fn beneath<'a>(&'a self, job: &'a Job, children: &'a [Built], method: Method) -> impl SourceTree {
        let mut tiles: Vec<(&Built, usize)> = children.iter().map(|child| (child, 0)).collect();
        for id in 0.. {
            let first_child = tiles.len();
            let Some((tile, first)) = tiles.get_mut(id) else { break };
            *first = first_child;
            let tile = *tile;
            tiles.extend(tile.children.iter().map(|child| (child, 0)));
        }
        Beneath { surfaces: self, job, tiles, method }
    }
}

struct Beneath<'a> {
    surfaces: &'a Surfaces,
    job: &'a Job<'a>,
    /// Each with the id of its first child.
    tiles: Vec<(&'a Built, usize)>,
    method: Method,
}

impl SourceTree for Beneath<'_> {
    fn node(&self, id: usize) -> Node {
        let (tile, first_child) = self.tiles[id];
        Node {
            bounds: tile.source_bounds,
            area: tile.source_area,
            children: (first_child..first_child + tile.children.len()).collect(),
            certificate: tile.deviation.filter(|_| self.method == Method::Certified).map(|found| found.certificate()),
        }
    }

    fn surface(&self, id: usize) -> Result<Arc<Surface>> {
        self.surfaces.get(self.job, self.tiles[id].0.geometry)
    }

    fn margins(&self, id: usize) -> Result<Option<Margins>> {
        self.tiles[id].0.margins.map(|blob| self.job.read_value(blob)).transpose()
    }
}
