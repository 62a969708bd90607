//! `truetile check`, and the tileset reader behind it.

mod implicit;
mod reading;
mod reports;
mod rules;
mod server;
pub mod tilesets;

use crate::{
    harness::Scratch,
    shapes::{hills, obj},
};

#[test]
fn our_own_builds_have_no_finding() {
    let scratch = Scratch::new();
    scratch.write("hills.obj", obj(&hills(24, 1)));
    for (output, options) in [
        ("plain", ""),
        ("placed.3tz", "--anchor 5,52,10 --content glb --compression draco"),
        ("scaled", "--metric one-sided --error-scale 0.25"),
    ] {
        scratch.run(&format!("build hills.obj -o {output} --max-triangles 200 {options}")).ok();
        let report = scratch.run(&format!("check {output} --deep --json")).ok().json();
        assert_eq!(report["findings"], serde_json::json!([]), "{options}");
        assert!(
            report["deep"]["measured_tiles"].as_u64() > Some(1) && report["deep"]["hashed_files"].as_u64() > Some(6)
        );
    }
    scratch.run("check scaled --deep --metric two-sided").says("two-sided, times the recorded 0.25");
}

#[test]
fn findings_do_not_depend_on_the_threads() {
    let scratch = Scratch::new();
    scratch.write("hills.obj", obj(&hills(24, 2)));
    scratch.run("build hills.obj -o tiles --max-triangles 100").ok();
    let text = String::from_utf8(scratch.read("tiles/tileset.json")).unwrap();
    scratch.write("tiles/tileset.json", text.replace("\"errorScale\":1.0", "\"errorScale\":2.0"));
    let [one, many] =
        [1, 7].map(|threads| scratch.run(&format!("check tiles --deep --json --threads {threads}")).exits(1));
    assert!(one.json()["counts"]["error-understated"].as_u64() > Some(2));
    assert_eq!(one.stdout, many.stdout);
}
