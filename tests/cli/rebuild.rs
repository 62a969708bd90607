//! `rebuild`, `--update`, and the jobs that `plan` writes.

use std::{fs, os::unix::fs::MetadataExt};

use truetile::build::manifest::Manifest;

use crate::{
    harness::{Scratch, fixture},
    shapes::{hills, moved, obj},
};

fn write_block(scratch: &Scratch, block: u64, seed: u64) {
    scratch
        .write(&format!("project/blocks/{block}.obj"), obj(&moved(&hills(30, seed), [40.0 * block as f64, 0.0, 0.0])));
}

fn project() -> Scratch {
    let scratch = Scratch::new();
    (0..6).for_each(|block| write_block(&scratch, block, block));
    scratch.run("build project/blocks -o project/out --max-triangles 700 --work cache").ok();
    scratch
}

#[test]
fn a_moved_project_rebuilds_byte_for_byte() {
    let scratch = project();
    fs::rename(scratch.path("project"), scratch.path("moved")).unwrap();
    scratch.run("rebuild moved/out/manifest.json -o elsewhere/again --threads 1").ok().says("match the manifest");
    assert!(scratch.files("elsewhere/again") == scratch.files("moved/out"));

    fs::rename(scratch.path("moved/blocks"), scratch.path("archive")).unwrap();
    scratch.run("rebuild moved/out -o third").exits(1).says("removed: 0.obj").says("--sources");
    scratch.run("rebuild moved/out -o third --sources archive").ok();
    assert!(scratch.files("third") == scratch.files("moved/out"));
}

#[test]
fn a_changed_source_or_sidecar_is_named() {
    let scratch = project();
    write_block(&scratch, 2, 99);
    scratch.run("rebuild project/out -o again").exits(1).says("changed: 2.obj");
    write_block(&scratch, 2, 2);
    scratch.write("project/blocks/coords.txt", "WGS84 UTM 18N\n585000 4500000\n");
    scratch.run("build project/blocks -o project/out --force").ok();
    scratch.write("project/blocks/coords.txt", "WGS84 UTM 18N\n585001 4500000\n");
    scratch.run("rebuild project/out -o again").exits(1).says("changed: coords.txt");
    assert!(!scratch.path("again").exists());
}

#[test]
fn a_difference_in_output_is_explained() {
    let scratch = project();
    let mut manifest = scratch.json("project/out/manifest.json");
    manifest["generator"]["version"] = "0.0.1".into();
    manifest["recipe"]["options"]["max_triangles"] = 600.into();
    scratch.write("project/out/manifest.json", manifest.to_string());
    scratch.run("rebuild project/out -o again").exits(1).says("truetile 0.0.1").says("First tiles that differ: root");
    assert!(!scratch.path("again").exists());
}

#[test]
fn an_update_keeps_untouched_files_and_equals_a_clean_build() {
    let scratch = project();
    let inodes = || {
        let paths = scratch.files("project/out").into_keys();
        paths.map(|path| fs::metadata(scratch.path("project/out").join(path)).unwrap().ino()).collect::<Vec<_>>()
    };
    let before = inodes();
    write_block(&scratch, 0, 99);
    let report = scratch.run("rebuild project/out -o project/out --update --work cache --json").ok().json();
    assert_eq!(report["sources"], serde_json::json!([{ "path": "0.obj", "change": "changed" }]));
    let kept = inodes().into_iter().filter(|inode| before.contains(inode)).count();
    assert_eq!(report["unchanged_outputs"], kept);
    assert!(kept > before.len() / 2);

    write_block(&scratch, 6, 6);
    fs::remove_file(scratch.path("project/blocks/3.obj")).unwrap();
    scratch.write("project/extra.obj", obj(&moved(&hills(9, 1), [0.0, 50.0, 0.0])));
    let update = scratch.run("rebuild project/out -o project/out --update --work cache --add project/extra.obj");
    update.ok().says("added: 6.obj").says("removed: 3.obj").says("added: ../extra.obj");
    scratch.run("rebuild project/out -o project/clean").ok();
    assert!(scratch.files("project/clean") == scratch.files("project/out"));
}

#[test]
fn finished_jobs_are_reused_and_stale_ones_removed() {
    let scratch = project();
    let jobs =
        || fs::read_dir(scratch.path("cache")).unwrap().map(|job| job.unwrap().metadata().unwrap().modified().unwrap());
    let newest = jobs().max();
    let count = jobs().count();
    scratch.run("build project/blocks -o project/again --max-triangles 700 --work cache").ok();
    assert_eq!(jobs().max(), newest);
    assert!(scratch.files("project/again") == scratch.files("project/out"));

    write_block(&scratch, 0, 99);
    scratch.run("rebuild project/out -o project/out --update --work cache").ok();
    assert_eq!(jobs().count(), count);
}

#[test]
fn many_small_files_share_jobs_and_each_is_still_watched() {
    let scratch = Scratch::new();
    let write = |block: u64, seed| {
        let place = [3.0 * (block % 40) as f64, 3.0 * (block / 40) as f64, 0.0];
        scratch.write(&format!("blocks/{block}.obj"), obj(&moved(&hills(2, seed), place)));
    };
    (0..1100).for_each(|block| write(block, block));
    scratch.run("build blocks -o out --max-triangles 2000 --work cache").ok();
    assert!(fs::read_dir(scratch.path("cache")).unwrap().count() < 1100);

    let before = scratch.json("out/manifest.json")["outputs"].clone();
    write(500, 9999);
    scratch.run("rebuild out -o out --update --work cache").ok().says("changed: 500.obj");
    assert_ne!(scratch.json("out/manifest.json")["outputs"], before);
    scratch.run("rebuild out -o clean").ok();
    assert!(scratch.files("clean") == scratch.files("out"));
}

#[test]
fn only_source_date_epoch_puts_a_time_in_the_manifest() {
    let scratch = project();
    assert!(scratch.json("project/out/manifest.json")["source_date_epoch"].is_null());
    let mut dated = scratch.command(&["build", "project/blocks/0.obj", "-o", "dated"]);
    assert!(dated.env("SOURCE_DATE_EPOCH", "1700000000").output().unwrap().status.success());
    scratch.run("rebuild dated -o again").ok();
    assert_eq!(scratch.json("again/manifest.json")["source_date_epoch"], 1_700_000_000);
}

#[test]
fn the_jobs_of_a_plan_build_the_same_tileset() {
    let scratch = project();
    scratch.run("plan project/blocks -o project/planned --max-triangles 700 --work flow --jobs 2").ok().says("9 jobs");
    for job in ["read 1", "read 0", "bin 1", "bin 0", "divide 0", "tile 0", "tile 1", "tile 0", "join 0", "publish 0"] {
        scratch.run(&format!("job flow {job}")).ok();
    }
    assert!(scratch.files("project/planned") == scratch.files("project/out"));

    scratch.write("theirs/Snakefile", "mine");
    scratch.run("plan project/blocks -o other --work theirs").exits(2).says("another workflow");
}

#[test]
fn a_sample_of_each_format_version_opens_whole() {
    for entry in fs::read_dir(fixture("manifests")).unwrap() {
        let path = entry.unwrap().path();
        let stored: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert_eq!(serde_json::to_value(Manifest::open(&path).unwrap()).unwrap(), stored, "{path:?}");
    }
    let scratch = Scratch::new();
    scratch.write("manifest.json", r#"{"format_version": 99}"#);
    scratch.run("rebuild manifest.json -o out").exits(2).says("upgrade truetile");
}

/// To renew it: `UPDATE_SCHEMA=1 cargo test --test cli schema`.
#[test]
fn the_published_schema_is_current() {
    let path = fixture("../docs/manifest.schema.json");
    let schema = format!("{:#}\n", schemars::schema_for!(Manifest).as_value());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &schema).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == schema, "docs/manifest.schema.json is out of date");
}
