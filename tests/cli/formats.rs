//! Mesh files as users bring them, through `build`.

use std::fs;

use crate::harness::{Scratch, fixture};

/// A scratch folder with some of the fixtures in `in/`.
fn with(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in names {
        scratch.write(&format!("in/{name}"), fs::read(fixture("formats").join(name)).unwrap());
    }
    scratch
}

#[test]
fn every_format_builds_upright_to_the_same_size() {
    let meshes = ["shed.obj", "shed-ascii.ply", "shed-binary.ply", "shed-ascii.stl", "shed-binary.stl", "shed.gltf"];
    for mesh in meshes.into_iter().chain(["shed-meshopt.glb", "shed-draco.glb"]) {
        let scratch = with(&[mesh, "shed.mtl", "tiles.png"]);
        scratch.run(&format!("build in/{mesh} -o out")).ok();
        let volume = &scratch.json("out/tileset.json")["root"]["boundingVolume"]["box"];
        let half_sides = [3, 7, 11].map(|diagonal| volume[diagonal].as_f64().unwrap());
        assert!(
            half_sides.iter().zip([2.0, 1.5, 1.0]).all(|(found, half)| (found - half).abs() < 0.01),
            "{mesh}: {volume}"
        );
    }
}

#[test]
fn a_missing_texture_stops_the_build_and_names_the_way_out() {
    let scratch = with(&["shed.obj", "shed.mtl"]);
    scratch.run("build in/shed.obj -o out").exits(2).says("tiles.png").says("--allow-missing-textures");
    assert!(!scratch.path("out").exists());
    scratch.run("build in/shed.obj -o out --allow-missing-textures").ok().says("tiles.png");
}

#[test]
fn a_missing_material_library_is_only_a_warning() {
    with(&["shed.obj"]).run("build in/shed.obj -o out").ok().says("shed.mtl is absent");
}

#[test]
fn an_empty_file_among_many_is_a_warning_and_alone_an_error() {
    let scratch = with(&["shed-binary.stl"]);
    scratch.write("in/empty.ply", "");
    scratch.run("build in -o out").ok().says("empty.ply: it has no triangles");
    scratch.run("build in/empty.ply -o other").exits(2).says("triangles");
}

#[test]
fn a_truncated_file_among_many_stops_the_build_with_its_name() {
    for name in
        ["shed-binary.ply", "shed-ascii.ply", "shed-ascii.stl", "shed-binary.stl", "shed.gltf", "shed-draco.glb"]
    {
        let scratch = with(&[name, "shed-meshopt.glb", "tiles.png"]);
        let whole = scratch.read(&format!("in/{name}"));
        scratch.write(&format!("in/{name}"), &whole[..whole.len() - 25]);
        scratch.run("build in -o out").exits(2).says(name).says("copy it again");
    }
}
