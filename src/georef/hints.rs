//! Notices coordinates that do not suit what was said about them. Boxes here are in the CRS's units, Z up.

use anyhow::{Result, ensure};
use proj_core::ProjectionMethod;

use super::{
    ellipsoid, options,
    projection::{Located, Projection},
};
use crate::{Warning, geometry::Aabb};

/// No one models this far from their own origin without a map in mind.
const FAR_METRES: f64 = 10_000.0;
const EDGE_OF_SPACE_METRES: f64 = 100_000.0;

fn is_far_from_origin(bounds: &Aabb) -> bool {
    let [x, y, _] = bounds.centre();
    x.abs().max(y.abs()) > FAR_METRES.max(2.0 * bounds.longest_side())
}

/// Whether vertices hold absolute coordinates, though a sidecar gives an offset for relative ones.
pub fn includes_offset(bounds: &Aabb, offset: [f64; 3]) -> bool {
    let ([x, y, _], reach) = (bounds.centre(), libm::hypot(offset[0], offset[1]));
    reach > 10.0 * FAR_METRES && libm::hypot(x - offset[0], y - offset[1]) < reach / 4.0
}

/// For a source that nothing places.
pub fn unplaced(bounds: &Aabb) -> Option<Warning> {
    let ([x, y, z], [width, depth, height]) = (bounds.centre(), bounds.size());
    let across = width.max(depth);
    let (look, remedy) = if z.abs() > EDGE_OF_SPACE_METRES && ellipsoid::is_near_surface([x, y, z]) {
        ("Earth-centred", "--crs EPSG:4978")
    } else if is_far_from_origin(bounds) {
        ("projected", "--crs with their EPSG code")
    } else if z.abs() > EDGE_OF_SPACE_METRES.max(2.0 * bounds.longest_side()) {
        ("projected, with another axis up", "--up, and --crs with their EPSG code,")
    } else if options::check_degrees(x, y).is_ok() && x.abs().max(y.abs()) > 10.0 * across && height > 100.0 * across {
        ("like degrees", "--crs EPSG:4326")
    } else {
        return None;
    };
    let message = format!("the coordinates look {look}, but no CRS is named: give {remedy} to place them on Earth");
    Some(Warning::new("looks-georeferenced", message))
}

pub fn anchored(bounds: &Aabb) -> Option<Warning> {
    let message = "the model lies far from its own origin, and so from the anchor: give --crs if its coordinates are \
                   projected, or --offset to bring it to the origin";
    is_far_from_origin(bounds).then(|| Warning::new("far-from-anchor", message))
}

pub fn check_earth_centred(bounds: &Aabb) -> Result<()> {
    // The centre of a continent's box is deep underground.
    let depth = -ellipsoid::to_geodetic(bounds.centre())[2];
    ensure!(
        depth < EDGE_OF_SPACE_METRES + bounds.diagonal(),
        "the CRS is Earth-centred, but the coordinates lie {:.0} km underground: check --crs, --offset and --units",
        depth / 1000.0
    );
    Ok(())
}

/// Returns the centre's place. The box's heights are in metres.
pub fn check_map<'a>(bounds: &Aabb, projection: &'a Projection) -> Result<(Located<'a>, Option<Warning>)> {
    let ([x, y, z], name) = (bounds.centre(), &projection.crs.name);
    ensure!(z.abs() < EDGE_OF_SPACE_METRES, "heights near {z:.0} m do not suit {name}: check --up, --units and --crs");
    let method = projection.crs.horizontal.as_projected().map(|projected| projected.method());
    if method.is_none() {
        for [longitude, latitude, _] in [bounds.min, bounds.max] {
            options::check_degrees(longitude, latitude)
                .map_err(|error| error.context(format!("{name} takes longitude, then latitude")))?;
        }
    }
    let place =
        projection.locate(x, y).map_err(|error| error.context(format!("the coordinates are outside {name}")))?;
    let unit = projection.crs.metres_per_unit().unwrap_or(1.0);
    let is_out_of_zone = matches!(method, Some(ProjectionMethod::TransverseMercator { false_easting, .. })
        if (x * unit - false_easting).abs() > 1e6 || (false_easting > 1e5 && x.abs().max(y.abs()) * unit < FAR_METRES));
    let warning = (is_out_of_zone || place.operation.degrees_outside(&place) > 0.0).then(|| {
        let message = format!(
            "the model lands near longitude {:.0}, latitude {:.0}, outside the area of {name} or of its datum shift: \
             check --crs and --offset, and give --north-first if x is the northing",
            place.longitude, place.latitude
        );
        Warning::new("outside-crs-area", message)
    });
    Ok((place, warning))
}
