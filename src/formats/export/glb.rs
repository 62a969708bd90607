//! Plain binary glTF. Positions are floats from a centre, which the node's translation restores.

use std::{array::from_fn, collections::BTreeMap};

use anyhow::Result;
use gltf_json::{
    accessor::{ComponentType, Type},
    mesh::{Mode, Primitive, Semantic},
    validation::Checked::Valid,
};

use super::Indexed;
use crate::{
    formats::content::document::{Document, Layout},
    geometry::{Aabb, Point, colour::LINEAR},
};

/// The origin, unless the mesh is far from it. Coarse, so that rounding the mesh seldom changes it.
pub fn centre(positions: &[Point]) -> [f32; 3] {
    let bounds = Aabb::around(positions.iter().copied());
    let grid = libm::exp2(libm::log2(bounds.longest_side().max(1e-9)).ceil() + 1.0);
    bounds.centre().map(|c| ((c / grid).round() * grid) as f32)
}

pub fn offset(position: Point, centre: [f32; 3]) -> [f32; 3] {
    from_fn(|i| (position[i] - f64::from(centre[i])) as f32)
}

pub fn encode(mesh: &Indexed) -> Result<Vec<u8>> {
    let centre = centre(&mesh.positions);
    let offsets: Vec<[f32; 3]> = mesh.positions.iter().map(|&position| offset(position, centre)).collect();
    let mut document = Document::default();
    let mut add = |bytes: &[u8], layout: Layout| {
        let view = document.add_geometry(bytes, (layout.shape != Type::Scalar).then(|| layout.size()));
        document.add_accessor(Some(view), layout, bytes.len() / layout.size())
    };
    let positions = add(bytemuck::cast_slice(&offsets), Layout::plain(ComponentType::F32, Type::Vec3));
    let indices = add(bytemuck::cast_slice(&mesh.triangles), Layout::plain(ComponentType::U32, Type::Scalar));
    let mut attributes = BTreeMap::from([(Valid(Semantic::Positions), positions)]);
    if !mesh.colours.is_empty() {
        let linear = |byte: u8| (LINEAR[usize::from(byte)] * 65535.0).round() as u16;
        let colours =
            mesh.colours.iter().map(|&[r, g, b, alpha]| [linear(r), linear(g), linear(b), u16::from(alpha) * 257]);
        let layout = Layout::normalized(ComponentType::U16, Type::Vec4);
        attributes.insert(Valid(Semantic::Colors(0)), add(bytemuck::cast_slice(&colours.collect::<Vec<_>>()), layout));
    }
    let range = Aabb::around(offsets);
    document.set_range(positions, range.min, range.max);
    // glTF's own default material is metal.
    let mut matt = gltf_json::Material { double_sided: true, ..Default::default() };
    matt.pbr_metallic_roughness.metallic_factor.0 = 0.0;
    let material = Some(document.root.push(matt));
    let (indices, mode) = (Some(indices), Valid(Mode::Triangles));
    let primitive = Primitive { attributes, indices, mode, material, targets: None, extensions: None, extras: None };
    document.add_scene(vec![primitive], centre, 1.0);
    document.into_glb()
}
