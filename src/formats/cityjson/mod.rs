//! CityJSON and CityJSONSeq.

use std::path::Path;

use anyhow::Result;

use super::source::{input::Input, reading::Reading};
use crate::georef::Declared;

pub(crate) fn read(_: &Input, _: &Path, _: &Reading) -> Result<Declared> {
    anyhow::bail!("CityJSON is not available yet")
}
