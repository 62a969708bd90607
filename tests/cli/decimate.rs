//! `decimate`.

use std::sync::Arc;

use truetile::{
    deviation::{Method, Metric, Settings, Surface, between},
    formats::{ReadOptions, source},
    geometry::Mesh,
};

use crate::{
    harness::Scratch,
    shapes::{hills, moved, obj},
};

fn with_source(mesh: &Mesh) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("land.obj", obj(mesh));
    scratch
}

fn read_back(scratch: &Scratch, name: &str) -> Mesh {
    source::load(&scratch.path(name), &ReadOptions::default()).unwrap().model.mesh
}

/// The lower bound on the deviation of a written level.
fn measured(scratch: &Scratch, name: &str, source: &Mesh) -> f64 {
    let (level, source) = (Surface::new(&read_back(scratch, name)), Arc::new(Surface::new(source)));
    between(&level, &source, &Settings::mesh(Method::Certified, 1e-9)).unwrap().lower(Metric::TwoSided)
}

#[test]
fn by_default_four_levels_each_have_a_quarter_of_the_last() {
    let scratch = with_source(&hills(32, 0));
    let report = scratch.run("decimate land.obj -o lods --json").ok().json();
    assert_eq!(scratch.files("lods").len(), 4);
    let mut finer = 0.0;
    for (index, most) in [512, 128, 32, 8].into_iter().enumerate() {
        let (level, count) =
            (&report["levels"][index], read_back(&scratch, &format!("lods/land_lod{}.ply", index + 1)).triangles.len());
        assert!((most - 2..=most).contains(&count) && level["triangles"] == count);
        assert!(level["deviation"].as_f64().unwrap() > finer);
        finer = level["deviation"].as_f64().unwrap();
    }
}

#[test]
fn every_format_holds_the_measured_mesh_in_projected_coordinates() {
    let land = moved(&hills(12, 1), [585_000.123, 4_500_000.456, 30.0]);
    let scratch = with_source(&land);
    for format in ["ply", "obj", "glb"] {
        let report =
            scratch.run(&format!("decimate land.obj -o . --triangles 100 --format {format} --json")).ok().json();
        let declared = report["levels"][0]["deviation"].as_f64().unwrap();
        let found = measured(&scratch, &format!("land_lod1.{format}"), &land);
        assert!(declared < 0.1 && (0.97 * declared..=declared).contains(&found), "{format}: {found} for {declared}");
    }
}

#[test]
fn a_largest_error_is_met_and_used() {
    let land = hills(20, 2).map_positions(|p| p.map(|c| 100.0 * c));
    let scratch = with_source(&land);
    scratch.run("decimate land.obj -o . --units cm --max-error 0.3,0.1").ok().says("land_lod2.ply");
    for (name, centimetres) in [("land_lod1.ply", 10.0), ("land_lod2.ply", 30.0)] {
        assert!((0.5 * centimetres..=centimetres).contains(&measured(&scratch, name, &land)));
    }
}

#[test]
fn vertex_colours_survive_in_every_format() {
    let scratch = Scratch::new();
    let tint = |line: &str| format!("{line}{}\n", if line.starts_with('v') { " 1 0.4 0" } else { "" });
    scratch.write("land.obj", obj(&hills(6, 0)).lines().map(tint).collect::<String>());
    for format in ["ply", "obj", "glb"] {
        scratch.run(&format!("decimate land.obj -o . --levels 1 --format {format}")).ok();
        let level = read_back(&scratch, &format!("land_lod1.{format}"));
        assert_eq!(level.colours, vec![[[255, 102, 0, 255]; 3]; level.triangles.len()], "{format}");
    }
}

#[test]
fn levels_are_replaced_only_on_request_and_threads_change_nothing() {
    let scratch = with_source(&hills(16, 3));
    scratch.run("decimate land.obj -o lods --levels 1 --threads 1").ok();
    let first = scratch.files("lods");
    scratch.run("decimate land.obj -o lods --ratio 0.5").exits(2).says("--force");
    assert_eq!(scratch.files("lods"), first);
    scratch.run("decimate land.obj -o lods --levels 1 --threads 5 --force").ok();
    assert_eq!(scratch.files("lods"), first);
}

#[test]
fn bad_requests_are_named() {
    let scratch = with_source(&hills(2, 0));
    scratch.write("empty.obj", "v 0 0 0\n");
    scratch.run("decimate empty.obj -o lods").exits(2).says("no triangles");
    scratch.run("decimate land.obj -o lods --ratio 25").exits(2).says("between 0 and 1");
    scratch.run("decimate land.obj -o lods --triangles 10,000").exits(2).says("thousands separator");
    scratch.run("decimate land.obj -o lods --max-error 0,5").exits(2).says("point for decimals");
    assert!(!scratch.path("lods").exists());
}
