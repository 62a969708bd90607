//! The distance sweep: settled views from far above the model down to one of its finest tiles.
//!
//! A healthy tree adds detail a level at a time. One whose errors are too small never gets there, and one whose
//! errors are too large, or that has no levels, loads everything in one step.

use std::f64::consts::SQRT_2;

use serde::Serialize;

use super::{Finding, sample};
use crate::stream::{
    camera::{Camera, Pose, Vector, Viewport},
    client::{Client, Eye, Memory, Profile, Selection},
    scene::{NodeId, Role, Scene},
};

const FARTHEST_RADII: f64 = 256.0;
/// The sweep ends this many of a finest tile's radii above its parent's volume, inside which any error refines.
const NEAREST_RADII: f64 = 0.005;
/// Any nearer and the near plane would cull the tile, so the threshold is lowered in place of the camera.
const CLEARANCE_METRES: f64 = 0.25;
const TARGETS: usize = 15;
/// A step of a healthy tree adds one level, so at most eight times the tiles.
const JUMP: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Step {
    pub distance: f64,
    /// The model's diameter on screen.
    pub model_pixels: f64,
    pub tiles: usize,
    pub finest_tiles: usize,
    pub deepest_level: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Sweep {
    /// From far to near.
    pub steps: Vec<Step>,
    pub finest_tiles: usize,
    #[serde(skip)]
    screen_pixels: f64,
    /// How many of the finest tiles were approached, and the name of each that was never drawn.
    #[serde(skip)]
    approached: usize,
    #[serde(skip)]
    unreached: Vec<String>,
}

impl Sweep {
    pub fn run(scene: &Scene, profile: &Profile, viewport: Viewport, threshold: f64) -> Self {
        let is_finest = |id: &NodeId| scene[*id].role == Role::Content && scene[*id].children.is_empty();
        let finest: Vec<NodeId> = scene.ids().filter(is_finest).collect();
        let (site, mut selection) = (&scene.site, Selection::default());
        let from_middle = |id: &&NodeId| (scene[**id].shape.centre - site.centre()).norm();
        let Some(&middle) = finest.iter().min_by(|a, b| from_middle(a).total_cmp(&from_middle(b))) else {
            return Self::default();
        };
        let mut drawn_from = |target, distance: f64| {
            let clear = distance.max(CLEARANCE_METRES);
            let camera =
                Camera { pose: above(scene, target, clear), viewport, threshold: threshold * distance / clear };
            selection.select(&Eye::new(scene, profile, camera), Memory::Complete);
            selection.drawn.iter().map(|seen| seen.node).collect::<Vec<_>>()
        };
        let nearest = |id: NodeId| NEAREST_RADII * scene[id].shape.radius.max(1e-6 * site.radius());
        let distances = std::iter::successors(Some(FARTHEST_RADII * site.radius()), |distance| Some(distance / SQRT_2));
        let steps = distances.take_while(|&distance| distance >= nearest(middle)).map(|distance| {
            let drawn = drawn_from(middle, distance);
            Step {
                distance,
                model_pixels: site.radius() * viewport.height / (distance * viewport.tan_half_fovy()),
                tiles: drawn.len(),
                finest_tiles: drawn.iter().copied().filter(is_finest).count(),
                deepest_level: drawn.iter().map(|&id| scene.level(id)).max().unwrap_or(0),
            }
        });
        let steps = steps.collect();
        // A request volume hides a tile on purpose.
        let is_open = |id: &NodeId| scene.ancestors(*id).chain([*id]).all(|id| scene.tile(id).request_volume.is_none());
        let targets: Vec<_> = sample(&finest, TARGETS).into_iter().filter(is_open).collect();
        let is_unreached = |&&id: &&NodeId| !drawn_from(id, nearest(id)).contains(&id);
        let unreached = targets.iter().filter(is_unreached).map(|&id| scene.name(id)).collect();
        Self { steps, finest_tiles: finest.len(), screen_pixels: viewport.height, approached: targets.len(), unreached }
    }

    pub fn never_refines(&self, client: Client) -> Option<Finding> {
        let (missed, first) = (self.unreached.len(), self.unreached.first()?);
        let message = format!(
            "{missed} of {} finest tiles tried are not drawn even from right above, such as {first}",
            self.approached
        );
        let fix = match client {
            Client::Basic => {
                "Measured to a tile's centre, even true errors can be too small: measure to the volume, lower the \
                 threshold, or build with --error-scale."
            }
            _ => {
                "Errors above them are 0, far too small, or no larger than their own: `truetile assign` measures them."
            }
        };
        (2 * missed > self.approached).then(|| Finding::new("never-refines", message, fix))
    }

    pub fn loads_all_at_once(&self) -> Option<Finding> {
        let before = std::iter::once(1).chain(self.steps.iter().map(|step| step.tiles.max(1)));
        let (step, _) = self.steps.iter().zip(before).find(|(step, before)| {
            let is_small = step.model_pixels < self.screen_pixels / 8.0 && step.finest_tiles >= JUMP;
            2 * step.finest_tiles > self.finest_tiles && (is_small || step.tiles >= JUMP * before)
        })?;
        let message = format!(
            "{} of the {} finest tiles load together at {:.0} m, where the model is {:.0} px across",
            step.finest_tiles, self.finest_tiles, step.distance, step.model_pixels
        );
        let fix = "Errors are far too large (`truetile assign` measures them), or the tree lacks coarse levels \
                   (`truetile build` makes them).";
        Some(Finding::new("loads-all-at-once", message, fix))
    }
}

/// Looking straight down at a tile, from `distance` above its own volume and its parent's.
fn above(scene: &Scene, target: NodeId, distance: f64) -> Pose {
    let centre: Vector = scene[target].shape.centre;
    let [_, north, up] = scene.site.axes_at(centre);
    let top = |id: NodeId| (scene[id].shape.centre - centre).dot(&up) + scene[id].shape.reach(&up);
    let height = top(target).max(scene[target].parent.map_or(0.0, top)) + distance;
    Pose { position: centre + up * height, direction: -up, up: north }
}
