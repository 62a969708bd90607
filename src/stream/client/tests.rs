//! The frame loop's promises, held for every client on seeded flights.

use std::collections::BTreeSet;

use super::*;
use crate::{
    stream::{
        camera::{Pose, Vector, Viewport},
        made::{CLIENTS, Town, looking_down, shuttle, trip},
        route::{Flight, Route},
        scene::{Payload, Planes},
        trip::Trip,
    },
    tileset::{Refine, Tileset, Transform},
};

fn camera(pose: Pose) -> Camera {
    Camera { pose, viewport: Viewport::new(800.0, 600.0, 60.0).unwrap(), threshold: 16.0 }
}

fn random_pose(random: &mut fastrand::Rng) -> Pose {
    let mut place = |height: f64| Vector::new(1000.0 * random.f64(), 1000.0 * random.f64(), height * random.f64());
    let (eye, target) = (place(250.0), place(10.0));
    Pose::new(eye, target - eye, Vector::z()).unwrap()
}

fn wander(seed: u64) -> Route {
    let mut random = fastrand::Rng::with_seed(seed);
    Route::new((0..4).map(|stop| (2.0 * f64::from(stop), random_pose(&mut random))).collect()).unwrap()
}

fn ids(drawn: &[Seen]) -> BTreeSet<NodeId> {
    drawn.iter().map(|seen| seen.node).collect()
}

fn complete(scene: &Scene, camera: Camera) -> BTreeSet<NodeId> {
    let mut selection = Selection::default();
    selection.select(&Eye::new(scene, &scene.client.profile(), camera), Memory::Complete);
    ids(&selection.drawn)
}

/// The names drawn from above the town's middle, once loading has ended.
fn settled(scene: &Scene, height: f64) -> Vec<String> {
    let route = Route::new(vec![(0.0, looking_down(500.0, 500.0, height))]).unwrap();
    let mut drawn = BTreeSet::new();
    Trip { viewport: Viewport::new(600.0, 600.0, 60.0).unwrap(), ..trip(scene, &route) }
        .fly(&mut |frame, _| drawn = ids(&frame.drawn));
    drawn.into_iter().map(|id| scene.name(id)).collect()
}

#[test]
fn the_error_has_the_worked_values_and_falls_with_distance() {
    let scene = Town::default().scene(Client::Cesiumjs);
    let profile = scene.client.profile();
    for (height, expected) in [(900.0, 0.497), (1440.0, 0.795), (2160.0, 1.193)] {
        let viewport = Viewport::new(1600.0, height, 60.0).unwrap();
        let eye = Eye::new(&scene, &profile, Camera { viewport, ..camera(looking_down(0.0, 0.0, 800.0)) });
        assert!((eye.sse(0.51, 800.0) - expected).abs() < 5e-4, "{height} px");
    }
    // At street level the dynamic term is at full strength.
    let street = Pose::new(Vector::new(0.0, 0.0, 2.0), Vector::x(), Vector::z()).unwrap();
    let eye = Eye::new(&scene, &profile, camera(street));
    assert!((1..200).map(|step| eye.sse(4.0, 50.0 * f64::from(step))).is_sorted_by(|near, far| near > far));
    assert!((4.0 * 519.615 / 5000.0 - eye.sse(4.0, 5000.0) - 15.17).abs() < 0.01);
}

#[test]
fn a_higher_threshold_never_refines_more() {
    let mut random = fastrand::Rng::with_seed(1);
    for scene in CLIENTS.map(|client| Town::default().scene(client)) {
        for _ in 0..50 {
            let pose = random_pose(&mut random);
            let [fine, coarse] = [8.0, 8.0 + 30.0 * random.f64()]
                .map(|threshold| complete(&scene, Camera { threshold, ..camera(pose) }));
            assert!(!fine.is_empty());
            assert!(coarse.iter().all(|&id| scene.ancestors(id).all(|above| !fine.contains(&above))));
        }
    }
}

#[test]
fn no_frame_has_a_hole_or_a_parent_under_its_children_outside_a_fade() {
    for (seed, scene) in (0..).zip(CLIENTS.map(|client| Town::default().scene(client))) {
        let (route, profile) = (wander(seed), scene.client.profile());
        let mut trip = trip(&scene, &route);
        (trip.settings.prefetch, trip.settings.fade_frames) = (Some(Prefetch::default()), 8);
        trip.settings.profile.budget.size.bytes = 30_000_000;
        let (mut has_begun, mut fades) = (false, 0);
        trip.fly(&mut |frame, _| {
            let drawn = ids(&frame.drawn);
            assert!(drawn.iter().all(|&id| scene.ancestors(id).all(|above| !drawn.contains(&above))));
            let is_fading_over =
                |held| frame.fading.iter().any(|&(id, _)| scene.ancestors(id).any(|above| above == held));
            assert!(frame.held.iter().all(|&held| is_fading_over(held)));
            fades += frame.fading.len();
            has_begun |= !drawn.is_empty();
            if has_begun && frame.traversed {
                let eye = Eye::new(&scene, &profile, frame.camera);
                let line = |id| scene.ancestors(id).chain([id]);
                let is_in_view = |id| line(id).all(|id| eye.glance(id, Some(Planes::ALL)).visible);
                for leaf in scene.ids().filter(|&id| scene[id].children.is_empty() && is_in_view(id)) {
                    assert!(line(leaf).any(|id| drawn.contains(&id)), "{:?}: a hole at {} s", scene.client, frame.time);
                }
            }
        });
        assert!(fades > 0);
    }
}

#[test]
fn a_hard_budget_is_never_exceeded_and_what_is_drawn_is_never_evicted() {
    for (seed, scene) in (10..).zip(CLIENTS.map(|client| Town::default().scene(client))) {
        for size in [Size { bytes: 14_000_000, tiles: u64::MAX }, Size { bytes: u64::MAX, tiles: 30 }] {
            let route = wander(seed);
            let mut trip = trip(&scene, &route);
            (trip.settings.prefetch, trip.settings.fade_frames) = (Some(Prefetch::default()), 8);
            trip.settings.profile.budget = Budget { size, overflow: Size::default(), when_full: WhenFull::Hard };
            let (mut resident, mut evictions) = (BTreeSet::<NodeId>::new(), 0);
            trip.fly(&mut |frame, _| {
                resident.extend(&frame.events.loaded);
                resident.retain(|id| !frame.events.evicted.contains(id));
                evictions += frame.events.evicted.len();
                assert!(frame.resident.fits(size) && resident.len() as u64 <= frame.resident.tiles);
                assert!(ids(&frame.drawn).iter().chain(&frame.held).all(|id| resident.contains(id)));
            });
            assert!(evictions > 0, "{:?} {size:?}", scene.client);
        }
    }
}

#[test]
fn a_fade_is_linear_and_holds_the_parent_until_it_ends() {
    let scene = Town { levels: 2, ..Town::default() }.scene(Client::Cesiumjs);
    let settings = Settings { profile: scene.client.profile(), link: Link::INSTANT, prefetch: None, fade_frames: 8 };
    let [far, near] = [2000.0, 400.0].map(|height| camera(looking_down(500.0, 500.0, height)));
    let mut session = Session::new(&scene, settings, far);
    let mut ramp = Vec::new();
    for frame in 0..24 {
        let frame = session.step(frame.into(), if frame < 6 { far } else { near });
        assert_eq!(frame.held == [Scene::ROOT], !frame.fading.is_empty());
        ramp.extend(frame.fading.first().map(|&(_, opacity)| opacity * 8.0));
    }
    assert_eq!(ramp, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(session.frame().drawn.len(), 4);
}

#[test]
fn prefetch_removes_nearly_all_pops_of_a_flyover_for_few_bytes() {
    for scene in CLIENTS.map(|client| Town::default().scene(client)) {
        let route = Flight::Flyover.over(&scene.site);
        let mut trip = Trip { frames_per_second: 60.0, ..trip(&scene, &route) };
        let before = trip.metrics();
        trip.settings.prefetch = Some(Prefetch::default());
        let after = trip.metrics();
        assert!(
            before.pops >= 50 && after.pops * 20 <= before.pops,
            "{:?}: {} to {}",
            scene.client,
            before.pops,
            after.pops
        );
        assert!(after.received_bytes * 4 <= before.received_bytes * 5);
        assert_eq!(trip.metrics(), after);
    }
}

#[test]
fn prefetch_is_empty_at_rest() {
    let (scene, route) = (Town::default().scene(Client::Three), shuttle([500.0, 500.0], 2.0));
    let mut trip = trip(&scene, &route);
    trip.settings.prefetch = Some(Prefetch::default());
    let metrics = trip.metrics();
    assert!(metrics.received_bytes > 0 && metrics.prefetched_bytes == 0);
}

#[test]
fn requests_are_bounded_and_those_left_behind_are_cancelled() {
    for (client, most, cancels) in [(Client::Cesiumjs, 18, true), (Client::Three, 25, false), (Client::Basic, 6, true)]
    {
        let (scene, route) =
            (Town { file_bytes: 6_000_000, ..Town::default() }.scene(client), shuttle([100.0, 900.0], 15.0));
        let mut peak = 0;
        let metrics = trip(&scene, &route).fly(&mut |frame, _| peak = frame.in_flight.max(peak));
        assert_eq!((peak, metrics.cancelled > 0), (most, cancels), "{client:?}");
    }
}

#[test]
fn the_basic_client_walks_five_times_a_second_in_motion_and_never_at_rest() {
    let scene = Town { levels: 1, ..Town::default() }.scene(Client::Basic);
    let route = shuttle([400.0, 600.0, 600.0], 2.0);
    let mut walks = 0;
    trip(&scene, &route).fly(&mut |frame, _| walks += u32::from(frame.traversed));
    // One to ask for the root, one when it arrives, and ten in two seconds of motion.
    assert_eq!(walks, 12);
}

#[test]
fn a_failed_child_is_asked_for_once_and_holds_its_parent_only_in_cesium() {
    let town = Town { levels: 2, root_error: 100.0, ..Town::default() };
    for (client, drawn) in [(Client::Cesiumjs, 1), (Client::Three, 3)] {
        let failure = |uri: &str| (uri == "1-0-0.glb").then(|| "gone".into());
        let scene =
            town.scene(client).assuming(|tile| Payload { failure: failure(&tile.contents[0].uri), ..town.payload() });
        assert_eq!(settled(&scene, 1500.0).len(), drawn);
        let metrics = trip(&scene, &Flight::Orbit.over(&scene.site).lasting(1.0)).metrics();
        assert_eq!((metrics.requests, metrics.failed.len()), (5, 1));
    }
}

#[test]
fn the_clients_part_where_their_sources_do() {
    let town = Town { levels: 2, root_error: 100.0, ..Town::default() };
    let counts = |town: Town, edit: fn(&mut Tileset)| {
        [Client::Cesiumjs, Client::Three].map(|client| {
            let mut tileset = town.tileset();
            edit(&mut tileset);
            settled(&town.scene_of(tileset, client), 1500.0).len()
        })
    };
    assert_eq!(counts(town, |_| ()), [4, 4]);
    assert_eq!(counts(Town { refine: Refine::Add, ..town }, |_| ()), [5, 5]);
    assert_eq!(counts(town, |tileset| tileset.set_top_level_error(0.0)), [0, 4]);
    assert_eq!(counts(town, |tileset| tileset.tiles[4].transform = Transform::new_scaling(1e-3).into())[0], 0);
    assert_eq!(counts(town, |tileset| tileset.tiles[1].geometric_error = 100.0), [4, 1]);
    assert_eq!(counts(town, |tileset| tileset.tiles[0].geometric_error = 0.0), [1, 1]);
}

#[test]
fn cesium_raises_its_threshold_when_it_runs_out_of_memory() {
    let (scene, route) = (Town::default().scene(Client::Cesiumjs), shuttle([500.0], 0.0));
    let deepest = |budget_bytes| {
        let mut trip = trip(&scene, &route);
        let budget = &mut trip.settings.profile.budget;
        (budget.size.bytes, budget.overflow.bytes) = (budget_bytes, budget_bytes);
        let mut deepest = None;
        trip.fly(&mut |frame, _| deepest = frame.drawn.iter().map(|seen| scene.level(seen.node)).max());
        deepest.unwrap()
    };
    assert!(deepest(2_000_000) < deepest(100_000_000));
}
