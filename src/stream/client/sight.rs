//! How one camera sees one tile, by a client's rules: whether it is visible, how far it is, and its error in pixels.

use super::profile::{AddShortcut, DynamicError, Profile};
use crate::{
    georef::ellipsoid,
    stream::{
        camera::{Camera, Frustum, Vector},
        scene::{Horizon, Node, NodeId, Planes, Role, Scene},
    },
    tileset::{Lens, screen_space_error},
};

#[derive(Clone, Copy, Debug)]
pub struct Sight {
    pub node: NodeId,
    /// The frustum's planes that cut the volume, or None if it is outside.
    pub planes: Option<Planes>,
    pub in_request_volume: bool,
    pub visible: bool,
}

/// A tile and its measures in one frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seen {
    pub node: NodeId,
    pub distance: f64,
    pub sse: f64,
}

pub struct Eye<'a> {
    pub scene: &'a Scene,
    pub profile: &'a Profile,
    pub camera: Camera,
    frustum: Frustum,
    horizon: Option<Horizon>,
    lens: Lens,
    /// The dynamic error's density for this camera, and its full strength in pixels.
    fog: Option<(f64, f64)>,
}

impl<'a> Eye<'a> {
    pub fn new(scene: &'a Scene, profile: &'a Profile, camera: Camera) -> Self {
        let has_horizon = profile.culls_by_horizon && scene.site.frame.on_earth;
        let fog = profile.dynamic_error.map(|dynamic| (fog_density(scene, &camera, &dynamic), dynamic.pixels));
        Self {
            scene,
            profile,
            camera,
            frustum: Frustum::of(&camera),
            horizon: has_horizon.then(|| Horizon::from(camera.pose.position)).flatten(),
            lens: Lens::new(camera.viewport.height, camera.viewport.fovy),
            fog: fog.filter(|&(density, _)| density > 0.0),
        }
    }

    /// The pixels that `error` metres cover at `distance`, as the client reckons them.
    #[inline]
    pub fn sse(&self, error: f64, distance: f64) -> f64 {
        if distance == 0.0 && self.profile.infinite_inside {
            return f64::INFINITY;
        }
        let plain = screen_space_error(error, distance, &self.lens);
        match self.fog {
            Some((density, pixels)) if error > 0.0 => plain - pixels * (1.0 - libm::exp(-(distance * density).powi(2))),
            _ => plain,
        }
    }

    #[inline]
    pub fn measure(&self, id: NodeId) -> Seen {
        let node = &self.scene[id];
        let distance = node.distance(&self.camera.pose.position);
        Seen { node: id, distance, sse: self.sse(node.error, distance) }
    }

    /// Whether the client starts a walk at all.
    pub fn passes_root_gate(&self) -> bool {
        !self.profile.root_gate
            || self.sse(self.scene.top_error, self.measure(Scene::ROOT).distance) > self.camera.threshold
    }

    /// Tests the tile's own volumes. `outer` is the parent's `planes`.
    #[inline]
    pub fn glance(&self, id: NodeId, outer: Option<Planes>) -> Sight {
        let node = &self.scene[id];
        let to_test = if self.profile.inherits_planes { outer } else { Some(Planes::ALL) };
        let planes = to_test.and_then(|to_test| self.cut_by(node, to_test));
        let request_volume = node.limits.as_ref().and_then(|limits| limits.request.as_ref());
        let in_request_volume =
            request_volume.is_none_or(|volume| volume.distance(self.camera.pose.position.into()) == 0.0);
        Sight { node: id, planes, in_request_volume, visible: planes.is_some() && in_request_volume }
    }

    #[inline]
    fn cut_by(&self, node: &Node, to_test: Planes) -> Option<Planes> {
        let planes = node.shape.cut_by(&self.frustum, to_test)?;
        // A box can be clear of the frustum yet outside none of its planes only where two of them cut it.
        let is_apart = self.profile.culls_by_faces && planes.count() > 1 && node.shape.face_separates(&self.frustum);
        let is_beyond = self.horizon.as_ref().is_some_and(|horizon| horizon.hides(&node.shape));
        (!is_apart && !is_beyond).then_some(planes)
    }

    /// Whether the shortcut for children of ADD tiles leaves this one out.
    #[inline]
    pub fn is_spared_by_parent(&self, node: &Node) -> bool {
        let Some(parent) = node.parent.filter(|_| node.parent_is_additive).map(|id| &self.scene[id]) else {
            return false;
        };
        let applies = match self.profile.add_shortcut {
            AddShortcut::WithinFile => parent.role != Role::Index,
            AddShortcut::UnlessExact => node.error > 0.0,
            AddShortcut::Never => false,
        };
        applies && self.sse(parent.error, node.distance(&self.camera.pose.position)) <= self.camera.threshold
    }

    /// CesiumJS's shortcut of hiding a tile whose children are all out of view.
    #[inline]
    pub fn is_hidden_by_children(&self, node: &Node, sight: &Sight) -> bool {
        self.profile.culls_by_children
            && node.encloses_children
            && !node.children.clone().any(|child| self.glance(child, sight.planes).visible)
    }

    /// The content's own volume can cull the draw, though not the walk.
    #[inline]
    pub fn sees_content(&self, node: &Node, sight: &Sight) -> bool {
        let content = node.limits.as_ref().and_then(|limits| limits.content.as_ref());
        content.is_none_or(|shape| {
            sight.planes == Some(Planes::NONE) || shape.cut_by(&self.frustum, Planes::ALL).is_some()
        })
    }
}

/// Strongest for a camera low in the tileset that looks along the ground; 0 above it or looking straight down.
fn fog_density(scene: &Scene, camera: &Camera, dynamic: &DynamicError) -> f64 {
    let (position, direction) = (camera.pose.position, camera.pose.direction);
    let (height, climb) = match &scene.heights.to_local {
        Some(to_local) => {
            (to_local.transform_point(&position.into()).z, to_local.transform_vector(&direction).normalize().z)
        }
        None => (ellipsoid::to_geodetic(position.into())[2], direction.dot(&Vector::normalize(&position))),
    };
    let [low, high] = scene.heights.range;
    let close = low + (high - low) * dynamic.height_falloff;
    let above = ((height - close) / (high - close)).clamp(0.0, 1.0);
    dynamic.density * (1.0 - climb.abs()) * (1.0 - above)
}
