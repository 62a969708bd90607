//! What the user chooses about textures.

use clap::{Args, ValueEnum, value_parser};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TextureFormat {
    /// JPEG, and PNG where there is transparency
    #[default]
    Jpeg,
    /// Lossless
    Png,
    /// Smaller than JPEG, slower to build
    Webp,
    /// Stays compressed on the GPU; much slower to build
    Ktx2,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Textures")]
pub struct TextureOptions {
    /// Image format of the tiles
    #[arg(long = "texture", value_name = "FORMAT", value_enum, default_value_t)]
    pub format: TextureFormat,

    /// Quality of lossy images, from 1 to 100
    #[arg(long = "texture-quality", value_name = "N", default_value_t = Self::default().quality)]
    #[arg(value_parser = value_parser!(u8).range(1..=100))]
    pub quality: u8,

    /// Longest side of an atlas, in texels
    #[arg(long = "max-texture-size", value_name = "N", default_value_t = Self::default().max_size)]
    #[arg(value_parser = value_parser!(u32).range(64..=8192))]
    pub max_size: u32,

    /// Texels that one tile's surface may show; each triangle also counts as 14
    #[arg(long, value_name = "N", default_value_t = Self::default().max_texels)]
    #[arg(value_parser = value_parser!(u32).range(1024..))]
    pub max_texels: u32,
}

impl Default for TextureOptions {
    fn default() -> Self {
        Self { format: TextureFormat::Jpeg, quality: 80, max_size: 2048, max_texels: 1 << 17 }
    }
}

impl TextureOptions {
    /// A tile's texel budget. It leaves room in one atlas for gutters and gaps.
    pub fn leaf_texels(&self) -> u64 {
        u64::from(self.max_texels.min(self.max_size * self.max_size / 2))
    }
}
