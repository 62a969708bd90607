//! Each diagnosis fires on a tileset or flight made to have its fault, and none on a healthy one. Those that need
//! real content files are in tests/cli/stream.

use super::*;
use crate::{
    stream::{
        client::{Client, WhenFull},
        made::{CLIENTS, Town, looking_down, shuttle, trip},
        route::{Flight, Route},
        scene::Payload,
        trip::Trip,
    },
    tileset::Refine,
};

fn codes_of(scene: &Scene, route: &Route, adjust: impl Fn(&mut Trip)) -> Vec<&'static str> {
    let mut trip = trip(scene, route);
    trip.settings.prefetch = Some(Prefetch::default());
    adjust(&mut trip);
    let early = trip.metrics();
    let prefetch = trip.settings.prefetch.take().unwrap();
    let evidence = Evidence {
        scene,
        metrics: &trip.metrics(),
        prefetched: Some((&early, prefetch)),
        sweep: &Sweep::run(scene, &trip.settings.profile, trip.viewport, trip.threshold),
        threshold: trip.threshold,
        budget: trip.settings.profile.budget,
        device_memory: 1 << 28,
    };
    diagnose(&evidence).iter().map(|finding| finding.code).collect()
}

fn flyover(town: Town, adjust: impl Fn(&mut Trip)) -> Vec<&'static str> {
    let scene = town.scene(Client::Cesiumjs);
    codes_of(&scene, &Flight::Flyover.over(&scene.site), adjust)
}

#[track_caller]
fn assert_fires(codes: &[&str], expected: &[&str]) {
    assert!(expected.iter().all(|code| codes.contains(code)), "expected {expected:?} among {codes:?}");
}

#[test]
fn a_healthy_tileset_has_no_findings() {
    for scene in CLIENTS.map(|client| Town::default().scene(client)) {
        for flight in [Flight::Flyover, Flight::Orbit, Flight::Dive, Flight::Still] {
            let codes = codes_of(&scene, &flight.over(&scene.site), |trip| trip.frames_per_second = 60.0);
            assert_eq!(codes, [""; 0], "{:?} {flight:?}", scene.client);
        }
    }
}

#[test]
fn heavy_tiles_load_slowly_pop_blur_and_fill_the_queue() {
    let codes = flyover(Town { file_bytes: 8_000_000, ..Town::default() }, |trip| trip.threshold = 8.0);
    let expected = ["slow-first-detail", "slow-full-detail", "saturated-queue", "pops", "blurry", "short-look-ahead"];
    assert_fires(&codes, &expected);
}

#[test]
fn errors_that_are_too_small_never_refine() {
    for root_error in [0.0, 1e-3] {
        assert_fires(&flyover(Town { root_error, ..Town::default() }, |_| ()), &["never-refines"]);
    }
}

#[test]
fn errors_that_are_too_large_and_flat_trees_load_all_at_once() {
    assert_fires(&flyover(Town { root_error: 5000.0, ..Town::default() }, |_| ()), &["loads-all-at-once"]);
    assert_fires(&flyover(Town { levels: 2, split: 12, ..Town::default() }, |_| ()), &["loads-all-at-once"]);
    let added = Town { refine: Refine::Add, ..Town::default() };
    assert!(!flyover(added, |_| ()).contains(&"loads-all-at-once"));
}

#[test]
fn a_wide_tree_over_fetches() {
    let scene = Town { levels: 3, split: 10, ..Town::default() }.scene(Client::Cesiumjs);
    let close = Route::new(vec![(0.0, looking_down(500.0, 500.0, 60.0))]).unwrap();
    assert_fires(&codes_of(&scene, &close, |_| ()), &["over-fetch"]);
}

#[test]
fn large_decoded_tiles_fill_the_device() {
    assert_fires(&flyover(Town { decoded_bytes: 3_000_000, ..Town::default() }, |_| ()), &["high-residency"]);
}

#[test]
fn a_small_cache_thrashes_and_a_smaller_one_cannot_hold_the_view() {
    let (scene, route) = (Town::default().scene(Client::Three), shuttle([100.0, 900.0, 100.0, 900.0], 8.0));
    let with_cache = |bytes| {
        codes_of(&scene, &route, |trip| {
            let budget = &mut trip.settings.profile.budget;
            (budget.size.bytes, budget.when_full) = (bytes, WhenFull::Hard);
        })
    };
    assert_eq!(with_cache(200_000_000), [""; 0]);
    assert_eq!(with_cache(20_000_000), ["thrash"]);
    assert_fires(&with_cache(4_000_000), &["budget-too-small", "slow-full-detail"]);
}

#[test]
fn a_camera_that_keeps_turning_back_wastes_prefetch() {
    let (scene, route) = (Town::default().scene(Client::Three), shuttle([480.0, 520.0].repeat(5), 0.1));
    assert_fires(&codes_of(&scene, &route, |_| ()), &["wasted-prefetch"]);
}

#[test]
fn a_look_ahead_shorter_than_a_fetch_is_named() {
    let hasty = Prefetch { look_ahead_seconds: 0.03, ..Prefetch::default() };
    assert_eq!(flyover(Town::default(), |trip| trip.settings.prefetch = Some(hasty)), ["short-look-ahead"]);
}

#[test]
fn failed_tiles_and_an_empty_screen_are_named() {
    let broken = Town::default()
        .scene(Client::Cesiumjs)
        .assuming(|_| Payload { failure: Some("gone".into()), ..Payload::default() });
    assert_fires(&codes_of(&broken, &shuttle([500.0], 0.0), |_| ()), &["failed-tiles", "nothing-drawn"]);
}
