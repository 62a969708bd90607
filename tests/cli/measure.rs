//! `truetile measure`.

use serde_json::Value;
use truetile::{
    formats::{ReadOptions, export, source},
    geometry::Mesh,
};

use crate::{
    harness::Scratch,
    shapes::{cuboid, hills, moved, obj, terrain},
};

/// Flat ground with a mast of 8 m, the ground alone, and the ground raised by 20 m.
fn site() -> Scratch {
    let scratch = Scratch::new();
    let ground = terrain(10, |_, _| 0.0);
    let mut source = ground.clone();
    source.append(&cuboid([4.0, 6.0, 0.0], [4.1, 6.1, 8.0]));
    scratch.write("source.obj", obj(&source));
    scratch.write("ground.obj", obj(&ground));
    scratch.write("raised.obj", obj(&moved(&ground, [0.0, 0.0, 20.0])));
    scratch
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_holds(distance: &Value, expected: f64) {
    let (lower, upper) = (number(&distance["lower"]), number(&distance["upper"]));
    assert!(lower <= expected && expected <= upper && upper <= 1.01 * expected + 1e-5, "{distance} for {expected}");
}

#[test]
fn a_deleted_mast_reads_its_height_and_shows_where_it_stood() {
    let report = site().run("measure source.obj ground.obj raised.obj --distance 100,1000 --json").ok().json();
    let [ground, raised] = [&report["results"][0], &report["results"][1]];
    assert_holds(&ground["from_source"], 8.0);
    assert_holds(&ground["to_source"], 0.0);
    assert_eq!(ground["from_source"]["worst"][2], 8.0);
    assert!((4.0..=4.1).contains(&number(&ground["from_source"]["worst"][0])));
    assert_holds(&raised["from_source"], 20.0);
    assert!(ground["ratio"].is_null() && (number(&raised["ratio"]) - 2.5).abs() < 0.03);

    // 8 m from 100 m, on 900 px that span 60°.
    let (near, far) = (&ground["screen"][0], &ground["screen"][3]);
    assert!((number(&near["pixels"]) / 62.35 - 1.0).abs() < 0.011);
    assert_eq!((&near["refines"], &far["refines"], &far["viewport"]), (&true.into(), &false.into(), &900.into()));
}

#[test]
fn max_is_a_gate_on_the_chosen_metric_and_unit() {
    let scratch = site();
    scratch.run("measure source.obj ground.obj --max 8.1").ok().says("Passed").says("refine").says("stop");
    scratch.run("measure source.obj ground.obj --max 7.9").exits(1).says("FAILED: ground.obj");
    assert_eq!(scratch.run("measure source.obj ground.obj --max 7.9 --json").exits(1).json()["passed"], false);
    scratch.run("measure source.obj source.obj --max 1e-9").ok();
    scratch.run("measure source.obj ground.obj --max 0.01 --metric one-sided").ok();
    scratch.run("measure source.obj ground.obj --max 0.0081 --units mm").ok();
    scratch.run("measure source.obj ground.obj --max 0.0079 --units mm").exits(1);
}

#[test]
fn a_sampled_figure_is_called_an_estimate() {
    let scratch = site();
    scratch.run("measure source.obj ground.obj --method sampled").ok().says("estimated deviation");
    let report = scratch.run("measure ground.obj raised.obj --method sampled --json").ok().json();
    assert_eq!(report["estimate"], true);
    assert!((number(&report["results"][0]["to_source"]["upper"]) - 20.0).abs() < 1e-9);
}

#[test]
fn gltf_is_turned_upright_only_if_its_converter_turned_it() {
    let scratch = Scratch::new();
    let mesh = hills(12, 1);
    scratch.write("source.obj", obj(&mesh));
    export::write(&scratch.path("same.glb"), export::Format::Glb, &mesh).unwrap();
    export::write(&scratch.path("turned.glb"), export::Format::Glb, &mesh.map_positions(|[x, y, z]| [x, z, -y]))
        .unwrap();
    scratch.run("measure source.obj same.glb turned.glb --max 0.001").ok().says("same.glb: taken to have");
    scratch.run("measure turned.glb source.obj --max 0.001").ok();
    scratch.run("measure source.obj turned.glb --max 1 --up z").exits(1);
}

#[test]
fn the_heat_map_is_red_at_the_worst_point_and_replaces_nothing_unasked() {
    let scratch = site();
    scratch.run("measure source.obj ground.obj --heat-map heat.ply").ok();
    let heat: Mesh = source::load(&scratch.path("heat.ply"), &ReadOptions::default()).unwrap().model.mesh;
    assert_eq!((heat.triangles.len(), heat.colours.len()), (212, 212));
    for (&vertex, &[red, _, blue, _]) in heat.triangles.as_flattened().iter().zip(heat.colours.as_flattened()) {
        assert_eq!(red > blue, heat.positions[vertex as usize][2] == 8.0);
    }
    scratch.run("measure source.obj ground.obj --heat-map heat.ply").exits(2).says("--force");
    scratch.run("measure source.obj ground.obj --heat-map heat.ply --force").ok();
    scratch.run("measure source.obj ground.obj --heat-map ./source.obj --force").exits(2).says("is an input");
    scratch.run("measure source.obj ground.obj raised.obj --heat-map heat.obj").ok();
    assert_ne!(scratch.read("heat.1.obj"), scratch.read("heat.2.obj"));
}

#[test]
fn bad_input_is_named() {
    let scratch = site();
    scratch.write("points.obj", "v 0 0 0\nv 1 0 0\n");
    scratch.write("vast.obj", "v 0 0 0\nv 1e300 0 0\nv 0 1e300 0\nf 1 2 3\n");
    scratch.run("measure source.obj points.obj").exits(2).says("points.obj: it has no triangles");
    scratch.run("measure source.obj vast.obj").exits(2).says("vast.obj");
    scratch.run("measure source.obj ground.obj absent.ply").exits(2).says("absent.ply");
    scratch.run("measure source.obj ground.obj --heat-map heat.png").exits(2).says(".ply");
    scratch.run("measure source.obj ground.obj --max nan").exits(2);
    scratch.run("measure source.obj ground.obj --distance 0").exits(2);
}

#[test]
fn the_report_is_the_same_on_any_number_of_threads() {
    let scratch = Scratch::new();
    scratch.write("a.obj", obj(&hills(80, 1)));
    scratch.write("b.obj", obj(&hills(40, 2).map_positions(|[x, y, z]| [2.0 * x, 2.0 * y, z])));
    let [one, two, seven] =
        [1, 2, 7].map(|threads| scratch.run(&format!("measure a.obj b.obj --json --threads {threads}")).ok().stdout);
    assert!(one == two && one == seven);
}
