//! The whole engine against distances found by trying every triangle.

mod tree;

use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::geometry::{
    Mesh, Point,
    triangle::{self, point_at},
};

const FLOOR: f64 = 1e-5;

/// A height field over a square of side 16, with inner vertices shaken by `shake` of a cell.
fn field(cells: u32, shake: f64, random: &mut Rng, height: impl Fn(f64, f64) -> f64) -> Mesh {
    let mut mesh = Mesh::default();
    for (x, y) in (0..=cells).flat_map(|y| (0..=cells).map(move |x| (x, y))) {
        let [x, y] = [x, y].map(|step| {
            let shaken = if step % cells == 0 { 0.0 } else { shake * (random.f64() - 0.5) };
            (f64::from(step) + shaken) * 16.0 / f64::from(cells)
        });
        mesh.positions.push([x, y, height(x, y)]);
    }
    for a in (0..cells).flat_map(|y| (0..cells).map(move |x| y * (cells + 1) + x)) {
        let (b, c, d) = (a + 1, a + cells + 2, a + cells + 1);
        mesh.triangles.extend(if random.bool() { [[a, b, c], [a, c, d]] } else { [[a, b, d], [b, c, d]] });
    }
    mesh
}

fn hills(x: f64, y: f64) -> f64 {
    (x / 2.0).sin() * (y / 3.0).cos() + 0.1 * (2.0 * x + y).sin()
}

fn add_triangle(mesh: &mut Mesh, corners: [Point; 3]) {
    mesh.append(&Mesh::new(corners.to_vec(), vec![[0, 1, 2]]));
}

/// Adds one kind of fault: holes, repeats, flipped faces, fins, slivers, points, or a fold.
fn spoil(mesh: &mut Mesh, fault: u64, random: &mut Rng) {
    for _ in 0..4 {
        let index = random.usize(..mesh.triangles.len());
        let ([a, b, c], corners) = (mesh.triangles[index], mesh.corners(index));
        let apex = mesh.positions.len() as u32;
        match fault {
            1 => drop(mesh.triangles.swap_remove(index)),
            2 => mesh.triangles.extend([[a, b, c], [c, b, a]]),
            3 => mesh.triangles[index] = [c, b, a],
            4 => {
                mesh.positions.push(corners[2].map(|c| c + 0.3 * random.f64()));
                mesh.triangles.push([a, b, apex]);
            }
            5 => {
                mesh.positions.push(point_at(corners, [0.5, 0.5, [0.0, 1e-9, 1e-4][index % 3]]));
                mesh.triangles[index] = [a, b, apex];
                mesh.triangles.extend([[b, c, apex], [c, a, apex]]);
            }
            6 => add_triangle(mesh, [corners[0].map(|c| c + 0.2); 3]),
            7 => mesh.positions[a as usize][0] += 2.5,
            _ => {}
        }
    }
}

fn distance_to(mesh: &Mesh, point: Point) -> f64 {
    let squares = (0..mesh.triangles.len()).map(|index| triangle::closest(mesh.corners(index), point).distance_squared);
    squares.fold(f64::MAX, f64::min).sqrt()
}

/// The largest distance found on a grid over one triangle.
fn largest_on(corners: [Point; 3], steps: u32, target: &Mesh) -> f64 {
    let grid =
        (0..=steps).flat_map(|v| (0..=steps - v).map(move |w| [0, v, w].map(|n| f64::from(n) / f64::from(steps))));
    grid.map(|weights| distance_to(target, point_at(corners, weights))).fold(0.0, f64::max)
}

fn flat(drawn: &Mesh, source: &Mesh, settings: &Settings) -> Deviation {
    between(&Surface::new(drawn), &Arc::new(Surface::new(source)), settings).unwrap()
}

fn whole() -> Settings {
    Settings { samples: 0, ..Settings::mesh(Method::Certified, FLOOR) }
}

fn tile() -> Settings {
    Settings::tile(Method::Certified, Metric::TwoSided, FLOOR)
}

#[test]
fn intervals_hold_the_distance_whatever_is_wrong_with_the_meshes() {
    for seed in 0..32 {
        let random = &mut Rng::with_seed(seed);
        let (mut drawn, mut source) = (field(5, 0.9, random, hills), field(9, 0.9, random, hills));
        spoil(&mut drawn, seed % 8, random);
        spoil(&mut source, (seed + seed / 8) % 8, random);
        let found = flat(&drawn, &source, &whole());
        for (distance, origin, target) in [(found.to_source, &drawn, &source), (found.from_source, &source, &drawn)] {
            let each = (0..origin.triangles.len()).map(|index| largest_on(origin.corners(index), 6, target));
            assert!(each.fold(0.0, f64::max) <= distance.upper, "seed {seed}");
            assert!(distance_to(origin, distance.worst) < 1e-7, "seed {seed}");
            assert!(distance_to(target, distance.worst) >= distance.lower, "seed {seed}");
            assert!(distance.upper <= 1.01 * distance.lower, "seed {seed}");
        }
    }
}

#[test]
fn every_bound_of_the_overlay_holds_and_most_are_finite() {
    let (mut finite, mut all) = (0, 0);
    for seed in 0..16 {
        let random = &mut Rng::with_seed(seed);
        let shake = if seed < 8 { 0.0 } else { 0.9 };
        let mut meshes = [field(6, shake, random, hills), field(12, shake, random, hills)];
        meshes.iter_mut().for_each(|mesh| spoil(mesh, seed % 8, random));
        for (origin, target) in [(&meshes[0], &meshes[1]), (&meshes[1], &meshes[0])] {
            let estimates = overlay::Overlay::on(&Surface::new(target))
                .estimate(origin.triangles.len(), &|index| origin.corners(index));
            for (index, estimate) in estimates.iter().enumerate().filter(|(_, estimate)| estimate.upper.is_finite()) {
                assert!(largest_on(origin.corners(index), 4, target) <= estimate.upper.into(), "seed {seed}");
                finite += 1;
            }
            all += estimates.len();
        }
    }
    assert!(finite > all * 2 / 3, "{finite} of {all}");
}

#[test]
fn a_plane_triangulated_twice_is_within_the_floor() {
    let random = &mut Rng::with_seed(1);
    let slope = |x: f64, y: f64| 0.3 * x - 0.7 * y;
    let (drawn, mut source) = (field(7, 0.4, random, slope), field(23, 0.4, random, slope));
    for fault in [0, 2, 3, 5] {
        spoil(&mut source, fault, random);
        assert!(flat(&drawn, &source, &whole()).upper(Metric::TwoSided) <= FLOOR);
    }
}

#[test]
fn the_middle_of_a_long_thin_crack_is_found() {
    let strip = |from: f64, to: f64| {
        Mesh::new(
            vec![[0.0, from, 0.0], [900.0, from, 0.0], [900.0, to, 0.0], [0.0, to, 0.0]],
            vec![[0, 1, 2], [0, 2, 3]],
        )
    };
    let mut cracked = strip(0.0, 0.3);
    cracked.append(&strip(0.302, 1.0));
    let found = flat(&strip(0.0, 1.0), &cracked, &whole()).to_source;
    assert!(found.lower <= 0.001 && 0.001 <= found.upper && found.upper <= 0.00101, "{found:?}");
}

#[test]
fn a_deleted_mast_reads_its_height_and_a_far_shed_its_size() {
    let random = &mut Rng::with_seed(2);
    let (ground, mut source) = (field(4, 0.5, random, |_, _| 0.0), field(16, 0.0, random, |_, _| 0.0));
    add_triangle(&mut source, [[5.0, 5.0, 0.0], [5.1, 5.0, 0.0], [5.0, 5.0, 8.0]]);
    let found = flat(&ground, &source, &tile());
    assert!(found.from_source.lower <= 8.0 && (8.0..=8.4).contains(&found.from_source.upper), "{found:?}");

    add_triangle(&mut source, [[100.0, 0.0, 0.0], [109.0, 0.0, 0.0], [100.0, 12.0, 0.0]]);
    let found = flat(&ground, &source, &tile());
    assert!(found.drops_parts && (15.0..=15.75).contains(&found.from_source.upper), "{found:?}");
    assert!(flat(&ground, &source, &whole()).from_source.lower > 92.0);
    assert!(flat(&ground, &source, &Settings::tile(Method::Sampled, Metric::TwoSided, 0.0)).from_source.upper < 15.01);
}

#[test]
fn distance_from_the_origin_changes_nothing() {
    let random = &mut Rng::with_seed(3);
    let meshes = [field(8, 0.5, random, hills), field(20, 0.5, random, hills)];
    let near = flat(&meshes[0], &meshes[1], &whole());
    let [drawn, source] = meshes.map(|mesh| mesh.map_positions(|p| triangle::add(p, [585_000.0, 4_500_000.0, 0.0])));
    let far = flat(&drawn, &source, &whole());
    for (near, far) in [(near.to_source, far.to_source), (near.from_source, far.from_source)] {
        assert!(near.lower <= far.upper && far.lower <= near.upper && far.upper <= 1.01 * far.lower);
    }
}

#[test]
fn statistics_and_the_estimate_match_a_tilted_plane() {
    let random = &mut Rng::with_seed(4);
    let (drawn, source) = (field(3, 0.9, random, |x, _| x / 1600.0), field(40, 0.9, random, |_, _| 0.0));
    let found = flat(&drawn, &source, &Settings::mesh(Method::Sampled, FLOOR));
    for Distance { lower, upper, p95, mean, rms, .. } in [found.to_source, found.from_source] {
        for (figure, expected) in [(p95, 0.0095), (mean, 0.005), (rms, 0.01 / 3f64.sqrt())] {
            assert!((figure / expected - 1.0).abs() < 0.01, "{figure} for {expected}");
        }
        assert!(lower == upper && upper > 0.0 && upper <= 0.01);
    }
}

#[test]
fn nothing_to_measure_and_coordinates_that_are_no_numbers_are_errors() {
    let mesh = field(2, 0.0, &mut Rng::with_seed(5), hills);
    let mut broken = mesh.clone();
    broken.positions[4][2] = f64::NAN;
    for bad in [Mesh::default(), broken, mesh.clone().map_positions(|p| p.map(|c| c * 1e200))] {
        let (good, bad) = (Arc::new(Surface::new(&mesh)), Arc::new(Surface::new(&bad)));
        assert!(between(&good, &bad, &whole()).is_err() && between(&bad, &good, &whole()).is_err());
    }
}
