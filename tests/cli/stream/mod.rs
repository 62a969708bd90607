//! `truetile stream`: flights, gates, poses, tuning and the report.

mod paths;
mod traces;

use std::fs;

use serde_json::{Value, json};

use crate::{
    harness::{Scratch, fixture},
    shapes,
};

/// A quadtree of 85 tiles, 64 m wide and 8 m high, in `town`. Its files have a size and nothing else.
pub fn town() -> Scratch {
    fn tile(scratch: &Scratch, level: u32, x: u32, y: u32) -> Value {
        let (uri, half) = (format!("{level}-{x}-{y}.glb"), f64::from(32 >> level));
        scratch.write(&format!("town/{uri}"), [b' '; 5000]);
        let mut node = json!({
            "boundingVolume": { "box": [half * f64::from(2 * x + 1), half * f64::from(2 * y + 1), 4, half, 0, 0, 0, half, 0, 0, 0, 4] },
            "geometricError": if level < 3 { 10.0 / f64::from(1 << level) } else { 0.0 },
            "refine": "REPLACE",
            "content": { "uri": uri },
            "extras": { "decodedBytes": 100_000, "triangles": 1000 },
        });
        if level < 3 {
            node["children"] =
                (0..4).map(|child| tile(scratch, level + 1, 2 * x + child % 2, 2 * y + child / 2)).collect();
        }
        node
    }
    let scratch = Scratch::new();
    let root = tile(&scratch, 0, 0, 0);
    scratch.write(
        "town/tileset.json",
        json!({ "asset": { "version": "1.1" }, "geometricError": 500, "root": root }).to_string(),
    );
    for name in ["path.csv", "path.json", "poses.json", "trace.jsonl"] {
        fs::copy(fixture(&format!("stream/{name}")), scratch.path(name)).unwrap();
    }
    scratch
}

pub fn edit(scratch: &Scratch, name: &str, change: impl FnOnce(&mut Value)) {
    let mut document = scratch.json(name);
    change(&mut document);
    scratch.write(name, document.to_string());
}

fn codes(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// A flight on which tiles come and go.
const DIVE: &str = "stream town --flight dive --duration 4 --viewport 400x300 --request-while-moving --look-ahead 0.3";

#[test]
fn the_default_run_compares_prefetch_and_does_not_depend_on_threads() {
    let scratch = town();
    let text = scratch.run(DIVE).ok().says("no prefetch").says("Prefetch takes pops from").stdout;
    assert_eq!(scratch.run(&format!("{DIVE} --threads 1")).stdout, text);
    let report = scratch.run(&format!("{DIVE} --json")).ok().json();
    assert!(report["runs"][1]["pops"].as_u64() < report["runs"][0]["pops"].as_u64());
}

#[test]
fn every_flight_sees_the_model_in_every_client() {
    let scratch = town();
    for flight in ["orbit", "flyover", "dive", "street", "still"] {
        for client in ["cesiumjs", "three", "basic"] {
            let line = format!("stream town --flight {flight} --client {client} --duration 1 --fps 10 --fade --json");
            assert!(scratch.run(&line).ok().json()["runs"][0]["full_detail_seconds"].is_f64(), "{line}");
        }
    }
}

#[test]
fn limits_make_a_gate() {
    let scratch = town();
    scratch.run(&format!("{DIVE} --max-pops 1000 --max-over-fetch 3 --max-full-detail 2 --max-memory 10MB")).ok();
    for limit in ["--max-pops 0", "--max-over-fetch 0.9", "--max-full-detail 0.01", "--max-memory 1MB"] {
        scratch.run(&format!("{DIVE} {limit}")).exits(1).says(&format!("FAILED: {}", limit.split(' ').next().unwrap()));
    }
    scratch.run(&format!("{DIVE} --cache 1MB --hard-budget --strict")).exits(1).says("[budget-too-small]");
    edit(&scratch, "town/tileset.json", |tileset| tileset["geometricError"] = 0.into());
    scratch.run(&format!("{DIVE} --max-pops 1000")).exits(1).says("nothing-drawn");
}

#[test]
fn poses_refine_at_the_distance_where_cesium_does() {
    let scratch = town();
    let report = scratch.run("stream town --poses poses.json --json").ok().json();
    let selected = |pose: usize| report["poses"][pose]["selected"].as_array().unwrap();
    assert_eq!([0, 1, 2].map(|pose| selected(pose).len()), [1, 4, 1]);
    assert_eq!((&selected(0)[0]["uri"], &selected(0)[0]["distance"]), (&json!("0-0-0.glb"), &json!(325.0)));
    assert!((selected(0)[0]["sse"].as_f64().unwrap() - 15.988).abs() < 1e-3);
    scratch.run("stream town --poses poses.json").ok().says("near, coarse");
    edit(&scratch, "poses.json", |poses| poses["poses"][1]["up"] = json!([0, 0, 1]));
    scratch.run("stream town --poses poses.json").exits(2).says("pose 2: the up vector");
}

#[test]
fn tuning_gives_a_weaker_device_a_higher_threshold() {
    let scratch = town();
    let heavy = String::from_utf8(scratch.read("town/tileset.json")).unwrap().replace("100000", "4000000");
    scratch.write("town/tileset.json", heavy);
    let report = scratch.run("stream town --flight still --viewport 300x300 --tune --json").ok().json();
    let [phone, _, workstation] = &report["tuning"].as_array().unwrap()[..] else { panic!("expected three devices") };
    assert!(phone["threshold"].as_f64() > workstation["threshold"].as_f64());
    assert_eq!((phone["trials"].as_array().unwrap().len(), &phone["exceeds"]), (5, &json!([])));
    assert!(workstation["cesium_options"].as_str().unwrap().contains("maximumScreenSpaceError: 8, cacheBytes: "));
}

#[test]
fn the_report_keeps_names_as_text_and_replaces_only_a_report() {
    let scratch = town();
    edit(&scratch, "town/tileset.json", |tileset| tileset["root"]["content"]["uri"] = "</script><b>.glb".into());
    for _ in 0..2 {
        scratch.run(&format!("{DIVE} --report report.html")).ok().says("[failed-tiles]");
    }
    let page = String::from_utf8(scratch.read("report.html")).unwrap();
    assert!(page.contains(r"\u003c/script>\u003cb>.glb") && !page.contains("<b>") && !page.contains("http:"));
    let before = scratch.read("town/tileset.json");
    for flag in ["--report", "--write-trace"] {
        scratch.run(&format!("{DIVE} {flag} town/tileset.json")).exits(2).says("another kind of file");
    }
    assert_eq!(scratch.read("town/tileset.json"), before);
}

#[test]
fn raw_geometry_and_loose_volumes_are_found_inside_the_files() {
    let scratch = Scratch::new();
    scratch.write("hill.obj", shapes::obj(&shapes::hills(16, 1)));
    scratch.run("build hill.obj -o packed").ok();
    scratch.run("build hill.obj -o raw --compression none").ok();
    let diagnose = |folder: &str| scratch.run(&format!("stream {folder} --flight still --json")).ok().json();
    assert_eq!(codes(&diagnose("packed")), [""; 0]);
    assert_eq!(codes(&diagnose("raw")), ["uncompressed"]);
    edit(&scratch, "packed/tileset.json", |tileset| {
        tileset["root"]["boundingVolume"] = json!({ "sphere": [0, 0, 0, 60] })
    });
    assert_eq!(codes(&diagnose("packed")), ["loose-volumes"]);
}

#[test]
fn a_volume_that_cannot_be_simulated_is_refused() {
    let scratch = town();
    edit(&scratch, "town/tileset.json", |tileset| tileset["root"]["children"][2]["boundingVolume"] = json!({}));
    scratch.run("stream town").exits(2).says("root/2 has no box, sphere or region");
}
