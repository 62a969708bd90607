//! Gives an existing tileset true, strictly falling errors, and changes nothing else.
//!
//! It measures as `check --deep` does and assigns as `build` does. The JSON is edited in place, so only
//! the errors differ; implicit trees are written out, since most clients ignore errors in subtrees.

mod copy;
mod edit;
mod explicit;
mod levels;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{levels::Level, source::Source};
use super::{
    Resources, Staged,
    files::SourceRoot,
    manifest::{self, Manifest, TileRecord},
    options::ErrorOptions,
    publish::Output,
};
use crate::{
    Warning, check,
    deviation::{Deviation, Distance, Metric},
    formats::source::gltf::Unsupported,
    georef::PlacementOptions,
    tileset::{
        TileId, Tileset,
        errors::{self, SetBy, Terms},
        store::{Store, Unavailable},
        survey::{self, Detail, Outcome, Plan, Survey},
        uri,
    },
};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "assign")]
pub struct Options {
    /// Measure against these meshes, folders or patterns, as well as against the tileset's own leaves
    #[arg(long, value_name = "SOURCE")]
    pub source: Vec<PathBuf>,
    #[command(flatten)]
    pub errors: ErrorOptions,
    #[command(flatten)]
    pub placement: PlacementOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AssignRecipe")]
pub struct Recipe {
    /// A path from the source root, or a URL without its query.
    pub tileset: String,
    /// Null when the tileset's own leaves were the source.
    pub source: Option<Source>,
    pub errors: ErrorOptions,
}

pub struct Assigned {
    pub staged: Staged,
    /// The top-level error, before and after.
    pub top_level: [f64; 2],
    pub levels: Vec<Level>,
}

/// Publishes at `output` a copy of the tileset at `location` with measured errors.
pub fn assign(
    location: &Path,
    output: &Path,
    force: bool,
    options: &Options,
    resources: &Resources,
) -> Result<Assigned> {
    let is_remote = Store::url(location).is_some();
    let local = (!is_remote).then_some(location).into_iter().chain(options.source.iter().map(PathBuf::as_path));
    let root = SourceRoot::around(local.chain((is_remote && options.source.is_empty()).then_some(Path::new("."))))?;
    let recipe = Recipe {
        tileset: if is_remote { Tileset::name(location) } else { root.name(location)? },
        source: Source::new(&options.source, &options.placement, &root)?,
        errors: options.errors,
    };
    let output = Output::open(output, force)?;
    let mut assigned = run(location, &recipe, &root, &output, resources)?;
    output.publish(&mut assigned.staged.manifest, &root)?;
    Ok(assigned)
}

/// Stages what a manifest's recipe describes.
pub fn stage(recipe: &Recipe, root: &SourceRoot, output: &Output, resources: &Resources) -> Result<Staged> {
    if Store::url(Path::new(&recipe.tileset)).is_some() {
        bail!(
            "the manifest names a server, and a file never causes a request; run `truetile assign {}`",
            recipe.tileset
        );
    }
    Ok(run(&root.locate(&recipe.tileset), recipe, root, output, resources)?.staged)
}

fn run(
    location: &Path,
    recipe: &Recipe,
    root: &SourceRoot,
    output: &Output,
    resources: &Resources,
) -> Result<Assigned> {
    if Store::url(location).is_none() {
        output.ensure_outside(location)?;
    }
    let mut tileset = Tileset::open(location)?;
    tileset.require_whole()?;
    explicit::ensure_possible(&tileset)?;
    let mut manifest = Manifest::new(manifest::Recipe::Assign(recipe.clone()))?;
    let plan = Plan {
        metric: recipe.errors.metric,
        method: recipe.errors.method,
        memory: resources.memory,
        skipped: &[],
        trusts_recorded_detail: false,
        progress: resources.begin("measuring", tileset.tiles.len() as u64),
        measure: &|subject| (subject.measure)(&subject.settings),
    };
    let survey = survey::run(&tileset, &plan)?;
    ensure_readable(&tileset, &survey)?;
    let mut measured: Vec<Measured> = (0..tileset.tiles.len()).map(|id| Measured::of(&tileset, &survey, id)).collect();
    let mut warnings = Vec::from_iter(unmeasured(&tileset, &survey));
    if let Some(source) = &recipe.source {
        let mesh = source.load(&tileset, &survey.frame, root, &mut manifest, &mut warnings)?;
        resources.memory.install(|| source::measure(&tileset, &survey, &mesh, recipe.errors, &mut measured))?;
    }

    let top_level_before = tileset.top_level_error();
    let set_by = assign_shared(&mut tileset, &measured, recipe.errors.error_scale);
    errors::assert_sound(&tileset).context("the errors are unsound; this is a bug")?;
    let entry = copy::stage(&tileset, recipe.errors, root, output, &mut manifest)?;
    check::gate_errors(&output.staging().join(entry))?;
    let record = |id| record(&tileset, &survey, id, &measured[id], set_by[id]);
    manifest.tiles = (0..tileset.tiles.len()).into_par_iter().map(record).collect();
    let (top_level, levels) = ([top_level_before, tileset.top_level_error()], levels::of(&tileset, &measured));
    Ok(Assigned { staged: Staged { manifest, warnings }, top_level, levels })
}

/// Content that is broken stops the work. Content that is merely beyond reach keeps its tile's error.
fn ensure_readable(tileset: &Tileset, survey: &Survey) -> Result<()> {
    for (id, tile) in survey.tiles.iter().enumerate() {
        for (index, error) in &tile.failures {
            if !error.is::<Unsupported>() && Unavailable::cause_of(error) != Some(&Unavailable::Elsewhere) {
                let name = uri::shown(&tileset.tiles[id].contents[*index].uri);
                bail!("{}: cannot read {name}: {error:#}; `truetile check --deep` lists every fault", tileset.path(id));
            }
        }
    }
    Ok(())
}

fn unmeasured(tileset: &Tileset, survey: &Survey) -> Option<Warning> {
    let mut tiles = survey.tiles.iter().enumerate().filter_map(|(id, tile)| match &tile.outcome {
        Outcome::NotMeasured(reason) => Some((id, reason)),
        _ => None,
    });
    let (id, reason) = tiles.next()?;
    let (count, first) = (1 + tiles.count(), tileset.path(id));
    let message =
        format!("tiles that keep at least their old error, unmeasured: {count}; first {first}, where {reason}");
    Some(Warning::new("not-measured", message))
}

/// What is known of one tile, in metres.
struct Measured {
    before: f64,
    terms: Terms,
    deviation: Option<(Deviation, Metric)>,
    /// It could not be measured, so `terms.detail` holds its old error.
    is_kept: bool,
}

impl Measured {
    fn of(tileset: &Tileset, survey: &Survey, id: TileId) -> Self {
        let (tile, examined) = (&tileset.tiles[id], &survey.tiles[id]);
        let before = tile.scaled_error();
        // With no usable old error, the tile's size is one that refines early enough for anything.
        let kept = if before > 0.0 { before } else { tile.placed_volume().diameter().unwrap_or(0.0) };
        let is_kept = matches!(examined.outcome, Outcome::NotMeasured(_));
        let detail = match examined.detail {
            _ if is_kept => kept,
            Detail::Known(detail) => detail,
            Detail::AtMost(most) => most.min(kept),
        };
        let deviation = match &examined.outcome {
            Outcome::Measured { deviation, metric } => Some((**deviation, *metric)),
            _ => None,
        };
        let terms = Terms { deviation: deviation.map_or(0.0, |(found, metric)| found.upper(metric)), detail };
        Self { before, terms, deviation, is_kept }
    }
}

/// Assigns errors so that an external tileset that is used in several places gets values right for all.
fn assign_shared(tileset: &mut Tileset, measured: &[Measured], error_scale: f64) -> Vec<SetBy> {
    let mut first_use = FxHashMap::default();
    let twin = |id: TileId| {
        let (tile, json) = (&tileset.tiles[id], &tileset.tiles[tileset.json_tile(id)]);
        let file = uri::file_name(&tileset.documents[tile.document].uri).into_owned();
        *first_use.entry((file, json.origin, tile.origin, tile.is_handover())).or_insert(id)
    };
    let twins: Vec<TileId> = (0..measured.len()).map(twin).collect();
    let mut terms: Vec<Terms> = measured.iter().map(|tile| tile.terms).collect();
    let set_by = errors::assign(tileset, &terms, error_scale);
    // Raising one use can raise its ancestors, which may be shared in their turn.
    for _ in 0..crate::tileset::read::MAX_DEPTH {
        let mut largest = vec![0f64; twins.len()];
        twins
            .iter()
            .zip(&tileset.tiles)
            .for_each(|(&twin, tile)| largest[twin] = largest[twin].max(tile.geometric_error));
        let mut is_settled = true;
        for (id, tile) in
            tileset.tiles.iter_mut().enumerate().filter(|(id, tile)| tile.geometric_error < largest[twins[*id]])
        {
            tile.geometric_error = largest[twins[id]];
            // Just under it, so that rounding upward gives exactly this value.
            terms[id].detail = tile.scaled_error() * (1.0 - 1e-12);
            is_settled &= set_by[id] == SetBy::PassThrough;
        }
        if is_settled {
            break;
        }
        errors::assign(tileset, &terms, error_scale);
    }
    let named =
        |(set_by, tile): (SetBy, &Measured)| if tile.is_kept && set_by == SetBy::Detail { SetBy::Kept } else { set_by };
    set_by.into_iter().zip(measured).map(named).collect()
}

fn record(tileset: &Tileset, survey: &Survey, id: TileId, measured: &Measured, set_by: SetBy) -> TileRecord {
    let tile = &tileset.tiles[id];
    let in_world = |distance: Distance| Distance { worst: survey.frame.to_world(distance.worst), ..distance };
    // Content that cannot be counted has been warned of.
    let summaries: Vec<_> = tile.contents.iter().filter_map(|content| tileset.summary(content).ok()).collect();
    TileRecord {
        tile: tileset.path(id),
        id: None,
        depth: tile.depth,
        uri: tile.contents.first().map(|content| uri::shown(&content.uri).into()),
        geometric_error: tile.geometric_error,
        set_by,
        to_source: measured.deviation.map(|(found, _)| in_world(found.to_source)),
        from_source: measured.deviation.map(|(found, _)| in_world(found.from_source)),
        texel_size: survey.tiles[id].texel_size,
        detail: if measured.is_kept { 0.0 } else { measured.terms.detail },
        triangles: summaries.iter().map(|summary| summary.triangles).fold(0, u64::saturating_add),
        bytes: summaries.iter().map(|summary| summary.stored_bytes).sum(),
        decoded_bytes: summaries.iter().map(|summary| summary.decoded_bytes).fold(0, u64::saturating_add),
    }
}
