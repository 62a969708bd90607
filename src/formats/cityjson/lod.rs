//! Chooses among an object's levels of detail.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

/// A level such as 2.2. A bare 2 is 2.0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub struct Lod {
    pub major: u8,
    minor: u8,
}

impl Lod {
    fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.').unwrap_or((text, "0"));
        Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? })
    }
}

/// A number in version 1.0, a string since.
impl TryFrom<Value> for Lod {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let lod = value.as_str().map_or_else(|| Self::parse(&value.to_string()), Self::parse);
        lod.ok_or_else(|| format!("{value} is not a level of detail such as \"2.2\""))
    }
}

pub struct LodChoice {
    /// The levels that `--lod` names: one, or all of a major level.
    wanted: Option<(Lod, Lod)>,
    is_matched: AtomicBool,
}

impl LodChoice {
    pub fn new(flag: Option<&str>) -> Result<Self> {
        let range = |text: &str| {
            let lod = Lod::parse(text).with_context(|| format!("--lod {text} is not a level such as 2 or 1.3"))?;
            anyhow::Ok((lod, if text.contains('.') { lod } else { Lod { minor: u8::MAX, ..lod } }))
        };
        Ok(Self { wanted: flag.map(range).transpose()?, is_matched: AtomicBool::new(false) })
    }

    /// The highest level that is not above the wanted one, or else the lowest: no object is lost.
    pub fn choose(&self, levels: impl Iterator<Item = Lod> + Clone) -> Option<Lod> {
        let Some((least, most)) = self.wanted else { return levels.max() };
        let chosen = levels.clone().filter(|&level| level <= most).max().or(levels.min())?;
        if (least..=most).contains(&chosen) {
            self.is_matched.store(true, Ordering::Relaxed);
        }
        Some(chosen)
    }

    /// Whether an object's own geometry gives way to that of its parts, which would stand inside it.
    pub fn prefers_parts(&self, own: Lod, parts: &[Lod]) -> bool {
        let best = self.choose(parts.iter().copied().chain([own]));
        best.is_some_and(|best| best.major > own.major)
    }

    pub fn unmatched(&self) -> Option<impl fmt::Display> {
        let is_unmatched = self.wanted.is_some() && !self.is_matched.load(Ordering::Relaxed);
        is_unmatched.then_some("no object has the level that --lod names, so each is drawn at its nearest")
    }
}
