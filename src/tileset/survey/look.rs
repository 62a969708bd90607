//! How sharp a tile's textures and colours are: what geometry alone cannot see.

use std::path::Path;

use anyhow::{Context, Result};

use crate::{
    Warning,
    formats::{Sink, source::gltf},
    geometry::{Image, Model, triangle},
    texture,
    tileset::errors::texel_detail,
};

/// Texels beneath a tile count as sharper when they are under this share of its own.
const SHARPER: f64 = 0.9;

/// The error that stands for the texture or colour that a tile has lost, in metres.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    Known(f64),
    /// It has lost some, by an amount that only its maker knows.
    AtMost(f64),
}

impl Detail {
    pub fn most(self) -> f64 {
        let (Self::Known(detail) | Self::AtMost(detail)) = self;
        detail
    }
}

/// Sizes in metres; 0 for what the surface lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Look {
    pub texel_size: f64,
    /// Between vertices whose colours differ.
    colour_spacing: f64,
}

impl Look {
    pub const PLAIN: Self = Self { texel_size: 0.0, colour_spacing: 0.0 };

    pub fn of(models: &[Model]) -> Self {
        let (mut texels, mut colours) = (Vec::new(), Vec::new());
        for model in models.iter().filter(|model| model.is_textured() || !model.mesh.colours.is_empty()) {
            for index in 0..model.mesh.triangles.len() {
                let area = triangle::area(model.mesh.corners(index));
                let count = texture::texel_area(model, index).unwrap_or(0.0);
                if count > 0.0 {
                    texels.push(((area / count).sqrt(), area));
                }
                if model.mesh.colours.get(index).is_some_and(|[a, b, c]| a != b || b != c) {
                    colours.push(((2.0 * area).sqrt(), area));
                }
            }
        }
        Self { texel_size: median(texels), colour_spacing: median(colours) }
    }

    pub fn finer(self, other: Self) -> Self {
        let finer = |a: f64, b: f64| if a > 0.0 && b > 0.0 { a.min(b) } else { a.max(b) };
        Self {
            texel_size: finer(self.texel_size, other.texel_size),
            colour_spacing: finer(self.colour_spacing, other.colour_spacing),
        }
    }

    /// What a tile that looks like this has lost of the finest look `beneath` it.
    pub fn detail(&self, beneath: &Self) -> Detail {
        let lost = |own: f64, finest: f64| match (own, finest) {
            (_, 0.0) => 0.0,
            (0.0, _) => f64::INFINITY,
            _ if finest < SHARPER * own => texel_detail(own),
            _ => 0.0,
        };
        let texture = lost(self.texel_size, beneath.texel_size);
        match lost(self.colour_spacing, beneath.colour_spacing) {
            colour if texture.is_finite() && (self.texel_size > 0.0 || colour == 0.0) => Detail::Known(texture),
            colour => Detail::AtMost(texture.max(colour)),
        }
    }
}

/// Of values with weights; 0 for none. Stretched and unseen scraps of an atlas would spoil a mean.
fn median(mut weighted: Vec<(f64, f64)>) -> f64 {
    weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut remaining = weighted.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let middle = weighted.iter().find(|(_, weight)| {
        remaining -= weight;
        remaining <= 0.0
    });
    middle.map_or(0.0, |(value, _)| *value)
}

/// Reads the size of each image, and keeps nothing.
pub(super) struct ImageSizes;

impl Sink for ImageSizes {
    fn batch(&self, _: u64, _: Model) -> Result<()> {
        Ok(())
    }

    fn image(&self, name: &str, encoded: Vec<u8>) -> Result<Image> {
        let [width, height] = gltf::image_size(&encoded).with_context(|| format!("cannot read the texture {name}"))?;
        Ok(Image { id: Default::default(), width, height, has_alpha: false })
    }

    fn depends_on(&self, _: &Path) {}

    fn warn(&self, _: Warning) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_sharper_beneath_counts_as_lost() {
        let look = |texel_size, colour_spacing| Look { texel_size, colour_spacing };
        for (own, beneath, detail) in [
            (look(0.5, 0.0), look(0.25, 0.0), Detail::Known(8.0)),
            (look(0.5, 0.0), look(0.49, 0.0), Detail::Known(0.0)),
            (look(0.5, 0.0), Look::PLAIN, Detail::Known(0.0)),
            (Look::PLAIN, look(0.25, 0.0), Detail::AtMost(f64::INFINITY)),
            (look(0.0, 2.0), look(0.0, 1.0), Detail::AtMost(32.0)),
            (Look::PLAIN, Look::PLAIN, Detail::Known(0.0)),
        ] {
            assert_eq!(own.detail(&beneath), detail, "{own:?} over {beneath:?}");
        }
    }
}
