//! The readers, tested through [`load`] on small files.

mod damage;
mod gltf;
mod large;
mod obj;
mod ply_stl;

use std::{
    fs,
    path::{Path, PathBuf},
};

use nalgebra::Vector3;

use super::{Loaded, load};
use crate::{formats::ReadOptions, geometry::Mesh};

/// The same box in every format.
const SHEDS: [&str; 9] = [
    "shed.obj",
    "shed-ascii.ply",
    "shed-binary.ply",
    "shed-ascii.stl",
    "shed-binary.stl",
    "shed.gltf",
    "shed-version1.glb",
    "shed-meshopt.glb",
    "shed-draco.glb",
];

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/formats").join(name)).unwrap()
}

fn fixture_text(name: &str) -> String {
    String::from_utf8(fixture(name)).unwrap()
}

/// A scratch folder that starts with the sheds' material library and texture.
struct Folder {
    root: tempfile::TempDir,
    options: ReadOptions,
}

impl Folder {
    fn new() -> Self {
        let folder = Self { root: tempfile::tempdir().unwrap(), options: ReadOptions::default() };
        for name in ["shed.mtl", "tiles.png"] {
            folder.write(name, fixture(name));
        }
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    fn try_load(&self, name: &str, contents: impl AsRef<[u8]>) -> anyhow::Result<Loaded> {
        load(&self.write(name, contents), &self.options)
    }

    #[track_caller]
    fn load(&self, name: &str, contents: impl AsRef<[u8]>) -> Loaded {
        self.try_load(name, contents).unwrap()
    }

    #[track_caller]
    fn refuses(&self, name: &str, contents: impl AsRef<[u8]>, words: &str) {
        let message = format!("{:#}", self.try_load(name, contents).expect_err(words));
        assert!(message.contains(words) && message.contains(name), "expected {words:?} in {message:?}");
    }
}

fn codes(loaded: &Loaded) -> Vec<&str> {
    loaded.warnings.iter().map(|warning| &*warning.code).collect()
}

fn triangles(mesh: &Mesh) -> impl Iterator<Item = [Vector3<f64>; 3]> {
    (0..mesh.triangles.len()).map(|triangle| mesh.corners(triangle).map(Vector3::from))
}

fn area(mesh: &Mesh) -> f64 {
    triangles(mesh).map(|[a, b, c]| (b - a).cross(&(c - a)).norm() / 2.0).sum()
}

/// Positive for a closed mesh that is wound outward.
fn volume(mesh: &Mesh) -> f64 {
    triangles(mesh).map(|[a, b, c]| a.dot(&b.cross(&c)) / 6.0).sum()
}

#[test]
fn every_format_gives_the_same_box() {
    for name in SHEDS {
        let loaded = Folder::new().load(name, fixture(name));
        let mesh = &loaded.model.mesh;
        assert_eq!((mesh.triangles.len(), codes(&loaded)), (12, vec![]), "{name}");
        assert!((area(mesh) - 52.0).abs() < 1e-9 && (volume(mesh) - 24.0).abs() < 1e-9, "{name}");
        assert_eq!(loaded.declared.y_up, name.contains(".gl"), "{name}");
    }
}

#[test]
fn every_format_puts_the_top_of_the_photograph_to_the_north() {
    for name in ["shed.obj", "shed-ascii.ply", "shed-binary.ply", "shed.gltf", "shed-version1.glb"] {
        let Loaded { model, declared, images, .. } = Folder::new().load(name, fixture(name));
        let (wall, roof) = (model.material(0), model.material(11));
        assert!(!wall.unlit && !wall.is_textured() && roof.unlit && roof.base_colour == [1.0; 4], "{name}");
        assert_eq!(images[&roof.textures[0].image.id], fixture("tiles.png"));
        for ([x, y, z], uv) in model.mesh.corners(11).into_iter().zip(model.mesh.uvs[11]) {
            let north = if declared.y_up { -z } else { y };
            assert_eq!(uv, [x / 4.0, 1.0 - north / 3.0].map(|c| c as f32), "{name}");
        }
    }
}

#[test]
fn the_surface_alone_needs_no_other_file() {
    let mut folder = Folder::new();
    folder.options.geometry_only = true;
    fs::remove_file(folder.root.path().join("tiles.png")).unwrap();
    for name in SHEDS {
        let Loaded { model, files, warnings, .. } = folder.load(name, fixture(name));
        assert_eq!(model.mesh.triangles.len(), 12);
        assert!(model.mesh.normals.is_empty() && model.mesh.uvs.is_empty() && model.mesh.colours.is_empty(), "{name}");
        assert!(files.is_empty() && warnings.is_empty(), "{name}");
    }
}

#[test]
fn a_missing_texture_stops_unless_it_is_allowed() {
    for name in ["shed.obj", "shed-ascii.ply", "shed.gltf"] {
        let mut folder = Folder::new();
        let texture = folder.root.path().join("tiles.png");
        fs::remove_file(&texture).unwrap();
        folder.refuses(name, fixture(name), "tiles.png is absent");
        folder.options.allow_missing_textures = true;
        let loaded = folder.load(name, fixture(name));
        assert!(!loaded.model.is_textured() && loaded.files.contains(&texture), "{name}");
        assert_eq!((loaded.model.mesh.triangles.len(), codes(&loaded)), (12, vec!["missing-texture"]));
    }
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let savings: [fn(&str) -> String; 7] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| text.replace('\n', " \n\n  "),
        |text| text.replace(' ', "\t "),
        |text| text.trim_end().to_owned(),
        |text| format!("\u{feff}{text}"),
        str::to_uppercase,
    ];
    for name in ["shed.obj", "shed-ascii.ply", "shed-ascii.stl"] {
        let clean = Folder::new().load(name, fixture(name));
        for (index, save) in savings.iter().enumerate() {
            let folder = Folder::new();
            folder.write("shed.mtl", save(&fixture_text("shed.mtl")));
            let loaded = folder.load(name, save(&fixture_text(name)));
            assert_eq!((&loaded.model, codes(&loaded)), (&clean.model, vec![]), "{name}, saving {index}");
        }
        let utf16: Vec<u8> = fixture_text(name).encode_utf16().flat_map(u16::to_le_bytes).collect();
        Folder::new().refuses(name, utf16, "UTF-8");
    }
}

#[test]
fn an_empty_file_is_a_warning() {
    for name in ["a.obj", "a.PLY", "a.stl", "a.glb"] {
        assert_eq!(codes(&Folder::new().load(name, "")), ["no-triangles"]);
    }
    Folder::new().refuses("a.fbx", "", "reads .obj");
}
