//! Which of the missing tiles a client asks for, and in what order.

use super::{profile::Order, sight::Eye};
use crate::stream::scene::{NodeId, Role};

/// CesiumJS's `cullRequestsWhileMovingMultiplier`: a tile must be larger than this many frames of travel.
const FRAMES_OF_TRAVEL: f64 = 60.0;
/// Its `foveatedTimeDelay`.
const STILL_SECONDS: f64 = 0.2;
/// Its `foveatedConeSize`.
const CONE_SHARE: f64 = 0.1;
/// Its `progressiveResolutionHeightFraction`.
const COARSE_SHARE: f64 = 0.3;

/// How the camera has moved lately.
#[derive(Clone, Copy, Default)]
pub struct Travel {
    pub metres_per_frame: f64,
    pub seconds_still: f64,
}

/// Smaller goes first.
type Rank = [f64; 4];

/// Drops the tiles that the client does not ask for in this frame, and says whether rest would bring any back.
pub fn hold_back(eye: &Eye, travel: Travel, missing: &mut Vec<NodeId>) -> bool {
    let before = missing.len();
    if eye.profile.culls_while_moving {
        missing.retain(|&id| FRAMES_OF_TRAVEL * travel.metres_per_frame < (2.0 * eye.scene[id].shape.radius).max(1.0));
    }
    if eye.profile.order == Order::Foveated && travel.seconds_still < STILL_SECONDS {
        missing.retain(|&id| !is_deferred(eye, id));
    }
    let is_held = missing.len() < before;
    if missing.len() > eye.profile.most_wanted {
        sort_by_rank(missing, |id| [eye.measure(id).distance, 0.0, 0.0, 0.0]);
        missing.truncate(eye.profile.most_wanted);
    }
    is_held
}

/// Puts the most urgent first.
pub fn sort(eye: &Eye, tiles: &mut [NodeId]) {
    match eye.profile.order {
        Order::Foveated => sort_by_rank(tiles, |id| foveated_rank(eye, id)),
        Order::HighestError => sort_by_rank(tiles, |id| {
            let seen = eye.measure(id);
            [-seen.sse, seen.distance, 0.0, 0.0]
        }),
    }
}

/// Ties go to the tile nearer the root, which has the smaller number.
fn sort_by_rank(tiles: &mut [NodeId], rank: impl Fn(NodeId) -> Rank) {
    let mut ranked: Vec<_> = tiles.iter().map(|&id| (rank(id), id)).collect();
    ranked.sort_unstable_by(|(a, a_id), (b, b_id)| {
        let first_difference = a.iter().zip(b).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne());
        first_difference.unwrap_or(a_id.cmp(b_id))
    });
    for (tile, (_, id)) in tiles.iter_mut().zip(ranked) {
        *tile = id;
    }
}

fn foveated_rank(eye: &Eye, id: NodeId) -> Rank {
    let node = &eye.scene[id];
    let parent = eye.measure(node.parent.unwrap_or(id));
    let is_coarse = node.parent.is_none() || parent.sse * COARSE_SHARE > eye.camera.threshold;
    // REPLACE siblings are of use only together, so they take their parent's place in the queue.
    let (family, nearness) = if node.additive { (id, -parent.sse) } else { (parent.node, parent.distance) };
    [f64::from(is_deferred(eye, id)), f64::from(!is_coarse), off_axis(eye, family), nearness]
}

/// 1 - |cos| of the angle from the view's axis to the tile's sphere; 0 if the axis pierces it.
fn off_axis(eye: &Eye, id: NodeId) -> f64 {
    let (shape, pose) = (&eye.scene[id].shape, &eye.camera.pose);
    let offset = shape.centre - pose.position;
    let to_axis = pose.direction * offset.dot(&pose.direction) - offset;
    if to_axis.norm() <= shape.radius {
        return 0.0;
    }
    1.0 - (offset + to_axis.normalize() * shape.radius).normalize().dot(&pose.direction).abs()
}

/// Whether an ADD tile away from the middle of the screen waits for the camera to stop.
fn is_deferred(eye: &Eye, id: NodeId) -> bool {
    let node = &eye.scene[id];
    if !node.additive || node.role == Role::Empty {
        return false;
    }
    let edge = 1.0 - libm::cos(eye.camera.viewport.widest_fov() / 2.0);
    let outward = (off_axis(eye, id) - CONE_SHARE * edge) / ((1.0 - CONE_SHARE) * edge);
    let sse = match node.parent {
        Some(parent) if node.error == 0.0 => eye.measure(parent).sse / 2.0,
        _ => eye.measure(id).sse,
    };
    outward > 0.0 && eye.camera.threshold * (1.0 - outward.min(1.0)) <= sse
}
