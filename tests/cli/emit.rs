//! Tilesets from the user's own meshes.

use serde_json::{Value, json};

use crate::{
    harness::{Scratch, fixture},
    shapes,
};

/// A 16 m square of `cells` by `cells`, flat at `height`: its distance from any other is known.
fn write_sheet(scratch: &Scratch, name: &str, cells: u32, height: f64) {
    let sheet = shapes::terrain(cells, |_, _| height);
    let scale = 16.0 / f64::from(cells);
    scratch.write(name, shapes::obj(&sheet.map_positions(|[x, y, z]| [x * scale, y * scale, z])));
}

/// `lod0.obj` onward, each coarser than the last.
fn sheets(heights: &[f64]) -> Scratch {
    let scratch = Scratch::new();
    (0..)
        .zip(heights)
        .for_each(|(level, &height)| write_sheet(&scratch, &format!("lod{level}.obj"), 16 >> level, height));
    scratch
}

/// Each error is true, and within the tolerance and rounding of `expected`.
#[track_caller]
fn assert_errors(scratch: &Scratch, expected: &[f64]) {
    let manifest = scratch.json("out/manifest.json");
    let found: Vec<f64> =
        manifest["tiles"].as_array().unwrap().iter().map(|t| t["geometric_error"].as_f64().unwrap()).collect();
    let is_close = |(found, expected): (&f64, &f64)| (*expected..=expected * 1.07).contains(found);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?}");
}

fn emit_tree(scratch: &Scratch, tree: Value) -> crate::harness::Run {
    scratch.write("tree.json", tree.to_string());
    scratch.run("emit tree.json -o out --force")
}

#[test]
fn a_chain_is_measured_against_its_first_mesh_and_not_level_by_level() {
    let scratch = sheets(&[0.0, 0.25, -0.5]);
    scratch.run("emit lod0.obj lod1.obj lod2.obj -o out").ok();
    assert_errors(&scratch, &[0.5, 0.25, 0.0]);
    scratch.run("emit lod2.obj lod1.obj lod0.obj -o reversed").ok();
    assert_eq!(scratch.read("out/tileset.json"), scratch.read("reversed/tileset.json"));
    scratch.run("emit lod1.obj lod0.obj lod2.obj -o shuffled").exits(2).says("full-detail mesh first");
}

#[test]
fn a_chain_out_of_order_is_a_decimation_fault() {
    let scratch = sheets(&[0.0, 0.5, 0.25]);
    let run = scratch.run("emit lod0.obj lod1.obj lod2.obj -o out --json").exits(1).says("decimation fault");
    let fault = &run.json()["decimation_faults"][0];
    assert_eq!((&fault["finer"], &fault["coarser"]), (&json!("lod1.obj"), &json!("lod2.obj")));
    assert!(!scratch.path("out").exists());
}

#[test]
fn levels_that_tie_still_fall_strictly() {
    let scratch = sheets(&[0.0, 0.25, 0.25]);
    scratch.run("emit lod0.obj lod1.obj lod2.obj -o out").ok();
    let root = &scratch.json("out/tileset.json")["root"];
    assert!(root["geometricError"].as_f64() > root["children"][0]["geometricError"].as_f64());
}

#[test]
fn a_tree_keeps_its_shape_ids_and_boxes() {
    let scratch = Scratch::new();
    let tree = fixture("emit/tree.json").display().to_string();
    assert_eq!(scratch.run_args(&["emit", &tree, "-o", "out"]).ok().stderr, "");
    let tiles = scratch.json("out/manifest.json")["tiles"].as_array().unwrap().clone();
    let named: Vec<_> = tiles.iter().map(|tile| format!("{} {}", tile["tile"], tile["id"])).collect();
    assert_eq!(named, [r#""root" "ridge""#, r#""root/0" "west""#, r#""root/1" "east""#]);
    let half_height =
        |child: usize| scratch.json("out/tileset.json")["root"]["children"][child]["boundingVolume"]["box"][11].clone();
    assert_eq!([half_height(0), half_height(1)], [1.5, 2.0]);
}

#[test]
fn a_box_that_leaks_is_enlarged() {
    let scratch = sheets(&[0.0]);
    emit_tree(&scratch, json!({ "root": { "mesh": "lod0.obj", "box": [4, 4, 0, 4, 0, 0, 0, 4, 0, 0, 0, 1] } }))
        .ok()
        .says("box-enlarged");
    let volume = &scratch.json("out/tileset.json")["root"]["boundingVolume"]["box"];
    assert_eq!([&volume[3], &volume[7], &volume[11]], [8.0, 8.0, 1.0]);
}

#[test]
fn a_source_is_measured_against_by_its_tile_and_those_above() {
    let scratch = sheets(&[0.0, 0.25, 0.75]);
    emit_tree(&scratch, json!({ "mesh": "lod2.obj", "children": [{ "mesh": "lod1.obj", "source": "lod0.obj" }] })).ok();
    assert_errors(&scratch, &[0.75, 0.25]);
    // Nearer to the source than to the leaf: the error must cover the change that a viewer sees.
    write_sheet(&scratch, "lod2.obj", 4, -0.5);
    emit_tree(&scratch, json!({ "mesh": "lod2.obj", "source": ["lod0.obj"], "children": [{ "mesh": "lod1.obj" }] }))
        .ok();
    assert_errors(&scratch, &[0.75, 0.0]);
}

#[test]
fn a_branch_that_is_worse_than_its_parent_only_warns() {
    let scratch = sheets(&[0.0, 0.5, 0.25]);
    let children =
        json!([{ "id": 7, "mesh": "lod1.obj", "children": [{ "mesh": "lod0.obj" }] }, { "mesh": "lod0.obj" }]);
    emit_tree(&scratch, json!({ "mesh": "lod2.obj", "children": children })).ok().says("7 (lod1.obj)");
    assert_errors(&scratch, &[0.505, 0.5, 0.0, 0.0]);
}

#[test]
fn an_emitted_tileset_is_placed_rebuilt_and_updated() {
    let scratch = sheets(&[0.0, 25.0, 50.0]);
    scratch.write("tree.json", json!({ "mesh": "lod1.obj", "children": [{ "mesh": "lod0.obj" }] }).to_string());
    scratch.run("emit tree.json -o out --units cm --anchor 4.3,52.1,0 --content glb").ok().says("latitude 52.1");
    assert_errors(&scratch, &[0.25, 0.0]);
    scratch.run("rebuild out -o again --threads 1").ok();
    assert_eq!(scratch.files("out"), scratch.files("again"));
    scratch.write("tree.json", json!({ "mesh": "lod2.obj", "children": [{ "mesh": "lod0.obj" }] }).to_string());
    scratch.run("rebuild out -o stale").exits(1).says("changed: tree.json");
    scratch.run("rebuild out -o out --update").ok();
    assert_errors(&scratch, &[0.5, 0.0]);
}

#[test]
fn a_bad_tree_is_refused_with_its_cause() {
    let scratch = sheets(&[0.0]);
    scratch.write("empty.obj", "v 0 0 0\n");
    for (tree, words) in [
        (json!({ "id": "a" }), "missing field `mesh`"),
        (json!({ "mesh": "lod0.obj", "childern": [] }), "childern"),
        (json!({ "id": "a", "mesh": "gone.obj" }), "tile \"a\": gone.obj is absent"),
        (json!({ "id": "a", "mesh": "lod0.obj", "children": [{ "id": "a", "mesh": "lod0.obj" }] }), "occurs twice"),
        (json!({ "mesh": "lod0.obj", "box": [1, 2, 3] }), "6 numbers"),
        (json!({ "mesh": "empty.obj", "children": [{ "mesh": "lod0.obj" }] }), "empty.obj has no triangles"),
        (json!({ "asset": {}, "root": {} }), "truetile assign"),
    ] {
        emit_tree(&scratch, tree).exits(2).says(words);
    }
}
