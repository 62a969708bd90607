//! Small tilesets made to order, most of them from the ridge fixture.

use std::{fs, io::Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use truetile::geometry::Mesh;

use crate::harness::{Scratch, fixture};

/// A scratch folder with the ridge in `t/`, and its sound JSON.
pub fn ridge() -> (Scratch, Value) {
    let scratch = Scratch::new();
    for name in ["tileset.json", "guessed.json", "flat.gltf", "west.gltf", "east.gltf"] {
        scratch.write(&format!("t/{name}"), fs::read(fixture("tilesets/ridge").join(name)).unwrap());
    }
    let json = scratch.json("t/tileset.json");
    (scratch, json)
}

/// Sets the member at each JSON pointer. Null removes it.
pub fn patched(json: &Value, patch: &Value) -> Value {
    let mut json = json.clone();
    for (pointer, value) in patch.as_object().unwrap() {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match json.pointer_mut(parent).unwrap() {
            Value::Array(elements) => elements[key.parse::<usize>().unwrap()] = value.clone(),
            Value::Object(members) if value.is_null() => drop(members.shift_remove(key)),
            parent => parent[key] = value.clone(),
        }
    }
    json
}

/// A tileset file with this root.
pub fn document(root: &Value) -> Value {
    json!({ "asset": { "version": "1.1" }, "geometricError": 90, "root": patched(root, &json!({ "/refine": "REPLACE" })) })
}

/// The distinct codes that `check` finds with these arguments. Its exit status must agree with its findings.
#[track_caller]
pub fn codes(scratch: &Scratch, arguments: &str) -> Vec<String> {
    let run = scratch.run(&format!("check {arguments} --json"));
    assert_ne!(run.code, Some(2), "{}", run.stderr);
    let report = run.json();
    let has_error = report["findings"].as_array().unwrap().iter().any(|finding| finding["severity"] == "error");
    run.exits(has_error.into());
    report["counts"].as_object().unwrap().keys().cloned().collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn data_uri(bytes: &[u8]) -> String {
    format!("data:application/octet-stream;base64,{}", STANDARD.encode(bytes))
}

/// A b3dm or a pnts, with nothing aligned.
pub fn container(magic: &str, table: &Value, binary: &[u8], body: &[u8]) -> Vec<u8> {
    let table = table.to_string();
    let header = [1, 28 + table.len() + binary.len() + body.len(), table.len(), binary.len(), 0, 0];
    [magic.as_bytes(), header.map(|field| (field as u32).to_le_bytes()).as_flattened(), table.as_bytes(), binary, body]
        .concat()
}

pub fn glb(gltf: &Value) -> Vec<u8> {
    let mut text = gltf.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(4), b' ');
    let header = [2, 20 + text.len(), text.len()].map(|field| (field as u32).to_le_bytes());
    [b"glTF", header.as_flattened(), b"JSON", &text].concat()
}

/// A glTF of a mesh that is Z up. With `texture`, that image covers 20 m by 20 m of the ground.
pub fn gltf(mesh: &Mesh, texture: Option<&str>) -> Value {
    let corners = || mesh.triangles.as_flattened().iter().map(|&vertex| mesh.positions[vertex as usize]);
    let numbers = corners().flat_map(|[x, y, z]| [x, z, -y, x / 20.0, y / 20.0]);
    let bytes: Vec<u8> = numbers.flat_map(|number| (number as f32).to_le_bytes()).collect();
    let accessor = |offset: u32, kind: &str| json!({ "bufferView": 0, "byteOffset": offset, "componentType": 5126, "count": corners().count(), "type": kind });
    let plain = json!({
        "asset": { "version": "2.0" },
        "scenes": [{ "nodes": [0] }],
        "nodes": [{ "mesh": 0 }],
        "meshes": [{ "primitives": [{ "attributes": { "POSITION": 0, "TEXCOORD_0": 1 } }] }],
        "accessors": [accessor(0, "VEC3"), accessor(12, "VEC2")],
        "bufferViews": [{ "buffer": 0, "byteLength": bytes.len(), "byteStride": 20 }],
        "buffers": [{ "byteLength": bytes.len(), "uri": data_uri(&bytes) }],
    });
    let Some(uri) = texture else { return plain };
    let textured = json!({
        "/meshes/0/primitives/0/material": 0,
        "/materials": [{ "pbrMetallicRoughness": { "baseColorTexture": { "index": 0 } } }],
        "/textures": [{ "source": 0 }],
        "/images": [{ "uri": uri }],
    });
    patched(&plain, &textured)
}

/// A rectangle 10 m deep, between two places given as x and z.
pub fn slope([x0, z0]: [f64; 2], [x1, z1]: [f64; 2]) -> Mesh {
    Mesh::new(vec![[x0, 0.0, z0], [x1, 0.0, z1], [x1, 10.0, z1], [x0, 10.0, z0]], vec![[0, 1, 2], [0, 2, 3]])
}

/// Gives the ridge in `t/` textures: texels of 1 m on its root, and four times as sharp on its leaves.
pub fn add_textures(scratch: &Scratch) {
    for (name, mesh, side) in [
        ("flat", slope([0.0, 0.0], [20.0, 0.0]), 20),
        ("west", slope([0.0, 0.0], [10.0, 2.0]), 80),
        ("east", slope([10.0, 2.0], [20.0, 0.0]), 80),
    ] {
        let mut image = Vec::new();
        let grey = vec![128; (side * side) as usize];
        png::Encoder::new(&mut image, side, side).write_header().unwrap().write_image_data(&grey).unwrap();
        scratch.write(&format!("t/images/{name}.png"), image);
        scratch.write(&format!("t/{name}.gltf"), gltf(&mesh, Some(&format!("images/{name}.png"))).to_string());
    }
}

/// Writes to `i/` an implicit quadtree over 16 m square: a flat root, and two of its four children, in subtrees of
/// their own. The child at 1, 0 is 3 m above the root.
pub fn implicit(scratch: &Scratch) -> Value {
    let square = |x: f64, y: f64, z: f64, side: f64| {
        let corners = [[0.0, 0.0], [side, 0.0], [side, side], [0.0, side]].map(|[dx, dy]| [x + dx, y + dy, z]);
        glb(&gltf(&Mesh::new(corners.into(), vec![[0, 1, 2], [0, 2, 3]]), None))
    };
    scratch.write("i/c/0-0-0.glb", square(0.0, 0.0, 0.0, 16.0));
    scratch.write("i/c/1-1-0.glb", square(8.0, 0.0, 3.0, 8.0));
    scratch.write("i/c/1-0-1.glb", square(0.0, 8.0, 0.0, 8.0));
    let leaf = json!({
        "tileAvailability": { "constant": 1 },
        "contentAvailability": [{ "constant": 1 }],
        "childSubtreeAvailability": { "constant": 0 },
    });
    let further = json!({
        "/childSubtreeAvailability": { "bitstream": 0 },
        "/buffers": [{ "byteLength": 8 }],
        "/bufferViews": [{ "buffer": 0, "byteLength": 1 }],
    });
    scratch.write("i/s/0-0-0.subtree", subtree(&patched(&leaf, &further), &[0b0110, 0, 0, 0, 0, 0, 0, 0]));
    scratch.write("i/s/1-1-0.subtree", subtree(&leaf, &[]));
    scratch.write("i/s/1-0-1.subtree", leaf.to_string());
    let tileset = document(&json!({
        "boundingVolume": { "box": [8, 8, 2, 8, 0, 0, 0, 8, 0, 0, 0, 2] },
        "geometricError": 10,
        "content": { "uri": "c/{level}-{x}-{y}.glb", "extras": "kept" },
        "implicitTiling": {
            "subdivisionScheme": "QUADTREE",
            "subtreeLevels": 1,
            "availableLevels": 2,
            "subtrees": { "uri": "s/{level}-{x}-{y}.subtree" },
        },
    }));
    scratch.write("i/tileset.json", tileset.to_string());
    tileset
}

pub fn subtree(json: &Value, binary: &[u8]) -> Vec<u8> {
    let text = json.to_string();
    let lengths = [text.len(), binary.len()].map(|length| (length as u64).to_le_bytes());
    [b"subt\x01\0\0\0", lengths.as_flattened(), text.as_bytes(), binary].concat()
}
