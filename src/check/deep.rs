//! Rules on decoded content: errors against measured deviations, and volumes against what they hold.
//!
//! An error is called understated only by a proven lower bound, and overstated only by a proven upper one.

use anyhow::Result;

use super::{Code, Coverage, Deep, Found, contents, figure, manifest::Provenance};
use crate::{
    deviation::{Deviation, Method, Metric, Settings},
    tileset::{
        Origin, TileId, Tileset,
        errors::{self, Terms},
        survey::{self, Outcome, Plan, Subject, Survey},
    },
};

/// An error that falls short by less than this share may pass.
const TOLERANCE: f64 = 0.005;
/// An error this many times what is needed loads about sixteen times the tiles.
const OVERSTATED: f64 = 4.0;
/// A leak below this share of a volume's size is under a pixel until the volume fills the screen.
const LEAK_SHARE: f64 = 1e-3;
/// A volume this many times the size of its content is loose.
const LOOSE: f64 = 3.0;

pub fn examine(
    tileset: &Tileset,
    deep: &Deep,
    provenance: &Provenance,
    unreadable: &[TileId],
    found: &mut Vec<Found>,
) -> Result<Coverage> {
    let claims = Claims::of(tileset, provenance);
    let metric = deep.metric.unwrap_or_else(|| provenance.metric());
    deep.progress.set_length(tileset.tiles.len() as u64);
    let plan = Plan {
        metric,
        method: Method::Certified,
        memory: deep.memory,
        skipped: unreadable,
        trusts_recorded_detail: provenance.is_built_here(),
        progress: &deep.progress,
        measure: &|subject| claims.test(subject),
    };
    let survey = survey::run(tileset, &plan)?;
    let needed = claims.needed(&survey);
    for (id, examined) in survey.tiles.iter().enumerate() {
        let failures = examined.failures.iter();
        found.extend(
            failures.map(|(index, error)| contents::unreadable(id, &tileset.tiles[id].contents[*index], error)),
        );
        let unmeasured = |message| Found(Code::NotMeasured, id, message);
        found.extend(examined.left_out.map(|what| unmeasured(format!("its volumes were not held against its {what}"))));
        found.extend(match &examined.outcome {
            Outcome::Measured { deviation, metric } => {
                claims.understated(id, deviation, *metric).or_else(|| claims.overstated(id, needed[id]))
            }
            Outcome::NotMeasured(reason) => Some(unmeasured(format!("its error was not measured: {reason}"))),
            Outcome::Leaf | Outcome::PassThrough => None,
        });
        found.extend(volumes(tileset, &survey, id));
    }
    let count = |is: fn(&Outcome) -> bool| survey.tiles.iter().filter(|tile| is(&tile.outcome)).count();
    Ok(Coverage {
        metric,
        error_scale: claims.scale,
        measured_tiles: count(|outcome| matches!(outcome, Outcome::Measured { .. })),
        unmeasured_tiles: count(|outcome| matches!(outcome, Outcome::NotMeasured(_))),
        hashed_files: provenance.verify(found),
    })
}

/// What the declared errors say of the deviations.
struct Claims<'a> {
    tileset: &'a Tileset,
    scale: f64,
    lattice_step: f64,
    /// For each tile, how far the leaves beneath it are themselves said to lie from the source.
    slack: Vec<f64>,
}

impl<'a> Claims<'a> {
    fn of(tileset: &'a Tileset, provenance: &Provenance) -> Self {
        let (scale, mut slack) = (provenance.error_scale(), vec![0.0; tileset.tiles.len()]);
        if provenance.has_outside_source() {
            for (id, tile) in tileset.tiles.iter().enumerate().rev() {
                let own = if tile.children.is_empty() { tile.scaled_error() / scale } else { 0.0 };
                slack[id] = tile.children.iter().map(|&child| slack[child]).fold(own, f64::max);
            }
        }
        Self { tileset, scale, lattice_step: provenance.lattice_step(), slack }
    }

    /// The largest deviation from the leaves that the tile's error allows.
    fn allowed(&self, id: TileId) -> f64 {
        self.tileset.tiles[id].scaled_error().max(0.0) / self.scale + self.slack[id]
    }

    /// Proves no more than the verdicts need.
    fn test(&self, subject: &Subject) -> Result<Deviation> {
        let Subject { id, metric, detail, measure, .. } = *subject;
        let noise = subject.settings.floor.max(self.lattice_step / 2.0);
        let settings = Settings { samples: 0, floor: noise, ..subject.settings };
        let allowed = self.allowed(id);
        // A bound near the true distance costs little more than a loose one, and spares the tiles above much work.
        let is_explained = detail.most() * OVERSTATED >= self.tileset.tiles[id].scaled_error();
        let enough = if is_explained { allowed / OVERSTATED } else { allowed / OVERSTATED / 2.0 };
        let first = measure(&Settings { floor: noise.max(enough), ..settings })?;
        if first.upper(metric) <= allowed.max(noise) || first.lower(metric) > allowed {
            return Ok(first);
        }
        measure(&Settings { floor: noise.max(allowed), tolerance: TOLERANCE, ..settings })
    }

    fn understated(&self, id: TileId, deviation: &Deviation, metric: Metric) -> Option<Found> {
        let (lower, error) = (deviation.lower(metric), self.tileset.tiles[id].scaled_error());
        (lower > self.allowed(id)).then(|| {
            let fault = if lower == deviation.to_source.lower {
                format!("it strays {} m from the full detail", figure(lower))
            } else {
                format!("it misses {} m of the full detail", figure(lower))
            };
            Found(Code::ErrorUnderstated, id, format!("its error is {}, but {fault}", figure(error)))
        })
    }

    /// The most that `assign` could give each tile, in metres.
    fn needed(&self, survey: &Survey) -> Vec<f64> {
        let terms = |(id, examined): (TileId, &survey::Examined)| {
            let declared = self.tileset.tiles[id].scaled_error().max(0.0);
            let deviation = match &examined.outcome {
                Outcome::Measured { deviation, metric } => deviation.upper(*metric).max(self.lattice_step),
                Outcome::NotMeasured(_) => declared / self.scale,
                Outcome::Leaf | Outcome::PassThrough => 0.0,
            };
            // An infinite detail term is one that cannot be known.
            let detail = Some(examined.detail.most()).filter(|detail| detail.is_finite()).unwrap_or(declared);
            Terms { deviation: deviation + self.slack[id], detail }
        };
        let terms: Vec<Terms> = survey.tiles.iter().enumerate().map(terms).collect();
        let derived = errors::derive(self.tileset, &terms, self.scale);
        derived.iter().zip(&self.tileset.tiles).map(|((error, _), tile)| error * tile.scale()).collect()
    }

    fn overstated(&self, id: TileId, needed: f64) -> Option<Found> {
        let tile = &self.tileset.tiles[id];
        // A large error on an empty tile is the usual way to say that it should always refine.
        (tile.has_content() && tile.scaled_error() > OVERSTATED * needed).then(|| {
            let [error, needed] = [tile.scaled_error(), needed].map(figure);
            let message =
                format!("its error is {error}, where {needed} or less would do, so its children load too soon");
            Found(Code::ErrorOverstated, id, message)
        })
    }
}

fn volumes(tileset: &Tileset, survey: &Survey, id: TileId) -> Vec<Found> {
    let (tile, fit, mut found) = (&tileset.tiles[id], &survey.fits[id], Vec::new());
    let Some(size) = tile.placed_volume().diameter() else { return found };
    let (leak, culprit) = fit.leak;
    if leak > LEAK_SHARE * size {
        let whose =
            if culprit == id { "its content".into() } else { format!("the content of {}", tileset.path(culprit)) };
        let message = format!("{whose} reaches {} m outside its volume, so it can vanish while in view", figure(leak));
        found.push(Found(Code::VolumeLeaks, id, message));
    } else if fit.content_leak > LEAK_SHARE * size {
        let message = format!("its content reaches {} m outside its content.boundingVolume", figure(fit.content_leak));
        found.push(Found(Code::VolumeLeaks, id, message));
    }
    // Implicit tiling leaves no choice of volume, and a hand-over only repeats another's.
    let is_chosen = matches!(tile.origin, Origin::Json(_)) && !tile.is_handover();
    let held = fit.extent.diagonal();
    if is_chosen && survey.tiles[id].is_seen_whole() && held > 0.0 && size > LOOSE * held {
        let [size, held] = [size, held].map(figure);
        let message = format!("its volume is {size} m across, and all that it holds is {held} m, so it loads too soon");
        found.push(Found(Code::VolumeLoose, id, message));
    }
    found
}
