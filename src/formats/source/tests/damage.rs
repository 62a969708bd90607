//! Damaged files give an error or a sound mesh, never a panic.

use super::*;

#[track_caller]
fn assert_sound(Loaded { model, .. }: &Loaded) {
    let mesh = &model.mesh;
    let lengths = [mesh.normals.len(), mesh.colours.len(), mesh.uvs.len(), mesh.materials.len(), mesh.features.len()];
    assert!(lengths.iter().all(|&length| length == 0 || length == mesh.triangles.len()));
    assert!(triangles(mesh).flatten().all(|corner| corner.iter().all(|c| c.is_finite())));
    assert!(mesh.uvs.as_flattened().as_flattened().iter().all(|c| c.is_finite()));
    assert!((0..mesh.triangles.len()).all(|t| !model.material(t).is_textured() || !mesh.uvs.is_empty()));
}

#[test]
fn no_cut_loses_triangles_in_silence() {
    let folder = Folder::new();
    for name in SHEDS {
        let whole = fixture(name);
        for length in (0..whole.len()).rev().step_by(1 + whole.len() / 300) {
            let Ok(loaded) = folder.try_load(name, &whole[..length]) else { continue };
            assert_sound(&loaded);
            // OBJ has no counts and no end mark, so one cut after a whole face is a valid file.
            let is_whole = loaded.model.mesh.triangles.len() == 12 || name == "shed.obj";
            assert!(is_whole || codes(&loaded).contains(&"no-triangles"), "{name} cut to {length}");
        }
    }
}

#[test]
fn changed_bytes_never_panic() {
    let mut folder = Folder::new();
    folder.options.features = true;
    let mut random = fastrand::Rng::with_seed(8);
    for name in SHEDS.into_iter().chain(["shed.mtl"]) {
        let (whole, mut refused) = (fixture(name), 0);
        for _ in 0..300 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                match random.u8(..4) {
                    0 => bytes[at] = random.u8(..),
                    1 => bytes[at] = random.choice(*b"0123456789-/ \n\xFF").unwrap(),
                    2 => bytes.insert(at, bytes[at]),
                    _ => bytes[at] ^= 1 << random.u8(..8),
                }
            }
            let result = if name == "shed.mtl" {
                folder.write(name, bytes);
                folder.try_load("shed.obj", fixture("shed.obj"))
            } else {
                folder.try_load(name, bytes)
            };
            result.map_or_else(|_| refused += 1, |loaded| assert_sound(&loaded));
        }
        assert!((1..300).contains(&refused), "{name}: {refused} refused, so the changes test nothing");
    }
}

#[test]
fn headers_that_lie_about_their_size_are_refused() {
    let folder = Folder::new();
    for count in ["4000000000", "18446744073709551615"] {
        let text = fixture_text("shed-ascii.ply").replace("vertex 8", &format!("vertex {count}"));
        folder.refuses("a.ply", text, "the header");
    }
    for (name, count_at, words) in [
        ("shed-binary.stl", 80, "the header needs"),
        ("shed-draco.glb", 8, "the header says"),
        ("shed-draco.glb", 12, "the JSON chunk"),
    ] {
        let mut bytes = fixture(name);
        bytes[count_at..count_at + 4].fill(0xFF);
        folder.refuses(name, bytes, words);
    }
}
