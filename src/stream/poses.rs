//! Settled views: what a client draws from each of a list of poses once nothing more is loading.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    camera::{Camera, Pose, Viewport},
    client::{Frame, Link, Profile, Seen, Session, Settings},
    observer::Failure,
    read_text,
    route::check_frame,
    scene::Scene,
};
use crate::{
    Warning,
    geometry::Point,
    tileset::{Tileset, uri},
};

/// A threshold that memory has raised takes a few hundred frames to settle; any other view takes one a level.
const MAX_FRAMES: u32 = 5000;
/// CesiumJS options that change the settled view in ways that are not modelled.
const UNMODELLED: [&str; 4] = ["skipLevelOfDetail", "modelMatrix", "clippingPlanes", "clippingPolygons"];

/// What a pose has unless it, or the file's `defaults`, says otherwise.
#[derive(Clone, Copy)]
pub struct Defaults {
    pub width: f64,
    pub height: f64,
    pub fovy_degrees: f64,
    pub threshold: f64,
    pub profile: Profile,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: Option<String>,
    position: Point,
    direction: Point,
    up: Point,
    fovy: Option<f64>,
    width: Option<f64>,
    height: Option<f64>,
    maximum_screen_space_error: Option<f64>,
    #[serde(default)]
    options: Options,
    tileset: Option<String>,
    #[serde(default)]
    keep: bool,
}

/// Options of `Cesium3DTileset`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    dynamic_screen_space_error: Option<bool>,
    dynamic_screen_space_error_density: Option<f64>,
    dynamic_screen_space_error_factor: Option<f64>,
    dynamic_screen_space_error_height_falloff: Option<f64>,
    cull_with_children_bounds: Option<bool>,
    cache_bytes: Option<f64>,
    maximum_cache_overflow_bytes: Option<f64>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

struct View {
    name: String,
    camera: Camera,
    profile: Profile,
    tileset: Option<String>,
    keep: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Selected {
    pub uri: String,
    /// An infinite error is written as null.
    pub sse: Option<f64>,
    pub distance: Option<f64>,
}

impl Selected {
    /// One for each content of each tile, by URI.
    pub fn list(scene: &Scene, drawn: &[Seen]) -> Vec<Self> {
        let describe = |&Seen { node, sse, distance }| {
            scene.uris(node).map(move |uri| Self { uri: uri.into(), sse: Some(sse), distance: Some(distance) })
        };
        let mut selected: Vec<_> = drawn.iter().flat_map(describe).collect();
        selected.sort_by(|a, b| a.uri.cmp(&b.uri));
        selected
    }
}

#[derive(Debug, Serialize)]
pub struct Settled {
    pub name: String,
    pub selected: Vec<Selected>,
    pub triangles: u64,
    pub received_bytes: u64,
    pub resident_bytes: u64,
    pub failed: Vec<Failure>,
}

pub fn settle(path: &Path, scene: &Scene, defaults: &Defaults, warnings: &mut Vec<Warning>) -> Result<Vec<Settled>> {
    let views =
        read(&read_text(path)?, defaults, warnings).with_context(|| format!("cannot use {}", path.display()))?;
    let own = views.iter().filter(|view| view.tileset.is_none());
    check_frame(&scene.site, &own.map(|view| view.camera.pose.position).collect::<Vec<_>>())
        .with_context(|| format!("cannot use {}", path.display()))?;
    let mut others = BTreeMap::new();
    for name in views.iter().filter_map(|view| view.tileset.as_deref()) {
        if !others.contains_key(name) {
            let file = scene.tileset.store.file(&uri::of_file(name)).filter(|file| file.ends_with(name));
            let file = file.with_context(|| format!("a pose names the tileset {name:?}, which needs a folder"))?;
            others.insert(name, Scene::new(Arc::new(Tileset::open(file)?), scene.client)?);
        }
    }
    let visits = views.par_chunk_by(|_, next| next.keep).flat_map_iter(|views| {
        let scene = views[0].tileset.as_deref().map_or(scene, |name| &others[name]);
        // Neither the order nor the pace of requests bears on where they end.
        let profile = Profile {
            requests_in_flight: usize::MAX,
            traversal_seconds: None,
            preparation_frames: 0,
            ..views[0].profile
        };
        let settings = Settings { profile, link: Link::INSTANT, prefetch: None, fade_frames: 0 };
        let mut session = Session::new(scene, settings, views[0].camera);
        views.iter().map(move |view| settle_one(scene, &mut session, view))
    });
    Ok(visits.collect())
}

fn settle_one(scene: &Scene, session: &mut Session, view: &View) -> Settled {
    let (mut failed, received_before) = (Vec::new(), session.frame().received_bytes);
    for _ in 0..MAX_FRAMES {
        let frame = session.step(session.frame().time + 1.0, view.camera);
        failed.extend(frame.events.failed.iter().map(|&id| Failure::of(scene, id)));
        if session.is_settled() {
            break;
        }
    }
    let Frame { drawn, received_bytes, resident, .. } = session.frame();
    Settled {
        name: view.name.clone(),
        selected: Selected::list(scene, drawn),
        triangles: drawn.iter().map(|seen| scene.payload(seen.node).triangles).fold(0, u64::saturating_add),
        received_bytes: received_bytes - received_before,
        resident_bytes: resident.bytes,
        failed,
    }
}

fn read(text: &str, defaults: &Defaults, warnings: &mut Vec<Warning>) -> Result<Vec<View>> {
    let document: Value = serde_json::from_str(text)?;
    let Some(poses) = document.get("poses").unwrap_or(&document).as_array() else {
        bail!("expected an array of poses, or an object with \"poses\"");
    };
    ensure!(!poses.is_empty(), "it holds no poses");
    let shared = &document["defaults"];
    let views = poses.iter().enumerate().map(|(index, pose)| {
        let mut entry = overlay(shared, pose);
        entry["options"] = overlay(&shared["options"], &pose["options"]);
        let view =
            serde_json::from_value(entry).map_err(Into::into).and_then(|entry| view(entry, index, defaults, warnings));
        view.with_context(|| format!("pose {}", index + 1))
    });
    views.collect()
}

fn overlay(under: &Value, over: &Value) -> Value {
    Value::Object(
        [under, over].into_iter().filter_map(Value::as_object).flatten().map(|(k, v)| (k.clone(), v.clone())).collect(),
    )
}

fn view(entry: Entry, index: usize, defaults: &Defaults, warnings: &mut Vec<Warning>) -> Result<View> {
    let (width, height) = (entry.width.unwrap_or(defaults.width), entry.height.unwrap_or(defaults.height));
    let camera = Camera {
        pose: Pose::new(entry.position.into(), entry.direction.into(), entry.up.into())?,
        viewport: Viewport::new(width, height, entry.fovy.unwrap_or(defaults.fovy_degrees))?,
        threshold: entry.maximum_screen_space_error.unwrap_or(defaults.threshold),
    };
    ensure!(camera.threshold >= 0.0, "maximumScreenSpaceError is negative");
    for name in UNMODELLED.iter().filter(|name| entry.options.others.get(**name).is_some_and(|value| value != false)) {
        let warning = Warning::new("unmodelled-option", format!("the option {name} is not simulated"));
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    Ok(View {
        name: entry.name.unwrap_or_else(|| format!("pose{index}")),
        camera,
        profile: entry.options.applied_to(defaults.profile),
        tileset: entry.tileset,
        keep: entry.keep,
    })
}

impl Options {
    fn applied_to(&self, mut profile: Profile) -> Profile {
        profile.dynamic_error = profile.dynamic_error.filter(|_| self.dynamic_screen_space_error != Some(false));
        if let Some(dynamic) = &mut profile.dynamic_error {
            dynamic.density = self.dynamic_screen_space_error_density.unwrap_or(dynamic.density);
            dynamic.pixels = self.dynamic_screen_space_error_factor.unwrap_or(dynamic.pixels);
            dynamic.height_falloff = self.dynamic_screen_space_error_height_falloff.unwrap_or(dynamic.height_falloff);
        }
        profile.culls_by_children &= self.cull_with_children_bounds != Some(false);
        let budget = &mut profile.budget;
        budget.size.bytes = self.cache_bytes.map_or(budget.size.bytes, |bytes| bytes as u64);
        budget.overflow.bytes = self.maximum_cache_overflow_bytes.map_or(budget.overflow.bytes, |bytes| bytes as u64);
        profile
    }
}
