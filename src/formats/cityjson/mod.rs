//! CityJSON and CityJSONSeq.

use std::path::Path;

use anyhow::Result;

use super::{ReadOptions, Sink};
use crate::georef::Declared;

pub fn read(_: &Path, _: &ReadOptions, _: &dyn Sink) -> Result<Declared> {
    anyhow::bail!("CityJSON is not available yet")
}
