//! Makes one tile: a leaf from source triangles, or a parent from its children.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    options::Options,
    paint::{self, Painted, Painter},
    scratch::{Blob, Job},
    surfaces::Surfaces,
};
use crate::{
    deviation::{self, Deviation, Metric, Settings},
    formats::content,
    geometry::{Aabb, LatticePoint, Model, normals, weld},
    lod::{
        seams::Seam,
        simplify::{Simplified, Target},
    },
};

/// A parent has about this many children, and this many times fewer triangles than they have.
const FAN_OUT: usize = 4;
/// Distances are not told apart below this many lattice steps, which is as far as snapping moves a coordinate.
pub const FLOOR_STEPS: f64 = 0.5;

/// A finished tile. Lengths are in lattice steps.
#[derive(Serialize, Deserialize)]
pub struct Built {
    pub content: Blob,
    /// What a client decodes from `content`, as [`Surfaces`] stores it.
    pub geometry: Blob,
    pub triangles: u64,
    pub decoded_bytes: u64,
    pub bounds: Aabb,
    /// Of the source triangles that it stands in for.
    pub source_bounds: Aabb,
    pub source_area: f64,
    /// 0 for a leaf.
    pub height: u32,
    pub deviation: Option<Deviation>,
    /// The `Margins` that came with `deviation`.
    pub margins: Option<Blob>,
    pub texel_size: f64,
    pub colour_detail: f64,
    /// It looks exactly like its source, so that its children need not be published.
    pub loses_nothing: bool,
    pub children: Vec<Built>,
}

/// A tile that has no parent yet, with what its parent will be made from.
#[derive(Serialize, Deserialize)]
pub struct Orphan {
    pub tile: Built,
    working: Model<LatticePoint>,
    /// Absent for a tile with no texture.
    painted: Option<Painted>,
    seam: Seam,
    /// Its look follows from its shape: it has no textures, colours or normals from the source.
    is_bare: bool,
}

/// The orphans that cover one region. There are always too few to need a parent.
pub type Frontier = Vec<Orphan>;

pub fn needs_parent(orphans: &[Orphan]) -> bool {
    orphans.len() >= FAN_OUT
}

/// Completes the normals of a model that is lit. `height` is its tile's.
pub fn add_normals(model: &mut Model<LatticePoint>, height: u32) {
    // Buildings have shallow creases that are real. Simplifying a smooth surface makes sharp ones that are not.
    let crease_degrees: f32 = match (model.features.is_empty(), height) {
        (false, _) => 15.0,
        (true, 0) => 40.0,
        (true, _) => 55.0,
    };
    if model.materials.iter().any(|material| !material.unlit) {
        normals::complete(&mut model.mesh, crease_degrees.to_radians());
    }
}

pub struct Tiler<'a> {
    pub options: &'a Options,
    /// The lattice's, in metres.
    pub step: f64,
    pub painter: Painter<'a>,
    pub surfaces: Surfaces,
}

impl Tiler<'_> {
    pub fn leaf(&self, job: &Job, model: Model<LatticePoint>, seam: Seam, has_source_normals: bool) -> Result<Orphan> {
        let is_bare = !has_source_normals && !model.is_textured() && model.mesh.colours.is_empty();
        let mut working = paint::for_simplifying(&model);
        working.mesh.normals = Vec::new();
        let (tile, painted) = self.finish(job, self.painter.leaf(model)?, Vec::new())?;
        Ok(Orphan { tile: Built { loses_nothing: true, ..tile }, working, painted, seam, is_bare })
    }

    pub fn parent(&self, job: &Job, children: Frontier) -> Result<Orphan> {
        let mut merged = Model::merge(children.iter().map(|child| &child.working));
        merged.mesh = weld(merged.mesh);
        let seam = Seam::join(children.iter().map(|child| &child.seam));
        let painted_children: Vec<&Painted> = children.iter().filter_map(|child| child.painted.as_ref()).collect();
        let target = self.target(&children, &painted_children);
        let Simplified { working, drawn, colour_detail } = paint::reduce(&merged, &seam, &target, &painted_children);

        let is_thinned = drawn.is_some();
        let working = merged.with_mesh(working);
        let mut drawn = drawn.map_or_else(|| working.clone(), |drawn| merged.with_mesh(drawn));
        content::make_exact(&mut drawn.mesh);
        add_normals(&mut drawn, target.height);
        let keeps_tables = drawn.features.len() == merged.features.len() && merged.materials.len() == 1;
        drop(merged);
        let painted = self.painter.parent(drawn, &painted_children)?;

        let is_bare = children.iter().all(|child| child.is_bare);
        let could_be_exact = is_bare && !is_thinned && keeps_tables && working.features.len() <= 1;
        let (mut tile, painted) = self.finish(job, painted, children.into_iter().map(|child| child.tile).collect())?;
        tile.colour_detail = colour_detail;
        tile.loses_nothing &= could_be_exact;
        Ok(Orphan { tile, working, painted, seam, is_bare })
    }

    fn target(&self, children: &[Orphan], painted: &[&Painted]) -> Target {
        let tiles = || children.iter().map(|child| &child.tile);
        let have = tiles().map(|tile| tile.triangles as usize).sum::<usize>();
        let max_triangles = self.options.max_triangles as usize;
        let wanted = paint::parent_triangles(painted).unwrap_or(have.div_ceil(FAN_OUT));
        Target {
            triangles: wanted.min(have).min(max_triangles),
            max_triangles,
            effort: self.options.effort,
            height: 1 + tiles().map(|tile| tile.height).max().unwrap_or(0),
            child_error: tiles().filter_map(|tile| Some(tile.deviation?.upper(Metric::TwoSided))).fold(0.0, f64::max),
        }
    }

    /// Writes the content and, side by side with that, measures it against the source beneath `children`.
    pub(super) fn finish(
        &self,
        job: &Job,
        mut painted: Painted,
        children: Vec<Built>,
    ) -> Result<(Built, Option<Painted>)> {
        let (model, errors) = (&painted.model, self.options.errors);
        let write = || -> Result<_> {
            let content = content::write(model, &painted.images, self.step, self.options.content)?;
            Ok((job.put(&content.bytes)?, content.decoded_bytes))
        };
        let measure = || -> Result<_> {
            let (geometry, surface) = self.surfaces.add(job, &model.mesh)?;
            let settings = Settings::tile(errors.method, errors.metric, FLOOR_STEPS);
            let roots: Vec<usize> = (0..children.len()).collect();
            let beneath = self.surfaces.beneath(job, &children, errors.method);
            let against = || deviation::measure_tile(&surface, &beneath, &roots, &settings);
            let (deviation, margins) = (!children.is_empty()).then(against).transpose()?.unzip();
            let margins = margins.map(|margins| job.put_value(&margins)).transpose()?;
            Ok((geometry, surface.bounds(), surface.area(), deviation, margins))
        };
        let (measured, written) = rayon::join(measure, write);
        let ((geometry, bounds, area, deviation, margins), (content, decoded_bytes)) = (measured?, written?);

        let source_bounds = children.iter().map(|child| child.source_bounds).reduce(Aabb::union).unwrap_or(bounds);
        let source_area = children.iter().map(|child| child.source_area).reduce(|a, b| a + b).unwrap_or(area);
        let is_proven_exact = errors.method == deviation::Method::Certified
            && deviation.is_some_and(|found| found.upper(Metric::TwoSided) <= FLOOR_STEPS);
        let tile = Built {
            content,
            geometry,
            triangles: model.mesh.triangles.len() as u64,
            decoded_bytes,
            bounds,
            source_bounds,
            source_area,
            height: children.iter().map(|child| child.height + 1).max().unwrap_or(0),
            deviation,
            margins,
            texel_size: painted.texel_size,
            colour_detail: 0.0,
            loses_nothing: is_proven_exact && (area - source_area).abs() <= 1e-6 * source_area,
            children,
        };
        painted.images = Vec::new();
        Ok((tile, Some(painted).filter(|painted| painted.model.is_textured())))
    }
}
