//! Makes a tileset from the user's own tree and meshes.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resources, Staged, files::SourceRoot, publish::Output};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recipe {}

pub fn stage(_: &Recipe, _: &SourceRoot, _: &Output, _: &Resources) -> Result<Staged> {
    anyhow::bail!("emit is not available yet")
}
