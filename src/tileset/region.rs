//! A bounding region on the WGS84 ellipsoid, with the box and the four planes by which CesiumJS
//! measures the distance to it.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use nalgebra::Vector3;

use super::OrientedBox;
use crate::{geometry::Point, georef::ellipsoid};

#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    /// West, south, east and north in radians, then the lowest and highest height.
    pub numbers: [f64; 6],
    pub fitted_box: OrientedBox,
    /// West, east, south and north.
    sides: [Plane; 4],
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Plane {
    point: Vector3<f64>,
    outward: Vector3<f64>,
}

fn at(longitude: f64, latitude: f64, height: f64) -> Vector3<f64> {
    ellipsoid::to_ecef([longitude, latitude, height]).into()
}

fn east_north_up(longitude: f64, latitude: f64) -> [Vector3<f64>; 3] {
    ellipsoid::east_north_up(longitude, latitude).map(Vector3::from)
}

/// The angle from `west` eastward to `east`, which may lie across the antimeridian.
pub(super) fn width(west: f64, east: f64) -> f64 {
    if east < west { east + TAU - west } else { east - west }
}

impl Region {
    pub fn new(numbers: [f64; 6]) -> Self {
        Self { numbers, fitted_box: fit_box(numbers), sides: sides(numbers) }
    }

    /// The distance as CesiumJS has it: the larger of those to the fitted box and to the region's sides.
    pub fn distance(&self, point: Point) -> f64 {
        let [west, south, east, north, lowest, highest] = self.numbers;
        let [longitude, latitude, height] = ellipsoid::to_geodetic(point);
        let is_over = width(west, longitude) <= width(west, east) && (south..=north).contains(&latitude);
        let beyond = self.sides.map(|side| (Vector3::from(point) - side.point).dot(&side.outward).max(0.0));
        let either = |first: f64, second: f64| if first > 0.0 { first } else { second };
        let across =
            if is_over { 0.0 } else { libm::hypot(either(beyond[0], beyond[1]), either(beyond[2], beyond[3])) };
        let upward = (height - highest).max(lowest - height).max(0.0);
        libm::hypot(across, upward).max(self.fitted_box.distance(point))
    }

    /// Metres east, north and up from the region's middle, and the region's half-sizes in the same terms.
    ///
    /// The point is given both Earth-centred and geodetic. It is inside when no offset exceeds its half-size.
    pub fn offsets(&self, point: Point, [longitude, latitude, height]: [f64; 3]) -> ([f64; 3], [f64; 3]) {
        let [west, south, east, north, lowest, highest] = self.numbers;
        let half_width = width(west, east) / 2.0;
        let eastward = libm::remainder(longitude - west - half_width, TAU);
        let (parallel, meridian) = (Vector3::from(point).xy().norm(), Vector3::from(point).norm());
        (
            [eastward * parallel, (latitude - (south + north) / 2.0) * meridian, height - (lowest + highest) / 2.0],
            [half_width * parallel, (north - south) / 2.0 * meridian, (highest - lowest) / 2.0],
        )
    }
}

fn sides([west, south, east, north, ..]: [f64; 6]) -> [Plane; 4] {
    let middle_latitude = (south + north) / 2.0;
    let outward = [-east_north_up(west, 0.0)[0], east_north_up(east, 0.0)[0]];
    let westward = (at(west, middle_latitude, 0.0) - at(east, middle_latitude, 0.0)).try_normalize(0.0);
    let westward = westward.unwrap_or(outward[0]);
    // A parallel bulges toward the equator, so on that side the plane goes through its middle and not its ends.
    let corner = |longitude: f64, latitude: f64, bulges: bool, outward: Vector3<f64>, toward: Vector3<f64>| {
        let end = at(longitude, latitude, 0.0);
        let middle = at((west + east) / 2.0, latitude, 0.0);
        let run = (end - middle).dot(&outward) / toward.dot(&outward);
        if bulges && run.is_finite() && run >= 0.0 { middle + toward * run } else { end }
    };
    let south_west = corner(west, south, south > 0.0, outward[0], westward);
    let north_east = corner(east, north, north < 0.0, outward[1], -westward);
    let south_up = east_north_up(if south > 0.0 { (west + east) / 2.0 } else { east }, south)[2];
    let north_up = east_north_up(if north < 0.0 { (west + east) / 2.0 } else { west }, north)[2];
    let unit = |vector: Vector3<f64>| vector.try_normalize(0.0).unwrap_or_default();
    [
        Plane { point: south_west, outward: outward[0] },
        Plane { point: north_east, outward: outward[1] },
        Plane { point: south_west, outward: unit(south_up.cross(&westward)) },
        Plane { point: north_east, outward: unit(westward.cross(&north_up)) },
    ]
}

fn fit_box([west, south, east, north, lowest, highest]: [f64; 6]) -> OrientedBox {
    let longitude = west + width(west, east) / 2.0;
    if width(west, east) <= PI {
        // Axes of the plane that touches the ellipsoid at the region's middle.
        let latitude = (south + north) / 2.0;
        let (origin, axes) = (at(longitude, latitude, 0.0), east_north_up(longitude, latitude));
        let along = |axis: usize, lon: f64, lat: f64, height: f64| (at(lon, lat, height) - origin).dot(&axes[axis]);
        let widest = if south < 0.0 && north > 0.0 { 0.0 } else { latitude };
        let left = [north, widest, south].map(|lat| along(0, west, lat, highest)).into_iter().fold(0.0, f64::min);
        let near = along(1, west, south, highest).min(along(1, longitude, south, highest));
        let far = along(1, west, north, highest).max(along(1, longitude, north, highest));
        let bottom = along(2, west, north, lowest).min(along(2, west, south, lowest));
        return from_extents(origin, axes, [[left, -left], [near, far], [bottom, highest]]);
    }
    // More than half way round: one axis is the Earth's.
    let widest = 0f64.max(south).min(north);
    let [eastward, _, outward] = east_north_up(longitude, 0.0);
    let reach = |axis: &Vector3<f64>, lon: f64| at(lon, widest, highest).dot(axis);
    let side = reach(&eastward, longitude + FRAC_PI_2);
    let bottom = at(0.0, south, if south > 0.0 { lowest } else { highest }).z;
    let top = at(0.0, north, if north < 0.0 { lowest } else { highest }).z;
    let depth = [reach(&outward, east), reach(&outward, longitude)];
    from_extents(Vector3::zeros(), [eastward, Vector3::z(), outward], [[-side, side], [bottom, top], depth])
}

fn from_extents(origin: Vector3<f64>, axes: [Vector3<f64>; 3], extents: [[f64; 2]; 3]) -> OrientedBox {
    let offset: Vector3<f64> = axes.iter().zip(extents).map(|(axis, [low, high])| axis * ((low + high) / 2.0)).sum();
    let half_axes = std::array::from_fn(|i| axes[i] * ((extents[i][1] - extents[i][0]) / 2.0));
    OrientedBox { centre: origin + offset, half_axes }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_and_boxes_are_those_of_cesium() {
        // The region; the camera; then the distance and the bounding radius that CesiumJS 1.148 gives.
        for (numbers, camera, distance, radius) in [
            ([0.1, 0.9, 0.101, 0.901, 0.0, 50.0], [0.1005, 0.9005, 400.0], 350.0, 3755.966),
            ([0.1, 0.9, 0.101, 0.901, 0.0, 50.0], [0.102, 0.8995, 20.0], 5094.141, 3755.966),
            ([-0.3, -0.8, 0.1, -0.5, -10.0, 900.0], [-0.5, -0.3, 5000.0], 1_684_235.916, 1_483_362.559),
            ([3.0, -0.2, -3.0, 0.3, 0.0, 100.0], [2.9, 0.4, 50.0], 887_662.653, 1_813_776.922),
            ([-2.0, 0.2, 2.0, 1.0, 0.0, 1000.0], [3.0, 0.0, 1e6], 7_151_528.605, 7_929_265.480),
            ([0.1, 0.5, 0.6, 0.9, 0.0, 10.0], [0.3, 0.4, 0.0], 630_173.975, 1_907_158.354),
        ] {
            let region = Region::new(numbers);
            let found = [region.distance(ellipsoid::to_ecef(camera)), region.fitted_box.radius()];
            assert!((found[0] - distance).abs().max((found[1] - radius).abs()) < 0.002, "{numbers:?}: {found:?}");
        }
    }
}
