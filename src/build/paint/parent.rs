//! A parent is charted anew and shows its children at half their resolution.

use std::borrow::Cow;

use anyhow::Result;

use super::{
    Original, Painted, Painter,
    atlases::{Draft, groups},
    fit::fit,
};
use crate::{
    geometry::{Image, ImageId, LatticePoint, Map, Material, Mesh, Model, Point, TextureRef, WHITE, triangle},
    lod::{
        seams::Seam,
        simplify::{Simplified, Target, simplify},
    },
    texture::{
        Pixels, TEXELS_PER_TRIANGLE,
        bake::{Coarse, Finer, bake},
        charts::{Patch, Surface},
        pack::{CELL, pack},
    },
};

/// Keeps texels finer than triangles where the source has few texels for its triangles.
const LEAST_TEXELS_PER_TRIANGLE: f64 = 4.0;

/// A leaf's model as its parent simplifies it: no UVs, and textured materials that look alike made one.
pub fn for_simplifying(model: &Model<LatticePoint>) -> Model<LatticePoint> {
    if !model.is_textured() {
        return model.clone();
    }
    let Mesh { positions, triangles, colours, materials, features, .. } = &model.mesh;
    let (colours, materials, features) = (colours.clone(), materials.clone(), features.clone());
    let mut mesh = Mesh { colours, materials, features, ..Mesh::new(positions.clone(), triangles.clone()) };
    for (triangle, colours) in mesh.colours.iter_mut().enumerate() {
        if model.material(triangle).texture(Map::BaseColour).is_some() {
            *colours = [WHITE; 3];
        }
    }
    if mesh.colours.iter().all(|&colours| colours == [WHITE; 3]) {
        mesh.colours = Vec::new();
    }
    let materials = model.materials.iter().map(unpainted).collect();
    Model::merge([&Model { mesh, materials, features: model.features.clone() }])
}

/// The material without what baking puts in its images.
fn unpainted(material: &Material) -> Material {
    const BLANK: Image = Image { id: [0; 32], width: 1, height: 1, has_alpha: false };
    let blank = |texture: &TextureRef| {
        let strength = if texture.map == Map::Normal { 1.0 } else { texture.strength };
        TextureRef { strength, ..TextureRef::new(texture.map, BLANK) }
    };
    let base_colour = if material.texture(Map::BaseColour).is_some() { [1.0; 4] } else { material.base_colour };
    let textures = material.textures.iter().map(blank).collect();
    Material { base_colour, textures, reuses_texels: false, ..material.clone() }
}

fn parent_texels(children: &[&Painted]) -> f64 {
    children.iter().map(|child| child.texels).sum::<f64>() / 4.0
}

/// The triangle count that balances a parent's texels; `None` if the children are plain.
pub fn parent_triangles(children: &[&Painted]) -> Option<usize> {
    let textured: usize = children.iter().map(|child| child.textured_triangles).sum();
    let all: usize = children.iter().map(|child| child.model.mesh.triangles.len()).sum();
    let balanced = (parent_texels(children) / TEXELS_PER_TRIANGLE) as usize;
    // Toward that balance, but neither so fast that the shape is lost nor so slowly that bytes are.
    let kept = balanced.clamp(textured / 16, (textured / 4).max(balanced / 4)).min(textured);
    (textured > 0).then(|| (kept + (all - textured) / 4).max(1))
}

/// Simplifies a parent's surface: for its mean error if it is mostly textured, and otherwise for its largest.
pub fn reduce(merged: &Model<LatticePoint>, seam: &Seam, target: &Target, children: &[&Painted]) -> Simplified {
    // Open edges this close are one edge that rounding has split, as in a source that was tiled before.
    const CRACK_TEXELS: f64 = 0.35;
    let (mesh, locks) = (&merged.mesh, seam.locks(&merged.mesh.positions));
    let count = mesh.triangles.len();
    let is_mostly_textured =
        || 4 * (0..count).filter(|&index| merged.material(index).is_textured()).count() >= 3 * count;
    if children.is_empty() || !mesh.colours.is_empty() || !mesh.features.is_empty() || !is_mostly_textured() {
        return simplify(mesh, &locks, target);
    }
    let texel_size = children.iter().map(|child| child.texel_size).fold(f64::MAX, f64::min);
    // Each locked vertex takes a triangle.
    let border = locks.iter().filter(|&&locked| locked).count();
    let working = fit(mesh, &locks, target.triangles + border, (texel_size * CRACK_TEXELS).max(1.0));
    if working.triangles.is_empty() {
        simplify(mesh, &locks, target)
    } else if working.triangles.len() > target.max_triangles || border > target.max_triangles / 4 {
        simplify(&working, &seam.locks(&working.positions), target)
    } else {
        Simplified { working, drawn: None, colour_detail: 0.0 }
    }
}

impl Painter<'_> {
    pub fn parent(&self, drawn: Model<LatticePoint>, children: &[&Painted]) -> Result<Painted> {
        if !drawn.is_textured() {
            return Ok(Painted::plain(drawn));
        }
        let originals = self.originals(children)?;
        let images = originals.iter().map(|(id, pixels)| (*id, pixels.as_ref()));
        let finer = Finer::new(Model::merge(children.iter().map(|child| &child.model)), images);

        let positions: Vec<Point> = drawn.mesh.positions.iter().map(|position| position.map(f64::from)).collect();
        let kind = |triangle: u32| drawn.mesh.material(triangle as usize);
        let surface = Surface { positions: &positions, triangles: &drawn.mesh.triangles, kind: &kind };
        let groups = groups(&drawn);
        let textured = || groups.iter().flat_map(|group| &group.triangles);
        let texels = parent_texels(children).max(LEAST_TEXELS_PER_TRIANGLE * textured().count() as f64);
        let texels = texels.min(self.options.leaf_texels() as f64);
        let size_for = |area: f64| (area.max(1.0) / texels).sqrt();

        let rough_size = size_for(textured().map(|&index| triangle::area(surface.corners(index))).sum());
        let patches: Vec<Vec<Patch>> =
            groups.iter().map(|group| surface.patches(&group.triangles, rough_size)).collect();
        let views: Vec<_> = patches.iter().flatten().map(|patch| surface.tightest_view(patch)).collect();
        let longest = views.iter().map(|&(_, length)| length).fold(0.0, f64::max);
        let texel_size = size_for(patches.iter().flatten().map(|patch| surface.projected_area(patch)).sum())
            .max(longest / f64::from(self.options.max_size - 3 * CELL as u32));

        // A parent is never seen much magnified, and its geometry errs by more than its compression.
        let quality = self.options.quality - self.options.quality.min(100 - self.options.quality) * 3 / 5;
        let (mut draft, mut views) = (Draft::new(&drawn, &self.options, quality), views.into_iter());
        for (group, patches) in groups.iter().zip(&patches) {
            let flattened =
                patches.iter().zip(&mut views).map(|(patch, (view, _))| surface.project(patch, view, texel_size));
            let (projections, charts): (Vec<_>, Vec<_>) = flattened.unzip();
            let coarse = Coarse { model: &drawn, surface: &surface, charts: &charts, projections: &projections };
            for sheet in pack(&charts, self.options.max_size, !group.maps.contains(&Map::Normal)) {
                let images = bake(&coarse, &finer, &sheet, &group.maps);
                draft.add_sheet(&charts, &sheet, group.maps.iter().copied().zip(images).collect())?;
            }
        }
        Ok(draft.finish())
    }

    fn originals<'a>(&self, children: &[&'a Painted]) -> Result<Vec<(ImageId, Cow<'a, Pixels>)>> {
        let mut originals: Vec<(ImageId, Cow<Pixels>)> = Vec::new();
        for (id, original) in children.iter().flat_map(|child| &child.originals) {
            match original {
                _ if originals.iter().any(|(known, _)| known == id) => {}
                Original::Atlas(pixels) => originals.push((*id, Cow::Borrowed(pixels))),
                Original::Page(page) => originals.push((*id, Cow::Owned(self.pages.whole(page)?))),
            }
        }
        Ok(originals)
    }
}
