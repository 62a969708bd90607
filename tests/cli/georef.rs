//! Where models land. Expected positions are from pyproj 3.7 with no grids: the CRS to EPSG:4326, then
//! that longitude and latitude, with the height in metres, to EPSG:4978.

use std::{array::from_fn, fs};

use truetile::{
    formats::{ReadOptions, source::Collector},
    geometry::{Mesh, Point},
    georef::ellipsoid,
};

use crate::{
    harness::{Scratch, fixture},
    shapes,
};

/// A square of about 5 km, and where its corners lie.
struct Site {
    code: u32,
    corner: [f64; 2],
    side: f64,
    ecef: [Point; 4],
}

#[rustfmt::skip]
const SITES: [Site; 9] = [
    Site { code: 32618, corner: [583000.0, 4507000.0], side: 5000.0,
        ecef: [[1333135.387, -4654530.902, 4138048.82], [1337955.044, -4653194.77, 4138011.656], [1337112.377, -4650049.359, 4141807.949], [1332371.967, -4651662.191, 4142093.219]] },
    Site { code: 32756, corner: [333000.0, 6248000.0], side: 5000.0,
        ecef: [[-4643945.908, 2553669.522, -3536805.528], [-4646317.822, 2549268.209, -3536882.988], [-4648809.157, 2550537.892, -3532737.475], [-4646713.724, 2555091.245, -3532871.774]] },
    Site { code: 28992, corner: [79000.0, 453000.0], side: 5000.0,
        ecef: [[3918742.875, 293205.846, 5006924.169], [3918314.749, 298187.499, 5006977.432], [3914393.295, 297817.563, 5010057.781], [3915054.198, 292853.312, 5010304.372]] },
    Site { code: 2056, corner: [2681000.0, 1246000.0], side: 5000.0,
        ecef: [[4280684.434, 640581.2, 4668965.622], [4279999.62, 645533.77, 4668925.274], [4276357.743, 645057.834, 4672317.721], [4277296.916, 640143.354, 4672637.802]] },
    Site { code: 27700, corner: [529000.0, 179000.0], side: 5000.0,
        ecef: [[3979057.397, -9939.303, 4968040.106], [3979174.13, -4940.379, 4967967.449], [3975267.335, -4803.76, 4971086.119], [3975386.89, -9803.273, 4971456.378]] },
    Site { code: 2263, corner: [984000.0, 196000.0], side: 16404.0,
        ecef: [[1334575.882, -4654495.66, 4137616.293], [1339382.397, -4653118.325, 4137617.04], [1338483.84, -4649984.649, 4141408.131], [1333701.501, -4651446.335, 4141482.987]] },
    Site { code: 6677, corner: [-9000.0, -38000.0], side: 5000.0,
        ecef: [[-3958904.932, 3353366.651, 3697381.502], [-3962139.688, 3349553.323, 3697390.299], [-3959917.115, 3347677.327, 3701457.988], [-3956917.823, 3351690.113, 3701670.941]] },
    Site { code: 4547, corner: [505000.0, 2493000.0], side: 5000.0,
        ecef: [[-2401898.109, 5382458.496, 2429200.56], [-2406467.4, 5380428.285, 2429202.14], [-2405691.037, 5378684.506, 2433823.474], [-2401264.723, 5381035.137, 2433967.799]] },
    Site { code: 4326, corner: [11.5, 48.125], side: 0.0625,
        ecef: [[4179756.543, 850381.08, 4726172.709], [4178832.974, 854941.318, 4726180.155], [4173767.343, 853904.948, 4730823.702], [4174938.05, 849400.746, 4731099.474]] },
];
/// The square at (100, 200, 5) in the east-north-up frame at 114.25 E, 22.5 N, by PROJ's `topocentric`.
#[rustfmt::skip]
const TANGENT_SITE: [Point; 4] =
    [[-2421466.985, 5375213.902, 2425847.495], [-2426029.589, 5373168.731, 2425851.322], [-2425247.508, 5371432.574, 2430474.546], [-2420829.096, 5373797.841, 2430616.139]];
const TOLERANCE_METRES: f64 = 0.02;

fn site(code: u32) -> &'static Site {
    SITES.iter().find(|site| site.code == code).unwrap()
}

fn square([x, y]: [f64; 2], side: f64) -> Mesh {
    let corners = vec![[x, y, 10.0], [x + side, y, 20.0], [x + side, y + side, 30.0], [x, y + side, 400.0]];
    Mesh::new(corners, vec![[0, 1, 2], [0, 2, 3]])
}

impl Site {
    fn absolute(&self) -> String {
        shapes::obj(&square(self.corner, self.side))
    }

    fn relative(&self) -> String {
        shapes::obj(&square([0.0; 2], self.side))
    }
}

/// The full detail of the tileset in `out`, in its world's coordinates.
fn decoded(scratch: &Scratch) -> Mesh {
    let (path, options) = (scratch.path("out"), ReadOptions::default());
    Collector::gather(|sink| truetile::tileset::source::read(&path, &options, sink)).unwrap().model.mesh
}

#[track_caller]
fn assert_lands(scratch: &Scratch, expected: &[Point]) {
    let positions = decoded(scratch).positions;
    let gap = |from: &Point, among: &[Point]| {
        let distance = |to: &Point| (0..3).map(|i| (from[i] - to[i]).powi(2)).sum::<f64>().sqrt();
        among.iter().map(distance).fold(f64::INFINITY, f64::min)
    };
    let gaps = expected.iter().map(|at| gap(at, &positions)).chain(positions.iter().map(|at| gap(at, expected)));
    let worst = gaps.fold(0.0, f64::max);
    assert!(worst < TOLERANCE_METRES, "{worst} m from {expected:?}");
}

/// Builds the first of `files`, with the others around it.
fn build(files: &[(&str, &str)], flags: &[&str]) -> (Scratch, crate::harness::Run) {
    let scratch = Scratch::new();
    files.iter().for_each(|(name, text)| drop(scratch.write(name, text)));
    let run = scratch.run_args(&[&["build", files[0].0, "-o", "out"], flags].concat());
    (scratch, run)
}

#[track_caller]
fn assert_builds_at(files: &[(&str, &str)], flags: &[&str], expected: &[Point]) -> Scratch {
    let (scratch, run) = build(files, flags);
    assert_eq!(run.ok().stderr, "");
    assert_lands(&scratch, expected);
    scratch
}

fn wkt(name: &str) -> String {
    fs::read_to_string(fixture(&format!("georef/{name}.prj"))).unwrap()
}

fn metadata(srs: &str, origin: &str) -> String {
    format!(
        "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?>\r\n<ModelMetadata version=\"1\">\r\n\
         <!--Spatial Reference System--><SRS>{srs}</SRS>\r\n<SRSOrigin>{origin}</SRSOrigin></ModelMetadata>"
    )
}

/// The corners, each higher by what `rise` gives for its longitude and latitude in degrees.
fn raised(corners: [Point; 4], rise: impl Fn(f64, f64) -> f64) -> [Point; 4] {
    corners.map(|corner| {
        let [longitude, latitude, height] = ellipsoid::to_geodetic(corner);
        ellipsoid::to_ecef([longitude, latitude, height + rise(longitude.to_degrees(), latitude.to_degrees())])
    })
}

#[test]
fn every_corner_lands_within_two_centimetres_of_pyproj() {
    for site in &SITES {
        assert_builds_at(&[("m.obj", &site.absolute())], &["--crs", &format!("EPSG:{}", site.code)], &site.ecef);
    }
}

#[test]
fn a_crs_may_be_wkt_a_proj_string_or_a_file() {
    let british = "+proj=tmerc +lat_0=49 +lon_0=-2 +k=0.9996012717 +x_0=400000 +y_0=-100000 +ellps=airy \
                   +towgs84=446.448,-125.157,542.06,0.15,0.247,0.842,-20.489 +units=m +no_defs";
    let file = fixture("georef/rd_new_esri.prj").display().to_string();
    for (code, crs) in [(27700, british), (2056, &wkt("lv95_gdal")), (4547, &wkt("gauss_kruger_esri")), (28992, &file)]
    {
        assert_builds_at(&[("m.obj", &site(code).absolute())], &["--crs", crs], &site(code).ecef);
    }
}

#[test]
fn offset_units_and_axes_combine() {
    let y_up_centimetres = square([0.0; 2], 5000.0).map_positions(|[x, y, z]| [x, z + 5.0, -y].map(|m| m * 100.0));
    let flags = ["--crs", "6677", "--offset", "-9000,-38000,-5", "--units", "cm", "--up", "y"];
    assert_builds_at(&[("m.obj", &shapes::obj(&y_up_centimetres))], &flags, &site(6677).ecef);
    let swapped = shapes::obj(&square(site(4547).corner, 5000.0).map_positions(|[x, y, z]| [y, x, z]));
    assert_builds_at(&[("m.obj", &swapped)], &["--crs", "EPSG:4547", "--north-first"], &site(4547).ecef);
}

#[test]
fn a_latitude_that_can_only_come_first_is_taken_so() {
    let corners = [[35.5, 139.5, 0.0], [35.5, 139.51, 0.0], [35.51, 139.5, 0.0]];
    let expected = corners.map(|[lat, lon, _]: Point| ellipsoid::to_ecef([lon.to_radians(), lat.to_radians(), 0.0]));
    let mesh = shapes::obj(&Mesh::new(corners.into(), vec![[0, 1, 2]]));
    assert_builds_at(&[("m.obj", &mesh)], &["--crs", "EPSG:4326"], &expected);
}

#[test]
fn earth_centred_coordinates_are_kept() {
    let mesh = shapes::obj(&Mesh::new(TANGENT_SITE.into(), vec![[0, 1, 2], [0, 2, 3]]));
    assert_builds_at(&[("m.obj", &mesh)], &["--crs", "EPSG:4978"], &TANGENT_SITE);
}

#[test]
fn an_anchor_turns_the_model_clockwise_by_its_heading() {
    let level = shapes::moved(&square([100.0, 200.0], 5000.0), [0.0, 0.0, -2.0]);
    assert_builds_at(&[("m.obj", &shapes::obj(&level))], &["--anchor", "114.25,22.5,7"], &TANGENT_SITE);
    // With y pointing east, x points south.
    let turned = shapes::obj(&level.map_positions(|[east, north, up]| [-north, east, up]));
    assert_builds_at(&[("m.obj", &turned)], &["--anchor", "114.25,22.5,7", "--heading", "90"], &TANGENT_SITE);
}

#[test]
fn opendronemap_sidecars_are_found() {
    let mesh = ("p/odm_texturing/odm_textured_model_geo.obj", &*site(32618).relative());
    for (code, name, text) in [
        (32618, "coords.txt", "WGS84 UTM 18N\n583000 4507000\n1.5 2.5 30.1\n"),
        (32756, "odm_georeferencing_model_geo.txt", "WGS84 UTM 56S\r\n333000 6248000\r\n"),
        (28992, "coords.txt", "EPSG:28992\n79000 453000"),
        (32618, "COORDS.TXT", "+proj=utm +zone=18 +datum=WGS84 +units=m +no_defs\n\n583000\t4507000\n"),
    ] {
        let scratch = assert_builds_at(&[mesh, (&format!("p/odm_georeferencing/{name}"), text)], &[], &site(code).ecef);
        assert!(scratch.json("out/manifest.json")["sources"].to_string().contains(name));
    }
}

/// A glTF file of a square, with a `CESIUM_RTC` centre.
fn gltf(mesh: &Mesh, centre: Point) -> String {
    use base64::Engine;
    let corners = (0..mesh.triangles.len()).flat_map(|triangle| mesh.corners(triangle)).flatten();
    let bytes: Vec<u8> = corners.flat_map(|value| (value as f32).to_le_bytes()).collect();
    let uri = format!("data:application/octet-stream;base64,{}", base64::prelude::BASE64_STANDARD.encode(&bytes));
    serde_json::json!({
        "asset": { "version": "2.0" }, "scene": 0, "scenes": [{ "nodes": [0] }], "nodes": [{ "mesh": 0 }],
        "meshes": [{ "primitives": [{ "attributes": { "POSITION": 0 } }] }],
        "accessors": [{ "bufferView": 0, "componentType": 5126, "count": 6, "type": "VEC3" }],
        "bufferViews": [{ "buffer": 0, "byteLength": 72 }], "buffers": [{ "byteLength": 72, "uri": uri }],
        "extensionsUsed": ["CESIUM_RTC"], "extensions": { "CESIUM_RTC": { "center": centre } },
    })
    .to_string()
}

#[test]
fn an_opendronemap_gltf_is_z_up_and_its_offset_counts_once() {
    let mesh = gltf(&square([0.0; 2], 5000.0), [333_000.0, 6_248_000.0, 0.0]);
    let sidecar = ("odm_georeferencing/coords.txt", "WGS84 UTM 56S\n333000 6248000\n");
    assert_builds_at(&[("odm_texturing/m.gltf", &mesh), sidecar], &[], &site(32756).ecef);
    assert_builds_at(&[("m.gltf", &mesh)], &["--crs", "EPSG:32756"], &site(32756).ecef);
}

#[test]
fn an_rtc_centre_on_the_surface_is_earth_centred() {
    let from_first = |corner: Point| from_fn(|i| corner[i] - TANGENT_SITE[0][i]);
    let y_up = TANGENT_SITE.map(from_first).map(|[x, y, z]| [x, z, -y]);
    let mesh = gltf(&Mesh::new(y_up.into(), vec![[0, 1, 2], [0, 2, 3]]), TANGENT_SITE[0]);
    assert_builds_at(&[("m.gltf", &mesh)], &[], &TANGENT_SITE);
}

#[test]
fn contextcapture_and_dji_terra_sidecars_are_found() {
    let mesh = site(4547).relative();
    for (path, srs, origin, expected) in [
        ("Data/Tile_+000_+000/Tile_+000_+000.obj", "EPSG:4547", "505000,2493000,0", site(4547).ecef),
        ("BlockAB/BlockAB.obj", "ENU:22.5,114.25", "100,200,5", TANGENT_SITE),
        ("a/b/c/m.obj", &wkt("lv95_gdal").replace('"', "&quot;"), "2681000, 1246000", site(2056).ecef),
    ] {
        assert_builds_at(&[(path, &mesh), ("metadata.xml", &metadata(srs, origin))], &[], &expected);
    }
}

#[test]
fn pix4d_sidecars_are_found_and_told_apart_by_name() {
    let (mesh, swiss) = (site(2056).relative(), wkt("lv95_gdal"));
    let files = [
        ("2_densification/3d_mesh/site_simplified_3d_mesh.obj", &*mesh),
        ("1_initial/params/site_offset.xyz", "2681000.000 1246000.000 0.000\n"),
        ("1_initial/params/site_wkt.prj", &swiss),
        ("1_initial/params/other_offset.xyz", "1 2 3\n"),
    ];
    assert_builds_at(&files[..3], &[], &site(2056).ecef);
    assert_builds_at(&files, &[], &site(2056).ecef);
    build(&[("2_densification/m.obj", &mesh), files[1], files[2], files[3]], &[]).1.exits(2).says("could apply");
}

fn reality_capture(crs: &str, name: &str, matrix: &str) -> String {
    format!(
        "<Model globalCoordinateSystem=\"{crs}\" globalCoordinateSystemName=\"{name}\">\n\
         <transformToModel>{matrix}</transformToModel></Model>\n<ModelExport settingsScale=\"1 1 1\"/>"
    )
}

#[test]
fn realitycapture_sidecars_are_used_unless_they_move_the_model() {
    const IDENTITY: &str = "1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1";
    let (mesh, utm) = (("m.obj", &*site(32618).absolute()), "+proj=utm +zone=18 +datum=WGS84 +units=m +no_defs");
    for (file, name) in [("m.obj.rsInfo", "epsg:32618 - WGS 84 / UTM zone 18N"), ("m.obj.rcInfo", "")] {
        assert_builds_at(&[mesh, (file, &reality_capture(utm, name, IDENTITY))], &[], &site(32618).ecef);
    }
    let moved = format!(r#"<Model globalCoordinateSystem="{utm}" transformToModel="{}"/>"#, IDENTITY.replace('0', "2"));
    build(&[mesh, ("m.obj.rcInfo", &moved)], &[]).1.exits(2).says("m.obj.rcInfo").says("transformToModel");
    let local = reality_capture("+proj=geocent +ellps=WGS84 +no_defs", "local:1 - Euclidean", IDENTITY);
    let mesh = square([0.0; 2], 5000.0);
    assert_builds_at(&[("m.obj", &shapes::obj(&mesh)), ("m.obj.rsInfo", &local)], &[], &mesh.positions);
}

#[test]
fn a_projection_file_beside_the_mesh_is_used() {
    assert_builds_at(&[("m.obj", &site(28992).absolute()), ("M.PRJ", &wkt("rd_new_esri"))], &[], &site(28992).ecef);
}

#[test]
fn flags_win_over_sidecars() {
    let (mesh, sidecar) = (("m.obj", &*site(32618).relative()), metadata("EPSG:32617", "583000,4507000,0"));
    assert_builds_at(&[mesh, ("metadata.xml", &sidecar)], &["--crs", "EPSG:32618"], &site(32618).ecef);
    assert_builds_at(&[mesh, ("metadata.xml", &sidecar)], &["--crs", "local"], &square([0.0; 2], 5000.0).positions);
    let broken = ("metadata.xml", "<ModelMetadata><SRS>");
    build(&[mesh, broken], &[]).1.exits(2).says("metadata.xml");
    assert_builds_at(&[mesh, broken], &["--crs", "32756", "--offset", "333000,6248000"], &site(32756).ecef);
}

#[test]
fn other_programs_files_and_distant_sidecars_are_ignored() {
    let mesh = square([0.0; 2], 5000.0);
    let files = [
        ("a/b/c/d/m.obj", &*shapes::obj(&mesh)),
        ("a/b/c/d/metadata.xml", "<book><title>"),
        ("a/b/c/coords.txt", "12 34\n56 78\n"),
        ("metadata.xml", &metadata("EPSG:32618", "583000,4507000,0")),
    ];
    assert_builds_at(&files, &[], &mesh.positions);
}

#[test]
fn an_offset_that_the_mesh_already_includes_is_not_added() {
    let sidecar = metadata("EPSG:32618", "583000,4507000,0");
    let (scratch, run) = build(&[("m.obj", &site(32618).absolute()), ("metadata.xml", &sidecar)], &[]);
    run.ok().says("offset-already-applied");
    assert_lands(&scratch, &site(32618).ecef);
}

#[test]
fn sources_with_different_sidecars_share_one_tileset() {
    let (mesh, tangent) = (site(4547).relative(), metadata("ENU:22.5,114.25", "100,200,5"));
    let grid = metadata("EPSG:4547", "505000,2493000");
    let files = [("a/m.obj", &*mesh), ("a/metadata.xml", &grid), ("b/m.obj", &mesh), ("b/metadata.xml", &tangent)];
    assert_builds_at(&files, &["b/m.obj"], &[site(4547).ecef, TANGENT_SITE].concat());
}

#[test]
fn heights_above_sea_level_get_the_geoid() {
    let mesh = [("m.obj", &*site(28992).absolute())];
    // The harmonic sum itself differs from its 15' grid by centimetres, so the nodes are interpolated here too.
    let geoid = |longitude: f64, latitude: f64| {
        let node = |east: f64, north: f64| egm96::egm96_compute_altitude_offset(52.0 + north / 4.0, 4.25 + east / 4.0);
        let (x, y) = ((longitude - 4.25) * 4.0, (latitude - 52.0) * 4.0);
        (1.0 - y) * ((1.0 - x) * node(0.0, 0.0) + x * node(1.0, 0.0))
            + y * ((1.0 - x) * node(0.0, 1.0) + x * node(1.0, 1.0))
    };
    assert!((geoid(4.3, 52.08) - 43.4).abs() < 0.3);
    let expected = raised(site(28992).ecef, geoid);
    for flags in [&["--crs", "EPSG:7415"][..], &["--crs", "EPSG:28992+5773"], &["--crs", "28992", "--heights", "egm96"]]
    {
        assert_builds_at(&mesh, flags, &expected);
    }
    assert_builds_at(&mesh, &["--crs", "EPSG:7415", "--heights", "ellipsoid"], &site(28992).ecef);
}

#[test]
fn a_geoid_grid_is_used_where_it_has_heights() {
    let scratch = Scratch::new();
    let header = [52.0f64, 4.0, 1.0, 1.0].map(f64::to_be_bytes).concat();
    let grid =
        [header, [2i32, 2].map(i32::to_be_bytes).concat(), [40f32, 42.0, 50.0, 52.0].map(f32::to_be_bytes).concat()];
    scratch.write("geoid.gtx", grid.concat());
    scratch.write("m.obj", site(28992).absolute());
    scratch.run("build m.obj -o out --crs 7415 --heights geoid.gtx").ok().says("geoid.gtx");
    assert_lands(&scratch, &raised(site(28992).ecef, |lon, lat| 40.0 + 2.0 * (lon - 4.0) + 10.0 * (lat - 52.0)));
    scratch.run("rebuild out -o again").ok();
    scratch.write("same.tif", fs::read(fixture("georef/geoid.tif")).unwrap());
    scratch.run("build m.obj -o tiff --crs 7415 --heights same.tif").ok();
    assert_eq!(scratch.read("tiff/tileset.json"), scratch.read("out/tileset.json"));
    scratch.run("build m.obj -o far --crs 27700 --heights geoid.gtx").exits(2).says("geoid.gtx has no height at");
}

#[test]
fn the_summary_and_manifest_state_place_operation_and_heights() {
    let (scratch, run) = build(&[("m.obj", &site(27700).absolute())], &["--crs", "EPSG:27700"]);
    run.ok()
        .says("OSGB36 to WGS 84 (6)")
        .says("accurate to 2 m")
        .says("above the ellipsoid, assumed")
        .says("latitude 51.5");
    let manifest = scratch.json("out/manifest.json");
    assert_eq!(manifest["placements"][0]["accuracy"], 2.0);
    assert!((manifest["place"][0].as_f64().unwrap() + 0.106).abs() < 0.001);
}

#[test]
fn unplaced_coordinates_stay_local_with_a_hint() {
    let (scratch, run) = build(&[("m.obj", &site(32618).absolute())], &[]);
    run.ok().says("no georeference").says("look projected");
    assert_lands(&scratch, &square(site(32618).corner, 5000.0).positions);
    build(&[("m.obj", &site(32618).relative())], &["--crs", "32618"]).1.ok().says("outside-crs-area");
}

#[test]
fn a_placement_that_cannot_be_right_is_refused() {
    let mesh = [("m.obj", &*site(32618).absolute())];
    for (flags, words) in [
        (&["--crs", "EPSG:999999"][..], "999999"),
        (&["--crs", "EPSG:4326"], "is not a latitude"),
        (&["--crs", "EPSG:4978"], "underground"),
        (&["--crs", "EPSG:32618", "--up", "y"], "check --up"),
        (&["--crs", "+proj=utm +zone=18 +ellps=bessel"], "+towgs84"),
        (&["--crs", "EPSG:32618", "--heights", "msl"], "expected ellipsoid, egm96"),
        (&["--anchor", "22.5,114.25,0"], "longitude comes first"),
        (&["--offset", "1,5 2,5"], "ambiguous"),
    ] {
        build(&mesh, flags).1.exits(2).says(words);
    }
}
