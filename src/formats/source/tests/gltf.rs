use serde_json::{Value, json};

use super::{super::gltf, *};
use crate::geometry::{Aabb, AlphaMode, Map, Wrap};

/// The shed's document, and a second buffer for a test's own data.
struct Shed {
    json: Value,
    data: Vec<u8>,
}

impl Shed {
    fn new() -> Self {
        Self { json: serde_json::from_slice(&fixture("shed.gltf")).unwrap(), data: Vec::new() }
    }

    fn add(&mut self, list: &str, entry: Value) -> usize {
        let list = self.json[list].as_array_mut().unwrap();
        list.push(entry);
        list.len() - 1
    }

    fn view<T: bytemuck::Pod>(&mut self, values: &[T]) -> usize {
        let view = json!({ "buffer": 1, "byteOffset": self.data.len(), "byteLength": size_of_val(values) });
        self.data.extend(bytemuck::cast_slice(values));
        self.add("bufferViews", view)
    }

    fn accessor<T: bytemuck::Pod>(&mut self, values: &[T], component: u32, shape: &str) -> usize {
        let view = self.view(values);
        self.add(
            "accessors",
            json!({ "bufferView": view, "componentType": component, "count": values.len(), "type": shape }),
        )
    }

    fn primitives(&mut self) -> &mut Value {
        &mut self.json["meshes"][0]["primitives"]
    }

    fn text(&self, folder: &Folder) -> String {
        folder.write("more data.bin", &self.data);
        let mut json = self.json.clone();
        json["buffers"].as_array_mut().unwrap().push(json!({ "uri": "more%20data.bin" }));
        json.to_string()
    }

    #[track_caller]
    fn load(&self) -> Loaded {
        let mut folder = Folder::new();
        folder.options.features = true;
        folder.load("a.gltf", self.text(&folder))
    }

    #[track_caller]
    fn is_refused(&self, words: &str) {
        let folder = Folder::new();
        folder.refuses("a.gltf", self.text(&folder), words);
    }
}

#[test]
fn nested_transforms_keep_millimetres_on_earth() {
    let mut shed = Shed::new();
    let turn = 0.5f64.sqrt();
    shed.json["nodes"] = json!([
        { "children": [1], "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, -4_654_000.654_321, 0, 0, 1] },
        { "mesh": 0, "translation": [0, 10, 0], "rotation": [0, 0, turn, turn], "scale": [2, 1, 1] },
    ]);
    let bounds = Aabb::around(shed.load().model.mesh.positions);
    let expected = [[-4_654_002.654_321, 10.0, -3.0], [-4_654_000.654_321, 18.0, 0.0]];
    assert!(
        [bounds.min, bounds.max].as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-8)
    );
}

#[test]
fn a_mirrored_node_keeps_its_outside_and_its_normals() {
    let mut shed = Shed::new();
    let normals = shed.accessor(&[[1f32, 1.0, 0.0]; 8], 5126, "VEC3");
    shed.primitives()[0]["attributes"]["NORMAL"] = normals.into();
    shed.json["nodes"][0]["scale"] = json!([-4, 3, 1]);
    let Loaded { model, files, .. } = shed.load();
    assert!((volume(&model.mesh) - 12.0 * 24.0).abs() < 1e-9);
    assert_eq!(model.mesh.normals[0][0], [-0.6, 0.8, 0.0].map(|c: f64| (c * 32767.0).round() as i16));
    assert!(files.iter().any(|file| file.ends_with("more data.bin")));
}

#[test]
fn each_instance_is_drawn_and_is_a_feature() {
    let mut shed = Shed::new();
    let shifts = shed.accessor(&[[10f32, 0.0, 0.0], [20.0, 0.0, 0.0]], 5126, "VEC3");
    let instancing = json!({ "EXT_mesh_gpu_instancing": { "attributes": { "TRANSLATION": shifts } } });
    shed.add("nodes", json!({ "mesh": 0, "scale": [2, 1, 1], "extensions": instancing }));
    shed.json["scenes"][0]["nodes"] = json!([0, 1]);
    let model = shed.load().model;
    assert_eq!((model.mesh.triangles.len(), Aabb::around(model.mesh.positions.clone()).max[0]), (36, 48.0));
    assert_eq!(Vec::from_iter(model.features.iter().map(|feature| &*feature.id)), ["shed", "node 1", "node 1"]);
    assert_eq!(&*model.features[0].attributes, r#"{"storeys":1,"file":"a.gltf","node":0}"#);
}

#[test]
fn strips_fans_and_quantized_sparse_positions_make_the_same_square() {
    for (mode, order) in [(5, [0u16, 1, 3, 2]), (6, [0, 1, 2, 3])] {
        let mut shed = Shed::new();
        let positions = shed.accessor(&[[0i16, 0, 0], [32767, 0, 0], [9, 9, 9], [0, -32768, 0]], 5122, "VEC3");
        let (replaced, values) = (shed.view(&[2u8]), shed.view(&[[32767i16, -32767, 0]]));
        shed.json["accessors"][positions]["normalized"] = true.into();
        shed.json["accessors"][positions]["sparse"] = json!({ "count": 1, "indices": { "bufferView": replaced, "componentType": 5121 }, "values": { "bufferView": values } });
        let (indices, attributes) = (shed.accessor(&order, 5123, "SCALAR"), json!({ "POSITION": positions }));
        *shed.primitives() = json!([
            { "attributes": attributes, "indices": indices, "mode": mode },
            { "attributes": attributes, "mode": 0 },
            { "attributes": attributes, "mode": 3 },
        ]);
        let loaded = shed.load();
        assert_eq!(Vec::from_iter(triangles(&loaded.model.mesh).map(|[a, b, c]| (b - a).cross(&(c - a)).z)), [-1.0; 2]);
        assert_eq!(codes(&loaded), ["lines-skipped", "points-skipped"]);
    }
}

#[test]
fn meshopt_filters_are_applied() {
    let mut shed = Shed::new();
    // An exponent of -1 in the top byte halves each mantissa.
    let halved = |point: [u32; 3]| point.map(|mantissa| 0xFF00_0000 | mantissa);
    let encoded = meshopt::encode_vertex_buffer(&[[0, 0, 0], [3, 0, 0], [0, 5, 0]].map(halved)).unwrap();
    let view = shed.view(&encoded);
    shed.json["bufferViews"][view] = json!({ "buffer": 9, "byteLength": 36, "extensions": { "EXT_meshopt_compression": {
        "buffer": 1, "byteLength": encoded.len(), "byteStride": 12, "count": 3, "mode": "ATTRIBUTES", "filter": "EXPONENTIAL",
    } } });
    let positions =
        shed.add("accessors", json!({ "bufferView": view, "componentType": 5126, "count": 3, "type": "VEC3" }));
    *shed.primitives() = json!([{ "attributes": { "POSITION": positions } }]);
    assert_eq!(shed.load().model.mesh.corners(0), [[0.0; 3], [1.5, 0.0, 0.0], [0.0, 2.5, 0.0]]);
    for (key, value, words) in [("byteStride", 260, "no mode"), ("count", 100_000_000, "cannot decode")] {
        let mut lying = Shed { json: shed.json.clone(), data: shed.data.clone() };
        lying.json["bufferViews"][view]["extensions"]["EXT_meshopt_compression"][key] = value.into();
        lying.is_refused(words);
    }
}

#[test]
fn vertex_colours_become_srgb_and_ids_become_features() {
    let mut shed = Shed::new();
    let colours = shed.accessor(&[[0.215_860_5f32, 1.0, 0.0, 0.2]; 8], 5126, "VEC4");
    let ids = shed.accessor(&[7u16; 8], 5123, "SCALAR");
    shed.primitives()[0]["attributes"] = json!({ "POSITION": 0, "COLOR_0": colours, "_BATCHID": ids });
    shed.json["materials"][0]["alphaMode"] = "BLEND".into();
    let model = shed.load().model;
    assert_eq!(model.mesh.colours[0][0], [128, 255, 0, 51]);
    assert_eq!(&*model.features[model.mesh.feature(0) as usize].id, "a.gltf#7");
}

#[test]
fn a_pbr_material_keeps_every_map() {
    let mut shed = Shed::new();
    let moved = json!({ "KHR_texture_transform": { "offset": [0.5, 0], "rotation": std::f64::consts::FRAC_PI_2, "scale": [2, 3] } });
    shed.json["materials"][1] = json!({
        "pbrMetallicRoughness": { "baseColorTexture": { "index": 0, "extensions": moved }, "metallicRoughnessTexture": { "index": 0 } },
        "normalTexture": { "index": 0, "scale": 0.5 },
        "occlusionTexture": { "index": 0, "strength": 0.25 },
        "emissiveTexture": { "index": 0 },
        "alphaMode": "MASK",
    });
    shed.json["textures"] = json!([{ "sampler": 0, "extensions": { "EXT_texture_webp": { "source": 0 } } }]);
    shed.json["samplers"] = json!([{ "wrapS": 33648, "wrapT": 33071 }]);
    let material = shed.load().model.material(11).clone();
    assert_eq!(Vec::from_iter(material.textures.iter().map(|texture| texture.strength)), [1.0, 1.0, 0.5, 0.25, 1.0]);
    assert_eq!((material.unlit, material.metallic, material.alpha), (false, 1.0, AlphaMode::Mask { cutoff: 0.5 }));
    let colour = material.texture(Map::BaseColour).unwrap();
    assert_eq!(colour.wrap, [Wrap::Mirror, Wrap::Clamp]);
    assert_eq!(
        colour.transform.map(|row| row.map(|entry| (entry * 1e3).round() / 1e3)),
        [[0.0, 3.0, 0.5], [-2.0, 0.0, 0.0]]
    );
}

#[test]
fn every_way_to_export_a_photograph_is_unlit() {
    let mut shed = Shed::new();
    let normals = shed.accessor(&[[0f32, 1.0, 0.0]; 8], 5126, "VEC3");
    shed.primitives()[1]["attributes"]["NORMAL"] = normals.into();
    let (photo, texture) = (shed.load().model.material(11).clone(), json!({ "index": 0 }));
    for material in [
        json!({ "pbrMetallicRoughness": { "baseColorTexture": texture } }),
        json!({ "pbrMetallicRoughness": { "baseColorFactor": [0, 0, 0, 0] }, "emissiveTexture": texture, "emissiveFactor": [1, 1, 1] }),
        json!({ "pbrMetallicRoughness": { "baseColorTexture": texture }, "normalTexture": texture, "extensions": { "KHR_materials_unlit": {} } }),
        json!({ "extensions": { "KHR_materials_pbrSpecularGlossiness": { "diffuseTexture": texture } } }),
        json!({ "extensions": { "KHR_techniques_webgl": { "values": { "u_diffuse": texture } } } }),
    ] {
        shed.json["materials"][1] = material;
        assert!(photo.unlit && shed.load().model.material(11) == &photo, "{}", shed.json["materials"][1]);
    }
    shed.json["materials"][1] =
        json!({ "pbrMetallicRoughness": { "baseColorTexture": texture, "roughnessFactor": 0.2 } });
    assert!(!shed.load().model.material(11).unlit);
}

#[test]
fn wrong_documents_are_refused_by_name() {
    for (pointer, value, words) in [
        ("/accessors/0/count", json!(4_000_000_000u32), "accessor 0: needs"),
        ("/accessors/0/count", json!(7), "uses vertex 7"),
        ("/accessors/0", json!({ "componentType": 5126, "type": "VEC3", "count": 1u32 << 30 }), "no buffer view"),
        ("/bufferViews/0/byteLength", json!(u64::MAX), "buffer view 0: needs"),
        ("/meshes/0/primitives/0/indices", json!(99), "no accessor 99"),
        ("/nodes/0", json!({ "children": [0] }), "its own ancestor"),
        ("/buffers/0/uri", json!("gone.bin"), "gone.bin is absent"),
        ("/asset/version", json!("3.0"), "version 3.0"),
    ] {
        let mut shed = Shed::new();
        *shed.json.pointer_mut(pointer).unwrap() = value;
        shed.is_refused(words);
    }
    let mut shed = Shed::new();
    shed.json["extensionsRequired"] = json!(["VENDOR_geometry"]);
    let folder = Folder::new();
    assert!(folder.try_load("a.gltf", shed.text(&folder)).unwrap_err().is::<gltf::Unsupported>());
}

#[test]
fn the_summary_counts_what_a_client_holds() {
    let summary = |name| gltf::summary(&fixture(name), name, &|uri| Ok(fixture(uri))).unwrap();
    let plain = gltf::Summary {
        triangles: 12,
        geometry_bytes: 196,
        texture_bytes: 256,
        largest_texture: [8, 8],
        ..Default::default()
    };
    assert_eq!([summary("shed.gltf"), summary("shed-version1.glb")], [plain.clone(), plain]);
    for name in ["shed-meshopt.glb", "shed-draco.glb"] {
        assert!(summary(name).compressed && summary(name).triangles == 12);
    }
    assert_eq!(Folder::new().load("a.glb", fixture("shed-version1.glb")).declared.rtc_centre, Some([10.0, 20.0, 30.0]));
}
