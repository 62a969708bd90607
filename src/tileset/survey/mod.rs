//! Decodes a whole tileset once, and measures each tile against the full detail beneath it.
//!
//! The walk is bottom-up, so that children's certificates spare their ancestors most of the leaves.
//! Only the most recently used surfaces stay in memory; the others are decoded again when needed.
//! Lengths are in metres. No result depends on the threads or on the memory.

mod beneath;
mod cache;
mod fit;
mod look;

use std::sync::{Mutex, MutexGuard, OnceLock};

use anyhow::Result;
use indicatif::ProgressBar;
use rayon::prelude::*;

use self::{beneath::Source, look::Look};
pub use self::{
    cache::SurfaceCache,
    fit::{Fit, Frame},
    look::Detail,
};
use super::{Content, ROOT, Refine, Tile, TileId, Tileset, content::Decoded, errors};
use crate::{
    Memory,
    deviation::{self, Deviation, Margins, Method, Metric, Node, Settings, Surface, Tight},
    formats::ReadOptions,
    geometry::{Aabb, Mesh},
};

/// Distances below this share of a tile's size are rounding in single-precision content.
pub const NOISE_SHARE: f64 = 2e-7;

/// A tile is measured with the margins of this many levels beneath it. Keeping all would take memory without bound.
const LEVELS_WITH_MARGINS: u32 = 3;

/// A tile that is ready to be measured.
pub struct Subject<'a> {
    pub id: TileId,
    /// What an ADD tile or an empty one lacks is its whole error, so those are always two-sided.
    pub metric: Metric,
    /// The usual settings for it.
    pub settings: Settings,
    pub detail: Detail,
    pub measure: &'a dyn Fn(&Settings) -> Result<Deviation>,
}

pub struct Plan<'a> {
    pub metric: Metric,
    pub method: Method,
    pub memory: Memory,
    /// Tiles known to be unreadable, in order.
    pub skipped: &'a [TileId],
    /// Takes tiles' detail from their `extras`, and opens no texture.
    pub trusts_recorded_detail: bool,
    /// Advanced by one for each tile.
    pub progress: &'a ProgressBar,
    /// Measures a tile as often, and as tightly, as the caller needs. Returns the last result.
    pub measure: &'a (dyn Fn(&Subject) -> Result<Deviation> + Sync),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// There is no content beneath it.
    Leaf,
    /// No client stops at it.
    PassThrough,
    Measured {
        deviation: Box<Deviation>,
        metric: Metric,
    },
    /// With the reason.
    NotMeasured(String),
}

pub struct Examined {
    pub outcome: Outcome,
    /// Each content that could not be decoded, by its index.
    pub failures: Vec<(usize, anyhow::Error)>,
    /// What it draws that was not decoded.
    pub left_out: Option<&'static str>,
    /// 0 without a texture.
    pub texel_size: f64,
    pub detail: Detail,
    /// Of its own triangles.
    own: Node,
    beneath: Beneath,
}

/// What holds for the full detail at and under a tile.
#[derive(Clone, Copy)]
struct Beneath {
    bounds: Aabb,
    area: f64,
    look: Look,
    /// A tile whose full detail is not all known as triangles, and why.
    gap: Option<(TileId, &'static str)>,
    /// Every vertex and point was seen, at every level.
    is_seen_whole: bool,
}

pub struct Survey {
    pub tiles: Vec<Examined>,
    /// How each tile's volume fits the content at and beneath it.
    pub fits: Vec<Fit>,
    /// The frame of the points in the results.
    pub frame: Frame,
}

impl Examined {
    /// Whether its [`Fit`] took in everything that it should hold.
    pub fn is_seen_whole(&self) -> bool {
        self.beneath.is_seen_whole
    }
}

pub fn run(tileset: &Tileset, plan: &Plan) -> Result<Survey> {
    let frame = Frame::of(tileset);
    let mut lost = vec![false; tileset.tiles.len()];
    tileset.faults.iter().for_each(|(id, fault)| lost[*id] |= fault.kind.loses_tiles());
    plan.skipped.iter().for_each(|&id| lost[id] = true);
    let walk = Walk {
        tileset,
        plan,
        gauges: fit::Gauges::new(tileset, &frame),
        frame: &frame,
        lost,
        has_content_beneath: tileset.content_beneath(),
        passes: errors::pass_through_tiles(tileset),
        // A thread seldom looks back further than this, so more would only be idle.
        surfaces: SurfaceCache::new((plan.memory.bytes() / 4).min((128 << 20) * rayon::current_num_threads() as u64)),
        margins: tileset.tiles.iter().map(|_| Mutex::default()).collect(),
        examined: tileset.tiles.iter().map(|_| OnceLock::new()).collect(),
    };
    plan.memory.install(|| {
        walk.visit(ROOT);
        Ok(())
    })?;
    let Walk { examined, gauges, .. } = walk;
    let tiles = examined.into_iter().map(|tile| tile.into_inner().expect("the walk reaches every tile")).collect();
    Ok(Survey { tiles, fits: gauges.finish(), frame })
}

fn decode(tileset: &Tileset, tile: &Tile, content: &Content, frame: &Frame, geometry_only: bool) -> Result<Decoded> {
    let options = &ReadOptions { geometry_only, ..ReadOptions::default() };
    tileset.decode(tile, content, &frame.placement(tileset, tile), options, &look::ImageSizes)
}

/// A tile's triangles in `frame`, without their attributes.
pub fn geometry(tileset: &Tileset, id: TileId, frame: &Frame) -> Result<Mesh> {
    let (tile, mut whole) = (&tileset.tiles[id], Mesh::default());
    for content in &tile.contents {
        let decoded = decode(tileset, tile, content, frame, true)?;
        decoded.models.into_iter().for_each(|model| join(&mut whole, model.mesh));
    }
    Ok(whole)
}

fn join(whole: &mut Mesh, Mesh { positions, triangles, .. }: Mesh) {
    let part = Mesh::new(positions, triangles);
    if whole.triangles.is_empty() { *whole = part } else { whole.append(&part) }
}

struct Walk<'a> {
    tileset: &'a Tileset,
    plan: &'a Plan<'a>,
    frame: &'a Frame,
    gauges: fit::Gauges,
    /// Tiles with a file that cannot be read.
    lost: Vec<bool>,
    has_content_beneath: Vec<bool>,
    passes: Vec<bool>,
    surfaces: SurfaceCache<TileId>,
    examined: Vec<OnceLock<Examined>>,
    margins: Vec<Mutex<Option<Margins>>>,
}

/// A tile's own content, decoded.
#[derive(Default)]
struct Drawn {
    mesh: Mesh,
    look: Look,
    has_points: bool,
    left_out: Option<&'static str>,
    failures: Vec<(usize, anyhow::Error)>,
}

impl Walk<'_> {
    fn examined(&self, id: TileId) -> &Examined {
        self.examined[id].get().expect("children are examined before their parent")
    }

    /// Whether the tile's own content is part of the full detail.
    fn stays(&self, id: TileId) -> bool {
        self.tileset.tiles[id].refine == Refine::Add || !self.has_content_beneath[id]
    }

    fn visit(&self, id: TileId) {
        // Decoding after the children, and not beside them, keeps one tile in hand on each thread.
        self.tileset.tiles[id].children.par_iter().for_each(|&child| self.visit(child));
        self.examined[id].set(self.examine(id)).ok();
        self.release_margins(id, LEVELS_WITH_MARGINS);
        self.plan.progress.inc(1);
    }

    fn margins(&self, id: TileId) -> MutexGuard<'_, Option<Margins>> {
        self.margins[id].lock().expect("nothing panics under this lock")
    }

    /// Forgets the margins that lie `levels` beneath a tile.
    fn release_margins(&self, id: TileId, levels: u32) {
        match levels {
            0 => *self.margins(id) = None,
            _ => self.tileset.tiles[id].children.iter().for_each(|&child| self.release_margins(child, levels - 1)),
        }
    }

    fn decode(&self, id: TileId) -> Drawn {
        let (tile, mut drawn) = (&self.tileset.tiles[id], Drawn::default());
        let (geometry_only, mut models) = (self.plan.trusts_recorded_detail, Vec::new());
        for (index, content) in tile.contents.iter().enumerate().filter(|_| !self.lost[id]) {
            match decode(self.tileset, tile, content, self.frame, geometry_only) {
                Ok(decoded) => {
                    let vertices = decoded.models.iter().map(|model| &model.mesh.positions[..]);
                    let points: Vec<_> = vertices.chain([&decoded.points[..]]).collect();
                    self.gauges.take(self.tileset, id, content, &points, self.frame);
                    drawn.has_points |= !decoded.points.is_empty();
                    drawn.left_out = drawn.left_out.or(decoded.left_out);
                    models.extend(decoded.models);
                }
                Err(error) => drawn.failures.push((index, error)),
            }
        }
        drawn.look = if geometry_only { Look::default() } else { Look::of(&models) };
        models.into_iter().for_each(|model| join(&mut drawn.mesh, model.mesh));
        drawn
    }

    fn examine(&self, id: TileId) -> Examined {
        let tile = &self.tileset.tiles[id];
        let Drawn { mesh, look, has_points, left_out, failures } = self.decode(id);
        let surface = self.surfaces.hold(id, Surface::new(&mesh));
        drop(mesh);
        let own = Node::leaf(&surface);
        let unseen = (self.lost[id] || !failures.is_empty()).then_some("a file that cannot be read").or(left_out);
        let own_gap = unseen.or(has_points.then_some("a point cloud")).map(|what| (id, what));

        let mut beneath = Beneath::NOTHING;
        if self.stays(id) {
            beneath = Beneath { bounds: own.bounds, area: own.area, look, gap: own_gap, ..beneath };
        }
        beneath = tile.children.iter().map(|&child| self.examined(child).beneath).fold(beneath, Beneath::and);
        beneath.is_seen_whole &= unseen.is_none();

        let detail = match tile.recorded().detail {
            _ if self.stays(id) || !tile.has_content() => Detail::Known(0.0),
            Some(recorded) => Detail::Known(recorded * tile.scale()),
            None => look.detail(&beneath.look),
        };
        let outcome = match own_gap.or(beneath.gap) {
            _ if !self.has_content_beneath[id] => Outcome::Leaf,
            _ if tile.is_handover() || self.passes[id] => Outcome::PassThrough,
            Some((at, what)) if at == id => Outcome::NotMeasured(format!("it holds {what}")),
            Some((at, what)) => Outcome::NotMeasured(format!("{} holds {what}", self.tileset.path(at))),
            None => self.measure(id, &surface, beneath.bounds, detail),
        };
        Examined { outcome, failures, left_out, texel_size: look.texel_size, detail, own, beneath }
    }

    fn measure(&self, id: TileId, surface: &Surface, bounds: Aabb, detail: Detail) -> Outcome {
        let metric = if self.stays(id) || surface.triangles() == 0 { Metric::TwoSided } else { self.plan.metric };
        let source = Source { walk: self, measured: id, own: Node::leaf(surface) };
        let roots = source.children(id, &source.own);
        let measure = |settings: &Settings| {
            let (deviation, margins) = deviation::measure_tile(surface, &source, &roots, settings)?;
            *self.margins(id) = Some(margins);
            Ok(deviation)
        };
        let mut settings = Settings::tile(self.plan.method, metric, bounds.diagonal() * NOISE_SHARE);
        if self.stays(id) {
            settings.tight = Tight::Missing;
        }
        match (self.plan.measure)(&Subject { id, metric, settings, detail, measure: &measure }) {
            Ok(deviation) => Outcome::Measured { deviation: Box::new(deviation), metric },
            Err(error) => Outcome::NotMeasured(format!("{error:#}")),
        }
    }
}

impl Beneath {
    const NOTHING: Self = Self { bounds: Aabb::EMPTY, area: 0.0, look: Look::PLAIN, gap: None, is_seen_whole: true };

    fn and(self, other: Self) -> Self {
        Self {
            bounds: self.bounds.union(other.bounds),
            area: self.area + other.area,
            look: self.look.finer(other.look),
            gap: self.gap.or(other.gap),
            is_seen_whole: self.is_seen_whole && other.is_seen_whole,
        }
    }
}
