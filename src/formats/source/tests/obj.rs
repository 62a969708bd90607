use super::*;
use crate::geometry::{AlphaMode, Material, NO_NORMAL, WHITE, Wrap};

const SQUARE: &str = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n";

/// The material of one face with UVs, under the given `mtllib` argument.
fn material(folder: &Folder, library: &str) -> Material {
    let loaded = folder.load("a.obj", format!("mtllib {library}\n{SQUARE}vt 0 0\nusemtl m\nf 1/1 2/1 3/1\n"));
    assert_eq!(codes(&loaded), [""; 0], "{library}");
    loaded.model.material(0).clone()
}

#[test]
fn other_ways_to_write_a_face_give_the_same_mesh() {
    let folder = Folder::new();
    let clean = folder.load("a.obj", format!("{SQUARE}f 1 2 3 4\n")).model;
    for text in [
        format!("{SQUARE}f -4 -3 -2 -1\nv 9 9 9\n"),
        format!("f 1 2 3 4\n{SQUARE}"),
        format!("mtllib\n{SQUARE}f 1// 2// 3// 4//\n"),
        format!("# from C:\\models\\\n{SQUARE}f 1 2 \\\r\n 3 4 # a quad\n\0"),
        format!("{}f 1 2 3 4\n", SQUARE.replace('\n', " 1.0\n")),
        format!("{}f 1 2 3 4\n", SQUARE.replace('1', "1,000")),
        format!("{SQUARE}vt 0.5 0.5 0\nf 1/1 2/1 3/1 4/1\n"),
    ] {
        let loaded = folder.load("a.obj", &text);
        assert_eq!((&loaded.model, codes(&loaded)), (&clean, vec![]), "{text}");
    }
}

#[test]
fn what_is_left_out_is_reported() {
    let text = format!("{SQUARE}v nan 0 0\np 1 2\nl 1 2\nf -1/1 2/1\nf 1 2 5\nsurf 0 1\nusemtl x\nf 1//1 2//1 3//1\n");
    let loaded = Folder::new().load("a.obj", text);
    assert_eq!(loaded.model.mesh.triangles.len(), 1);
    let expected =
        "dangling-indices faces-skipped lines-skipped not-finite points-skipped unknown-material unknown-statement";
    assert_eq!(codes(&loaded).join(" "), expected);
}

#[test]
fn faults_name_their_line() {
    for (tail, words) in [
        ("f 1 2 5\n", "line 5: a face uses v number 5, but the file has 4"),
        ("f 1 2 -5\n", "line 5: the index -5"),
        ("f 0 1 2\n", "line 5: expected a vertex number"),
        ("f 1 2 99999999999999999999\n", "line 5: expected a vertex number"),
        ("vt 0 0\nf 1/1 2/2 3/1\n", "line 6: a face uses vt number 2"),
        ("vt 0 0\nf 1/1 2/-2 3/1\n", "line 6: the index -2"),
        ("f 1,2,3\n", "line 5: expected a corner"),
        ("v 1 two 3\n", "line 5: expected a number"),
        ("v 1 2\n", "line 5: too few numbers"),
        ("f 1 2 3\nf 1 2", "line 6: the file ends in the middle of a face"),
        ("vt 0 0\nf 1/1 2/1 3", "line 6: the file ends in the middle of a face"),
        ("f 1 2 3\nv 1 2 3", "line 6: the file ends among vertices"),
    ] {
        Folder::new().refuses("a.obj", format!("{SQUARE}{tail}"), words);
    }
    Folder::new().refuses("a.obj", format!("{SQUARE}f{}\n", " 1".repeat(50_001)), "limit of 50,000");
}

#[test]
fn attributes_may_cover_only_some_corners() {
    let text = "v 0 0 0 1 0.5 0\nv 1 0 0\nv 1 1 0 0 0 1 1\nvn 0 0 2\nf 1 2 3\nf 1//1 2 3//-1\nf 1 2 3\n";
    let mesh = Folder::new().load("a.obj", text).model.mesh;
    assert_eq!(mesh.colours[0], [[255, 128, 0, 255], WHITE, [0, 0, 255, 255]]);
    assert_eq!(mesh.normals, [[NO_NORMAL; 3], [[0, 0, i16::MAX], NO_NORMAL, [0, 0, i16::MAX]], [NO_NORMAL; 3]]);
    let in_bytes = text.replace("1 0.5 0", "255 128 0").replace("0 0 1 1", "0 0 255");
    assert_eq!(Folder::new().load("a.obj", in_bytes).model.mesh, mesh);
}

#[test]
fn a_texture_is_found_however_it_is_spelled() {
    let folder = Folder::new();
    folder.write("Art Work/Pages/Façade #1.png", fixture("tiles.png"));
    let spellings: [&[u8]; 7] = [
        "Pages/Façade #1.png".as_bytes(),
        "\".\\Pages\\\\Façade #1.png\"".as_bytes(),
        "pages/FAÇADE #1.PNG # a comment".as_bytes(),
        "-bm 0.5 -s 1 1 -o 0 -blendu on Pages/Façade #1.png".as_bytes(),
        "C:\\Users\\survey\\Pages\\Façade #1.png".as_bytes(),
        "../art work/Pages/Façade #1.png".as_bytes(),
        b"Pages/Fa\xE7ade #1.png",
    ];
    for spelled in spellings {
        folder.write("Art Work/my lib.mtl", [b"newmtl \"m\"\nmap_Kd ", spelled].concat());
        for library in ["Art Work/my lib.mtl", "\"art work\\MY LIB.MTL\"", "shed.mtl Art Work/my lib.mtl"] {
            assert!(material(&folder, library).is_textured(), "{}", String::from_utf8_lossy(spelled));
        }
    }
}

#[test]
fn texture_options_act_before_v_is_flipped() {
    let folder = Folder::new();
    folder.write("a.mtl", "newmtl m\nmap_Kd -s 2 4 1 -o 0.5 0.25 0 -clamp on tiles.png\n");
    let texture = material(&folder, "a.mtl").textures[0];
    // The file's v = 0 is our 1. It maps to the file's 0.25, which is our 0.75.
    assert_eq!((texture.transform, texture.wrap), ([[2.0, 0.0, 0.5], [0.0, 4.0, -3.25]], [Wrap::Clamp; 2]));
}

#[test]
fn opacity_never_hides_a_surface() {
    let folder = Folder::new();
    for (lines, opacity) in [("d 0.25", 0.25), ("Tr 0.25", 0.75), ("d 1\nTr 0.5", 1.0), ("Tr 1", 1.0), ("d 0", 1.0)] {
        folder.write("a.mtl", format!("newmtl m\nKd 0.5\n{lines}\n"));
        let material = material(&folder, "a.mtl");
        assert_eq!(
            (material.base_colour, material.alpha == AlphaMode::Blend),
            ([0.5, 0.5, 0.5, opacity], opacity < 1.0)
        );
    }
}

#[test]
fn names_mean_their_latest_definition_or_else_the_next() {
    let folder = Folder::new();
    folder.write("a.mtl", "newmtl m\nKd 0.25\n");
    folder.write("b.mtl", "newmtl m\nKd 0.5\n");
    let face = "f 1 2 3\n";
    let text = format!("{SQUARE}{face}usemtl m\n{face}mtllib a.mtl\nmtllib b.mtl\nusemtl m\n{face}usemtl M\n{face}");
    let model = folder.load("a.obj", text).model;
    assert_eq!([0, 1, 2, 3].map(|face| model.material(face).base_colour[0]), [1.0, 0.25, 0.5, 0.5]);
}

#[test]
fn an_absent_library_is_a_warning_and_a_dependency() {
    let loaded = Folder::new().load("a.obj", format!("mtllib gone.mtl\n{SQUARE}usemtl m\nf 1 2 3\n"));
    assert_eq!(codes(&loaded), ["missing-mtl"]);
    assert!(loaded.warnings[0].message.contains("gone.mtl") && loaded.files[0].ends_with("gone.mtl"));
}

#[test]
fn a_texture_replaces_vertex_colours_and_needs_uvs() {
    let vertices = SQUARE.replace('\n', " 1 0 0\n");
    let text = format!("mtllib shed.mtl\n{vertices}vt 0 0\nusemtl tiles\nf 1/1 2/1 3/1\nf 1 3 4\n");
    let loaded = Folder::new().load("a.obj", text);
    assert_eq!(loaded.model.mesh.colours, [[WHITE; 3], [[255, 0, 0, 255]; 3]]);
    assert!(loaded.model.material(0).is_textured() && !loaded.model.material(1).is_textured());
    assert_eq!(codes(&loaded), ["no-uvs"]);
}

#[test]
fn features_are_objects_or_else_groups() {
    let mut folder = Folder::new();
    assert!(folder.load("a.obj", fixture("shed.obj")).model.features.is_empty());
    folder.options.features = true;
    for text in
        [fixture_text("shed.obj").replace("usemtl", "g part\nusemtl"), fixture_text("shed.obj").replace("\no ", "\ng ")]
    {
        let model = folder.load("a.obj", text).model;
        assert_eq!(
            [9, 10].map(|triangle| &*model.features[model.mesh.feature(triangle) as usize].id),
            ["walls", "roof"]
        );
    }
}
