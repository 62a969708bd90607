//! `truetile assign`.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    check::tilesets::{add_textures, codes, container, document, gltf, gzip, implicit, patched, ridge, slope},
    harness::Scratch,
    shapes::{cuboid, hills, obj},
};

const NONE: [&str; 0] = [];

#[track_caller]
fn is_just_above(error: &Value, distance: f64) {
    assert!((distance..=distance * 1.07).contains(&error.as_f64().unwrap()), "{error} for {distance}");
}

/// Assigns errors to `t/` with this JSON, checks the result, and returns its root.
#[track_caller]
fn assigned(scratch: &Scratch, json: &Value, options: &str) -> Value {
    scratch.write("t/tileset.json", json.to_string());
    scratch.run(&format!("assign t -o out --force {options}")).ok();
    assert_eq!(codes(scratch, "out --deep --allow volume-loose"), NONE);
    scratch.json("out/tileset.json")["root"].clone()
}

#[test]
fn only_the_errors_change_and_only_named_files_are_copied() {
    let (scratch, _) = ridge();
    scratch.write("t/private.txt", "not part of the tileset");
    let report = scratch.run("assign t/guessed.json -o out --json").ok().json();
    assert_eq!((&report["levels"][0]["before"], &report["levels"][0]["understated"]), (&json!(0.5), &json!(1)));
    is_just_above(&report["levels"][0]["after"], 2.0);

    let sound = String::from_utf8(scratch.read("t/tileset.json")).unwrap();
    let expected = sound.replace("2.1,", &format!("{},", report["levels"][0]["after"])).replace("90,", "89.8,");
    let mut files = scratch.files("out");
    assert_eq!(str::from_utf8(&files.remove(Path::new("tileset.json")).unwrap()).unwrap(), expected);
    assert!(files.remove(Path::new("manifest.json")).is_some() && files.len() == 3);
    assert!(files.iter().all(|(name, bytes)| scratch.files("t")[name] == *bytes));
    assert_eq!(codes(&scratch, "out --deep"), NONE);
}

#[test]
fn rebuild_reproduces_it_and_notices_a_changed_tile() {
    let (scratch, _) = ridge();
    scratch.run("assign t -o out --threads 1").ok().says("before m");
    scratch.run("assign t -o out.3tz").ok();
    scratch.run("assign out.3tz -o unpacked").ok();
    scratch.run("rebuild out -o again --threads 3").ok();
    scratch.run("rebuild unpacked -o repeated").ok();
    assert_eq!(scratch.files("again"), scratch.files("out"));
    scratch.write("t/west.gltf", scratch.read("t/east.gltf"));
    scratch.run("rebuild out -o third").exits(1).says("west.gltf");
}

#[test]
fn a_blurred_tile_keeps_a_detail_term_and_its_images() {
    let (scratch, sound) = ridge();
    add_textures(&scratch);
    is_just_above(&assigned(&scratch, &sound, "")["geometricError"], 15.99);
    assert_eq!(scratch.json("out/manifest.json")["tiles"][0]["set_by"], "detail");
    assert_eq!(scratch.files("out/images"), scratch.files("t/images"));
}

#[test]
fn a_scaled_tile_gets_its_error_in_its_own_units() {
    let (scratch, sound) = ridge();
    let json = patched(
        &sound,
        &json!({ "/root/transform": [8,0,0,0, 0,8,0,0, 0,0,8,0, 0,0,0,1], "/root/geometricError": null }),
    );
    is_just_above(&assigned(&scratch, &json, "")["geometricError"], 2.0);
    is_just_above(&scratch.json("out/manifest.json")["tiles"][0]["from_source"]["upper"], 16.0);
    is_just_above(&assigned(&scratch, &json, "--error-scale 0.1")["geometricError"], 0.2);
}

#[test]
fn add_and_empty_tiles_take_the_size_of_what_they_lack() {
    let (scratch, sound) = ridge();
    // A shed of 3 m diagonal, 30 m from the floor.
    scratch.write("t/shed.gltf", gltf(&cuboid([50.0, 0.0, 0.0], [52.0, 2.0, 1.0]), None).to_string());
    let volume = json!({ "sphere": [26, 5, 0, 27] });
    let shed = json!({ "boundingVolume": volume, "geometricError": 7, "content": { "uri": "shed.gltf" } });
    let json =
        patched(&sound, &json!({ "/root/refine": "ADD", "/root/boundingVolume": volume, "/root/children": [shed] }));
    is_just_above(&assigned(&scratch, &json, "--metric one-sided")["geometricError"], 3.0);
    is_just_above(&assigned(&scratch, &patched(&json, &json!({ "/root/content": null })), "")["geometricError"], 3.0);

    let west = &sound["root"]["children"][0];
    let empty = patched(west, &json!({ "/content": null, "/children": [west] }));
    let root = assigned(&scratch, &patched(&sound, &json!({ "/root/children/0": empty })), "");
    is_just_above(&root["geometricError"], 2.0);
    assert_eq!(root["children"][0]["geometricError"], root["geometricError"]);
}

#[test]
fn an_external_tileset_used_twice_is_right_for_both_uses_and_stays_gzipped() {
    let (scratch, sound) = ridge();
    scratch.write("t/ridge.json", gzip(sound.to_string().as_bytes()));
    let link = |height: f64| {
        json!({
            "transform": [1,0,0,0, 0,1,0,0, 0,0,height,0, 0,0,0,1],
            "boundingVolume": sound["root"]["boundingVolume"],
            "geometricError": 0,
            "content": { "uri": "ridge.json" },
        })
    };
    let root = patched(&link(1.0), &json!({ "/content": null, "/children": [link(0.125), link(1.0)] }));
    scratch.write("t/tileset.json", document(&root).to_string());
    scratch.run("assign t -o out").ok();
    is_just_above(&scratch.json("out/tileset.json")["root"]["children"][0]["geometricError"], 2.0);
    // The flatter use has the error that the taller one needs.
    assert_eq!(codes(&scratch, "out --deep"), ["error-overstated"]);
    assert!(scratch.read("out/ridge.json").starts_with(&[0x1f, 0x8b]));
}

#[test]
fn an_implicit_tree_is_written_out() {
    let scratch = Scratch::new();
    let mut json = implicit(&scratch);
    let tiling = json["root"].as_object_mut().unwrap().remove("implicitTiling");
    json["root"]["extensions"] = json!({ "3DTILES_implicit_tiling": tiling });
    json["extensionsRequired"] = json!(["3DTILES_implicit_tiling"]);
    scratch.write("i/tileset.json", json.to_string());
    scratch.run("assign i -o out").ok();
    assert_eq!(codes(&scratch, "out --deep"), NONE);
    let written = scratch.json("out/tileset.json");
    let child = json!({
        "boundingVolume": { "box": [12, 4, 2, 4, 0, 0, 0, 4, 0, 0, 0, 2] },
        "geometricError": 0.0,
        "content": { "uri": "c/1-1-0.glb", "extras": "kept" },
    });
    assert_eq!(written["root"]["children"][0], child);
    assert!(!written.to_string().contains("mplicit") && !scratch.path("out/s").exists());
}

#[test]
fn a_source_shows_what_the_leaves_themselves_lack() {
    let (scratch, sound) = ridge();
    let mut source = slope([0.0, 0.0], [10.0, 2.0]);
    source.append(&slope([10.0, 2.0], [20.0, 0.0]));
    scratch.write("same.obj", obj(&source));
    assert_eq!(assigned(&scratch, &sound, "--source same.obj")["children"][0]["geometricError"], 0);

    // A mast on the west slope, whose tip is 4.6 m above the floor.
    source.append(&truetile::geometry::Mesh::new(
        vec![[0.0, 0.0, 0.0], [0.1, 0.0, 0.0], [0.0, 0.0, 4.6]],
        vec![[0, 1, 2]],
    ));
    scratch.write("mast.obj", obj(&source));
    let root = assigned(&scratch, &sound, "--source mast.obj");
    is_just_above(&root["geometricError"], 4.6);
    is_just_above(&root["children"][0]["geometricError"], 4.51);
    assert_eq!(root["children"][1]["geometricError"], 0);
    scratch.run("rebuild out -o again").ok();
    scratch.run("assign t -o wrong --source mast.obj --units mm").exits(2).says("does not lie where");
}

#[test]
fn our_own_build_gets_much_the_same_errors_again() {
    let scratch = Scratch::new();
    scratch.write("hills.obj", obj(&hills(20, 3)));
    scratch.run("build hills.obj -o tiles --max-triangles 200 --anchor 5,52,0").ok();
    let built = scratch.json("tiles/tileset.json")["root"]["geometricError"].as_f64().unwrap();
    for options in ["", "--source hills.obj --anchor 5,52,0"] {
        scratch.run(&format!("assign tiles -o out --force --error-scale 2 {options}")).ok();
        let json = scratch.json("out/tileset.json");
        assert!((json["root"]["geometricError"].as_f64().unwrap() / built - 2.0).abs() < 0.15, "{options}");
        assert_eq!(json["extras"]["truetile"]["errorScale"], 2.0);
        assert_eq!(codes(&scratch, "out --deep"), NONE);
    }
}

#[test]
fn what_cannot_be_measured_keeps_its_error_with_a_warning() {
    let (scratch, sound) = ridge();
    let points = json!({ "POINTS_LENGTH": 1, "POSITION": { "byteOffset": 0 } });
    scratch.write("t/west.gltf", container("pnts", &points, &[0; 12], b""));
    scratch.write("t/tileset.json", patched(&sound, &json!({ "/root/geometricError": 7 })).to_string());
    scratch.run("assign t -o out").ok().says("root/0 holds a point cloud");
    let record = &scratch.json("out/manifest.json")["tiles"][0];
    assert_eq!((&record["geometric_error"], &record["set_by"]), (&json!(7.0), &json!("kept")));
}

#[test]
fn nothing_is_written_for_a_broken_tileset_or_outside_the_output() {
    let (scratch, sound) = ridge();
    scratch.run("assign t -o t --force").exits(2);
    scratch.write("west.gltf", scratch.read("t/west.gltf"));
    for (uri, words) in [("absent.glb", "absent.glb"), ("../west.gltf", "outside"), ("%2e%2e/west.gltf", "outside")] {
        scratch.write("t/tileset.json", patched(&sound, &json!({ "/root/children/0/content/uri": uri })).to_string());
        let before = scratch.files("");
        scratch.run("assign t -o a/out").exits(2).says(words);
        assert_eq!(scratch.files(""), before);
    }
}
