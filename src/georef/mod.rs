//! Where a mesh lies on Earth.
//!
//! A [`Placer`] turns the flags, what a file declares and the sidecars near it into a
//! [`Placement`]: a pure function from the file's coordinates to the world's. The world is
//! EPSG:4978 for a source on Earth, and otherwise the source's own frame in metres, Z up.

mod crs;
pub mod ellipsoid;
mod frame;
mod geoid;
mod hints;
mod options;
mod patch;
mod placement;
mod placer;
mod projection;
mod sidecar;
mod summary;

pub use frame::LocalFrame;
pub use options::{Heights, PlacementOptions, Units, Up};
pub use placement::Placement;
pub use placer::Placer;
use serde::{Deserialize, Serialize};
pub use summary::Summary;

use crate::geometry::Point;

/// The name, wherever a CRS is given, of a frame that is nowhere on Earth.
pub const LOCAL_CRS: &str = "local";

/// What a source file says about its own coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    /// The format's convention is Y up.
    pub y_up: bool,
    /// A coordinate reference system, as the file spells it, or [`LOCAL_CRS`]. It rules out sidecars.
    pub crs: Option<String>,
    /// A glTF `CESIUM_RTC` centre, Z up, not yet added to the positions.
    pub rtc_centre: Option<Point>,
}
