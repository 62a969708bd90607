//! No mix of levels has a gap.

use std::collections::BTreeMap;

use nalgebra::Vector3;
use truetile::geometry::{Mesh, weld};

use crate::{
    decoded::Decoded,
    harness::Scratch,
    shapes::{boulder, obj},
};

fn built_boulder(cells: u32, max_triangles: u32) -> Decoded {
    let scratch = Scratch::new();
    scratch.write("in.obj", obj(&boulder(cells, 1)));
    scratch.run(&format!("build in.obj -o out --max-triangles {max_triangles}")).ok();
    Decoded::open(&scratch.path("out"))
}

/// The edges that no edge runs back along.
fn open_edges(mesh: &Mesh) -> Vec<[u32; 2]> {
    let mut balance: BTreeMap<[u32; 2], i32> = BTreeMap::new();
    for [a, b] in mesh.triangles.iter().flat_map(|&[a, b, c]| [[a, b], [b, c], [c, a]]) {
        *balance.entry([a.min(b), a.max(b)]).or_default() += if a < b { 1 } else { -1 };
    }
    balance.into_iter().filter(|(_, balance)| *balance != 0).map(|(edge, _)| edge).collect()
}

fn hits(mesh: &Mesh, from: Vector3<f64>, direction: Vector3<f64>) -> bool {
    (0..mesh.triangles.len()).any(|triangle| {
        let [a, b, c] = mesh.corners(triangle).map(|corner| Vector3::from(corner) - from);
        let sides = [a.cross(&b), b.cross(&c), c.cross(&a)].map(|normal| normal.dot(&direction));
        a.dot(&direction) > 0.0 && (sides.iter().all(|&side| side >= 0.0) || sides.iter().all(|&side| side <= 0.0))
    })
}

#[test]
fn every_cut_is_closed_where_borders_are_locked() {
    // Several subtree jobs, so that seams between jobs are tried too.
    let built = built_boulder(120, 16_000);
    assert!(built.tree.tiles.iter().any(|tile| tile.depth >= 2));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..6 {
        assert_eq!(open_edges(&weld(built.joined(built.random_cut(&mut random)))).len(), 0);
    }
}

#[test]
fn no_ray_escapes_where_borders_are_thinned() {
    let built = built_boulder(40, 200);
    let mut random = fastrand::Rng::with_seed(2);
    let mut rays = 0;
    for _ in 0..8 {
        let cut = weld(built.joined(built.random_cut(&mut random)));
        let mut edges = open_edges(&cut);
        random.shuffle(&mut edges);
        for &edge in edges.iter().take(400) {
            let [a, b] = edge.map(|vertex| Vector3::from(cut.positions[vertex as usize]));
            let mut jitter = |size: f64| Vector3::from_fn(|_, _| size * (random.f64() - 0.5));
            let (from, beside) = (jitter(16.0), jitter(0.05));
            assert!(hits(&cut, from, a.lerp(&b, random.f64()) + beside - from), "a gap beside {a:?} to {b:?}");
            rays += 1;
        }
    }
    assert!(rays > 0, "no border was thinned");
}
