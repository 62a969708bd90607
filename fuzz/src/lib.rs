//! One function for each parser. Each puts the fuzzer's bytes where a user's file would be, and
//! reads it through the public interface. An error is a right answer; a panic is a find.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use truetile::{
    Warning,
    build::manifest::Manifest,
    check,
    formats::{ReadOptions, Sink, source},
    geometry::{Aabb, Image, Model, NO_FEATURE},
    georef::{Declared, PlacementOptions, Placer},
    stream::{
        route::{PathOptions, Route},
        scene::Site,
        trace::Trace,
    },
    texture,
    tileset::{Tile, Tileset, Volume},
};

/// Instancing lets a valid file of a few bytes ask for more work than a run has time for.
const MOST_TRIANGLES: usize = 1_000_000;

const SHED: &[u8] = include_bytes!("../../fixtures/formats/shed.obj");
const ONE_TILE: &[u8] = include_bytes!("../seeds/tileset/one-tile.json");

/// Holds the files that the seeds name. Sidecars are looked for three folders up, hence the depth.
static FOLDER: LazyLock<(TempDir, PathBuf)> = LazyLock::new(|| {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("a/b/c");
    fs::create_dir_all(&folder).unwrap();
    let companions: [(&str, &[u8]); 4] = [
        ("shed.mtl", include_bytes!("../../fixtures/formats/shed.mtl")),
        ("tiles.png", include_bytes!("../../fixtures/formats/tiles.png")),
        ("tile", include_bytes!("../../fixtures/formats/shed-meshopt.glb")),
        ("0.subtree", include_bytes!("../seeds/subtree/binary.subtree")),
    ];
    for (name, bytes) in companions {
        fs::write(folder.join(name), bytes).unwrap();
    }
    (root, folder)
});

fn write(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.1.join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// Holds every batch to what [`Sink::batch`] promises.
#[derive(Default)]
struct Inspector {
    triangles: AtomicUsize,
}

impl Sink for Inspector {
    fn batch(&self, _: u64, Model { mesh, materials, features }: Model) -> Result<()> {
        let count = mesh.triangles.len();
        let lengths =
            [mesh.normals.len(), mesh.colours.len(), mesh.uvs.len(), mesh.materials.len(), mesh.features.len()];
        assert!(lengths.iter().all(|&length| length == 0 || length == count));
        assert!(mesh.positions.as_flattened().iter().all(|coordinate| coordinate.is_finite()));
        assert!(mesh.triangles.as_flattened().iter().all(|&vertex| (vertex as usize) < mesh.positions.len()));
        assert!((0..count).all(|triangle| (mesh.material(triangle) as usize) < materials.len()));
        assert!(mesh.features.iter().all(|&feature| feature == NO_FEATURE || (feature as usize) < features.len()));
        ensure!(self.triangles.fetch_add(count, Ordering::Relaxed) < MOST_TRIANGLES, "enough");
        Ok(())
    }

    fn image(&self, name: &str, encoded: Vec<u8>) -> Result<Image> {
        texture::probe(name, &encoded)
    }

    fn depends_on(&self, _: &Path) {}

    fn warn(&self, _: Warning) {}
}

fn options() -> ReadOptions {
    ReadOptions { features: true, allow_missing_textures: true, ..ReadOptions::default() }
}

fn mesh(name: &str, data: &[u8]) -> Result<()> {
    source::read(&write(name, data), &options(), &Inspector::default()).map(drop)
}

pub fn obj(data: &[u8]) -> Result<()> {
    mesh("mesh.obj", data)
}

pub fn mtl(data: &[u8]) -> Result<()> {
    write("shed.mtl", data);
    obj(SHED)
}

pub fn ply(data: &[u8]) -> Result<()> {
    mesh("mesh.ply", data)
}

pub fn stl(data: &[u8]) -> Result<()> {
    mesh("mesh.stl", data)
}

pub fn gltf(data: &[u8]) -> Result<()> {
    let summary = source::gltf::summary(data, "mesh.glb", &|_| Ok(fs::read(FOLDER.1.join("tiles.png"))?));
    mesh("mesh.glb", data).and(summary.map(drop))
}

pub fn cityjson(data: &[u8]) -> Result<()> {
    mesh("mesh.city.json", data)
}

/// Opens a tileset, checks it, and reads it as a source, which decodes its content.
fn tiles(path: &Path) -> Result<()> {
    let checked = check::run(&Tileset::open(path)?, &check::Options::default());
    truetile::tileset::source::read(path, &options(), &Inspector::default()).and(checked).map(drop)
}

pub fn tileset(data: &[u8]) -> Result<()> {
    tiles(&write("tileset.json", data))
}

/// b3dm, i3dm, pnts and cmpt.
pub fn content(data: &[u8]) -> Result<()> {
    write("tile", data);
    tileset(ONE_TILE)
}

pub fn subtree(data: &[u8]) -> Result<()> {
    write("0.subtree", data);
    tileset(include_bytes!("../seeds/tileset/implicit.json"))
}

pub fn archive(data: &[u8]) -> Result<()> {
    tiles(&write("tiles.3tz", data))
}

/// Tries the bytes as each kind of sidecar in turn; it is enough that one reads them.
pub fn sidecar(data: &[u8]) -> Result<()> {
    let kinds = ["metadata.xml", "odm_georeferencing_model_geo.txt", "mesh_offset.xyz", "mesh.rsInfo", "mesh.prj"];
    let results = kinds.map(|name| {
        let path = write(name, data);
        let (source, bounds) = (FOLDER.1.join("mesh.obj"), Aabb { min: [0.0; 3], max: [10.0; 3] });
        let placed = Placer::new(&PlacementOptions::default())
            .and_then(|placer| placer.place(&source, &Declared::default(), &bounds));
        fs::remove_file(path).unwrap();
        placed?.to_world(bounds.max).map(drop)
    });
    results.into_iter().reduce(Result::or).unwrap()
}

pub fn camera_path(data: &[u8]) -> Result<()> {
    let tileset = Tileset::new(Tile::new(Volume::around(&Aabb { min: [0.0; 3], max: [64.0; 3] })));
    let route = Route::read(&write("path", data), &Site::of(&tileset).unwrap(), &PathOptions::default())?;
    route.pose_at(route.seconds() / 2.0);
    Ok(())
}

pub fn trace(data: &[u8]) -> Result<()> {
    Trace::read(&write("trace.jsonl", data)).map(drop)
}

pub fn manifest(data: &[u8]) -> Result<()> {
    Manifest::open(&write("manifest.json", data)).map(drop)
}
