//! CityJSON, from the file to a tile's feature table.

use std::{collections::BTreeMap, fs};

use nalgebra::Vector3;
use serde_json::{Value, json};
use truetile::{
    formats::{
        ReadOptions, Sink,
        source::{self, Loaded},
    },
    geometry::{Aabb, AlphaMode, Model, Wrap},
};

use crate::harness::{Scratch, fixture};

fn house() -> Value {
    serde_json::from_slice(&fs::read(fixture("city/house.city.json")).unwrap()).unwrap()
}

fn load_with(text: impl ToString, options: &ReadOptions) -> Loaded {
    let scratch = Scratch::new();
    source::load(&scratch.write("c.json", text.to_string()), options).unwrap()
}

fn load(text: impl ToString) -> Loaded {
    load_with(text, &ReadOptions::default())
}

fn triangles_of<'a>(model: &'a Model, id: &'a str) -> impl Iterator<Item = [Vector3<f64>; 3]> {
    let own =
        (0..model.mesh.triangles.len()).filter(move |&t| &*model.features[model.mesh.feature(t) as usize].id == id);
    own.map(|triangle| {
        model.mesh.corners(triangle).map(|corner| Vector3::from(corner) - Vector3::new(81e3, 455e3, 1.0))
    })
}

/// Right only for a closed surface that is wound outward.
fn volume(model: &Model, id: &str) -> f64 {
    triangles_of(model, id).map(|[a, b, c]| a.cross(&b).dot(&c) / 6.0).sum::<f64>().round()
}

fn codes(loaded: &Loaded) -> Vec<&str> {
    loaded.warnings.iter().map(|warning| warning.code.as_str()).collect()
}

#[test]
fn the_highest_level_is_drawn_with_its_holes_and_without_the_footprint() {
    let loaded = load(house());
    let area: f64 = triangles_of(&loaded.model, "house-1").map(|[a, b, c]| (b - a).cross(&(c - a)).norm() / 2.0).sum();
    assert_eq!((volume(&loaded.model, "house-1"), area.round()), (360.0, 312.0));
    assert_eq!(triangles_of(&loaded.model, "house").count(), 0);
    assert_eq!(loaded.model.materials.len(), 4, "walls, roof, window and tree");
    assert_eq!(loaded.declared.crs.as_deref(), Some("https://www.opengis.net/def/crs/EPSG/0/7415"));
    assert!(loaded.warnings.is_empty());
}

#[test]
fn a_chosen_level_loses_no_object() {
    let at = |lod: &str| load_with(house(), &ReadOptions { lod: Some(lod.into()), ..ReadOptions::default() });
    for (lod, expected, warnings) in [("1", 240.0, 0), ("1.2", 240.0, 0), ("2", 360.0, 0), ("2.1", 240.0, 1)] {
        let loaded = at(lod);
        assert_eq!((volume(&loaded.model, "house-1"), loaded.warnings.len()), (expected, warnings), "{lod}");
        assert_eq!(triangles_of(&loaded.model, "tree").count(), 3);
    }
    assert_eq!(triangles_of(&at("0").model, "house").count(), 2);
}

#[test]
fn a_template_is_transformed_by_rows_and_stays_wound_outward_when_mirrored() {
    let mut city = house();
    let bounds = Aabb::around(triangles_of(&load(&city).model, "tree").flatten().map(Into::into));
    assert_eq!(bounds, Aabb { min: [14.0, 2.0, 0.0], max: [18.0, 5.0, 9.0] });
    city["CityObjects"]["tree"]["geometry"][0]["transformationMatrix"][1] = json!(2);
    assert_eq!(volume(&load(&city).model, "tree"), 18.0);
}

#[test]
fn every_solid_and_surface_type_gives_the_same_triangles() {
    let shell = house()["CityObjects"]["house-1"]["geometry"][0]["boundaries"][0].clone();
    for (kind, boundaries) in [
        ("MultiSurface", json!(shell)),
        ("CompositeSurface", json!(shell)),
        ("MultiSolid", json!([[shell]])),
        ("CompositeSolid", json!([[shell]])),
    ] {
        let mut city = house();
        // Version 1.0 gives the level as a number.
        city["CityObjects"]["house-1"]["geometry"] = json!([{ "type": kind, "lod": 1, "boundaries": boundaries }]);
        assert_eq!(volume(&load(&city).model, "house-1"), 240.0, "{kind}");
    }
}

#[test]
fn what_is_left_out_is_reported() {
    let mut city = house();
    city["CityObjects"]["house"]["geometry"][0]["lod"] = json!("1");
    let geometry = json!([
        { "type": "MultiPoint", "lod": "0", "boundaries": [0, 1] },
        { "type": "MultiLineString", "lod": "0", "boundaries": [[0, 1]] },
        { "type": "MultiSurface", "lod": "0", "boundaries": [[[0, 1]]] },
    ]);
    city["CityObjects"]["sign"] = json!({ "type": "CityFurniture", "geometry": geometry });
    let loaded = load(city);
    assert_eq!(codes(&loaded), ["faces-skipped", "lines-skipped", "points-skipped", "replaced-by-parts"]);
    assert_eq!(loaded.model.features.len(), 2);
}

#[test]
fn textures_win_over_materials_and_materials_over_types() {
    let (scratch, mut city) = (Scratch::new(), house());
    city["appearance"] = json!({
        "materials": [{ "name": "a", "diffuseColor": [0, 1, 0] }, { "name": "b", "diffuseColor": [1, 0, 0], "transparency": 0.6 }],
        "default-theme-material": "winter",
        "textures": [{ "type": "PNG", "image": "maps/wall.png", "wrapMode": "clamp" }],
        "vertices-texture": [[0, 0], [1, 0], [1, 0.75]],
    });
    city["CityObjects"] = json!({ "a": { "type": "Building", "geometry": [{
        "type": "MultiSurface", "lod": "2", "boundaries": [[[0, 1, 2]], [[0, 1, 5]], [[1, 2, 6]]],
        "material": { "summer": { "value": 0 }, "winter": { "values": [1, 1, null] } },
        "texture": { "any": { "values": [[[null]], [[0, 2, 0, 1]], null] } },
    }] } });
    let path = scratch.write("c.json", city.to_string());
    scratch.run("build c.json -o out").exits(2).says("maps/wall.png is absent");
    scratch.run("build c.json -o out --allow-missing-textures").ok().says("missing-texture");

    let mut image = Vec::new();
    png::Encoder::new(&mut image, 2, 2).write_header().unwrap().write_image_data(&[200; 4]).unwrap();
    scratch.write("maps/wall.png", image);
    let model = source::load(&path, &ReadOptions::default()).unwrap().model;
    assert_eq!((model.material(0).base_colour, model.material(0).alpha), ([1.0, 0.0, 0.0, 0.4], AlphaMode::Blend));
    assert_eq!(model.material(1).textures[0].wrap, [Wrap::Clamp; 2]);
    assert_eq!(model.mesh.uvs[1], [[1.0, 0.25], [0.0, 1.0], [1.0, 1.0]]);
    assert!(model.material(2).base_colour[2] > 0.5 && !model.material(2).is_textured());
}

/// `count` houses as one document, and as a sequence.
fn street(count: u64) -> [String; 2] {
    let (mut whole, mut header) = (house(), house());
    (whole["CityObjects"], header["CityObjects"]) = (json!({}), json!({}));
    (whole["vertices"], header["vertices"]) = (json!([]), json!([]));
    let mut sequence = format!("{header}\r\n");
    for n in 0..count {
        let vertices = json!([[n * 900, 0, 0], [n * 900 + 500, 0, 0], [n * 900, 500, n]]);
        let (building, part) = (format!("b{n}"), format!("b{n}-1"));
        let objects = |first: u64| {
            let surface =
                json!({ "type": "MultiSurface", "lod": "2", "boundaries": [[[first, first + 1, first + 2]]] });
            json!({
                &part: { "type": "BuildingPart", "parents": [building], "geometry": [surface] },
                &building: { "type": "Building", "children": [part], "attributes": { "n": n, "pad": "é".repeat(400) } },
            })
        };
        whole["CityObjects"].as_object_mut().unwrap().extend(objects(3 * n).as_object().unwrap().clone());
        whole["vertices"].as_array_mut().unwrap().extend(vertices.as_array().unwrap().clone());
        let feature =
            json!({ "type": "CityJSONFeature", "id": building, "CityObjects": objects(0), "vertices": vertices });
        sequence += &format!("{feature}\r\n");
    }
    [whole.to_string(), sequence]
}

#[test]
fn a_sequence_an_indented_file_and_a_tiny_budget_change_nothing() {
    let ([whole, sequence], scratch) = (street(2500), Scratch::new());
    assert!(whole.len() > 2 << 20, "it must span several chunks");
    let expected = load(&whole).model;
    assert_eq!(expected.features.len(), 2500);
    assert!(expected.features[2499].attributes.starts_with(r#"{"n":2499,"#));
    let indented = format!("\u{feff}{:#}", serde_json::from_str::<Value>(&whole).unwrap());
    let spilling = ReadOptions { spill: Some((0, scratch.path("spill"))), ..ReadOptions::default() };
    for loaded in [load(sequence), load(indented), load_with(whole, &spilling)] {
        assert!(loaded.model == expected);
    }
}

#[test]
fn a_part_is_picked_with_its_buildings_id_and_attributes() {
    let (scratch, mut city) = (Scratch::new(), house());
    city["CityObjects"]["house-1"]["attributes"] = json!({ "area": 12, "type": "annex", "rooms": { "a b": [1, 2] } });
    scratch.write("c.json", format!("{city:#}"));
    scratch.run("build c.json -o out").ok().says("EPSG:7415").says("above sea level");
    let b3dm = scratch.files("out/tiles").into_values().next().unwrap();
    let length = |at: usize| u32::from_le_bytes(b3dm[at..at + 4].try_into().unwrap()) as usize;
    let table: Value = serde_json::from_slice(&b3dm[28 + length(12) + length(16)..][..length(20)]).unwrap();
    let row = table["id"].as_array().unwrap().iter().position(|id| id == "house-1").unwrap();
    let picked: Value = table.as_object().unwrap().iter().map(|(name, column)| (name, column[row].clone())).collect();
    let expected = json!({
        "id": "house-1", "type": "BuildingPart", "parent": "house", "attribute_type": "annex", "area": 12, "year": 1931,
        "listed": true, "name": "Café \"De Hoek\"", "rooms": { "a b": [1, 2] }, "species": null,
    });
    assert_eq!(picked, expected);
}

/// The id and attributes of each feature in a tileset's full detail.
fn features_in(scratch: &Scratch, tileset: &str) -> BTreeMap<String, Value> {
    let read = |sink: &dyn Sink| truetile::tileset::source::read(&scratch.path(tileset), &ReadOptions::default(), sink);
    let features = source::Collector::gather(read).unwrap().model.features;
    features
        .iter()
        .map(|feature| (feature.id.to_string(), serde_json::from_str(&feature.attributes).unwrap()))
        .collect()
}

#[test]
fn a_tileset_that_is_tiled_afresh_keeps_its_features() {
    let scratch = Scratch::new();
    scratch.write("c.json", house().to_string());
    for content in ["b3dm", "glb"] {
        scratch.run(&format!("build c.json -o {content} --content {content}")).ok();
        scratch.run(&format!("build {content} -o again --force")).ok();
        let features = features_in(&scratch, "again");
        assert_eq!(features["house-1"]["name"], "Café \"De Hoek\"");
        assert_eq!(features["house-1"]["year"], 1931);
        assert!(features.keys().eq(features_in(&scratch, "b3dm").keys()));
    }
}

#[test]
fn each_instance_of_an_i3dm_keeps_its_row() {
    let scratch = Scratch::new();
    let table = r#"{"INSTANCES_LENGTH":2,"POSITION":{"byteOffset":0},"BATCH_ID":{"byteOffset":24}}"#;
    let binary = [bytemuck::cast_slice(&[0f32, 0.0, 0.0, 500.0, 0.0, 0.0]), &[1u8, 0, 0, 0][..]].concat();
    let (rows, model) =
        (r#"{"id":["far","near"],"age":[3,9]}"#, fs::read(fixture("formats/shed-meshopt.glb")).unwrap());
    let body = [table.as_bytes(), &binary, rows.as_bytes(), &model].concat();
    let header = [1, 32 + body.len(), table.len(), binary.len(), rows.len(), 0, 1].map(|word| word as u32);
    scratch.write("in/sheds.i3dm", [b"i3dm", bytemuck::cast_slice(&header), &body].concat());
    let root = json!({ "boundingVolume": { "sphere": [0, 0, 0, 999] }, "geometricError": 0, "content": { "uri": "sheds.i3dm" } });
    scratch.write(
        "in/tileset.json",
        json!({ "asset": { "version": "1.0" }, "geometricError": 9, "root": root }).to_string(),
    );
    scratch.run("build in -o out").ok();
    assert_eq!(json!(features_in(&scratch, "out")), json!({ "far": { "age": 3 }, "near": { "age": 9 } }));

    let read = |sink: &dyn Sink| truetile::tileset::source::read(&scratch.path("out"), &ReadOptions::default(), sink);
    let model = source::Collector::gather(read).unwrap().model;
    assert!(triangles_of(&model, "far").all(|[a, ..]| a.x + 81e3 > 400.0));
    assert_eq!(2 * triangles_of(&model, "far").count(), model.mesh.triangles.len());
}

#[test]
fn parents_that_form_a_cycle_end() {
    let mut city = house();
    city["CityObjects"]["house"]["parents"] = json!(["house"]);
    assert_eq!(load(city).model, load(house()).model);
}

#[test]
fn bad_files_are_refused_by_name_and_cause() {
    let (scratch, text) = (Scratch::new(), house().to_string());
    for (bad, words) in [
        (text.replace("[4,5,9,8]", "[4,5,9,99]"), "city object \"house-1\": there is no vertex 99"),
        (text.replace("[4,5,9,8]", "[4,5,9,-1]"), "\"boundaries\""),
        (text.replace("\"template\":0", "\"template\":7"), "names no template"),
        (text.replace("60.5", "NaN"), "write null instead"),
        (text.replace("\"Solid\"", "\"Blob\""), "Blob"),
        (text.replace("\"2.0\"", "\"0.9\""), "version \"0.9\""),
        (text.replace("\"CityJSON\"", "\"CityJSONFeature\""), "lacks its first line"),
        (format!("{text}\n{text}"), "line 2: expected a CityJSONFeature"),
        (text[..text.len() / 2].to_owned(), "cut short"),
        ("{\"type\": \"FeatureCollection\"}".into(), "not CityJSON"),
    ] {
        scratch.write("c.json", bad);
        scratch.run("build c.json -o out").exits(2).says("c.json").says(words);
    }
}

#[test]
fn no_cut_is_read_and_no_mutation_panics() {
    let (scratch, text, mut random) = (Scratch::new(), house().to_string().into_bytes(), fastrand::Rng::with_seed(4));
    let read = |bytes: &[u8]| source::load(&scratch.write("c.json", bytes), &ReadOptions::default());
    assert!((1..text.len()).all(|end| read(&text[..end]).is_err()));
    let mut mutated = || {
        let mut bytes = text.clone();
        bytes[random.usize(..text.len())] = random.choice(*b"0123456789[]{},\"e-.n").unwrap();
        bytes
    };
    let refused = (0..2000).filter(|_| read(&mutated()).is_err()).count();
    assert!((1..2000).contains(&refused));
}
