//! Everything the user chooses that shapes the output. The manifest records it.

use anyhow::{Result, ensure};
use clap::Parser;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files::SourceRoot;
use crate::{
    deviation::{Method, Metric},
    formats::{ReadOptions, content::ContentOptions},
    georef::{Heights, PlacementOptions},
    lod::{partition::Load, simplify::Effort},
    texture::TextureOptions,
};

#[derive(Clone, Debug, PartialEq, Parser, Serialize, Deserialize, JsonSchema)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// The most triangles in any one tile
    #[arg(long, value_name = "N", default_value_t = 32_768, help_heading = "Tiles")]
    #[arg(value_parser = clap::value_parser!(u32).range(32..=1_000_000))]
    pub max_triangles: u32,
    /// How much time goes into lowering each tile's largest error
    #[arg(long, value_enum, default_value_t, help_heading = "Tiles")]
    pub effort: Effort,
    #[command(flatten, next_help_heading = "Tiles")]
    pub content: ContentOptions,
    #[command(flatten)]
    pub errors: ErrorOptions,
    #[command(flatten)]
    pub sources: SourceOptions,
    #[command(flatten)]
    pub placement: PlacementOptions,
    #[command(flatten)]
    pub texture: TextureOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["truetile"])
    }
}

impl Options {
    pub fn tile_budget(&self) -> Load {
        Load { triangles: self.max_triangles.into(), texels: self.texture.leaf_texels() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Errors")]
pub struct ErrorOptions {
    /// Which distances make up a tile's deviation
    #[arg(long, value_enum, default_value_t)]
    pub metric: Metric,
    /// How distances are found
    #[arg(long, value_enum, default_value_t)]
    pub method: Method,
    /// Multiplies each deviation: above 1, viewers refine sooner
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = scale)]
    pub error_scale: f64,
}

fn scale(text: &str) -> Result<f64> {
    let scale = text.parse()?;
    ensure!((1e-6..=1e6).contains(&scale), "expected a number between 0.000001 and 1000000");
    Ok(scale)
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Sources")]
pub struct SourceOptions {
    /// Make each OBJ object and glTF node pickable, as city objects always are
    #[arg(long)]
    pub features: bool,
    /// The CityJSON level of detail, such as 1.2 [default: each object's highest]
    #[arg(long, value_name = "LOD")]
    pub lod: Option<String>,
    /// Leave a surface plain when its texture file is absent
    #[arg(long)]
    pub allow_missing_textures: bool,
}

impl From<&SourceOptions> for ReadOptions {
    fn from(options: &SourceOptions) -> Self {
        let SourceOptions { features, lod, allow_missing_textures } = options.clone();
        Self { features, lod, allow_missing_textures, ..Self::default() }
    }
}

/// The options as a manifest records them: a geoid grid is named from `root`.
pub fn recorded(options: &PlacementOptions, root: &SourceRoot) -> Result<PlacementOptions> {
    let mut options = options.clone();
    if let Some(Heights::Grid(path)) = &mut options.heights {
        *path = root.name(path)?.into();
    }
    Ok(options)
}

/// The inverse of [`recorded`].
pub fn located(options: &PlacementOptions, root: &SourceRoot) -> PlacementOptions {
    let mut options = options.clone();
    if let Some(Heights::Grid(path)) = &mut options.heights {
        *path = root.locate(&path.to_string_lossy());
    }
    options
}
