//! A subtree job: welds some bins, divides them into leaves, and builds the levels above those.

use anyhow::Result;

use super::{
    bins::Piece,
    scratch::Job,
    survey,
    tile::{Frontier, Tiler, add_normals, needs_parent},
};
use crate::{
    formats::content::EXACT_SPAN,
    geometry::{Aabb, LatticePoint, Model, VertexIndex, adjacency, connected},
    lod::{
        partition::{self, Item, Load},
        seams::Seam,
    },
};

pub fn build(job: &Job, tiler: &Tiler, own: &[Piece], halo: &[Piece]) -> Result<Frontier> {
    let pieces: Vec<Model<LatticePoint>> = own.iter().map(|piece| job.read_value(piece.blob)).collect::<Result<_>>()?;
    let mut model = Model::merge(&pieces);
    drop(pieces);
    let index = VertexIndex::join_vertices(&mut model.mesh);
    let triangles = place(&model, tiler.options.tile_budget());

    let has_source_normals = !model.mesh.normals.is_empty();
    add_halo(job, &mut model, index, halo)?;
    add_normals(&mut model, 0);
    let uses = adjacency::uses(&model.mesh.triangles, model.mesh.positions.len());
    Subtree { job, tiler, model, uses, has_source_normals }.divide(triangles)
}

/// Small features, or failing those small connected parts, are placed whole.
fn place(model: &Model<LatticePoint>, budget: Load) -> Vec<Placed> {
    let mesh = &model.mesh;
    let groups = if mesh.features.is_empty() {
        let leaders = connected::leaders(mesh.positions.len(), &mesh.triangles);
        mesh.triangles.iter().map(|corners| leaders[corners[0] as usize]).collect()
    } else {
        mesh.features.clone()
    };
    // A wider group would loosen the box of the leaf that it falls in.
    let widest = (Aabb::around(mesh.positions.iter().copied()).longest_side() / 8.0).min(f64::from(EXACT_SPAN / 8));
    let anchors = partition::anchors(mesh, &groups, budget.triangles as usize / 8, widest);
    let is_textured = model.is_textured();
    let texels = |triangle: u32| if is_textured { survey::texels(model, triangle as usize) } else { 0 };
    (0..).zip(anchors).map(|(triangle, anchor)| Placed { anchor, triangle, texels: texels(triangle) }).collect()
}

/// Appends the outside triangles that touch the model, so that seams are known and normals agree across them.
fn add_halo(
    job: &Job,
    model: &mut Model<LatticePoint>,
    index: VertexIndex<LatticePoint>,
    halo: &[Piece],
) -> Result<()> {
    let bounds = Aabb::around(model.mesh.positions.iter().copied());
    for piece in halo {
        let Model::<LatticePoint> { mesh, .. } = job.read_value(piece.blob)?;
        let find = |&position| if bounds.contains(position) { index.find(position) } else { None };
        let shared: Vec<Option<u32>> = mesh.positions.iter().map(find).collect();
        for triangle in mesh.triangles.iter().filter(|corners| corners.iter().any(|&v| shared[v as usize].is_some())) {
            model.mesh.triangles.push(triangle.map(|vertex| {
                shared[vertex as usize].unwrap_or_else(|| {
                    model.mesh.positions.push(mesh.positions[vertex as usize]);
                    model.mesh.positions.len() as u32 - 1
                })
            }));
        }
    }
    // No leaf selects these triangles, so their other attributes are never read.
    Ok(())
}

#[derive(Clone, Copy)]
struct Placed {
    anchor: LatticePoint,
    triangle: u32,
    texels: u32,
}

impl Item for Placed {
    fn position(&self) -> LatticePoint {
        self.anchor
    }

    fn load(&self) -> Load {
        Load { triangles: 1, texels: self.texels.into() }
    }
}

struct Subtree<'a> {
    job: &'a Job<'a>,
    tiler: &'a Tiler<'a>,
    /// The job's own triangles, then its halo.
    model: Model<LatticePoint>,
    uses: Vec<u32>,
    has_source_normals: bool,
}

impl Subtree<'_> {
    fn divide(&self, triangles: Vec<Placed>) -> Result<Frontier> {
        let budget = self.tiler.options.tile_budget();
        // Half the span is left for the triangles' own size.
        let sides = if partition::extent(&triangles).longest_side() > f64::from(EXACT_SPAN / 2) {
            partition::split(&triangles, None)
        } else if partition::load(&triangles).share_of(budget) > 1.0 {
            partition::split(&triangles, Some(budget)).or_else(|| partition::halve(&triangles))
        } else {
            None
        };
        let Some([low, high]) = sides else {
            let chosen: Vec<u32> = triangles.into_iter().map(|placed| placed.triangle).collect();
            let seam = Seam::of_leaf(&self.model.mesh, &self.uses, &chosen);
            let model = self.model.with_mesh(self.model.mesh.select(&chosen));
            return Ok(vec![self.tiler.leaf(self.job, model, seam, self.has_source_normals)?]);
        };
        drop(triangles);
        let (low, high) = rayon::join(|| self.divide(low), || self.divide(high));
        let mut frontier = low?;
        frontier.extend(high?);
        Ok(if needs_parent(&frontier) { vec![self.tiler.parent(self.job, frontier)?] } else { frontier })
    }
}
