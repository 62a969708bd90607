//! The habits in which real clients differ. One traversal and one frame loop read them.

use serde::{Deserialize, Serialize};

use super::cache::{Budget, Size, WhenFull};
use crate::stream::camera::Viewport;

const MIB: u64 = 1 << 20;
const UNLIMITED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    /// CesiumJS, with its default options
    #[default]
    Cesiumjs,
    /// 3d-tiles-renderer for three.js, with its default options
    Three,
    /// A minimal hand-written loader
    Basic,
}

/// Which children must have loaded before a REPLACE tile gives way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaits {
    /// All, on screen or not. A failed child holds the parent for good; an empty one does not.
    AllLoaded,
    /// All, on screen or not; a failed child counts as done. A tile that would refine into nothing visible is hidden.
    AllFinished,
    /// The visible ones, and nothing below them is asked for until then.
    VisibleLevel,
}

/// When a child of an ADD tile is left out because its parent's error is small enough at the child's distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AddShortcut {
    /// Except for the root of another file.
    WithinFile,
    /// Except for a child whose own error is 0.
    UnlessExact,
    Never,
}

/// Which of the wanted tiles is requested first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// Coarse levels, then the middle of the screen, then the nearest. ADD tiles off the middle wait for rest.
    Foveated,
    HighestError,
}

/// CesiumJS's `dynamicScreenSpaceError`, which lowers the error of far tiles in a view along the ground.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DynamicError {
    pub density: f64,
    pub pixels: f64,
    pub height_falloff: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Profile {
    pub client: Client,
    /// Nothing is drawn while the top-level error is within the threshold.
    pub root_gate: bool,
    /// A plane that a parent is wholly inside of is not tried on its children.
    pub inherits_planes: bool,
    /// A box is also culled when one of its own faces separates it from the frustum.
    pub culls_by_faces: bool,
    /// CesiumJS's `cullWithChildrenBounds`.
    pub culls_by_children: bool,
    pub culls_by_horizon: bool,
    /// A camera inside a volume sees an infinite error, even of a tile whose error is 0.
    pub infinite_inside: bool,
    pub dynamic_error: Option<DynamicError>,
    pub add_shortcut: AddShortcut,
    pub awaits: Awaits,
    pub order: Order,
    /// CesiumJS's `cullRequestsWhileMoving`.
    pub culls_while_moving: bool,
    /// Only this many of the missing tiles, the nearest, are considered in a frame.
    pub most_wanted: usize,
    pub requests_in_flight: usize,
    /// A transfer is dropped once no traversal wants its tile.
    pub cancels: bool,
    /// The least time between traversals while the camera moves; with it, a still camera causes none.
    pub traversal_seconds: Option<f64>,
    /// From a decoded tile to one that can be drawn. CesiumJS builds a model in steps, one a frame.
    pub preparation_frames: usize,
    pub disposals_per_frame: usize,
    pub budget: Budget,
}

impl Client {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cesiumjs => "cesiumjs",
            Self::Three => "three",
            Self::Basic => "basic",
        }
    }

    /// The usual field of view: 60°, which CesiumJS lays across the longer side.
    pub fn viewport(self, width: u32, height: u32) -> Viewport {
        let viewport = Viewport { width: width.into(), height: height.into(), fovy: 60_f64.to_radians() };
        match self {
            Self::Cesiumjs => {
                Viewport { fovy: 2.0 * libm::atan(viewport.tan_half_fovy() / viewport.aspect().max(1.0)), ..viewport }
            }
            Self::Three | Self::Basic => viewport,
        }
    }

    pub fn profile(self) -> Profile {
        let basic = Profile {
            client: self,
            root_gate: false,
            inherits_planes: false,
            culls_by_faces: false,
            culls_by_children: false,
            culls_by_horizon: true,
            infinite_inside: false,
            dynamic_error: None,
            add_shortcut: AddShortcut::Never,
            awaits: Awaits::VisibleLevel,
            order: Order::HighestError,
            culls_while_moving: false,
            most_wanted: 64,
            requests_in_flight: 6,
            cancels: true,
            traversal_seconds: Some(0.2),
            preparation_frames: 0,
            disposals_per_frame: 4,
            budget: Budget {
                size: Size { bytes: 512 * MIB, tiles: UNLIMITED },
                overflow: Size::default(),
                when_full: WhenFull::Hard,
            },
        };
        let library = Profile {
            culls_by_horizon: false,
            most_wanted: usize::MAX,
            traversal_seconds: None,
            disposals_per_frame: usize::MAX,
            ..basic
        };
        match self {
            Self::Basic => basic,
            Self::Cesiumjs => Profile {
                root_gate: true,
                inherits_planes: true,
                culls_by_children: true,
                dynamic_error: Some(DynamicError { density: 2e-4, pixels: 24.0, height_falloff: 0.25 }),
                add_shortcut: AddShortcut::WithinFile,
                awaits: Awaits::AllLoaded,
                order: Order::Foveated,
                culls_while_moving: true,
                requests_in_flight: 18,
                preparation_frames: 3,
                budget: Budget {
                    size: Size { bytes: 512 * MIB, tiles: UNLIMITED },
                    overflow: Size { bytes: 512 * MIB, tiles: UNLIMITED },
                    when_full: WhenFull::RaiseThreshold,
                },
                ..library
            },
            Self::Three => Profile {
                culls_by_faces: true,
                infinite_inside: true,
                add_shortcut: AddShortcut::UnlessExact,
                awaits: Awaits::AllFinished,
                requests_in_flight: 25,
                cancels: false,
                budget: Budget {
                    size: Size { bytes: 1024 * MIB * 3 / 10, tiles: 6000 },
                    overflow: Size { bytes: 1024 * MIB / 10, tiles: 2000 },
                    when_full: WhenFull::StopRequests,
                },
                ..library
            },
        }
    }
}
