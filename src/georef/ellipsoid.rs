//! The WGS 84 ellipsoid. A geodetic position is longitude and latitude in radians, then height in metres.

use libm::{atan2, hypot, sincos};

use crate::geometry::Point;

pub const SEMI_MAJOR_AXIS: f64 = 6_378_137.0;
const FLATTENING: f64 = 1.0 / 298.257_223_563;
const SEMI_MINOR_AXIS: f64 = SEMI_MAJOR_AXIS * (1.0 - FLATTENING);
const ECCENTRICITY_SQUARED: f64 = FLATTENING * (2.0 - FLATTENING);

pub fn to_ecef([longitude, latitude, height]: [f64; 3]) -> Point {
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) = (sincos(longitude), sincos(latitude));
    let normal_radius = SEMI_MAJOR_AXIS / (1.0 - ECCENTRICITY_SQUARED * sin_lat * sin_lat).sqrt();
    let from_axis = (normal_radius + height) * cos_lat;
    [from_axis * cos_lon, from_axis * sin_lon, (normal_radius * (1.0 - ECCENTRICITY_SQUARED) + height) * sin_lat]
}

/// Bowring's iteration (Survey Review, 1976). Three rounds reach rounding error from the mantle to orbit.
pub fn to_geodetic([x, y, z]: Point) -> [f64; 3] {
    let from_axis = hypot(x, y);
    let mut reduced = atan2(z, (1.0 - FLATTENING) * from_axis);
    let mut latitude = 0.0;
    for _ in 0..3 {
        let (sin, cos) = sincos(reduced);
        latitude = atan2(
            z + ECCENTRICITY_SQUARED / (1.0 - ECCENTRICITY_SQUARED) * SEMI_MINOR_AXIS * sin * sin * sin,
            from_axis - ECCENTRICITY_SQUARED * SEMI_MAJOR_AXIS * cos * cos * cos,
        );
        let (sin, cos) = sincos(latitude);
        reduced = atan2((1.0 - FLATTENING) * sin, cos);
    }
    let (sin, cos) = sincos(latitude);
    let height = from_axis * cos + z * sin - SEMI_MAJOR_AXIS * (1.0 - ECCENTRICITY_SQUARED * sin * sin).sqrt();
    [atan2(y, x), latitude, height]
}

/// The unit vectors east, north and up, in EPSG:4978.
pub fn east_north_up(longitude: f64, latitude: f64) -> [Point; 3] {
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) = (sincos(longitude), sincos(latitude));
    [
        [-sin_lon, cos_lon, 0.0],
        [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat],
        [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat],
    ]
}

/// Whether an EPSG:4978 position lies between the deepest trench and the edge of space.
pub fn is_near_surface(point: Point) -> bool {
    (-20_000.0..100_000.0).contains(&to_geodetic(point)[2])
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{FRAC_PI_2, PI};

    use super::*;

    #[test]
    fn geodetic_positions_survive_a_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut between = |limit: f64| (2.0 * random.f64() - 1.0) * limit;
        let scattered: Vec<_> = (0..1000).map(|_| [between(PI), between(FRAC_PI_2), between(1e6)]).collect();
        for place in scattered.into_iter().chain([[0.0, FRAC_PI_2, 12.0], [0.0, -FRAC_PI_2, -3.0], [0.0; 3]]) {
            let [longitude, latitude, height] = to_geodetic(to_ecef(place));
            assert!((longitude - place[0]).abs() < 1e-13 && (latitude - place[1]).abs() < 1e-13, "{place:?}");
            assert!((height - place[2]).abs() < 1e-7, "{place:?}");
        }
    }
}
