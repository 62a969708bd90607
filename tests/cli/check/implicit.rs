//! Implicit tiling.

use serde_json::json;
use truetile::tileset::{Tileset, Volume};

use super::{
    reading::survives_damage,
    tilesets::{codes, document, implicit, patched, subtree},
};
use crate::harness::Scratch;

#[test]
fn subtrees_are_followed_and_their_tiles_measured() {
    let scratch = Scratch::new();
    let sound = implicit(&scratch);
    assert_eq!(codes(&scratch, "i --deep"), [""; 0]);
    scratch.write("i/tileset.json", patched(&sound, &json!({ "/root/geometricError": 5 })).to_string());
    scratch.run("check i --deep").exits(1).says("root@0/0/0 (c/0-0-0.glb): its error is 5, but it strays 8 m");
    std::fs::remove_file(scratch.path("i/s/1-1-0.subtree")).unwrap();
    scratch.run("check i").exits(1).says("root@1/1/0: cannot read s/1-1-0.subtree");
}

#[test]
fn an_octree_divides_a_region_and_metadata_overrides_it() {
    let scratch = Scratch::new();
    let property = |semantic: &str| json!({ "type": "SCALAR", "componentType": "FLOAT64", "semantic": semantic });
    let mut json = document(&json!({
        "boundingVolume": { "region": [0, 0, 1, 0.5, 0, 80] },
        "geometricError": 64,
        "implicitTiling": { "subdivisionScheme": "OCTREE", "subtreeLevels": 2, "availableLevels": 2, "subtrees": { "uri": "s" } },
    }));
    let properties = json!({ "error": property("TILE_GEOMETRIC_ERROR"), "top": property("TILE_MAXIMUM_HEIGHT") });
    json["schema"] = json!({ "classes": { "tile": { "properties": properties } } });
    scratch.write("tileset.json", json.to_string());
    let view = |offset: u32, length: u32| json!({ "buffer": 0, "byteOffset": offset, "byteLength": length });
    let plain = json!({
        "buffers": [{ "byteLength": 56 }],
        "bufferViews": [view(0, 2), view(8, 24), view(32, 24)],
        "tileAvailability": { "bitstream": 0 },
        "childSubtreeAvailability": { "constant": 0 },
        "propertyTables": [{ "class": "tile", "count": 3, "properties": { "error": { "values": 1 }, "top": { "values": 2 } } }],
    });
    // The root, and its children 2 and 7.
    let binary = [&[0b1001, 1, 0, 0, 0, 0, 0, 0], bytemuck::cast_slice(&[9.0, 7.0, 5.0, 70.0, 30.0, 60.0])].concat();
    let leaves = |json| {
        scratch.write("s", subtree(&json, &binary));
        let tileset = Tileset::open(scratch.path("")).unwrap();
        [2, 3].map(|id| (tileset.path(id), tileset.tiles[id].geometric_error, tileset.tiles[id].volume))
    };
    let expected = |errors: [f64; 2], tops: [f64; 2]| {
        [
            ("root@1/0/1/0".to_owned(), errors[0], Volume::Region([0.0, 0.25, 0.5, 0.5, 0.0, tops[0]])),
            ("root@1/1/1/1".to_owned(), errors[1], Volume::Region([0.5, 0.25, 1.0, 0.5, 40.0, tops[1]])),
        ]
    };
    assert_eq!(leaves(plain.clone()), expected([32.0, 32.0], [40.0, 80.0]));
    assert_eq!(leaves(patched(&plain, &json!({ "/tileMetadata": 0 }))), expected([7.0, 5.0], [30.0, 60.0]));
}

#[test]
fn a_small_subtree_cannot_imply_billions_of_tiles() {
    let scratch = Scratch::new();
    let patch = json!({ "/root/implicitTiling/subtreeLevels": 20, "/root/implicitTiling/availableLevels": 20 });
    scratch.write("i/tileset.json", patched(&implicit(&scratch), &patch).to_string());
    scratch.run("check i").exits(1).says("too few bits");
    scratch.write("i/s/0-0-0.subtree", scratch.read("i/s/1-0-1.subtree"));
    scratch.run("check i").exits(2).says("limit of 5000000 tiles");
}

#[test]
fn damaged_subtrees_never_panic() {
    let scratch = Scratch::new();
    implicit(&scratch);
    survives_damage(&scratch, "i", &["tileset.json", "s/0-0-0.subtree", "s/1-0-1.subtree"]);
}
