//! What a tileset holds, and the errors that it declares.

use serde_json::Value;
use truetile::{
    geometry::{Aabb, Mesh, Point, bvh::Bvh, triangle},
    tileset::Volume,
};

use crate::{
    decoded::Decoded,
    harness::{Scratch, fixture},
    shapes::{cuboid, hills, moved, obj, terrain},
};

fn build(mesh: &Mesh, options: &str) -> (Scratch, Decoded) {
    let scratch = Scratch::new();
    scratch.write("in.obj", obj(mesh));
    scratch.run(&format!("build in.obj -o out {options}")).ok();
    let decoded = Decoded::open(&scratch.path("out"));
    (scratch, decoded)
}

fn records(scratch: &Scratch) -> Vec<Value> {
    scratch.json("out/manifest.json")["tiles"].as_array().unwrap().clone()
}

/// Each triangle starts at its least corner, so that equal surfaces give equal lists.
fn triangle_list(mesh: &Mesh) -> Vec<[Point; 3]> {
    let turned = |index| {
        let mut corners = mesh.corners(index);
        let least = (0..3).min_by(|&a, &b| corners[a].partial_cmp(&corners[b]).unwrap()).unwrap();
        corners.rotate_left(least);
        corners
    };
    let mut triangles: Vec<_> = (0..mesh.triangles.len()).map(turned).collect();
    triangles.sort_by(|a, b| a.partial_cmp(b).unwrap());
    triangles
}

/// The largest distance from the corners and centres of `from` to `to`.
fn farthest(from: &Mesh, to: &Mesh) -> f64 {
    let centres = (0..from.triangles.len())
        .map(|t| from.corners(t))
        .map(|[a, b, c]| [0, 1, 2].map(|i| (a[i] + b[i] + c[i]) / 3.0));
    let bvh = Bvh::new(to);
    let nearest = |point: Point| bvh.nearest(point, Default::default()).unwrap().distance_squared.sqrt();
    from.positions.iter().copied().chain(centres).map(nearest).fold(0.0, f64::max)
}

#[test]
fn the_summary_says_what_was_assumed_and_what_each_level_holds() {
    let (scratch, hamlet) = (Scratch::new(), fixture("hamlet.obj"));
    let line = ["build", hamlet.to_str().unwrap(), "-o", "out", "--max-triangles", "1000", "--force"];
    scratch.run_args(&line).ok().says("Z up").says("geometricError").says("maximumScreenSpaceError");
    let report = scratch.run_args(&[&line[..], &["--json"]].concat()).ok().json();
    assert_eq!(report["levels"][0]["tiles"], 1);
    assert_eq!(report["tiles"], records(&scratch).len());
    assert_eq!(scratch.json("out/tileset.json")["extras"]["truetile"]["metric"], "two-sided");
    scratch.run("check out --deep").ok();
}

#[test]
fn leaves_hold_exactly_the_source_in_every_encoding() {
    // On the lattice already, and wide enough for both short and long coordinates.
    for (scale, rise) in [(1.0, 1.0), (64.0, 300.0)] {
        let source = hills(40, 1).map_positions(|[x, y, z]| [x * scale, y * scale, (z * rise * 64.0).round() / 64.0]);
        for options in ["", "--compression draco", "--compression none", "--content glb"] {
            let (_, built) = build(&source, &format!("--max-triangles 500 {options}"));
            assert!(built.tree.tiles.len() > 5);
            assert!(triangle_list(&built.full_detail()) == triangle_list(&source), "{scale} {options}");
        }
    }
}

#[test]
fn errors_bound_the_decoded_surface_and_fall_strictly() {
    for (seed, options) in [(1, ""), (2, "--compression draco"), (3, "--effort high")] {
        let (scratch, built) = build(&hills(70, seed), &format!("--max-triangles 600 {options}"));
        assert!(built.tree.top_level_error() > 4.0 * 70.0);
        for (id, (tile, record)) in built.tree.tiles.iter().zip(records(&scratch)).enumerate() {
            assert!((1..=600).contains(&built.meshes[id].triangles.len()));
            assert_eq!(tile.geometric_error == 0.0, tile.children.is_empty());
            assert!(tile.children.iter().all(|&child| built.tree.tiles[child].geometric_error < tile.geometric_error));
            if tile.children.is_empty() {
                continue;
            }
            let source =
                built.joined(built.tree.subtree(id).filter(|&leaf| built.tree.tiles[leaf].children.is_empty()));
            let found = [farthest(&built.meshes[id], &source), farthest(&source, &built.meshes[id])];
            let [to, from] = ["to_source", "from_source"]
                .map(|way| ["lower", "upper"].map(|end| record[way][end].as_f64().unwrap()));
            assert!(found[0] <= to[1] && found[1] <= from[1], "{found:?} {record}");
            assert!(to[1].max(from[1]) <= tile.geometric_error);
            assert!(to[1].max(from[1]) <= 1.0501 * to[0].max(from[0]), "{record}");
        }
    }
}

#[test]
fn each_box_is_the_smallest_that_holds_its_subtree() {
    let (_, built) = build(&hills(50, 4), "--max-triangles 400");
    for (id, tile) in built.tree.tiles.iter().enumerate() {
        assert_eq!(tile.volume, Volume::around(&Aabb::around(built.joined(built.tree.subtree(id)).positions)));
    }
}

#[test]
fn projected_coordinates_get_the_same_errors_as_local_ones() {
    let source = hills(60, 5);
    let errors = |by| {
        let (_, built) = build(&moved(&source, by), "--max-triangles 500");
        built.tree.tiles.iter().map(|tile| tile.geometric_error).collect::<Vec<_>>()
    };
    let (near, far) = (errors([0.0; 3]), errors([585_000.0, 4_500_000.0, 0.0]));
    assert_eq!(near.len(), far.len());
    assert!(near.iter().zip(&far).all(|(a, b)| (a - b).abs() <= 0.05 * a), "{near:?} {far:?}");
}

#[test]
fn the_output_is_the_same_for_any_threads_and_memory() {
    let scratch = Scratch::new();
    // Large enough for several subtree jobs.
    scratch.write("in.obj", obj(&hills(270, 6)));
    let settings = ["--threads 1", "--threads 2 --memory 512MiB", "--threads 7 --work cache"];
    let [one, two, seven] = settings.map(|options| {
        scratch.run(&format!("build in.obj -o out --force --max-triangles 8000 {options}")).ok();
        scratch.files("out")
    });
    assert!(one == two && one == seven);
}

#[test]
fn a_mast_is_kept_or_paid_for() {
    let mut source = terrain(60, |x, y| 0.2 * (x / 3.0).sin() * (y / 4.0).sin());
    source.append(&cuboid([30.0, 30.0, 0.0], [30.1, 30.1, 8.0]));
    let (_, built) = build(&source, "--max-triangles 500");
    let top = |mesh: &Mesh| Aabb::around(mesh.positions.iter().copied()).max[2];
    assert!(top(&built.meshes[0]) > top(&built.joined(built.tree.full_detail())) - 0.5);
    assert!(built.tree.root().geometric_error < 1.0);
}

#[test]
fn a_parent_that_loses_nothing_has_no_children() {
    let (_, built) = build(&terrain(64, |_, _| 0.0), "--max-triangles 1000");
    assert_eq!((built.tree.tiles.len(), built.tree.root().geometric_error), (1, 0.0));
    let area: f64 = (0..built.meshes[0].triangles.len()).map(|t| triangle::area(built.meshes[0].corners(t))).sum();
    assert!((area - 64.0 * 64.0).abs() < 1e-6);
}

#[test]
fn the_error_scale_and_the_metric_are_applied() {
    let source = hills(50, 7);
    let root = |options: &str| records(&build(&source, &format!("--max-triangles 500 {options}")).0).swap_remove(0);
    let ratio = |record: &Value, way: &str| {
        record["geometric_error"].as_f64().unwrap() / record[way]["upper"].as_f64().unwrap()
    };
    let (scaled, one_sided) = (root("--error-scale 3"), root("--metric one-sided"));
    assert!((3.0..3.04).contains(&ratio(&scaled, "to_source").min(ratio(&scaled, "from_source"))));
    assert!((1.0..1.011).contains(&ratio(&one_sided, "to_source")));
}

#[test]
fn the_up_axis_and_units_are_baked_in() {
    let (_, built) = build(&cuboid([0.0; 3], [1000.0, 2000.0, 4000.0]), "--up y --units mm");
    assert_eq!(Aabb::around(built.full_detail().positions), Aabb { min: [0.0, -4.0, 0.0], max: [1.0, 0.0, 2.0] });
}

#[test]
fn a_far_speck_costs_the_rest_no_precision() {
    let mut source = moved(&hills(40, 8), [585_000.0, 4_500_000.0, 0.0]);
    source.append(&cuboid([0.0; 3], [1.0; 3]));
    let (scratch, built) = build(&source, "--max-triangles 500");
    assert!(farthest(&source, &built.full_detail()) < 0.014);
    scratch.run("check out --deep").ok();
}

#[test]
fn a_heap_of_identical_triangles_meets_the_budget() {
    let mut source = cuboid([0.0; 3], [1.0; 3]);
    source.triangles.extend([source.triangles[0]; 500]);
    let (_, built) = build(&source, "--max-triangles 64");
    assert!(built.meshes.iter().all(|mesh| mesh.triangles.len() <= 64));
    assert_eq!(built.full_detail().triangles.len(), 512);
}

#[test]
fn folders_and_patterns_name_the_same_sources() {
    let scratch = Scratch::new();
    scratch.write("blocks/a/one.obj", obj(&cuboid([0.0; 3], [1.0; 3])));
    scratch.write("blocks/b/two.OBJ", obj(&cuboid([2.0; 3], [3.0; 3])));
    scratch.write("blocks/b/empty.obj", "");
    scratch.write("blocks/report.json", "{}");
    let [folder, pattern, named] = ["blocks", "blocks/*/*", "blocks/b/two.OBJ blocks/a/one.obj"].map(|sources| {
        scratch.run(&format!("build {sources} -o out --force")).ok();
        scratch.read("out/tileset.json")
    });
    assert!(folder == pattern && folder == named);
    assert_eq!(Decoded::open(&scratch.path("out")).full_detail().triangles.len(), 24);

    scratch.write("blocks/a/one.ply", "");
    scratch.run("build blocks -o other").exits(2).says("two formats");
    scratch.run("build blocks/*.stl -o other").exits(2).says("no such file");
}
