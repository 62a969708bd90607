//! Tilesets as other programs write them, and input that must be refused.

use serde_json::{Value, json};
use truetile::{
    formats::{
        container::{archive, b3dm},
        source::Collector,
    },
    geometry::Feature,
    tileset::{Tileset, source},
};

use super::tilesets::{codes, container, data_uri, document, glb, gzip, patched, ridge};
use crate::harness::Scratch;

/// The content is where it should be: no volume leaks, and the root is measured.
#[track_caller]
fn reads_as_the_ridge(scratch: &Scratch, location: &str) {
    let report = scratch.run(&format!("check {location} --deep --json")).json();
    assert_eq!((&report["findings"], &report["deep"]["measured_tiles"]), (&json!([]), &json!(1)));
}

#[test]
fn quirks_of_the_json_change_nothing() {
    let (scratch, sound) = ridge();
    let west = scratch.read("t/west.gltf");
    scratch.write("t/a b/wést.gltf", &west);
    scratch.write("t/unnamed", &west);
    scratch.write("t/external", document(&sound["root"]["children"][0]).to_string());
    for patch in [
        json!({ "/root/content": { "url": "flat.gltf" }, "/asset/version": "0.0" }),
        json!({ "/root/children/0/content/uri": "a%20b/w%C3%A9st.gltf?v=2#top" }),
        json!({ "/root/children/0/content/uri": ".\\a b\\wést.gltf" }),
        json!({ "/root/children/0/content/uri": "../t/unnamed" }),
        json!({ "/root/children/0/content/uri": "external" }),
        json!({ "/root/children/0/content/uri": data_uri(&west) }),
        json!({ "/root/children/0/children": [] }),
        json!({ "/root/content": null, "/root/contents": [{ "uri": "flat.gltf" }, { "uri": "flat.gltf" }] }),
        json!({ "/root/content": null, "/root/extensions": { "3DTILES_multiple_contents": { "content": [{ "uri": "flat.gltf" }] } } }),
    ] {
        scratch.write("t/entry file.txt", patched(&sound, &patch).to_string());
        let report = scratch.run_args(&["check", "t/entry file.txt", "--deep", "--json"]).json();
        assert_eq!((&report["findings"], &report["deep"]["measured_tiles"]), (&json!([]), &json!(1)), "{patch}");
    }
    let text = format!("{sound:#}").replace("\"geometricError\": 0,", "\"geometricError\": 0, \"children\": null,");
    scratch.write("t/tileset.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    reads_as_the_ridge(&scratch, "t");
}

#[test]
fn gzip_is_told_by_its_magic_in_a_folder_and_in_an_archive() {
    let (scratch, _) = ridge();
    for (name, bytes) in scratch.files("t") {
        scratch.write(&format!("t/{}", name.display()), gzip(&bytes));
    }
    archive::write(&scratch.path("t"), &scratch.path("t.3tz")).unwrap();
    reads_as_the_ridge(&scratch, "t");
    reads_as_the_ridge(&scratch, "t.3tz");
}

#[test]
fn centres_axes_and_transforms_all_apply_in_order() {
    let (scratch, sound) = ridge();
    // The nodes turn the model Z up and move it; the two centres and the tile's transform move it back.
    let patch = json!({
        "/nodes/0/matrix": [1,0,0,0, 0,0,1,0, 0,-1,0,0, -111,-222,-333,1],
        "/extensions": { "CESIUM_RTC": { "center": [100, 200, 300] } },
    });
    let model = glb(&patched(&scratch.json("t/west.gltf"), &patch));
    scratch.write("t/z/west.b3dm", container("b3dm", &json!({ "RTC_CENTER": [10, 20, 30] }), b"", &model));
    let mut external = document(&json!({
        "transform": [1,0,0,0, 0,1,0,0, 0,0,1,0, 1,2,3,1],
        "boundingVolume": { "box": [4, 3, -2, 5, 0, 0, 0, 5, 0, 0, 0, 1] },
        "geometricError": 0,
        "content": { "uri": "west.b3dm" },
    }));
    external["asset"]["gltfUpAxis"] = "Z".into();
    scratch.write("t/z/west.json", external.to_string());
    let patch = json!({ "/root/children/0/content/uri": "z/west.json", "/root/transform": [0,1,0,0, -1,0,0,0, 0,0,1,0, 7,8,9,1] });
    scratch.write("t/tileset.json", patched(&sound, &patch).to_string());
    reads_as_the_ridge(&scratch, "t");

    scratch.write("t/z/west.json", patched(&external, &json!({ "/asset/gltfUpAxis": null })).to_string());
    assert!(codes(&scratch, "t --deep").contains(&"volume-leaks".into()));
}

#[test]
fn a_tileset_is_a_source_of_its_full_detail_and_its_attributes() {
    let (scratch, sound) = ridge();
    let patch = json!({
        "/meshes/0/primitives/0/attributes/_BATCHID": 1,
        "/accessors": [scratch.json("t/west.gltf")["accessors"][0], { "componentType": 5126, "count": 6, "type": "SCALAR" }],
    });
    let model = glb(&patched(&scratch.json("t/west.gltf"), &patch));
    scratch.write("t/west.b3dm", b3dm::write(&model, 1, br#"{"id": ["roof"], "pitch": [11.3]}"#));
    let frame = json!([0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 6_378_137, 0, 0, 1]);
    let patch = json!({ "/root/children/0/content/uri": "west.b3dm", "/root/transform": frame });
    scratch.write("t/tileset.json", patched(&sound, &patch).to_string());
    let loaded = Collector::gather(|sink| source::read(&scratch.path("t"), &Default::default(), sink)).unwrap();
    assert_eq!((loaded.model.mesh.triangles.len(), loaded.files.len()), (4, 3));
    assert_eq!(loaded.declared.crs.as_deref(), Some("EPSG:4978"));
    assert!(loaded.model.mesh.positions.contains(&[6_378_139.0, 10.0, 10.0]));
    assert_eq!(loaded.model.features, [Feature { id: "roof".into(), attributes: r#"{"pitch":11.3}"#.into() }]);
}

/// `files` external tilesets, each of which refers `uses` times to the next.
fn nest(scratch: &Scratch, sound: &Value, files: usize, uses: usize) {
    let west = &sound["root"]["children"][0];
    for file in 0..files {
        let link = patched(west, &json!({ "/content/uri": format!("{}.json", file + 1) }));
        let root = patched(west, &json!({ "/content": null, "/geometricError": 50, "/children": vec![link; uses] }));
        scratch.write(&format!("t/{file}.json"), document(&root).to_string());
    }
    scratch.write(&format!("t/{files}.json"), document(west).to_string());
}

#[test]
fn external_tilesets_nest_deeply_but_not_without_limit() {
    let (scratch, sound) = ridge();
    nest(&scratch, &sound, 120, 1);
    scratch.run("check t/0.json --deep").ok().says("241 tiles, 0 errors, 0 warnings");
    nest(&scratch, &sound, 140, 1);
    scratch.run("check t/0.json").exits(2).says("limit of 256");
    nest(&scratch, &sound, 40, 2);
    scratch.run("check t/0.json").exits(2).says("limit of 5000000 tiles");
}

#[test]
fn what_is_no_tileset_is_refused_with_its_cause() {
    let (scratch, sound) = ridge();
    let deep = format!("{{\"root\":{}", "{\"children\":[".repeat(100_000));
    for (name, bytes, words) in [
        ("empty.json", Vec::new(), "line 1"),
        ("comma.json", b"{\n\"root\": {},\n}".to_vec(), "line 3"),
        ("typed.json", format!("{:#}", patched(&sound, &json!({ "/geometricError": "90" }))).into(), "line 5"),
        ("rootless.json", b"{}".to_vec(), "no \"root\""),
        ("deep.json", deep.into(), "limit of 62"),
        ("cut.json", gzip(sound.to_string().as_bytes())[..40].to_vec(), "gzip is damaged"),
        ("cut.3tz", b"PK\x03\x04....".to_vec(), "not a whole ZIP"),
        ("old.3dtiles", b"SQLite format 3\0".to_vec(), "convert it"),
    ] {
        scratch.write(name, bytes);
        scratch.run(&format!("check {name}")).exits(2).says(name).says(words);
    }
    scratch.run("check absent").exits(2).says("absent");
    scratch.run("check .").exits(2).says("has no tileset.json");
}

#[test]
fn files_that_are_huge_or_endless_are_not_read() {
    let (scratch, _) = ridge();
    std::fs::File::options().write(true).open(scratch.path("t/west.gltf")).unwrap().set_len(2 << 30).unwrap();
    std::fs::remove_file(scratch.path("t/east.gltf")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, scratch.path("t/east.gltf"), rustix::fs::Mode::RWXU).unwrap();
    scratch.run("check t --deep").exits(1).says("limit of 1 GiB").says("not a file");
}

/// Damages each of `files` in turn, many times. Reading and checking may fail, but must return.
pub fn survives_damage(scratch: &Scratch, folder: &str, files: &[&str]) {
    const WORDS: [&str; 10] = ["null", "-1", "0", "1e308", "1e-320", "4294967296", "[]", "{}", "\"\"", "\"..\""];
    let deep =
        truetile::check::Deep { metric: None, memory: Default::default(), progress: indicatif::ProgressBar::hidden() };
    let options = truetile::check::Options { deep: Some(deep), ..Default::default() };
    let (mut random, mut passed, mut failed) = (fastrand::Rng::with_seed(7), 0, 0);
    for name in files.iter().map(|file| format!("{folder}/{file}")) {
        let whole = scratch.read(&name);
        let digits: Vec<usize> = (0..whole.len()).filter(|&index| whole[index].is_ascii_digit()).collect();
        for round in 0..240 {
            let (mut bytes, digit) = (whole.clone(), digits[random.usize(..digits.len())]);
            match round % 4 {
                0 => bytes.truncate(random.usize(..whole.len())),
                1 => bytes[random.usize(..whole.len())] = random.u8(..),
                _ => drop(bytes.splice(digit..=digit, WORDS[random.usize(..WORDS.len())].bytes())),
            }
            scratch.write(&name, bytes);
            let report =
                Tileset::open(scratch.path(folder)).and_then(|tileset| truetile::check::run(&tileset, &options));
            *if report.is_ok_and(|report| report.passed) { &mut passed } else { &mut failed } += 1;
        }
        scratch.write(&name, whole);
    }
    assert!(passed > 0 && failed > 60 * files.len(), "{passed} passed, {failed} failed");
}

#[test]
fn damaged_json_never_panics() {
    let (scratch, sound) = ridge();
    let patch = json!({
        "/root/transform": [1,0,0,0, 0,1,0,0, 0,0,1,0, 0,0,0,1],
        "/root/children/0/boundingVolume": { "sphere": [5, 5, 1, 8] },
        "/root/children/1/viewerRequestVolume": { "region": [0, 0, 1, 1, 0, 9] },
    });
    scratch.write("t/tileset.json", patched(&sound, &patch).to_string());
    survives_damage(&scratch, "t", &["tileset.json", "tileset.json"]);
}
