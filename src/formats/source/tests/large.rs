//! Files of several chunks and batches.

use std::{fmt::Write, sync::Mutex};

use serde_json::json;

use super::{super::BATCH_TRIANGLES, *};
use crate::{
    Warning,
    formats::Sink,
    geometry::{Image, Model},
};

#[derive(Default)]
struct Batches(Mutex<Vec<(u64, Model)>>);

impl Sink for Batches {
    fn batch(&self, ordinal: u64, model: Model) -> anyhow::Result<()> {
        self.0.lock().unwrap().push((ordinal, model));
        Ok(())
    }

    fn image(&self, name: &str, encoded: Vec<u8>) -> anyhow::Result<Image> {
        crate::texture::probe(name, &encoded)
    }

    fn depends_on(&self, _: &Path) {}

    fn warn(&self, warning: Warning) {
        panic!("{warning:?}");
    }
}

/// Reads a file with and without room and threads, requires the same batches, and joins them.
fn read_both_ways(folder: &Folder, name: &str, contents: impl AsRef<[u8]>) -> Model {
    let path = folder.write(name, contents);
    let read = |threads, spill| {
        let (sink, options) = (Batches::default(), ReadOptions { spill, ..ReadOptions::default() });
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| super::super::read(&path, &options, &sink)).unwrap();
        let mut batches = sink.0.into_inner().unwrap();
        batches.sort_by_key(|(ordinal, _)| *ordinal);
        batches
    };
    let batches = read(3, None);
    assert!(batches == read(1, Some((0, folder.root.path().join("spill")))), "{name}");
    assert!(batches.len() > 1 && batches.is_sorted_by(|a, b| a.0 < b.0), "{name}");
    for (_, Model { mesh, .. }) in &batches {
        assert!(mesh.triangles.len() <= BATCH_TRIANGLES && mesh.positions.len() <= 3 * mesh.triangles.len());
    }
    Model::merge(batches.iter().map(|(_, model)| model))
}

/// A ribbon whose triangle `i` has the vertices from `i` on; each vertex's x is its number.
const RIBBON: usize = 20_000;
/// Long lines fill chunks with little to parse.
const PADDING: &str = "                                                  ";

fn assert_is_ribbon(mesh: &Mesh, length: usize) {
    assert_eq!(mesh.triangles.len(), length);
    assert!((0..length).all(|i| mesh.corners(i).map(|[x, ..]| x as usize) == [i, i + 1, i + 2]));
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, i| {
        write!(text, "{}{PADDING}\r\n", line(i)).unwrap();
        text
    })
}

#[test]
fn obj_indices_and_materials_cross_chunks() {
    let vertex = |i: usize| format!("v {i} {} 0\nvt {i} 0", i % 2);
    let vertices = lines(RIBBON + 2, vertex);
    let faces = lines(RIBBON, |i| format!("f {0}/{0} {1}/{1} {2}/{2}", i + 1, i + 2, i + 3));
    let relative = lines(2, vertex) + &lines(RIBBON, |i| vertex(i + 2) + "\nf -3/-3 -2/-2 \\\n-1/-1");
    for text in [
        format!("mtllib shed.mtl\nusemtl tiles\n{vertices}{faces}"),
        format!("usemtl tiles\n{faces}{vertices}mtllib shed.mtl"),
        format!("mtllib shed.mtl\nusemtl tiles\n{relative}"),
    ] {
        let model = read_both_ways(&Folder::new(), "a.obj", text);
        assert_is_ribbon(&model.mesh, RIBBON);
        assert!(model.materials.len() == 1 && (0..RIBBON).all(|i| model.mesh.uvs[i][0] == [i as f32, 1.0]));
    }
    Folder::new().refuses("a.obj", format!("{vertices}{faces}f 1 2 99999\n"), &format!("line {}:", 3 * RIBBON + 5));
}

#[test]
fn an_obj_index_may_reach_back_to_the_last_normal_of_an_earlier_chunk() {
    let comments = lines(2 * RIBBON, |_| "#".into());
    let text = format!("v 0 0 0\nv 1 0 0\nv 0 1 0\nvn 1 0 0\n{comments}f -3//-1 -2//-1 -1//-1\n");
    assert_eq!(Folder::new().load("a.obj", text).model.mesh.normals, [[[i16::MAX, 0, 0]; 3]]);
}

#[test]
fn ply_and_stl_records_cross_chunks() {
    let header = |format: &str| {
        let xyz = "property float x\nproperty float y\nproperty float z";
        let face = "property list uchar int vertex_indices\nproperty list uchar uchar unread";
        format!(
            "ply\nformat {format} 1.0\nelement vertex {}\n{xyz}\nelement face {RIBBON}\n{face}\nend_header\n",
            RIBBON + 2
        )
    };
    let point = |i: usize| [i as f32, (i % 2) as f32, 0.0];
    let text = |i: usize| format!("{i} {} 0", i % 2);
    let ascii = header("ascii") + &lines(RIBBON + 2, text) + &lines(RIBBON, |i| format!("3 {i} {} {} 0", i + 1, i + 2));
    let mut binary = header("binary_little_endian").into_bytes();
    binary.extend((0..RIBBON + 2).flat_map(point).flat_map(f32::to_le_bytes));
    for i in 0..RIBBON as u32 {
        binary.extend([3].into_iter().chain((i..i + 3).flat_map(u32::to_le_bytes)).chain([50; 51]));
    }
    let facet = |i| {
        format!("facet outer loop vertex {} vertex {} vertex {} endloop endfacet", text(i), text(i + 1), text(i + 2))
    };
    let solid = format!("solid\n{}endsolid", lines(RIBBON, facet));
    for (name, contents) in [("a.ply", ascii.into_bytes()), ("b.ply", binary), ("a.stl", solid.into_bytes())] {
        assert_is_ribbon(&read_both_ways(&Folder::new(), name, contents).mesh, RIBBON);
    }
}

#[test]
fn a_large_gltf_primitive_is_read_from_its_file_in_runs() {
    let (folder, count) = (Folder::new(), BATCH_TRIANGLES + 10);
    folder
        .write("a.bin", bytemuck::cast_slice(&Vec::from_iter((0..count + 2).map(|i| [i as f32, (i % 2) as f32, 0.0]))));
    let document = json!({
        "nodes": [{ "mesh": 0 }],
        "meshes": [{ "primitives": [{ "attributes": { "POSITION": 0 }, "mode": 5 }] }],
        "accessors": [{ "bufferView": 0, "componentType": 5126, "count": count + 2, "type": "VEC3" }],
        "bufferViews": [{ "buffer": 0, "byteLength": 12 * (count + 2) }],
        "buffers": [{ "uri": "a.bin" }],
    });
    let mut mesh = read_both_ways(&folder, "a.gltf", document.to_string()).mesh;
    mesh.triangles.iter_mut().skip(1).step_by(2).for_each(|triangle| triangle.swap(1, 2));
    assert_is_ribbon(&mesh, count);
}
