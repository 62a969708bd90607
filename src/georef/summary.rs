//! How a source was placed, for the report and the manifest.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Up;
use crate::geometry::Point;

/// Sources that share a georeference have equal summaries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The coordinate reference system; absent when the source is nowhere on Earth.
    pub crs: Option<String>,
    /// What named it: a flag, a sidecar or the file itself.
    pub named_by: Option<String>,
    pub up: Up,
    /// The vertices give the northing or latitude first.
    pub north_first: bool,
    /// The length of one unit of the vertices; of their heights, where x and y are degrees.
    pub metres_per_unit: f64,
    /// Added to every vertex, in the CRS's units.
    pub offset: Point,
    /// The datum operation at the source's centre.
    pub operation: Option<String>,
    /// That operation's accuracy in metres, where EPSG states one.
    pub accuracy: Option<f64>,
    /// What heights were taken to be measured from, and why.
    pub heights: Option<String>,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            self.crs.as_deref().unwrap_or("local: no georeference, so the source's own frame in metres, Z up"),
        )?;
        if let Some(named_by) = &self.named_by {
            write!(f, ", from {named_by}")?;
        }
        if self.north_first {
            f.write_str("; north first")?;
        }
        if let [x, y, z] = self.offset
            && self.offset != [0.0; 3]
        {
            write!(f, "; offset {x}, {y}, {z}")?;
        }
        match (&self.operation, self.accuracy) {
            (Some(operation), Some(0.0)) => write!(f, "; {operation} (exact)")?,
            (Some(operation), Some(metres)) => write!(f, "; {operation} (accurate to {metres} m)")?,
            (Some(operation), None) => write!(f, "; {operation} (accuracy not stated)")?,
            (None, _) => {}
        }
        self.heights.iter().try_for_each(|heights| write!(f, "; heights {heights}"))
    }
}
