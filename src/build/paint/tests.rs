//! Paints small models and reads them back as a GPU would.

use std::{
    array::from_fn,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::Result;
use rayon::prelude::*;

use super::*;
use crate::{
    geometry::{AlphaMode, Map, Material, Mesh, Rgba, TextureRef, Uv, Wrap, adjacency, triangle, weld},
    texture::{TextureFormat, cut_oversized, encode, texel_area, texels},
};

#[derive(Default)]
struct Store {
    images: Vec<(Image, Vec<u8>)>,
    reads: AtomicUsize,
}

impl ImageStore for Store {
    fn encoded(&self, id: &ImageId) -> Result<Arc<Vec<u8>>> {
        self.reads.fetch_add(1, Relaxed);
        Ok(self.images.iter().find(|(image, _)| image.id == *id).unwrap().1.clone().into())
    }

    fn name(&self, _: &ImageId) -> String {
        "page".into()
    }
}

impl Store {
    fn add(&mut self, map: Map, side: usize, mut texel: impl FnMut(usize, usize) -> Rgba) -> TextureRef {
        let texels = (0..side * side).map(|index| texel(index % side, index / side)).collect();
        self.images.push(encode(&Pixels { width: side, height: side, texels }, map, TextureFormat::Png, 80).unwrap());
        TextureRef::new(map, self.images.last().unwrap().0)
    }

    fn painter(&self, format: TextureFormat) -> Painter<'_> {
        Painter::new(&TextureOptions { format, ..Default::default() }, self, 1 << 30, Path::new("unused"))
    }

    /// Reads a map at points of a model's triangles, wrapping each texel by the book.
    fn reader(&self, model: &Model<LatticePoint>, map: Map) -> impl Fn(usize, [f32; 3]) -> Rgba + use<> {
        let (model, pages) = (model.clone(), Pages::new(self, 1 << 30, Path::new("unused")));
        let decoded: Vec<_> = self.images.iter().map(|(image, _)| (*image, pages.whole(image).unwrap())).collect();
        move |triangle, weights| {
            let texture = model.material(triangle).texture(map).unwrap();
            let pixels = &decoded.iter().find(|(image, _)| *image == texture.image).unwrap().1;
            let [u, v]: Uv = from_fn(|axis| (0..3).map(|i| weights[i] * model.mesh.uvs[triangle][i][axis]).sum());
            let sides = [pixels.width, pixels.height].map(|side| side as i32);
            let [x, y]: [f32; 2] = from_fn(|axis| {
                let [a, b, c] = texture.transform[axis];
                (a * u + b * v + c) * sides[axis] as f32 - 0.5
            });
            let wrap = |at: i32, axis: usize| match texture.wrap[axis] {
                Wrap::Repeat => at.rem_euclid(sides[axis]),
                Wrap::Mirror => at.rem_euclid(2 * sides[axis]).min((-1 - at).rem_euclid(2 * sides[axis])),
                Wrap::Clamp => at.clamp(0, sides[axis] - 1),
            } as usize;
            let index = |i: i32| wrap(y.floor() as i32 + i / 2, 1) * pixels.width + wrap(x.floor() as i32 + i % 2, 0);
            let four = Pixels { width: 2, height: 2, texels: (0..4).map(|i| pixels.texels[index(i)]).collect() };
            four.sample([x, y].map(|at| at - at.floor() + 0.5))
        }
    }
}

fn reader(painted: &Painted, map: Map) -> impl Fn(usize, [f32; 3]) -> Rgba + use<> {
    Store { images: painted.images.clone(), ..Store::default() }.reader(&painted.model, map)
}

/// Flat ground of `cells` squares a side, whose UVs run over `range` with v southward.
fn ground(cells: u32, [from, to]: [f32; 2], material: Material) -> Model<LatticePoint> {
    let grid = |count: u32| (0..count * count).map(move |index| [index % count, index / count]);
    let positions = grid(cells + 1).map(|[x, y]| [x * 6000 / cells, y * 6000 / cells, 0].map(|c| c as i32)).collect();
    let squares = grid(cells).map(|[x, y]| y * (cells + 1) + x);
    let triangles = squares.flat_map(|v| [[v, v + 1, v + cells + 2], [v, v + cells + 2, v + cells + 1]]).collect();
    let mut mesh = Mesh::new(positions, triangles);
    let uv = |[x, y, _]: LatticePoint| [x, 6000 - y].map(|steps| from + (to - from) * steps as f32 / 6000.0);
    mesh.uvs = (0..mesh.triangles.len()).map(|triangle| mesh.corners(triangle).map(uv)).collect();
    Model { mesh, materials: vec![material], features: Vec::new() }
}

fn material(textures: &[TextureRef]) -> Material {
    Material { textures: textures.into(), ..Material::default() }
}

/// Two triangles that stand in for `leaf`.
fn parent_of(painter: &Painter, leaf: &Painted) -> Painted {
    let coarse = for_simplifying(&ground(1, [0.0, 1.0], leaf.model.materials[0].clone()));
    painter.parent(coarse, &[leaf]).unwrap()
}

const POINTS: [[f32; 3]; 4] = [[1.0, 0.0, 0.0], [0.0, 0.4, 0.6], [0.2, 0.3, 0.5], [0.7, 0.25, 0.05]];

#[track_caller]
fn assert_near(found: Rgba, expected: Rgba, tolerance: u8) {
    assert!((0..4).all(|i| found[i].abs_diff(expected[i]) <= tolerance), "{found:?} is not {expected:?}");
}

#[test]
fn leaves_show_the_same_texels_under_every_wrap_and_transform() {
    let (mut store, mut random) = (Store::default(), fastrand::Rng::with_seed(1));
    let noise = store.add(Map::BaseColour, 37, |_, _| [random.u8(..), random.u8(..), random.u8(..), 255]);
    for wrap in [[Wrap::Repeat, Wrap::Mirror], [Wrap::Mirror, Wrap::Clamp], [Wrap::Clamp, Wrap::Repeat]] {
        for transform in [TextureRef::NO_TRANSFORM, [[0.6, -0.8, 3.0], [0.8, 0.6, -0.3]]] {
            let model = ground(5, [-1.3, 1.6], material(&[TextureRef { wrap, transform, ..noise }]));
            let leaf = store.painter(TextureFormat::Png).leaf(model.clone()).unwrap();
            let (source, copy) = (store.reader(&model, Map::BaseColour), reader(&leaf, Map::BaseColour));
            for (triangle, point) in (0..50).flat_map(|triangle| POINTS.map(|point| (triangle, point))) {
                assert_near(copy(triangle, point), source(triangle, point), 2);
            }
        }
    }
}

#[test]
fn every_map_reaches_the_leaves_whatever_its_size_and_parents_match_them() {
    let mut store = Store::default();
    let mut ramp = |map, side: usize, blue| {
        let level = |at: usize| ((2 * at + 1) * 100 / side) as u8;
        TextureRef { wrap: [Wrap::Clamp; 2], ..store.add(map, side, |x, y| [level(x), level(y), blue, 255]) }
    };
    let maps = [ramp(Map::BaseColour, 50, 0), ramp(Map::MetallicRoughness, 100, 80), ramp(Map::Occlusion, 20, 160)];
    let lit = Material { metallic: 0.5, roughness: 0.7, ..material(&maps) };
    let painter = store.painter(TextureFormat::Png);
    let leaf = painter.leaf(ground(1, [0.0, 1.0], lit.clone())).unwrap();
    let parent = parent_of(&painter, &leaf);
    assert!((leaf.texel_size - 60.0).abs() < 0.1 && (parent.texel_size - 120.0).abs() < 1.0);
    assert_eq!((parent.model.materials[0].metallic, parent.model.materials[0].roughness), (0.5, 0.7));
    for map in maps.map(|texture| texture.map) {
        let source = store.reader(&ground(1, [0.0, 1.0], lit.clone()), map);
        for (triangle, point) in (0..2).flat_map(|triangle| POINTS.map(|point| (triangle, point))) {
            assert_near(reader(&leaf, map)(triangle, point), source(triangle, point), 2);
            assert_near(reader(&parent, map)(triangle, point), source(triangle, point), 5);
        }
    }
}

#[test]
fn a_normal_map_leans_the_same_way_on_every_level() {
    let mut store = Store::default();
    let leaning = store.add(Map::Normal, 32, |_, _| [189, 173, 230, 255]);
    // The image's right points north and its top west, and the chart is taller than it is wide.
    let turned = TextureRef { transform: [[0.0, -1.0, 1.0], [2.0, 0.0, 0.0]], ..leaning };
    let painter = store.painter(TextureFormat::Png);
    let leaf = painter.leaf(ground(3, [0.0, 1.0], material(&[turned]))).unwrap();
    for painted in [&leaf, &parent_of(&painter, &leaf)] {
        let [a, b, c] = painted.model.mesh.corners(0).map(|corner| corner.map(f64::from));
        let [va, vb, vc] = painted.model.mesh.uvs[0].map(|[_, v]| f64::from(v));
        let right =
            triangle::sub(triangle::scale(triangle::sub(b, a), vc - va), triangle::scale(triangle::sub(c, a), vb - va));
        // Negated, since v runs down an image that is not mirrored.
        let [east, north, _] = triangle::unit(right).map(|part| -part);
        let [x, y, ..] = reader(painted, Map::Normal)(0, POINTS[2]).map(|byte| f64::from(byte) / 127.5 - 1.0);
        let lean = [x * east - y * north, x * north + y * east];
        assert!((lean[0] + 0.36).abs() < 0.02 && (lean[1] - 0.48).abs() < 0.02, "{lean:?}");
    }
}

#[test]
fn parents_average_light_and_take_in_tints_and_vertex_colours() {
    let mut store = Store::default();
    let checks = store.add(Map::BaseColour, 64, |x, y| if (x + y) % 2 == 0 { [255; 4] } else { [0, 0, 0, 255] });
    let mut model = ground(4, [0.0, 1.0], Material { base_colour: [1.0, 0.5, 1.0, 1.0], ..material(&[checks]) });
    model.mesh.colours = vec![[[255, 255, 137, 255]; 3]; 32];
    let painter = store.painter(TextureFormat::Png);
    let leaf = painter.leaf(model.clone()).unwrap();
    assert_eq!(leaf.model.mesh.colours, model.mesh.colours);
    assert!(for_simplifying(&model).mesh.colours.is_empty());
    assert_near(reader(&parent_of(&painter, &leaf), Map::BaseColour)(0, POINTS[2]), [188, 137, 99, 255], 2);
}

#[test]
fn only_alpha_that_shows_makes_png_and_clear_texels_lend_no_colour() {
    let mut store = Store::default();
    let striped = store.add(Map::BaseColour, 64, |x, _| if x < 32 || x % 2 == 0 { [200, 40, 40, 255] } else { [0; 4] });
    let painter = store.painter(TextureFormat::Jpeg);
    let paint = |range, alpha| painter.leaf(ground(2, range, Material { alpha, ..material(&[striped]) })).unwrap();
    for opaque in [paint([0.0, 0.5], AlphaMode::Blend), paint([0.0, 1.0], AlphaMode::Opaque)] {
        assert_eq!((opaque.model.materials[0].alpha, opaque.images[0].1[0]), (AlphaMode::Opaque, 0xFF));
    }
    let leaf = paint([0.5, 1.0], AlphaMode::Blend);
    let parent = parent_of(&painter, &leaf);
    assert_eq!((parent.model.materials[0].alpha, &parent.images[0].1[1..4]), (AlphaMode::Blend, &b"PNG"[..]));
    assert_near(reader(&parent, Map::BaseColour)(0, POINTS[2]), [200, 40, 40, 128], 2);
}

fn in_metres(model: Model<LatticePoint>) -> Model {
    model.map_positions(|position| position.map(f64::from))
}

#[test]
fn a_much_repeated_image_is_kept_whole_and_parents_show_its_mean() {
    let mut store = Store::default();
    let halves = store.add(Map::BaseColour, 16, |x, _| if x < 8 { [255; 4] } else { [0, 0, 0, 255] });
    let model = cut_oversized(in_metres(ground(2, [0.0, 5000.0], material(&[halves]))), &TextureOptions::default());
    assert_eq!((model.mesh.triangles.len(), texels(&model, 0)), (8, 0.0));
    let options = TextureOptions { format: TextureFormat::Png, max_texels: 1024, ..Default::default() };
    let painter = Painter::new(&options, &store, 1 << 30, Path::new("unused"));
    let leaf = painter.leaf(model.map_positions(|position| position.map(|c| c as i32))).unwrap();
    assert_eq!(leaf.images, store.images);
    assert_near(reader(&parent_of(&painter, &leaf), Map::BaseColour)(0, POINTS[2]), [188, 188, 188, 255], 2);
}

#[test]
fn cutting_meets_the_budget_and_opens_no_crack_beside_a_plain_neighbour() {
    let page = Image { id: [1; 32], width: 16_384, height: 16_384, has_alpha: false };
    let mut model = in_metres(ground(1, [0.0, 1.0], material(&[TextureRef::new(Map::BaseColour, page)])));
    model.materials.push(Material::default());
    model.mesh.materials = vec![0, 1];
    let options = TextureOptions::default();
    let cut = cut_oversized(model, &options);
    let loads: Vec<f32> = (0..cut.mesh.triangles.len()).map(|triangle| texels(&cut, triangle)).collect();
    assert_eq!((0..loads.len()).filter_map(|triangle| texel_area(&cut, triangle)).sum::<f64>(), 16_384.0 * 8192.0);
    assert!(loads.iter().all(|&load| load as u64 <= options.leaf_texels()));
    let mesh = weld(cut.mesh);
    let mut open = 0.0;
    for (index, across) in adjacency::neighbours(&mesh.triangles).into_iter().enumerate() {
        for side in (0..3).filter(|&side| across[side] == adjacency::OPEN) {
            open += triangle::length(triangle::sub(mesh.corners(index)[side], mesh.corners(index)[(side + 1) % 3]));
        }
    }
    assert_eq!(open, 4.0 * 6000.0);
}

#[test]
fn a_page_is_decoded_once_and_reads_the_same_from_disk() {
    let mut store = Store::default();
    let page = store.add(Map::BaseColour, 150, |x, y| [x as u8, y as u8, 7, 255]).image;
    let folder = tempfile::tempdir().unwrap();
    for budget in [0, 1 << 30] {
        let pages = Pages::new(&store, budget, folder.path());
        (0..40).into_par_iter().for_each(|start| {
            let region = pages.region(&page, [Wrap::Repeat; 2], [7 * start, -3 * start], [70, 40]).unwrap();
            let expected = |i: i64| [(7 * start + i % 70) % 150, (150 - 3 * start + i / 70) % 150, 7, 255];
            assert!((0..).zip(region.texels).all(|(index, texel)| texel.map(i64::from) == expected(index)));
        });
        assert_eq!(store.reads.swap(0, Relaxed), 1);
    }
}

#[test]
fn a_truncated_image_is_an_error_in_every_format() {
    let mut random = fastrand::Rng::with_seed(2);
    let texels = (0..64 * 64).map(|_| [random.u8(..), random.u8(..), random.u8(..), 255]).collect();
    let pixels = Pixels { width: 64, height: 64, texels };
    for format in [TextureFormat::Jpeg, TextureFormat::Png, TextureFormat::Webp] {
        let (image, encoded) = encode(&pixels, Map::BaseColour, format, 80).unwrap();
        assert_eq!(crate::texture::probe("page", &encoded).unwrap(), image);
        for tenths in 0..=10 {
            let store =
                Store { images: vec![(image, encoded[..encoded.len() * tenths / 10].into())], ..Store::default() };
            let read = Pages::new(&store, 1 << 30, Path::new("unused")).whole(&image);
            assert_eq!(read.is_ok(), tenths == 10, "{format:?} at {tenths} tenths");
        }
    }
}

#[test]
fn fitting_keeps_locked_edges_and_closes_cracks() {
    let mut mesh = ground(20, [0.0, 1.0], Material::default()).mesh;
    mesh.uvs.clear();
    mesh.positions.iter_mut().for_each(|p| p[2] = (400.0 * (f64::from(p[0] + p[1] / 2) / 900.0).sin()) as i32);
    let mut cracked = mesh.select(&(0..400).collect::<Vec<_>>());
    cracked.append(&mesh.select(&(400..800).collect::<Vec<_>>()).map_positions(|[x, y, z]| [x, y + 2, z]));
    let is_outer = |&[x, y, _]: &LatticePoint| x % 6000 == 0 || y == 0 || y == 6002;
    let locked: Vec<bool> = cracked.positions.iter().map(|p| is_outer(p) && p[1] != 3002).collect();
    let fitted = fit::fit(&cracked, &locked, 240, 5.0);
    assert!((200..=244).contains(&fitted.triangles.len()));
    let mut open = 0;
    for (index, across) in adjacency::neighbours(&fitted.triangles).into_iter().enumerate() {
        for side in (0..3).filter(|&side| across[side] == adjacency::OPEN) {
            assert!(is_outer(&fitted.corners(index)[side]));
            open += 1;
        }
    }
    assert_eq!(open, 80);
}

#[test]
fn fitting_keeps_the_border_between_materials() {
    let mut mesh = ground(20, [0.0, 1.0], Material::default()).mesh;
    mesh.uvs.clear();
    mesh.materials = (0..800).map(|index| u32::from(index / 2 % 20 < 3 && index < 400)).collect();
    let fitted = fit::fit(&mesh, &vec![false; mesh.positions.len()], 60, 1.0);
    let patch = (0..fitted.triangles.len()).filter(|&index| fitted.material(index) == 1);
    let area: f64 = patch.map(|index| triangle::area(fitted.corners(index).map(|p| p.map(f64::from)))).sum();
    assert!(fitted.triangles.len() <= 60 && (area / (900.0 * 3000.0) - 1.0).abs() < 0.02, "{area}");
}
