//! Camera paths: their spellings, their frames and their mistakes.

use serde_json::{Value, json};
use truetile::georef::{LocalFrame, ellipsoid};

use super::{edit, town};
use crate::harness::Scratch;

/// The position, direction and up vector of each frame of a flight along `path`.
fn flown(scratch: &Scratch, path: &str, options: &str) -> Vec<f64> {
    scratch.write("given", path);
    scratch.run(&format!("stream town --path given --fps 2 --prefetch off --write-trace out.jsonl {options}")).ok();
    let trace = String::from_utf8(scratch.read("out.jsonl")).unwrap();
    let cameras = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["camera"].take());
    let vectors = cameras
        .filter(Value::is_object)
        .flat_map(|mut camera| ["position", "direction", "up"].map(|key| camera[key].take()));
    vectors.flat_map(|vector| serde_json::from_value::<[f64; 3]>(vector).unwrap()).collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance),
        "{found:?}"
    );
}

fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.read(name)).unwrap()
}

/// The town, with its corner at 3° east on the equator: the origin of UTM zone 31 plus 500 km east.
fn town_on_earth() -> Scratch {
    let scratch = town();
    let frame = LocalFrame::at(ellipsoid::to_ecef([3_f64.to_radians(), 0.0, 0.0]), true);
    edit(&scratch, "town/tileset.json", |tileset| tileset["root"]["transform"] = json!(frame.transform()));
    scratch
}

#[test]
fn the_samples_of_version_1_open_and_agree_however_they_are_saved() {
    let scratch = town();
    let csv = text(&scratch, "path.csv");
    let expected = flown(&scratch, &csv, "");
    let (sin, cos) = 35_f64.to_radians().sin_cos();
    assert_near(&expected[..9], &[-60.0, 32.0, 70.0, cos, 0.0, -sin, sin, 0.0, cos], 1e-12);
    let spellings = [
        text(&scratch, "path.json"),
        csv.replace(',', ";").replace('.', ","),
        csv.replace(',', "\t").replace('\n', "\r\n\r\n"),
        csv.replace(',', "  ").replace('\n', "\r"),
        csv.replace("pitch", "pitch_deg"),
        format!("\u{feff}Morning flight,,\n\n{}", csv.to_uppercase().replace("TIME", "Time (s)")),
    ];
    for spelling in spellings {
        assert_eq!(flown(&scratch, &spelling, ""), expected, "{spelling}");
    }
}

#[test]
fn the_view_follows_a_direction_a_target_or_the_way_ahead() {
    let scratch = town();
    let expected = flown(&scratch, "x,y,z,dx,dy,dz\n0,0,40,3,0,-4\n3,0,36,3,0,-4", "");
    assert_near(
        &flown(&scratch, "x,y,z,target_x,target_y,target_z\n0,0,40,30,0,0\n3,0,36,30,0,0", ""),
        &expected,
        1e-9,
    );
    assert_near(&flown(&scratch, "x,y,z\n0,0,40\n3,0,36", ""), &expected, 1e-9);
    let rolled = flown(&scratch, "x,y,z,heading,pitch,roll\n0,0,40,0,0,90", "");
    assert_near(&rolled[3..], &[0.0, 1.0, 0.0, 1.0, 0.0, 0.0], 1e-12);
}

#[test]
fn degrees_a_map_grid_and_earth_centred_metres_give_one_flight() {
    let scratch = town_on_earth();
    let expected = flown(&scratch, "lon,lat,height,heading,pitch\n3,0,50,45,-30", "");
    let (sin, cos) = 3_f64.to_radians().sin_cos();
    let [x, y] = [cos, sin].map(|share| 6_378_187.0 * share);
    assert_near(&expected[..3], &[x, y, 0.0], 1e-3);
    assert_near(&flown(&scratch, &format!("x,y,z,heading,pitch\n{x},{y},0,45,-30"), ""), &expected, 1e-3);
    assert_near(&flown(&scratch, "x,y,z,heading,pitch\n500000,0,50,45,-30", "--path-crs EPSG:32631"), &expected, 1e-3);
    let json = r#"{"crs": "EPSG:32631", "poses": [{"position": [500000, 0, 50], "heading": 45, "pitch": -30}]}"#;
    assert_near(&flown(&scratch, json, ""), &expected, 1e-3);
}

#[test]
fn a_path_in_another_frame_is_refused_with_that_diagnosis() {
    let (local, on_earth) = (town(), town_on_earth());
    let cases = [
        (&on_earth, "x,y,z\n3.0001,0.0002,50", "longitude and latitude"),
        (&on_earth, "x,y,z\n500000,20,50", "--path-crs"),
        (&on_earth, "lon,lat,height\n0,3,50", "swapped"),
        (&local, "lon,lat,height\n3,0,50", "local metres"),
        (&local, "x,y,z\n32000,32000,50000", "units"),
    ];
    for (scratch, path, diagnosis) in cases {
        scratch.write("path.csv", path);
        scratch.run("stream town --path path.csv").exits(2).says("another frame").says(diagnosis);
    }
}

#[test]
fn mistakes_are_named_with_their_place() {
    let scratch = town();
    let cases = [
        ("", "no header row"),
        ("t,x,y,z\n", "no poses"),
        ("t,x,y,z\n0,1,2,30\n\n0,1,3,30", "line 4: the time 0 is not after 0"),
        ("x,y,z\n1,2,high", "line 2: column \"z\": \"high\" is not a number"),
        ("x,y,z\n1,5,2,5,30", "line 2: there are 5 cells"),
        ("x,y,z\n\"1,500\",2,30", "ambiguous"),
        ("x,y,z\n#REF!,2,30\n1,2,30", "line 2"),
        ("x,y,z,qx,qy,qz,qw\n1,2,30,0,0,0,1", "quaternions"),
        ("x,y\n1,2", "three columns"),
        ("time (ms),x,y,z\n0,1,2,30", "must be in seconds"),
        ("# truetile-path 2\nx,y,z\n1,2,30", "format version 2"),
        (r#"{"version": 2, "poses": []}"#, "format version 2"),
        (r#"[{"position": [1, 2, 30], "direction": [0, 0, 0]}]"#, "pose 1: the direction has no length"),
        (r#"[{"position": [1, 2]}]"#, "line 1"),
    ];
    for (path, message) in cases {
        scratch.write("path.csv", path);
        scratch.run("stream town --path path.csv").exits(2).says("path.csv").says(message);
    }
}
