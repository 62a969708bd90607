//! What a build may replace, and what it leaves when it fails.

use std::fs;

use crate::{
    harness::Scratch,
    shapes::{cuboid, obj},
};

fn with_tileset() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.obj", obj(&cuboid([0.0; 3], [1.0; 3])));
    scratch.write("b.obj", obj(&cuboid([0.0; 3], [1.0, 2.0, 3.0])));
    scratch.run("build a.obj -o out").ok();
    scratch
}

#[test]
fn only_force_replaces_a_tileset_and_nothing_is_left_behind() {
    let scratch = with_tileset();
    let before = scratch.files("out");
    scratch.run("build b.obj -o out").exits(2).says("--force");
    assert!(scratch.files("out") == before);
    scratch.run("build b.obj -o out --force").ok();
    assert_eq!(scratch.files("out").len(), 3);
    assert!(scratch.files("out") != before);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 3);
}

#[test]
fn an_empty_folder_is_filled() {
    let scratch = with_tileset();
    fs::create_dir(scratch.path("empty")).unwrap();
    scratch.run("build a.obj -o empty").ok();
    assert!(scratch.files("empty") == scratch.files("out"));
}

#[test]
fn force_never_removes_what_truetile_did_not_write() {
    let scratch = with_tileset();
    scratch.write("photos/one.txt", "mine");
    scratch.run("build a.obj -o photos --force").exits(2).says("did not write");
    scratch.run("build a.obj -o b.obj --force").exits(2).says("not a tileset");
    scratch.write("out/tiles/notes.txt", "mine");
    scratch.run("build a.obj -o out --force").exits(2).says("notes.txt");
    assert_eq!([scratch.read("photos/one.txt"), scratch.read("out/tiles/notes.txt")], [b"mine"; 2]);
}

#[test]
fn force_never_removes_a_source() {
    let scratch = with_tileset();
    scratch.run("build a.obj -o . --force").exits(2);
    scratch.run("build out -o out --force").exits(2).says("inside the output");
    scratch.run("build out/tileset.json -o out --force").exits(2).says("inside the output");
    scratch.run("check out").ok();
}

#[test]
fn a_failed_build_names_the_line_and_leaves_the_earlier_output_whole() {
    let scratch = with_tileset();
    let before = scratch.files("out");
    scratch.write("bad.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n");
    scratch.run("build b.obj bad.obj -o out --force").exits(2).says("bad.obj").says("line 4");
    scratch.write("points.obj", "v 0 0 0\n");
    scratch.run("build points.obj -o out --force").exits(2).says("no triangles in points.obj");
    assert!(scratch.files("out") == before);
    assert!(!scratch.path(".out.truetile").exists());
}

#[test]
fn a_second_build_aimed_at_one_folder_is_turned_away() {
    let scratch = with_tileset();
    let first = truetile::build::publish::Output::open(&scratch.path("out"), true).unwrap();
    scratch.run("build b.obj -o out --force").exits(2).says("another truetile");
    assert!(first.staging().exists());
}

#[test]
fn an_archive_holds_the_same_tileset() {
    let scratch = with_tileset();
    scratch.run("build a.obj -o out.3tz").ok();
    scratch.run("check out.3tz --deep").ok();
    let mut archive = zip::ZipArchive::new(fs::File::open(scratch.path("out.3tz")).unwrap()).unwrap();
    for (path, bytes) in scratch.files("out") {
        let mut held = Vec::new();
        std::io::copy(&mut archive.by_name(path.to_str().unwrap()).unwrap(), &mut held).unwrap();
        assert!(held == bytes, "{path:?}");
    }
    scratch.run("rebuild out.3tz -o again.3tz").ok();
    assert!(scratch.read("again.3tz") == scratch.read("out.3tz"));
    scratch.run("build b.obj -o out.3tz").exits(2).says("--force");
    scratch.run("build b.obj -o out.3tz --force").ok();
}
