//! Seeded properties of simplification, judged by the distance engine.

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;

use super::*;
use crate::{
    deviation::{Method, Metric, Settings, Surface, between},
    geometry::{
        Aabb, Point, WHITE,
        bvh::Bvh,
        triangle::{cross, dot, sub},
        weld,
    },
};

type Shape = Mesh<LatticePoint>;

/// Steps in a metre.
const M: i32 = 1000;

fn ground(columns: i32, rows: i32, mut height: impl FnMut(f64, f64) -> f64) -> Shape {
    let grid = |columns, rows| (0..rows).flat_map(move |y| (0..columns).map(move |x| (x, y)));
    let place = |(x, y): (i32, i32)| [x * M, y * M, (height(x.into(), y.into()) * f64::from(M)) as i32];
    let width = columns as u32 + 1;
    let squares = grid(columns, rows).map(|(x, y)| y as u32 * width + x as u32);
    let triangles = squares.flat_map(|v| [[v, v + 1, v + width + 1], [v, v + width + 1, v + width]]);
    Mesh::new(grid(columns + 1, rows + 1).map(place).collect(), triangles.collect())
}

fn hills(columns: i32, rows: i32, seed: u64) -> Shape {
    let mut random = Rng::with_seed(seed);
    ground(columns, rows, |x, y| 2.0 * (x / 5.0).sin() * (y / 4.0 + seed as f64).cos() + 0.05 * random.f64())
}

fn cuboid(min: LatticePoint, size: LatticePoint) -> Shape {
    let bounds = Aabb { min, max: std::array::from_fn(|i| min[i] + size[i]) }.map(|p| p.map(f64::from));
    cuboid::Cuboid { heading: [1.0, 0.0], bounds, has_floor: true }.to_mesh()
}

fn joined(pieces: impl IntoIterator<Item = Shape>) -> Shape {
    let mut whole = Shape::default();
    pieces.into_iter().for_each(|piece| whole.append(&piece));
    weld(whole)
}

fn centre(mesh: &Shape, face: usize) -> Point {
    let corners = mesh.corners(face);
    std::array::from_fn(|axis| corners.iter().map(|p| f64::from(p[axis])).sum::<f64>() / 3.0 / f64::from(M))
}

fn target(triangles: usize, max_triangles: usize, effort: Effort) -> Target {
    Target { triangles, max_triangles, effort, height: 1, child_error: 0.0 }
}

fn drawn(simplified: &Simplified) -> &Shape {
    simplified.drawn.as_ref().unwrap_or(&simplified.working)
}

fn alone(mesh: &Shape, triangles: usize, effort: Effort) -> Simplified {
    simplify(mesh, &vec![false; mesh.positions.len()], &target(triangles, triangles, effort))
}

/// The deviation in metres.
fn error(drawn: &Shape, source: &Shape) -> f64 {
    let settings = Settings::tile(Method::Certified, Metric::TwoSided, 1.0);
    let deviation = between(&Surface::new(drawn), &Arc::new(Surface::new(source)), &settings).unwrap();
    deviation.upper(Metric::TwoSided) / f64::from(M)
}

/// Two tiles, each with the vertices that it shares with the other.
fn halves(mesh: &Shape, is_first: impl Fn(Point) -> bool) -> [(Shape, Vec<bool>); 2] {
    let (first, second): (Vec<u32>, _) =
        (0..mesh.triangles.len() as u32).partition(|&t| is_first(centre(mesh, t as usize)));
    let tiles = [mesh.select(&first), mesh.select(&second)];
    [0, 1].map(|own| (tiles[own].clone(), locks(&tiles[own], &tiles[1 - own].positions.iter().copied().collect())))
}

/// The edges that no triangle runs back along.
fn open_edges(mesh: &Shape) -> BTreeSet<[LatticePoint; 2]> {
    let edges = (0..mesh.triangles.len()).map(|t| mesh.corners(t)).flat_map(|[a, b, c]| [[a, b], [b, c], [c, a]]);
    let edges: BTreeSet<_> = edges.collect();
    edges.iter().copied().filter(|&[a, b]| !edges.contains(&[b, a])).collect()
}

fn is_hit(mesh: &Shape, through: Point, direction: Point) -> bool {
    (0..mesh.triangles.len()).any(|face| {
        let [a, b, c] = mesh.corners(face).map(|p| sub(p.map(f64::from), through));
        let sides = [cross(a, b), cross(b, c), cross(c, a)].map(|side| dot(side, direction));
        sides.iter().all(|&side| side > 0.0) || sides.iter().all(|&side| side < 0.0)
    })
}

fn town(side: i32, random: &mut Rng) -> Shape {
    joined((0..side * side).map(|index| {
        let height = if index == side * side / 2 { 90 } else { random.i32(9..13) };
        let house =
            cuboid([index % side * 16 * M, index / side * 16 * M, 0], [12 * M, random.i32(10..13) * M, height * M]);
        Mesh { features: vec![index as u32; 12], materials: (0..12).map(|face| u32::from(face < 2)).collect(), ..house }
    }))
}

fn awkward_shapes(seed: u64) -> Vec<(&'static str, Shape)> {
    let mut random = Rng::with_seed(seed);
    let mut point = |reach: i32| -> LatticePoint { std::array::from_fn(|_| random.i32(0..reach)) };
    let leaf = |_| {
        let stem = point(20 * M);
        Mesh::new([point(M), point(M), point(M)].map(|p| sub(stem, p)).to_vec(), vec![[0, 1, 2]])
    };
    let foliage = joined((0..400).map(leaf));
    let cloud: Vec<LatticePoint> = (0..60).map(|_| point(10 * M)).collect();
    let rim = (0..400).map(|i| [(9e3 * f64::from(i).cos()) as i32, (9e3 * f64::from(i).sin()) as i32, 0]);
    let pages = Mesh::new([[0; 3], [0, 0, M]].into_iter().chain(rim).collect(), (2..402).map(|v| [0, 1, v]).collect());
    let tangle = Mesh::new(cloud, (0..400).map(|_| std::array::from_fn(|_| random.u32(..60))).collect());
    let line = Mesh::new((0..300).map(|x| [x * M, 0, 0]).collect(), (0..298).map(|v| [v, v + 1, v + 2]).collect());
    vec![
        ("foliage", foliage),
        ("tangle", weld(tangle)),
        ("pages on one edge", pages),
        ("no area", line),
        ("repeats", joined(vec![hills(3, 3, seed); 30])),
        ("town", town(6, &mut random)),
    ]
}

#[test]
fn every_shape_meets_every_budget_and_keeps_its_locks() {
    for seed in 0..3 {
        let mut random = Rng::with_seed(seed);
        for (name, mesh) in awkward_shapes(seed) {
            let (budget, share) = ([1, 12, 90][seed as usize], [0.0, 0.05, 0.6][random.usize(..3)]);
            let mut locked = vec![false; mesh.positions.len()];
            mesh.triangles.as_flattened().iter().for_each(|&vertex| locked[vertex as usize] = random.f64() < share);
            let effort = if seed == 2 { Effort::High } else { Effort::Normal };
            let simplified = simplify(&mesh, &locked, &target(budget, budget, effort));
            let count = drawn(&simplified).triangles.len();
            assert!((1..=budget).contains(&count), "{name}: {count} triangles for {budget}");
            let kept: BTreeSet<_> = simplified.working.positions.iter().collect();
            assert!(mesh.positions.iter().zip(&locked).all(|(p, &locked)| !locked || kept.contains(p)), "{name}");
        }
    }
}

#[test]
fn neighbours_at_any_levels_meet_edge_for_edge() {
    for (seed, effort) in [(0, Effort::Normal), (1, Effort::Normal), (2, Effort::High)] {
        let [west, east] = halves(&hills(28, 12, seed), |[x, y, _]| x + 0.4 * y < 22.0);
        let shared: BTreeSet<_> =
            open_edges(&west.0).into_iter().filter(|&[a, b]| open_edges(&east.0).contains(&[b, a])).collect();
        assert!(shared.len() > 12);
        for triangles in [100, 8] {
            let level = simplify(&west.0, &west.1, &target(triangles, 400, effort));
            assert!(level.drawn.is_none() && level.working.triangles.len() <= triangles + shared.len() + 1);
            assert!(open_edges(&level.working).is_superset(&shared));
            assert!(open_edges(&level.working).len() < open_edges(&west.0).len(), "the source's own edges are free");
        }
    }
}

#[test]
fn a_thinned_border_shows_no_crack() {
    for (seed, slant) in [(0, 0.0), (1, 0.01)] {
        let mut random = Rng::with_seed(seed);
        let source = ground(400, 8, |x, y| (x / 30.0).sin() + 0.1 * y + 0.03 * random.f64());
        let tiles = halves(&source, |[x, y, _]| y < 2.0 + slant * x);
        let levels = |(mesh, locked): &(Shape, Vec<bool>), budgets: [usize; 2]| {
            let thinned =
                budgets.map(|budget| simplify(mesh, locked, &target(budget, budget, Effort::Normal)).drawn.unwrap());
            assert!(thinned.iter().all(|level| error(level, mesh) < 2.0), "cover stays within two cells of the source");
            let [a, b] = thinned;
            [mesh.clone(), a, b]
        };
        let (south, north) = (levels(&tiles[0], [380, 250]), levels(&tiles[1], [330, 280]));
        let seam: Vec<_> = tiles[0].0.positions.iter().zip(&tiles[0].1).filter(|(_, locked)| **locked).collect();
        for (a, b) in [(0, 1), (2, 0), (1, 2), (2, 1)] {
            let mut both = south[a].clone();
            both.append(&north[b]);
            for _ in 0..100 {
                let through =
                    seam[random.usize(10..seam.len() - 10)].0.map(|c| f64::from(c) + 20.0 * (random.f64() - 0.5));
                let direction = [6.0 * random.f64() - 3.0, 6.0 * random.f64() - 3.0, -1.0];
                assert!(is_hit(&both, through, direction), "levels {a} and {b} at {through:?}");
            }
        }
    }
}

#[test]
fn masts_outlast_the_ground_around_them() {
    let mut land = hills(24, 24, 0);
    // One stands on a small triangle of the ground; the other is a part of its own.
    let [a, b, c] = land.triangles[600];
    let foot = land.positions[a as usize];
    let first = land.positions.len() as u32;
    for level in 0..=16 {
        land.positions.extend(
            [[300, 100], [330, 100], [315, 130]].map(|[x, y]| [foot[0] + x, foot[1] + y, foot[2] + level * M / 2]),
        );
    }
    land.triangles[600] = [first + 48, first + 49, first + 50];
    let rings: Vec<[u32; 3]> =
        [[a, b, c]].into_iter().chain((0..=16).map(|level| [0, 1, 2].map(|i| first + 3 * level + i))).collect();
    for (&[low, high], (i, j)) in
        rings.array_windows().flat_map(|pair| [(0, 1), (1, 2), (2, 0)].map(|side| (pair, side)))
    {
        land.triangles.extend([[low[i], low[j], high[j]], [low[i], high[j], high[i]]]);
    }
    let source = joined([land, cuboid([5 * M, 5 * M, 0], [20, 20, 9 * M])]);
    for effort in [Effort::Normal, Effort::High] {
        assert!(error(drawn(&alone(&source, 80, effort)), &source) < 1.2);
    }
}

#[test]
fn loose_triangles_become_a_surface() {
    let (whole, mut random) = (hills(20, 20, 0), Rng::with_seed(0));
    let loose =
        |face| Mesh::new(whole.corners(face).map(|p| p.map(|c| c + random.i32(-9..9))).to_vec(), vec![[0, 1, 2]]);
    let level = alone(&joined((0..800).map(loose)), 200, Effort::Normal).working;
    assert!(open_edges(&level).len() < 60 && error(&level, &whole) < 0.3);
}

#[test]
fn a_town_keeps_its_skyline_and_its_roofs() {
    let source = town(12, &mut Rng::with_seed(0));
    let level = alone(&source, 400, Effort::Normal).working;
    assert!(error(&level, &source) < 9.0);
    assert_eq!(Aabb::around(level.positions.iter().copied()).max[2], 90 * M);
    let roofs: Vec<u32> =
        (0..level.triangles.len() as u32).filter(|&face| level.material(face as usize) == 1).collect();
    let roofs = level.select(&roofs);
    for house in 0..144 {
        assert!(is_hit(&roofs, centre(&source, 12 * house).map(|c| c * f64::from(M) + 0.3), [0.0, 0.0, 1.0]));
    }
    for face in 0..roofs.triangles.len() {
        let (own, roof) = (centre(&source, 12 * roofs.feature(face) as usize), centre(&roofs, face));
        assert!((own[0] - roof[0]).hypot(own[1] - roof[1]) < 60.0, "a block is named for one of its buildings");
    }
}

#[test]
fn materials_and_features_keep_their_regions() {
    let mut source = ground(24, 24, |_, _| 0.0);
    let label = |[x, y, _]: Point| (u32::from((5.0..11.0).contains(&x) && y > 7.0), u32::from(y > 15.0));
    (source.materials, source.features) = (0..source.triangles.len()).map(|face| label(centre(&source, face))).unzip();
    let level = alone(&source, 40, Effort::Normal).working;
    assert!(
        (0..level.triangles.len())
            .all(|face| (level.material(face), level.feature(face)) == label(centre(&level, face)))
    );
}

#[test]
fn materials_that_do_not_fit_are_reported_on_flat_ground() {
    let mut source = ground(16, 16, |_, _| 0.0);
    source.materials = (0..512).map(|face| (face / 2 + face / 32) % 2).collect();
    assert!(alone(&source, 40, Effort::Normal).colour_detail > f64::from(M));
}

fn painted(paint: impl Fn(i32, i32) -> u8) -> Shape {
    let mesh = ground(24, 24, |_, _| 0.0);
    let colour = |[x, y, _]: LatticePoint| [paint(x / M, y / M), 0, 0, 255];
    Mesh { colours: (0..mesh.triangles.len()).map(|face| mesh.corners(face).map(colour)).collect(), ..mesh }
}

#[test]
fn colours_that_fit_are_kept() {
    let plain = alone(&Mesh { colours: vec![[WHITE; 3]; 200], ..hills(10, 10, 0) }, 50, Effort::Normal);
    assert!(plain.colour_detail == 0.0 && plain.working.colours == vec![[WHITE; 3]; plain.working.triangles.len()]);
    let spot = alone(&painted(|x, y| if (x, y) == (9, 14) { 255 } else { 0 }), 60, Effort::Normal);
    let nearest = Bvh::new(&spot.working).nearest([9e3, 14e3, 0.0], Default::default()).unwrap();
    assert!(spot.working.colours[nearest.triangle as usize].contains(&[255, 0, 0, 255]));
    assert_eq!(spot.colour_detail, 0.0);
}

#[test]
fn colours_that_do_not_fit_are_averaged_and_reported() {
    let level = alone(&painted(|x, y| if (x + y) % 2 == 0 { 255 } else { 0 }), 30, Effort::Normal);
    // Half the light is 188 in sRGB.
    assert!(level.working.colours.as_flattened().iter().all(|colour| (130..235).contains(&colour[0])));
    assert!(level.colour_detail > f64::from(4 * M));
}

#[test]
fn more_effort_lowers_the_error_and_threads_change_nothing() {
    let source = hills(28, 28, 0);
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| alone(&source, 120, Effort::High).working)
    };
    let polished = on(1);
    assert_eq!(polished, on(3));
    assert!(error(&polished, &source) < 0.75 * error(&alone(&source, 120, Effort::Normal).working, &source));
}
