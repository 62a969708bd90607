//! Sets a client's logged screen-space errors against ours, and names the mistake behind a difference.
//!
//! A wrong field of view scales every error alike and leaves distances alone. A wrong unit scales them by a known
//! factor. A wrong CRS moves the camera, so that distances differ, each by another amount.

use serde::Serialize;

use super::Trace;
use crate::stream::{
    camera::{Camera, Pose, Viewport},
    client::{Eye, Profile},
    diagnosis::Finding,
    route::check_reach,
    scene::{NodeId, Scene},
};

const READINGS: usize = 20_000;
/// Ratios closer than this to each other are taken as equal.
const TOLERANCE: f64 = 0.02;
const UNITS: [(&str, f64); 5] =
    [("feet", 0.3048), ("inches", 0.0254), ("centimetres", 0.01), ("millimetres", 0.001), ("kilometres", 1000.0)];

/// What a client logged for one drawn tile.
pub struct Reading {
    pub node: NodeId,
    pub camera: Camera,
    pub sse: Option<f64>,
    pub distance: Option<f64>,
}

/// The logged values over ours.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ratios {
    pub count: usize,
    pub p10: f64,
    pub median: f64,
    pub p90: f64,
}

impl Ratios {
    fn of(pairs: impl Iterator<Item = (Option<f64>, f64)>) -> Option<Self> {
        let is_telling = |value: f64| value > 1e-6 && value < 1e9;
        let ratio = |(logged, ours): (Option<f64>, f64)| {
            logged.filter(|&l| is_telling(l) && is_telling(ours)).map(|l| l / ours)
        };
        let mut ratios: Vec<f64> = pairs.filter_map(ratio).collect();
        ratios.sort_unstable_by(f64::total_cmp);
        let (count, at) = (ratios.len(), |tenths: usize| ratios.get(ratios.len() * tenths / 10).copied());
        Some(Self { count, p10: at(1)?, median: at(5)?, p90: at(9)? })
    }

    fn are(&self, factor: f64) -> bool {
        is_close(self.p10, factor) && is_close(self.p90, factor)
    }

    fn unit(&self) -> Option<&'static str> {
        UNITS.iter().find(|(_, metres)| self.are(*metres) || self.are(1.0 / metres)).map(|(name, _)| *name)
    }
}

fn is_close(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() < TOLERANCE
}

#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    /// None where the trace logs no such values.
    pub sse: Option<Ratios>,
    pub distance: Option<Ratios>,
    #[serde(skip)]
    pub mismatch: Option<Finding>,
}

impl Agreement {
    pub fn of(trace: &Trace, scene: &Scene, profile: &Profile) -> Self {
        let readings = trace.readings(scene, READINGS);
        let scaled = |metres_per_unit| Self::with_positions_times(metres_per_unit, &readings, scene, profile);
        let mut agreement = scaled(1.0);
        let positions: Vec<_> = trace.cameras().map(|(_, camera)| camera.pose.position).collect();
        let out_of_reach = check_reach(&scene.site, &positions).err();
        if agreement.holds() && (out_of_reach.is_none() || agreement.is_informed()) {
            return agreement;
        }
        let position_unit = UNITS.iter().find(|(_, metres)| scaled(*metres).sse.is_some_and(|sse| sse.are(1.0)));
        agreement.mismatch = Some(match (position_unit, out_of_reach, readings.first()) {
            (Some((unit, _)), ..) => {
                unit_mismatch(format!("the logged errors fit camera positions that are in {unit}"))
            }
            (_, Some(error), _) => crs_mismatch(error.to_string()),
            (.., first) => agreement.explain(scene, first.map(|reading| reading.camera.viewport)),
        });
        agreement
    }

    fn with_positions_times(factor: f64, readings: &[Reading], scene: &Scene, profile: &Profile) -> Self {
        let measure = |Reading { node, camera, .. }: &Reading| {
            let pose = Pose { position: camera.pose.position * factor, ..camera.pose };
            Eye::new(scene, profile, Camera { pose, ..*camera }).measure(*node)
        };
        let ours: Vec<_> = readings.iter().map(measure).collect();
        Self {
            sse: Ratios::of(readings.iter().zip(&ours).map(|(logged, ours)| (logged.sse, ours.sse))),
            distance: Ratios::of(readings.iter().zip(&ours).map(|(logged, ours)| (logged.distance, ours.distance))),
            mismatch: None,
        }
    }

    fn holds(&self) -> bool {
        [self.sse, self.distance].iter().flatten().all(|ratios| ratios.are(1.0))
    }

    fn is_informed(&self) -> bool {
        self.sse.is_some() || self.distance.is_some()
    }

    fn explain(&self, scene: &Scene, viewport: Option<Viewport>) -> Finding {
        let scatter =
            |what: &str, Ratios { p10, p90, .. }| format!("logged {what} are {p10:.3} to {p90:.3} times ours");
        if let Some(distance) = self.distance.filter(|distance| !distance.are(1.0)) {
            let mercator = scene.site.frame.place().map(|[_, latitude, _]| 1.0 / libm::cos(latitude.to_radians()));
            let seen = scatter("distances", distance);
            return match distance.unit() {
                Some(unit) => unit_mismatch(format!("{seen}: {unit} and metres are confused")),
                None if mercator.is_some_and(|scale| distance.are(scale)) => {
                    crs_mismatch(format!("{seen}, which is the scale of Web Mercator at this latitude"))
                }
                None => crs_mismatch(format!("{seen}: the camera or the tileset is somewhere else than logged")),
            };
        }
        let Some((sse, viewport)) = self.sse.zip(viewport) else { return crs_mismatch("the values differ".into()) };
        let seen = scatter("errors", sse);
        match sse.unit() {
            Some(unit) => unit_mismatch(format!("{seen}: {unit} and metres are confused")),
            None if sse.are(sse.median) => fov_mismatch(&seen, sse.median, viewport),
            None if self.distance.is_none() => {
                crs_mismatch(format!("{seen}: the camera is somewhere else than logged"))
            }
            None => Finding::new(
                "sse-mismatch",
                format!("{seen}, though distances agree"),
                "Check --client, that the tileset is the one that was flown, and dynamicScreenSpaceError.",
            ),
        }
    }
}

fn unit_mismatch(message: String) -> Finding {
    Finding::new("unit-mismatch", message, "Keep positions, distances and geometricError all in metres.")
}

fn crs_mismatch(message: String) -> Finding {
    let fix = "Log the camera in the tileset's own frame, EPSG:4978 on Earth, with any model matrix undone.";
    Finding::new("crs-mismatch", message, fix)
}

fn fov_mismatch(seen: &str, ratio: f64, viewport: Viewport) -> Finding {
    let logged = viewport.fovy.to_degrees();
    let implied = 2.0 * libm::atan(viewport.tan_half_fovy() / ratio).to_degrees();
    let cause = if is_close(ratio, viewport.aspect()) || is_close(ratio, 1.0 / viewport.aspect()) {
        "The horizontal and vertical fields are confused: CesiumJS's fov spans the longer side; log frustum.fovy."
    } else if is_close(implied.to_radians(), logged) {
        "The field of view was logged in radians; log degrees."
    } else {
        "Log the vertical field of view in degrees, and the height in the pixels that the client uses, usually CSS ones."
    };
    let message = format!("{seen}, as with a vertical field of view of {implied:.1}° and not the logged {logged:.1}°");
    Finding::new("fov-mismatch", message, cause)
}
