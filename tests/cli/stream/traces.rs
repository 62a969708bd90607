//! Traces: written, read back, and set against our own errors.

use serde_json::{Value, json};

use super::{DIVE, codes, town};
use crate::harness::Scratch;

/// Diagnoses `source` with each of its lines changed.
fn replay_with(scratch: &Scratch, source: &str, change: impl Fn(&mut Value)) -> Value {
    let text = String::from_utf8(scratch.read(source)).unwrap();
    let lines = text.lines().map(|line| {
        let mut line = serde_json::from_str(line).unwrap();
        change(&mut line);
        format!("{line}\n")
    });
    scratch.write("changed.jsonl", lines.collect::<String>());
    scratch.run("stream town --read-trace changed.jsonl --json").ok().json()
}

fn scale(line: &mut Value, key: &str, factor: f64) {
    for tile in line.get_mut("selected").and_then(Value::as_array_mut).into_iter().flatten() {
        tile[key] = json!(tile[key].as_f64().unwrap() * factor);
    }
}

fn set_camera(line: &mut Value, key: &str, change: impl Fn(&Value) -> Value) {
    if let Some(camera) = line.get_mut("camera") {
        camera[key] = change(&camera[key]);
    }
}

fn moved(position: &Value, factor: f64, rise: f64) -> Value {
    json!([0, 1, 2].map(|axis| position[axis].as_f64().unwrap() * factor + if axis == 2 { rise } else { 0.0 }))
}

#[test]
fn the_sample_of_version_1_opens() {
    let report = town().run("stream town --read-trace trace.jsonl --json").ok().json();
    let captured = &report["runs"][0];
    let figures = ["full_detail_seconds", "pops", "requests", "received_bytes"].map(|key| captured[key].as_f64());
    assert_eq!(figures, [0.1, 4.0, 5.0, 25_000.0].map(Some));
    assert_eq!(captured["pop_frames"]["max"], 3.0);
    assert!((report["agreement"]["sse"]["median"].as_f64().unwrap() - 1.0).abs() < 1e-6);
}

#[test]
fn a_written_trace_reads_back_to_the_same_figures() {
    let scratch = town();
    for client in ["cesiumjs", "three", "basic"] {
        let flown = scratch.run(&format!("{DIVE} --client {client} --fade --write-trace out.jsonl --json")).ok().json();
        let read = scratch.run("stream town --read-trace out.jsonl --json").ok().json();
        assert_eq!((&read["client"], codes(&read)), (&json!(client), codes(&flown)));
        for key in ["frames", "pops", "pop_frames", "requests", "received_bytes", "over_fetch", "peak_resident"] {
            assert_eq!(read["runs"][0][key], flown["runs"][0][key], "{client}: {key}");
        }
    }
}

#[test]
fn a_mismatch_of_unit_crs_or_field_of_view_is_named() {
    let scratch = town();
    scratch.run(&format!("{DIVE} --fovy 50 --write-trace out.jsonl")).ok();
    let horizontal = 2.0 * (25_f64.to_radians().tan() * 4.0 / 3.0).atan().to_degrees();
    type Change<'a> = &'a dyn Fn(&mut Value);
    let cases: [(Change, &str, &str); 7] = [
        (&|line| scale(line, "sse", 1.0 / 0.3048), "unit-mismatch", "feet"),
        (&|line| scale(line, "distance", 100.0), "unit-mismatch", "centimetres"),
        (&|line| set_camera(line, "position", |at| moved(at, 1000.0, 0.0)), "unit-mismatch", "millimetres"),
        (&|line| set_camera(line, "position", |at| moved(at, 1.0, 43.0)), "crs-mismatch", "somewhere else"),
        (&|line| set_camera(line, "position", |at| moved(at, 1.0, 6_356_752.0)), "crs-mismatch", "on Earth"),
        (&|line| set_camera(line, "fovy", |_| json!(horizontal)), "fov-mismatch", "horizontal"),
        (&|line| set_camera(line, "fovy", |_| json!(50_f64.to_radians())), "fov-mismatch", "radians"),
    ];
    for (change, code, words) in cases {
        let report = replay_with(&scratch, "out.jsonl", change);
        assert_eq!(codes(&report), [code], "{words}");
        assert!(report["findings"].to_string().contains(words), "{}", report["findings"]);
        scratch.run("stream town --read-trace changed.jsonl --max-pops 1000").exits(1);
    }
}

#[test]
fn whole_urls_name_their_tiles_and_bad_traces_are_refused() {
    let scratch = town();
    let sample = String::from_utf8(scratch.read("trace.jsonl")).unwrap();
    scratch.write("urls.jsonl", sample.replace("\"1-", "\"https://example.org/town/1-").replace(".glb", ".glb?key=1"));
    assert_eq!(scratch.run("stream town --read-trace urls.jsonl --json").ok().json()["runs"][0]["pops"], 4);
    let cases = [
        (sample.replace("\"version\":1", "\"version\":2"), "format version 2"),
        (sample.replace(".glb", ".b3dm"), "another tileset"),
        (sample.replace("{\"time\":0.3}", "{\"time\":0.05}"), "line 5"),
        (sample[..sample.len() - 20].into(), "line 7"),
        (sample.split_once('\n').unwrap().1.into(), "first line"),
    ];
    for (trace, message) in cases {
        scratch.write("bad.jsonl", trace);
        scratch.run("stream town --read-trace bad.jsonl").exits(2).says(message);
    }
}
