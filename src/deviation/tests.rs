//! The whole engine against distances found by trying every triangle.

use std::{array::from_fn, sync::Arc};

use fastrand::Rng;

use super::*;
use crate::geometry::{
    Aabb, Mesh, Point,
    triangle::{self, FORCED_LEVEL, point_at},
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

/// A tile tree in memory that counts the leaves it is asked for.
#[derive(Default)]
struct Tree {
    nodes: Vec<(Node, Arc<Surface>)>,
    margins: std::collections::BTreeMap<usize, Margins>,
    forgets_margins: bool,
    asked: std::sync::Mutex<std::collections::BTreeSet<usize>>,
}

impl SourceTree for Tree {
    fn node(&self, id: usize) -> Node {
        self.nodes[id].0.clone()
    }

    fn surface(&self, id: usize) -> Result<Arc<Surface>> {
        self.asked.lock().unwrap().extend(self.nodes[id].0.children.is_empty().then_some(id));
        Ok(self.nodes[id].1.clone())
    }

    fn margins(&self, id: usize) -> Result<Option<Margins>> {
        Ok(self.margins.get(&id).filter(|_| !self.forgets_margins).cloned())
    }
}

impl Tree {
    fn leaf(&mut self, mesh: &Mesh) -> usize {
        let surface = Surface::unpack(&mesh.positions, Surface::new(mesh).pack());
        self.nodes.push((Node::leaf(&surface), Arc::new(surface)));
        self.nodes.len() - 1
    }

    fn parent(&mut self, mesh: &Mesh, children: Vec<usize>, settings: &Settings) -> (usize, Deviation) {
        let surface = Surface::new(mesh);
        let (found, margins) = measure_tile(&surface, self, &children, settings).unwrap();
        self.margins.insert(self.nodes.len(), margins);
        let below = || children.iter().map(|&child| &self.nodes[child].0);
        let (bounds, area) =
            (below().map(|node| node.bounds).fold(Aabb::EMPTY, Aabb::union), below().map(|node| node.area).sum());
        self.nodes.push((Node { bounds, area, children, certificate: Some(found.certificate()) }, Arc::new(surface)));
        (self.nodes.len() - 1, found)
    }

    /// Builds the quadtree over a square from `levels`, finest first, checking each tile against the flat answer.
    fn grow(&mut self, levels: &[Mesh], [x, y]: [f64; 2], side: f64, settings: &Settings) -> usize {
        let cut = |mesh: &Mesh| {
            let inside = |&index: &u32| {
                let centre = point_at(mesh.corners(index as usize), [1.0 / 3.0; 3]);
                (x..x + side).contains(&centre[0]) && (y..y + side).contains(&centre[1])
            };
            mesh.select(&(0..mesh.triangles.len() as u32).filter(inside).collect::<Vec<_>>())
        };
        let [finer @ .., own] = levels else { unreachable!() };
        if finer.is_empty() {
            return self.leaf(&cut(own));
        }
        let half = side / 2.0;
        let quarters = [[x, y], [x + half, y], [x, y + half], [x + half, y + half]];
        let children = quarters.map(|corner| self.grow(finer, corner, half, settings)).to_vec();
        self.asked.lock().unwrap().clear();
        let (id, found) = self.parent(&cut(own), children, settings);
        let exact = flat(&cut(own), &cut(&finer[0]), &Settings { cap_by_part: settings.cap_by_part, ..whole() });
        for (found, exact) in [(found.to_source, exact.to_source), (found.from_source, exact.from_source)] {
            assert!(found.lower <= exact.upper && exact.lower <= found.upper, "{found:?} against {exact:?}");
        }
        let metric = if let Tight::Only(metric) = settings.tight { metric } else { Metric::TwoSided };
        assert!(found.upper(metric) <= 1.05 * found.lower(metric));
        id
    }
}

#[test]
fn descending_the_tree_agrees_with_the_flat_answer() {
    for seed in 0..12 {
        let random = &mut Rng::with_seed(seed);
        let noise = [0.0, 0.02, 0.3][seed as usize % 3];
        let rough = |x: f64, y: f64| hills(x, y) + noise * (1e4 * x * y).sin();
        let mut levels = [64, 32, 16, 8].map(|cells| field(cells, if seed < 6 { 0.0 } else { 0.6 }, random, rough));
        for (level, mesh) in (0..).zip(&mut levels) {
            spoil(mesh, (seed + level) % 7, random);
        }
        for _ in 0..seed % 2 * 30 {
            let (corner, size) = ([15.0 * random.f64(), 15.0 * random.f64(), 5.0], 0.5 * random.f64());
            add_triangle(&mut levels[0], from_fn(|_| corner.map(|c| c + size * random.f64())));
        }
        let metric = if seed % 4 == 0 { Metric::OneSided } else { Metric::TwoSided };
        Tree { forgets_margins: seed % 5 == 0, ..Tree::default() }.grow(
            &levels,
            [0.0; 2],
            16.0,
            &Settings::tile(Method::Certified, metric, FLOOR),
        );
    }
}

#[test]
fn margins_hold_triangle_by_triangle() {
    let random = &mut Rng::with_seed(9);
    let mut levels = [24, 12, 6].map(|cells| field(cells, 0.6, random, hills));
    (1..6).for_each(|fault| spoil(&mut levels[0], fault, random));
    let mut tree = Tree::default();
    let root = tree.grow(&levels, [0.0; 2], 16.0, &tile());
    let (drawn, certificate) = (&tree.nodes[root].1, tree.nodes[root].0.certificate.unwrap());
    let [to, from] = [margins::Direction::ToSource, margins::Direction::FromSource]
        .map(|direction| tree.margins[&root].lengths(direction, direction.of(&certificate)));
    assert!(from.iter().any(|&margin| f64::from(margin) < 0.7 * certificate.from_source));
    for (slot, margin) in (0..).zip(to) {
        assert!(largest_on(drawn.corners(slot), 5, &levels[0]) <= margin.into());
    }
    for (index, weights) in
        (0..levels[0].triangles.len()).flat_map(|index| [(index, [1.0, 0.0, 0.0]), (index, [0.1, 0.4, 0.5])])
    {
        let point = point_at(levels[0].corners(index), weights);
        let distance = |slot| triangle::closest(drawn.corners(slot), point).distance_squared.sqrt();
        assert!((0..).zip(&from).any(|(slot, &margin)| distance(slot) <= margin.into()));
    }
}

#[test]
fn an_upper_tile_with_one_bad_spot_loads_few_leaves() {
    let random = &mut Rng::with_seed(6);
    let mut levels = [128, 64, 32, 16].map(|cells| field(cells, 0.0, random, |x, y| (x / 4.0).sin() + y * y / 50.0));
    levels[3].positions[5 * 17 + 5][2] += 0.5;
    let mut tree = Tree::default();
    tree.grow(&levels, [0.0; 2], 16.0, &Settings { samples: 0, ..tile() });
    assert!(tree.asked.lock().unwrap().len() <= 9);
}

#[test]
fn a_part_that_is_small_in_each_child_counts_whole_in_their_parent() {
    let mut tree = Tree::default();
    let (mut grounds, mut children) = (Mesh::default(), Vec::new());
    for step in 0..12 {
        let x = f64::from(step);
        let mut mesh = Mesh::default();
        add_triangle(&mut mesh, [[x, 0.0, 0.0], [x + 1.0, 0.0, 0.0], [x, 1.0, 0.0]]);
        let ground = mesh.clone();
        grounds.append(&ground);
        add_triangle(&mut mesh, [[x, 0.0, 50.0], [x + 1.0, 0.0, 50.0], [x + 0.5, 0.1, 50.0]]);
        let leaf = tree.leaf(&mesh);
        let (child, found) = tree.parent(&ground, vec![leaf], &tile());
        assert!(found.from_source.upper <= 1.05);
        children.push(child);
    }
    // This sets a limit that the children's certificates fit under.
    add_triangle(&mut grounds, [[0.0, 0.0, -3.0]; 3]);
    let found = tree.parent(&grounds, children, &Settings { samples: 0, ..tile() }).1.from_source;
    assert!(found.lower <= 12.0 && (12.0..=12.6).contains(&found.upper), "{found:?}");
}

#[test]
fn drawing_nothing_misses_the_largest_part_however_it_is_cut_up() {
    let mut source = field(20, 0.0, &mut Rng::with_seed(10), |_, _| 0.0);
    add_triangle(&mut source, [[90.0, 0.0, 0.0], [99.0, 0.0, 0.0], [90.0, 1.0, 0.0]]);
    let order: Vec<u32> = (0..source.triangles.len() as u32).collect();
    let pieces: Vec<_> = source.split(order.chunks(50)).map(|piece| Arc::new(Surface::new(&piece))).collect();
    let found = measure(&Surface::new(&Mesh::<Point>::default()), &pieces, &Vec::from_iter(0..pieces.len()), &tile());
    let (Distance { lower, upper, .. }, diagonal) = (found.unwrap().from_source, 16.0 * 2f64.sqrt());
    assert!(lower <= diagonal && diagonal <= upper && upper <= 1.05 * lower);
}

#[test]
fn a_long_list_of_pieces_agrees_with_the_whole() {
    let random = &mut Rng::with_seed(7);
    let source = field(48, 0.6, random, hills);
    let order: Vec<u32> = (0..source.triangles.len() as u32).collect();
    let pieces: Vec<Arc<Surface>> =
        source.split(order.chunks(24)).map(|piece| Arc::new(Surface::new(&piece))).collect();
    let roots: Vec<usize> = (0..pieces.len()).collect();
    for drawn in [field(1, 0.0, random, hills), field(24, 0.6, random, hills), field(3, 0.0, random, |_, _| 40.0)] {
        for settings in [whole(), Settings { method: Method::Sampled, ..whole() }]
            .into_iter()
            .take(1 + usize::from(drawn.triangles.len() == 2))
        {
            let found = measure(&Surface::new(&drawn), &pieces, &roots, &settings).unwrap();
            let exact = flat(&drawn, &source, &settings);
            assert!(found.to_source.lower <= exact.to_source.upper && exact.to_source.lower <= found.to_source.upper);
            assert!((found.from_source.upper / exact.from_source.upper - 1.0).abs() < 0.03);
        }
    }
}

#[test]
fn pieces_that_all_overlap_are_not_told_apart_for_ever() {
    let random = &mut Rng::with_seed(11);
    let source = field(12, 0.4, random, |_, _| 0.0);
    let every = |first: u32| source.select(&Vec::from_iter((first..source.triangles.len() as u32).step_by(19)));
    let pieces: Vec<Arc<Surface>> = (0..19).map(|first| Arc::new(Surface::new(&every(first)))).collect();
    let drawn = Surface::new(&field(2, 0.4, random, |_, _| 0.0));
    assert!(measure(&drawn, &pieces, &Vec::from_iter(0..19), &whole()).unwrap().upper(Metric::TwoSided) <= FLOOR);
}

#[test]
fn threads_and_vector_instructions_change_no_bit() {
    let run = |threads: usize, level: fearless_simd::Level| {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(move |_| FORCED_LEVEL.set(Some(level)));
        pool.build().unwrap().install(|| {
            let random = &mut Rng::with_seed(8);
            let mut levels = [96, 48, 24].map(|cells| field(cells, 0.9, random, hills));
            (1..7).for_each(|fault| spoil(&mut levels[0], fault, random));
            let mut tree = Tree::default();
            tree.grow(&levels, [0.0; 2], 16.0, &tile());
            let nodes: Vec<Node> = tree.nodes.into_iter().map(|(node, _)| node).collect();
            (nodes, flat(&levels[1], &levels[0], &Settings { samples: 2000, ..whole() }))
        })
    };
    let best = fearless_simd::Level::new();
    let expected = run(1, best);
    let mut others = vec![(2, best), (7, best), (2, fearless_simd::Level::baseline())];
    #[cfg(target_arch = "x86_64")]
    {
        others.extend(best.as_avx2().map(|avx2| (2, fearless_simd::Level::Avx2(avx2))));
        others.extend(best.as_sse4_2().map(|sse| (2, fearless_simd::Level::Sse4_2(sse))));
    }
    for (threads, level) in others {
        assert_eq!(run(threads, level), expected, "{threads} threads at {level:?}");
    }
}
