//! Trees and lists of pieces against the answer for the whole.

use std::array::from_fn;

use super::*;
use crate::geometry::{Aabb, triangle::FORCED_LEVEL};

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
            let mut levels = [64, 32, 16].map(|cells| field(cells, 0.9, random, hills));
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
