//! Where a mesh lies on Earth.

use serde::{Deserialize, Serialize};

use crate::geometry::Point;

/// What a source file says about its own coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    /// The format's convention is Y up.
    pub y_up: bool,
    /// A coordinate reference system, as the file spells it.
    pub crs: Option<String>,
    /// A glTF `CESIUM_RTC` centre, Z up, not yet added to the positions.
    pub rtc_centre: Option<Point>,
}
