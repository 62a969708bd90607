//! The gate: rules that hold a tileset against what real clients do with it.
//!
//! A rule reports only what it has established. What cannot be examined is a finding of its own,
//! [`Code::NotMeasured`]. Findings come in the same order whatever the thread count.

mod code;
mod contents;
mod deep;
mod errors;
mod manifest;
pub mod render;
mod structure;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail};
use rayon::prelude::*;
use serde::Serialize;

pub use self::code::{Code, Severity};
use self::manifest::Provenance;
use crate::{
    Memory,
    deviation::Metric,
    tileset::{TileId, Tileset},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Decode the content, and measure it.
    pub deep: Option<Deep>,
    pub budgets: Budgets,
    /// Codes to leave out.
    pub allow: Vec<Code>,
    /// Codes to count as errors.
    pub deny: Vec<Code>,
}

#[derive(Clone, Debug)]
pub struct Deep {
    /// The one that the tileset records when absent, or else two-sided.
    pub metric: Option<Metric>,
    pub memory: Memory,
    pub progress: indicatif::ProgressBar,
}

/// Limits on each tile, over all its contents.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budgets {
    pub stored_bytes: Option<u64>,
    pub triangles: Option<u64>,
    pub texture_side: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// As [`Tileset::path`] spells it.
    pub tile: String,
    /// The tile's first content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
    pub message: String,
    #[serde(skip)]
    pub id: TileId,
}

/// How far `--deep` got.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coverage {
    pub metric: Metric,
    /// What the tileset says its deviations were multiplied by.
    pub error_scale: f64,
    pub measured_tiles: usize,
    pub unmeasured_tiles: usize,
    /// Null without a manifest.
    pub hashed_files: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub passed: bool,
    pub tiles: usize,
    pub errors: usize,
    pub warnings: usize,
    /// Findings left out by `--allow`.
    pub allowed: usize,
    /// Null when the content was not decoded.
    pub deep: Option<Coverage>,
    pub counts: BTreeMap<Code, usize>,
    /// Errors first, then by code, then in the tree's order.
    pub findings: Vec<Finding>,
    /// The rules that were applied.
    #[serde(skip)]
    pub rules: Vec<Code>,
}

/// A finding as a rule makes it.
struct Found(Code, TileId, String);

pub fn run(tileset: &Tileset, options: &Options) -> Result<Report> {
    let provenance = Provenance::of(tileset);
    let mut found = structure::faults(tileset);
    found.extend(structure::skewed_boxes(tileset));
    found.extend(errors::examine(tileset, &provenance));
    let unreadable = contents::examine(tileset, &options.budgets, &mut found);
    let deep = options
        .deep
        .as_ref()
        .map(|deep| deep::examine(tileset, deep, &provenance, &unreadable, &mut found))
        .transpose()?;

    let all = found.len();
    found.retain(|Found(code, ..)| !options.allow.contains(code));
    let severity = |code: Code| if options.deny.contains(&code) { Severity::Error } else { code.severity() };
    found.sort_by_key(|&Found(code, id, _)| (severity(code), code, id));
    let describe = |Found(code, id, message)| {
        let content = tileset.tiles[id].contents.first();
        let uri = content.map(|content| crate::tileset::uri::shown(&content.uri).into());
        Finding { code, severity: severity(code), tile: tileset.path(id), uri, message, id }
    };
    let findings: Vec<Finding> = found.into_par_iter().map(describe).collect();
    let errors = findings.partition_point(|finding| finding.severity == Severity::Error);
    Ok(Report {
        passed: errors == 0,
        tiles: tileset.tiles.len(),
        errors,
        warnings: findings.len() - errors,
        allowed: all - findings.len(),
        deep,
        counts: findings.chunk_by(|a, b| a.code == b.code).map(|group| (group[0].code, group.len())).collect(),
        findings,
        rules: options.rules(),
    })
}

impl Options {
    fn rules(&self) -> Vec<Code> {
        let applies = |code: &Code| match code {
            Code::ErrorUnderstated | Code::ErrorOverstated | Code::ManifestMismatch => self.deep.is_some(),
            Code::VolumeLeaks | Code::VolumeLoose => self.deep.is_some(),
            Code::OverBytes => self.budgets.stored_bytes.is_some(),
            Code::OverTriangles => self.budgets.triangles.is_some(),
            Code::OverTextureSize => self.budgets.texture_side.is_some(),
            _ => true,
        };
        let all = <Code as clap::ValueEnum>::value_variants().iter().copied();
        all.filter(|code| applies(code) && !self.allow.contains(code)).collect()
    }
}

/// Fails on any error in a tileset that is about to be published.
pub fn gate(staged: &Path) -> Result<()> {
    gate_on(staged, |_| true)
}

/// As [`gate`], for a tileset of which only the errors are new.
pub fn gate_errors(staged: &Path) -> Result<()> {
    gate_on(staged, |code| {
        matches!(code, Code::ErrorNotFalling | Code::InteriorZero | Code::ErrorInvalid | Code::ModelHidden)
    })
}

fn gate_on(staged: &Path, counts: fn(Code) -> bool) -> Result<()> {
    let report = run(&Tileset::open(staged)?, &Options::default())?;
    match report.findings[..report.errors].iter().find(|finding| counts(finding.code)) {
        Some(Finding { code, tile, message, .. }) => {
            bail!("the new tileset fails its own check, so nothing was published: [{code}] {tile}: {message}")
        }
        None => Ok(()),
    }
}

/// A length or an error to three significant digits, for messages.
fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-5..1e9).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}
