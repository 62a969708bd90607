use super::*;
use crate::geometry::WHITE;

const XYZ: &str = "property float x\nproperty float y\nproperty float z\n";
const CORNERS: &str = "property list uchar int vertex_indices\n";
const SQUARE: &str = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n";

fn ascii(header: &str, body: &str) -> String {
    format!("ply\nformat ascii 1.0\n{header}end_header\n{body}")
}

#[test]
fn both_byte_orders_and_doubles_skip_what_is_unknown() {
    for (order, is_big) in [("little", false), ("big", true)] {
        let header = format!(
            "ply\r\nformat binary_{order}_endian 1.0\r\nelement camera 1\nproperty list ushort short 3d.view\n\
             element vertex 3\nproperty double y\nproperty char quality\nproperty double x\nproperty double z\n\
             element face 1\nproperty short flags\nproperty list int ushort vertex_index\nend_header\r\n"
        );
        let mut file = header.into_bytes();
        let mut put = |little: &[u8]| if is_big { file.extend(little.iter().rev()) } else { file.extend(little) };
        [2u16, 7, 7].iter().for_each(|word| put(&word.to_le_bytes()));
        let points: [[f64; 3]; 3] =
            [[585_000.001, 4_500_000.002, 0.0], [585_001.0, 4_500_000.0, 0.0], [585_000.0, 4_500_001.0, 0.5]];
        for [x, y, z] in points {
            [&y.to_le_bytes()[..], &[9], &x.to_le_bytes(), &z.to_le_bytes()].into_iter().for_each(&mut put);
        }
        [&[0, 0][..], &3u32.to_le_bytes(), &[2, 0], &[0, 0], &[1, 0]].into_iter().for_each(&mut put);
        assert_eq!(Folder::new().load("a.ply", file).model.mesh.corners(0), [points[2], points[0], points[1]]);
    }
}

#[test]
fn faces_may_come_first_or_as_strips() {
    let faces_first =
        ascii(&format!("element face 1\n{CORNERS}element vertex 4\n{XYZ}"), &format!("4 0 1 2 3\n{SQUARE}"));
    let strips = ascii(
        &format!("element vertex 4\n{XYZ}element tristrips 1\n{CORNERS}"),
        &format!("{SQUARE}7 0 1 3 2 -1 1 1\n"),
    );
    for text in [faces_first, strips] {
        let mesh = Folder::new().load("a.ply", text).model.mesh;
        assert_eq!(Vec::from_iter(triangles(&mesh).map(|[a, b, c]| (b - a).cross(&(c - a)).z)), [1.0, 1.0]);
    }
}

#[test]
fn colours_of_any_type_and_on_faces_become_bytes() {
    for (kind, colour) in
        [("uchar", "255 51 0"), ("float", "1 0.2 0"), ("float", "255 51 0"), ("ushort", "65535 13107 0")]
    {
        let rgb = ["red", "green", "blue"].map(|channel| format!("property {kind} {channel}\n")).concat();
        let on_vertices = format!("{}3 0 1 2\n", SQUARE.replace('\n', &format!(" {colour}\n")));
        for text in [
            ascii(&format!("element vertex 4\n{XYZ}{rgb}element face 1\n{CORNERS}"), &on_vertices),
            ascii(
                &format!("element vertex 4\n{XYZ}element face 1\n{CORNERS}{rgb}"),
                &format!("{SQUARE}3 0 1 2 {colour}\n"),
            ),
        ] {
            assert_eq!(Folder::new().load("a.ply", &text).model.mesh.colours, [[[255, 51, 0, 255]; 3]], "{text}");
        }
    }
    let shed = Folder::new().load("a.ply", fixture("shed-binary.ply")).model.mesh;
    assert_eq!([shed.colours[0][0], shed.colours[11][0]], [[137, 188, 225, 255], WHITE]);
}

#[test]
fn faces_choose_among_pages_with_uvs_on_the_vertices() {
    let folder = Folder::new();
    folder.write("a.png", [&fixture("tiles.png")[..], b"another file"].concat());
    let header = format!(
        "comment TextureFile tiles.png\ncomment TextureFile <this>.png\nelement vertex 4\n{XYZ}\
         property float s\nproperty float t\nelement face 3\n{CORNERS}property int texnumber\n"
    );
    let body = format!("{}3 0 1 2 1\n3 0 2 3 0\n3 0 1 3 ", SQUARE.replace('\n', " 2.5 -1\n"));
    let Loaded { model, images, .. } = folder.load("a.ply", ascii(&header, &format!("{body}-1\n")));
    assert_eq!(model.mesh.uvs[0], [[2.5, 2.0]; 3]);
    let is_first_page =
        |face| model.material(face).textures.first().map(|page| images[&page.image.id] == fixture("tiles.png"));
    assert_eq!([0, 1, 2].map(is_first_page), [Some(false), Some(true), None]);
    folder.refuses("a.ply", ascii(&header, &format!("{body}2\n")), "line 21: a face uses texture 2");
}

#[test]
fn ply_faults_say_where() {
    let header = format!("element vertex 4\n{XYZ}element face 2\n{CORNERS}");
    for (faces, words) in [
        ("3 0 1 2\n3 0 1 4\n", "line 15: a face uses vertex 4, but the file has 4"),
        ("3 0 1 2\n3 0 1 -1\n", "line 15: a face uses vertex -1"),
        ("3 0 1 2\n3 0 1\n", "line 15: too few numbers"),
        ("3 0 1 2\n", "ends after 1 of 2 face records"),
    ] {
        Folder::new().refuses("a.ply", ascii(&header, &format!("{SQUARE}{faces}")), words);
    }
    Folder::new().refuses("a.ply", ascii(&header.replace("float y", "real y"), ""), "line 5: \"property real y\"");
    Folder::new().refuses("a.ply", ascii(&header.replace("float y", "float x"), ""), "the same name");
    let mut binary = fixture("shed-binary.ply");
    let last_face = binary.len() - 50;
    binary[last_face + 4] = 8;
    Folder::new().refuses("a.ply", binary, &format!("byte {last_face}: a face uses vertex 8"));
}

#[test]
fn what_a_ply_holds_besides_faces_is_reported() {
    let cloud = ascii(&format!("element vertex 4\n{XYZ}"), SQUARE);
    assert_eq!(codes(&Folder::new().load("a.ply", cloud)), ["no-triangles", "points-skipped"]);
    let miscounted =
        ascii(&format!("element vertex 4\n{XYZ}element face 1\n{CORNERS}"), &format!("{SQUARE}3 0 1 2 9\n3 0 2 3\n"));
    assert_eq!(codes(&Folder::new().load("a.ply", miscounted)), ["extra-numbers", "trailing-data"]);
}

#[test]
fn an_stl_may_hold_several_solids_at_full_precision() {
    let text = fixture_text("shed-ascii.stl");
    let far = text.replace("vertex 4", "vertex 4500000.001").replace("normal 0 0 1", "normal nan 1.#QNAN nan");
    let mesh = Folder::new().load("a.stl", format!("{text}{far}")).model.mesh;
    assert_eq!((mesh.triangles.len(), mesh.positions.len()), (24, 12));
    assert!(mesh.positions.contains(&[4_500_000.001, 0.0, 0.0]));
    Folder::new().refuses("a.stl", text.replacen("vertex 0 0 0", "", 1), "line 7: a facet has 2 vertices");
    Folder::new().refuses("a.stl", text.replace("endsolid shed", ""), "cut short");
}
