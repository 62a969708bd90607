//! Textured builds, read back as a client samples them.

use std::{array::from_fn, fmt::Write, path::Path};

use truetile::{
    formats::{ReadOptions, source},
    geometry::{Map, Model, Point, Rgba, triangle},
    texture::{self, Encoding, Pixels, TextureFormat},
    tileset::Tileset,
};

use crate::{harness::Scratch, shapes};

/// The most that [`colour_at`] changes per metre of the boulder's surface.
const SLOPE: f64 = 6.0;

/// Depends on the direction from the boulder's centre alone, so that simplifying does not change it.
fn colour_at(point: Point) -> Rgba {
    let [x, y, z] = triangle::unit(point).map(|part| (128.5 + 110.0 * part) as u8);
    [x, y, z, 255]
}

fn write_page(scratch: &Scratch, pixels: &Pixels) {
    scratch.write("page.png", texture::encode(pixels, Map::BaseColour, TextureFormat::Png, 80).unwrap().1);
    scratch.write("model.mtl", "newmtl photo\nmap_Kd page.png\n");
}

/// A closed surface on which each triangle is an island, shuffled on a black page.
fn painted_boulder() -> Scratch {
    const CELL: usize = 16;
    const COLUMNS: usize = 35;
    let (mesh, mut page) = (shapes::boulder(10, 1), Pixels::new(CELL * COLUMNS, CELL * COLUMNS));
    page.texels.fill([0, 0, 0, 255]);
    let mut cells: Vec<usize> = (0..mesh.triangles.len()).collect();
    fastrand::Rng::with_seed(4).shuffle(&mut cells);
    let mut obj = String::from("mtllib model.mtl\nusemtl photo\n");
    mesh.positions.iter().for_each(|[x, y, z]| writeln!(obj, "v {x} {y} {z}").unwrap());
    for (index, cell) in cells.into_iter().enumerate() {
        let [left, top] = [cell % COLUMNS * CELL, cell / COLUMNS * CELL];
        for (x, y) in (1..15).flat_map(|y| (1..15).map(move |x| (x, y))) {
            let [b, c] = [x, y].map(|texel| (texel as f64 - 2.5) / 10.0);
            let point = triangle::point_at(mesh.corners(index), [1.0 - b - c, b, c]);
            page.texels[(top + y) * page.width + left + x] = colour_at(point);
        }
        for [x, y] in [[3, 3], [13, 3], [3, 13]] {
            let [u, v] = [left + x, top + y].map(|texels| texels as f64 / page.width as f64);
            writeln!(obj, "vt {u} {}", 1.0 - v).unwrap();
        }
        let [a, b, c] = mesh.triangles[index].map(|vertex| vertex + 1);
        writeln!(obj, "f {a}/-3 {b}/-2 {c}/-1").unwrap();
    }
    let scratch = Scratch::new();
    write_page(&scratch, &page);
    scratch.write("model.obj", obj);
    scratch
}

/// A tile with one atlas, in the source's coordinates.
struct Drawn {
    model: Model,
    atlas: Pixels,
    is_leaf: bool,
    error: f64,
}

impl Drawn {
    fn all(folder: &Path) -> Vec<Self> {
        let tree = Tileset::open(folder).unwrap();
        let read = |tile: &truetile::tileset::Tile| {
            let bytes = std::fs::read(folder.join(&*tile.contents.first()?.uri)).unwrap();
            let glb = &bytes[memchr::memmem::find(&bytes, b"glTF").unwrap()..];
            let no_files = |uri: &str| anyhow::bail!("content refers to {uri}");
            let loaded = source::Collector::gather(|sink| {
                source::gltf::read_bytes(glb, "tile", &no_files, &ReadOptions::default(), sink)
            })
            .unwrap();
            let [material] = &loaded.model.materials[..] else { panic!("a tile has several materials") };
            assert!(material.unlit);
            let (image, mut atlas) = (material.textures[0].image, Pixels::new(0, 0));
            (atlas.width, atlas.height) = (image.width as usize, image.height as usize);
            let mut take = |row: &[u8]| {
                atlas.texels.extend(row.chunks(3).map(|rgb| [rgb[0], rgb[1], rgb[2], 255]));
                Ok(())
            };
            texture::decode(&image, &loaded.images[&image.id], &mut take).unwrap();
            let place = |[x, y, z]: Point| tree.root().transform.transform_point(&[x, -z, y].into()).into();
            let model = loaded.model.map_positions(place);
            Some(Self { model, atlas, is_leaf: tile.children.is_empty(), error: tile.geometric_error })
        };
        tree.tiles.iter().filter_map(read).collect()
    }

    fn sample(&self, image: &Pixels, triangle: usize, weights: [f64; 3]) -> Rgba {
        let uvs = self.model.mesh.uvs[triangle].map(|[u, v]| [u.into(), v.into(), 0.0]);
        let [u, v, _] = triangle::point_at(uvs, weights).map(|part| part as f32);
        let [u, v] = self.model.materials[0].textures[0].transform.map(|[a, b, c]| a * u + b * v + c);
        image.sample([u * image.width as f32, v * image.height as f32])
    }

    fn texels(&self) -> f64 {
        (0..self.model.mesh.triangles.len()).filter_map(|index| texture::texel_area(&self.model, index)).sum()
    }

    fn texel_size(&self) -> f64 {
        let mesh = &self.model.mesh;
        ((0..mesh.triangles.len()).map(|index| triangle::area(mesh.corners(index))).sum::<f64>() / self.texels()).sqrt()
    }

    /// Errors in 8-bit levels at each triangle's corners, on its edges and inside it.
    fn errors(&self, image: &Pixels, random: &mut fastrand::Rng) -> Vec<f64> {
        let mut errors = Vec::new();
        for (index, corner) in (0..self.model.mesh.triangles.len()).flat_map(|index| [0, 1, 2].map(|c| (index, c))) {
            let (along, inward) = (random.f64(), random.f64());
            for [b, c] in [[0.0, 0.0], [along, 0.0], [along * (1.0 - inward), inward]] {
                let weights = from_fn(|i| [1.0 - b - c, b, c][(i + corner) % 3]);
                let expected = colour_at(triangle::point_at(self.model.mesh.corners(index), weights));
                let found = self.sample(image, index, weights);
                errors.push((0..3).map(|i| f64::from(found[i].abs_diff(expected[i]))).fold(0.0, f64::max));
            }
        }
        errors
    }
}

#[test]
fn every_level_has_the_right_colours_at_chart_edges_and_after_two_halvings() {
    let (scratch, mut random) = (painted_boulder(), fastrand::Rng::with_seed(9));
    scratch.run("build model.obj -o out --texture png --max-texels 4096").ok();
    let tiles = Drawn::all(&scratch.path("out"));
    assert!(tiles[0].texel_size() > 3.0 * tiles.last().unwrap().texel_size(), "there are under three levels");
    for tile in tiles {
        assert!(tile.is_leaf || tile.error >= 15.5 * tile.texel_size(), "the detail term is missing");
        let (mut image, mean) = (tile.atlas.clone(), tile.texel_size());
        for halvings in 0..3 {
            // No colour comes from farther away than the texels that filtering reads.
            let errors = tile.errors(&image, &mut random);
            for (index, errors) in errors.chunks(errors.len() / tile.model.mesh.triangles.len()).enumerate() {
                // A triangle that slants in its chart has texels up to three times as long.
                let covered =
                    triangle::area(tile.model.mesh.corners(index)) / texture::texel_area(&tile.model, index).unwrap();
                let length = (covered / mean).clamp(mean, 3.0 * mean);
                let allowed = 3.0 + SLOPE * 1.5 * length * f64::from(1 << halvings);
                let worst = errors.iter().copied().fold(0.0, f64::max);
                assert!(worst <= allowed, "off by {worst}, over {allowed}, after {halvings} halvings");
            }
            image = image.halved(Encoding::Srgb);
        }
    }
}

#[test]
fn lossy_formats_stay_close_and_quality_buys_accuracy() {
    let (scratch, mut random) = (painted_boulder(), fastrand::Rng::with_seed(9));
    let mut mean_error = |options: &str| {
        scratch.run(&format!("build model.obj -o out --force --max-texels 16384 {options}")).ok();
        let tiles = Drawn::all(&scratch.path("out"));
        let errors: Vec<f64> = tiles.iter().flat_map(|tile| tile.errors(&tile.atlas, &mut random)).collect();
        errors.iter().sum::<f64>() / errors.len() as f64
    };
    let errors = ["--texture-quality 95", "", "--texture webp --compression draco"].map(&mut mean_error);
    assert!(errors[0] < 3.0 && errors[0] < errors[1] && errors[1] < 6.0 && errors[2] < 6.0, "{errors:?}");
}

#[test]
fn two_triangles_under_a_large_page_keep_every_texel() {
    const SIDE: usize = 512;
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(6));
    let texels = (0..SIDE * SIDE).map(|_| [random.u8(..), random.u8(..), random.u8(..), 255]).collect();
    let page = Pixels { width: SIDE, height: SIDE, texels };
    write_page(&scratch, &page);
    let corners = "v 0 0 0\nv 512 0 0\nv 512 512 0\nv 0 512 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n";
    scratch.write("model.obj", format!("mtllib model.mtl\nusemtl photo\n{corners}f 1/1 2/2 3/3 4/4\n"));
    scratch.run("build model.obj -o out --texture png --max-texture-size 128").ok();
    let tiles = Drawn::all(&scratch.path("out"));
    assert!(tiles.iter().all(|tile| tile.atlas.width.max(tile.atlas.height) <= 128));
    let leaves = || tiles.iter().filter(|tile| tile.is_leaf);
    assert_eq!(leaves().map(Drawn::texels).sum::<f64>().round(), (SIDE * SIDE) as f64);
    for (leaf, index) in leaves().flat_map(|leaf| (0..leaf.model.mesh.triangles.len()).map(move |i| (leaf, i))) {
        let weights = [0.2, 0.3, 0.5];
        let [x, y, _] = triangle::point_at(leaf.model.mesh.corners(index), weights).map(|metres| metres as f32);
        let (found, expected) = (leaf.sample(&leaf.atlas, index, weights), page.sample([x, SIDE as f32 - y]));
        assert!((0..3).all(|i| found[i].abs_diff(expected[i]) <= 2), "{found:?} is not {expected:?}");
    }
}

#[test]
fn threads_and_memory_do_not_change_the_tiles() {
    let scratch = painted_boulder();
    scratch.run("build model.obj -o one --max-texels 8192 --threads 1").ok();
    scratch.run("build model.obj -o many --max-texels 8192 --threads 4 --memory 256MiB").ok();
    assert!(scratch.files("one") == scratch.files("many"));
}

#[test]
fn a_truncated_page_stops_the_build_with_its_name() {
    let scratch = painted_boulder();
    let page = scratch.read("page.png");
    scratch.write("page.png", &page[..page.len() / 2]);
    scratch.run("build model.obj -o out").exits(2).says("page.png");
    assert!(!scratch.path("out").exists());
}

#[test]
fn ktx2_is_written_or_its_absence_explained() {
    let scratch = painted_boulder();
    let run = scratch.run("build model.obj -o out --texture ktx2");
    if cfg!(feature = "ktx2") {
        run.ok();
        let has = |bytes: &[u8], part: &[u8]| memchr::memmem::find(bytes, part).is_some();
        assert!(scratch.files("out").values().any(|file| has(file, b"\xABKTX 20") && has(file, b"KHR_texture_basisu")));
    } else {
        run.exits(2).says("--features ktx2");
    }
}
