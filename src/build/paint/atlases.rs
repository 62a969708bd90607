//! What leaves and parents share: which triangles go in one atlas, and moving them into it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Original, Painted};
use crate::{
    geometry::{AlphaMode, LatticePoint, Map, Material, Model, TextureRef, Wrap, triangle},
    texture::{
        Pixels, TextureOptions, encode,
        pack::{Chart, Sheet},
        texel_area,
    },
};

/// Triangles whose materials have the same maps, and so can share atlases.
pub struct Group {
    pub maps: Vec<Map>,
    /// Kept apart from opaque surfaces, which can then be JPEG.
    pub has_alpha: bool,
    pub triangles: Vec<u32>,
}

/// Groups the triangles that are drawn from atlases.
pub fn groups(model: &Model<LatticePoint>) -> Vec<Group> {
    let (mut groups, mut known) = (Vec::new(), BTreeMap::new());
    let group_of = |material: &Material| {
        let maps: Vec<Map> = material.textures.iter().map(|texture| texture.map).collect();
        let has_alpha = material.alpha != AlphaMode::Opaque;
        (!maps.is_empty() && !material.reuses_texels).then(|| {
            *known.entry((maps.clone(), has_alpha)).or_insert_with(|| {
                groups.push(Group { maps, has_alpha, triangles: Vec::new() });
                groups.len() - 1
            })
        })
    };
    let group_of: Vec<Option<usize>> = model.materials.iter().map(group_of).collect();
    for triangle in 0..model.mesh.triangles.len() {
        if let Some(group) = group_of[model.mesh.material(triangle) as usize] {
            groups[group].triangles.push(triangle as u32);
        }
    }
    groups
}

/// A tile whose triangles are being moved into atlases.
pub struct Draft<'a> {
    source: &'a Model<LatticePoint>,
    options: &'a TextureOptions,
    quality: u8,
    pub painted: Painted,
}

impl<'a> Draft<'a> {
    pub fn new(source: &'a Model<LatticePoint>, options: &'a TextureOptions, quality: u8) -> Self {
        let mut model = source.clone();
        model.mesh.uvs.resize(model.mesh.triangles.len(), [[0.0; 2]; 3]);
        model.mesh.materials.resize(model.mesh.triangles.len(), 0);
        Self { source, options, quality, painted: Painted::plain(model) }
    }

    /// Points the charts on `sheet` at `images`, one for each map of their materials.
    pub fn add_sheet(&mut self, charts: &[Chart], sheet: &Sheet, images: Vec<(Map, Pixels)>) -> Result<()> {
        let mut textures = Vec::new();
        for (map, pixels) in images {
            let (image, encoded) = encode(&pixels, map, self.options.format, self.quality)?;
            textures.push(TextureRef { wrap: [Wrap::Clamp; 2], ..TextureRef::new(map, image) });
            if self.painted.images.iter().all(|(other, _)| *other != image) {
                self.painted.images.push((image, encoded));
                self.painted.originals.push((image.id, Original::Atlas(pixels)));
            }
        }
        let Model { mesh, materials, .. } = &mut self.painted.model;
        let (size, first_added) = (sheet.texels().map(|texels| texels as f32), materials.len());
        let mut moved = vec![None; self.source.materials.len()];
        for placement in &sheet.placements {
            let chart = &charts[placement.chart];
            for (&triangle, corners) in chart.triangles.iter().zip(&chart.corners) {
                let triangle = triangle as usize;
                mesh.uvs[triangle] =
                    corners.map(|spot| placement.in_atlas(spot)).map(|[x, y]| [x / size[0], y / size[1]]);
                mesh.materials[triangle] =
                    *moved[self.source.mesh.material(triangle) as usize].get_or_insert_with(|| {
                        let material = with_textures(self.source.material(triangle), &textures, &mesh.colours);
                        let known = (first_added..materials.len()).find(|&index| materials[index] == material);
                        known.unwrap_or_else(|| {
                            materials.push(material);
                            materials.len() - 1
                        }) as u32
                    });
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Painted {
        let mut painted = self.painted;
        let mesh = std::mem::take(&mut painted.model.mesh);
        painted.model = painted.model.with_mesh(mesh);
        let (model, mut area) = (&painted.model, 0.0);
        for index in 0..model.mesh.triangles.len() {
            if let Some(texels) = texel_area(model, index) {
                area += triangle::area(model.mesh.corners(index).map(|corner| corner.map(f64::from)));
                painted.texels += texels;
                painted.textured_triangles += 1;
            }
        }
        painted.texel_size = (area / painted.texels.max(1.0)).sqrt();
        painted.texels = painted.texels.min(self.options.leaf_texels() as f64 * 2.0);
        painted
    }
}

/// The material drawn from `textures`, and opaque if nothing in it turns out to be see-through.
fn with_textures(material: &Material, textures: &[TextureRef], colours: &[[[u8; 4]; 3]]) -> Material {
    let textures = textures.iter().zip(&material.textures);
    let textures: Vec<_> = textures.map(|(new, old)| TextureRef { strength: old.strength, ..*new }).collect();
    let has_clear_colour = || colours.as_flattened().iter().any(|colour| colour[3] < 255);
    let has_clear_texel = textures.iter().any(|texture| texture.image.has_alpha);
    let is_opaque = material.base_colour[3] >= 1.0 && !has_clear_texel && !has_clear_colour();
    let alpha = if is_opaque { AlphaMode::Opaque } else { material.alpha };
    Material { textures, alpha, ..material.clone() }
}
