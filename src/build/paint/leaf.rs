//! A leaf shows the source's own texels, unscaled.

use anyhow::Result;

use super::{
    Original, Painted, Painter,
    atlases::{Draft, groups},
};
use crate::{
    geometry::{Image, LatticePoint, Map, Model, TextureRef},
    texture::{Codec, Pixels, TextureFormat, encode, islands::Islands, pack::pack},
};

impl Painter<'_> {
    pub fn leaf(&self, mut model: Model<LatticePoint>) -> Result<Painted> {
        if !model.is_textured() {
            return Ok(Painted::plain(model));
        }
        model.mesh.uvs.resize(model.mesh.triangles.len(), [[0.0; 2]; 3]);
        let mut draft = Draft::new(&model, &self.options, self.options.quality);
        for group in groups(&model) {
            let islands = Islands::find(&model, &group.triangles, self.options.max_size);
            // Transposing a chart would swap the directions that its normal map is measured in.
            for sheet in pack(&islands.charts, self.options.max_size, !group.maps.contains(&Map::Normal)) {
                let copy = |&map: &Map| {
                    let (mut pixels, is_see_through) = islands.copy(&self.pages, &sheet, map)?;
                    if !(is_see_through && group.has_alpha && map == Map::BaseColour) {
                        make_opaque(&mut pixels);
                    }
                    Ok((map, pixels))
                };
                draft.add_sheet(&islands.charts, &sheet, group.maps.iter().map(copy).collect::<Result<_>>()?)?;
            }
        }
        let painted = &mut draft.painted;
        let reused = painted.model.materials.iter_mut().filter(|material| material.reuses_texels);
        for texture in reused.flat_map(|material| &mut material.textures) {
            let (image, encoded) = self.whole_page(texture)?;
            if painted.images.iter().all(|(other, _)| *other != image) {
                painted.images.push((image, encoded));
                painted.originals.push((image.id, Original::Page(texture.image)));
            }
            texture.image = image;
        }
        Ok(draft.finish())
    }

    /// A source image in the chosen format, untouched if it is in that format already.
    fn whole_page(&self, texture: &TextureRef) -> Result<(Image, Vec<u8>)> {
        let pixels = self.pages.whole(&texture.image)?;
        let encoded = self.pages.store.encoded(&texture.image.id)?;
        // Clients make mipmaps for the other formats, at any size, and a repeating image needs them.
        let format = if self.options.format == TextureFormat::Ktx2 { TextureFormat::Jpeg } else { self.options.format };
        match (Codec::of(&encoded)?, format) {
            (Codec::Jpeg, TextureFormat::Jpeg)
            | (Codec::Png, TextureFormat::Png)
            | (Codec::Webp, TextureFormat::Webp) => Ok((texture.image, encoded.to_vec())),
            _ => encode(&pixels, texture.map, format, self.options.quality),
        }
    }
}

fn make_opaque(pixels: &mut Pixels) {
    pixels.texels.iter_mut().for_each(|texel| *texel = (u32::from_le_bytes(*texel) | 0xFF << 24).to_le_bytes());
}
