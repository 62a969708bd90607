//! For each rule, a tileset that breaks it and a similar one that does not.

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde_json::{Value, json};
use truetile::check::Code;

use super::tilesets::{add_textures, codes, container, document, glb, patched, ridge};

const ROOT_ERROR: &str = "/root/geometricError";
const WEST_ERROR: &str = "/root/children/0/geometricError";
const WEST_URI: &str = "/root/children/0/content/uri";
const WEST_VOLUME: &str = "/root/children/0/boundingVolume";
const WEST_BOX: &str = "/root/children/0/boundingVolume/box";

/// The code; the options; the patch that breaks the rule; and the patch that stays within it.
fn cases(sound: &Value) -> Vec<(&'static str, &'static str, Value, Value)> {
    let west = &sound["root"]["children"][0];
    let over_west = |error: f64| json!({ "/root/children/0": { "boundingVolume": west["boundingVolume"], "geometricError": error, "children": [west] } });
    let drawn = |error: f64| {
        let mut patch = over_west(error);
        patch["/root/children/0"]["content"] = west["content"].clone();
        patch
    };
    let west_box = |half_x: f64, skew: f64| json!({ WEST_BOX: [5, 5, 1, half_x, skew, 0, 0, 5, 0, 0, 0, 1] });
    let volume = |volume: Value| json!({ WEST_VOLUME: volume });
    let uri = |uri: &str| json!({ WEST_URI: uri });
    let set = |pointer: &str, value: Value| json!({ pointer: value });
    let error = |error: f64| set(ROOT_ERROR, error.into());
    let top = |error: f64| set("/geometricError", error.into());
    let scaled = |error: f64| json!({ ROOT_ERROR: error, "/root/transform": [4,0,0,0, 0,4,0,0, 0,0,4,0, 9,9,9,1] });
    let content_box =
        |half_x: f64| set("/root/content/boundingVolume", json!({ "box": [10, 5, 0, half_x, 0, 0, 0, 5, 0, 0, 0, 0] }));
    let same = || json!({});
    vec![
        ("error-not-falling", "", drawn(2.1), drawn(2.0)),
        ("error-not-falling", "", drawn(3.0), over_west(3.0)),
        ("error-not-falling", "--allow leaf-error", set(WEST_ERROR, 2.1.into()), set(WEST_ERROR, 2.into())),
        (
            "error-not-falling",
            "--allow leaf-error",
            uri("tied.json"),
            json!({ WEST_URI: "west.json", WEST_ERROR: 2.1 }),
        ),
        ("interior-zero", "", error(0.0), uri("west.json")),
        ("error-invalid", "", set(WEST_ERROR, (-1).into()), same()),
        ("error-invalid", "", json!({ ROOT_ERROR: null, "/root/content": null }), same()),
        ("model-hidden", "", top(0.0), top(3.0)),
        ("model-hidden", "--allow top-level-low", top(0.3), top(0.4)),
        ("top-level-low", "", top(2.7), top(2.9)),
        ("top-level-low", "", error(90.0), error(89.0)),
        ("error-too-small", "", error(2e-4), error(3e-4)),
        ("error-too-large", "--allow top-level-low", error(370.0), error(350.0)),
        ("leaf-error", "", set(WEST_ERROR, 0.1.into()), same()),
        ("empty-tile-hole", "", over_west(2.0), over_west(2.1)),
        (
            "empty-tile-hole",
            "",
            json!({ "/root/children/0/content": null, "/root/children/1/content": null }),
            json!({ "/root/children/0/content": null }),
        ),
        ("volume-malformed", "", volume(json!({ "box": [1, 2, 3] })), same()),
        ("volume-malformed", "", volume(json!({ "sphere": [5, 5, null, 8] })), same()),
        ("volume-malformed", "", volume(json!({ "sphere": [5, 5, 1, -8] })), volume(json!({ "sphere": [5, 5, 1, 8] }))),
        (
            "volume-malformed",
            "",
            volume(json!({ "region": [5, 52, 6, 53, 0, 9] })),
            volume(json!({ "region": [3, 0.5, -3, 0.6, 0, 9] })),
        ),
        ("volume-malformed", "", volume(Value::Null), same()),
        ("volume-skewed", "", west_box(5.0, 0.1), west_box(5.0, 0.01)),
        ("refine-missing", "", set("/root/refine", Value::Null), same()),
        ("refine-misspelt", "", set("/root/refine", "replace".into()), set("/root/refine", "ADD".into())),
        ("tileset-malformed", "", set("/asset/version", "2.0".into()), set("/asset/version", "0.0".into())),
        (
            "tileset-malformed",
            "",
            set("/root/transform", json!([1, 0, 0, 9, 0, 1, 0, 9, 0, 0, 1, 9, 0, 0, 0, 1])),
            scaled(2.1),
        ),
        ("content-missing", "", uri("absent.glb"), uri("west.glb")),
        ("content-missing", "", uri("absent.json"), uri("west.json")),
        ("content-missing", "--deep --allow not-measured", uri("needy.gltf"), same()),
        ("content-corrupt", "", uri("short.glb"), uri("west.glb")),
        ("content-corrupt", "", uri("pointer.glb"), same()),
        ("content-corrupt", "", uri("short.json"), same()),
        ("content-corrupt", "--deep --allow not-measured", uri("garbled.gltf"), same()),
        ("cycle", "", uri("back.json"), json!({ WEST_URI: "west.json", "/root/children/1/content/uri": "west.json" })),
        ("over-bytes", "--max-tile-bytes 1kB", uri("twice.gltf"), same()),
        ("over-triangles", "--max-triangles 3", uri("twice.gltf"), same()),
        ("over-texture-size", "--max-texture-size 20", uri("textured/west.gltf"), uri("textured/flat.gltf")),
        ("error-understated", "--deep", error(1.98), error(2.001)),
        ("error-understated", "--deep", scaled(1.98), scaled(2.001)),
        ("error-understated", "--deep --metric one-sided", error(1.94), error(1.98)),
        (
            "error-understated",
            "--deep",
            json!({ "/root/refine": "ADD", ROOT_ERROR: 1.9 }),
            json!({ "/root/refine": "ADD" }),
        ),
        (
            "error-understated",
            "--deep",
            json!({ "/root/content": null, ROOT_ERROR: 15 }),
            json!({ "/root/content": null, ROOT_ERROR: 23 }),
        ),
        ("error-overstated", "--deep", error(9.0), error(7.9)),
        ("volume-leaks", "--deep", west_box(4.9, 0.0), west_box(4.999, 0.0)),
        (
            "volume-leaks",
            "--deep",
            volume(json!({ "sphere": [5, 5, 1, 7] })),
            volume(json!({ "sphere": [5, 5, 1, 7.2] })),
        ),
        ("volume-leaks", "--deep", set("/root/boundingVolume/box/2", 0.into()), west_box(9.0, 0.0)),
        ("volume-leaks", "--deep", content_box(9.0), content_box(10.0)),
        ("volume-loose", "--deep", west_box(22.0, 0.0), west_box(20.0, 0.0)),
        ("manifest-mismatch", "--deep", set("/extras", "listed".into()), same()),
        ("not-measured", "--deep", uri("points.pnts"), same()),
        ("not-measured", "", volume(json!({ "extensions": { "3DTILES_bounding_volume_S2": {} } })), same()),
    ]
}

#[test]
fn each_rule_has_a_failing_and_a_passing_tileset() {
    let (scratch, sound) = ridge();
    let (textured, _) = ridge();
    add_textures(&textured);
    textured
        .files("t")
        .iter()
        .for_each(|(name, bytes)| drop(scratch.write(&format!("t/textured/{}", name.display()), bytes)));
    let (west, model) = (&sound["root"]["children"][0], scratch.json("t/west.gltf"));
    let external = |patch: Value| document(&patched(west, &patch)).to_string().into_bytes();
    let edited = |patch: Value| patched(&model, &patch).to_string().into_bytes();
    let points = json!({ "POINTS_LENGTH": 2, "POSITION": { "byteOffset": 0 } });
    for (name, bytes) in [
        ("west.json", external(json!({}))),
        ("tied.json", external(json!({ "/geometricError": 2.1 }))),
        ("back.json", external(json!({ "/content/uri": "./tileset.json" }))),
        ("short.json", external(json!({}))[..50].to_vec()),
        ("west.glb", glb(&model)),
        ("short.glb", glb(&model)[..100].to_vec()),
        ("pointer.glb", b"version https://git-lfs.github.com/spec/v1\n".to_vec()),
        ("needy.gltf", edited(json!({ "/buffers/0/uri": "absent.bin" }))),
        ("garbled.gltf", edited(json!({ "/accessors/0/count": 60 }))),
        (
            "twice.gltf",
            edited(
                json!({ "/nodes": [{ "mesh": 0, "name": "n".repeat(600) }, { "mesh": 0 }], "/scenes/0/nodes": [0, 1] }),
            ),
        ),
        ("points.pnts", container("pnts", &points, bytemuck::cast_slice(&[0f32, 0.0, 0.0, 10.0, 10.0, 2.0]), b"")),
    ] {
        scratch.write(&format!("t/{name}"), bytes);
    }

    let mut covered = BTreeSet::new();
    for (code, options, failing, passing) in cases(&sound) {
        if code == "manifest-mismatch" {
            let json = sound.to_string();
            let file = json!({ "path": "tileset.json", "bytes": json.len(), "blake3": blake3::hash(json.as_bytes()).to_string() });
            scratch.write(
                "t/manifest.json",
                json!({ "generator": "truetile", "recipe": {}, "outputs": [file] }).to_string(),
            );
        }
        for (patch, expected) in [(failing, &[code][..]), (passing, &[])] {
            scratch.write("t/tileset.json", patched(&sound, &patch).to_string());
            assert_eq!(codes(&scratch, &format!("t {options}")), expected, "{patch} {options}");
        }
        std::fs::remove_file(scratch.path("t/manifest.json")).ok();
        covered.insert(code.to_owned());
    }
    assert_eq!(covered, Code::value_variants().iter().map(Code::to_string).collect());
}

#[test]
fn blur_is_a_reason_for_a_larger_error() {
    let (scratch, sound) = ridge();
    add_textures(&scratch);
    for (error, expected) in [(16, &[][..]), (70, &["error-overstated"])] {
        scratch.write("t/tileset.json", patched(&sound, &json!({ ROOT_ERROR: error })).to_string());
        assert_eq!(codes(&scratch, "t --deep"), expected);
    }
}

#[test]
fn regions_are_held_against_content_on_the_ellipsoid() {
    let (scratch, sound) = ridge();
    // East, north and up at longitude 0, latitude 0.
    let frame = json!([0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 6_378_137, 0, 0, 1]);
    for (east_metres, expected) in [(10.0, &[][..]), (9.5, &["volume-leaks"])] {
        let region = json!({ "region": [0, 0, east_metres / 6_378_137.0, 10.0 / 6_335_439.0, 0, 2] });
        scratch.write(
            "t/tileset.json",
            patched(&sound, &json!({ "/root/transform": frame, WEST_VOLUME: region })).to_string(),
        );
        assert_eq!(codes(&scratch, "t --deep"), expected);
    }
}
