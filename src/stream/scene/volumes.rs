//! What each client makes of a declared bounding volume.

use std::{
    array::from_fn,
    f64::consts::{FRAC_PI_2, PI, TAU},
};

use super::Shape;
use crate::{
    georef::ellipsoid,
    stream::{camera::Vector, client::Client},
    tileset::{OrientedBox, PlacedVolume},
};

impl Shape {
    /// A region becomes the box that CesiumJS fits round it.
    pub fn of(volume: &PlacedVolume) -> Option<Self> {
        match volume {
            PlacedVolume::Sphere { centre, radius } => Some(Self::sphere(*centre, *radius)),
            _ => volume.oriented_box().map(|oriented| Self::oriented_box(oriented.centre, oriented.half_axes)),
        }
    }
}

/// The shape that the client culls, and the volume that it measures distance to.
pub fn as_seen_by(client: Client, volume: PlacedVolume) -> Option<(Shape, PlacedVolume)> {
    let volume = match (client, volume) {
        (Client::Three, PlacedVolume::Region(region)) => PlacedVolume::Box(three_box(region.numbers)),
        (Client::Basic, volume) => {
            let Shape { centre, radius, .. } = match volume {
                PlacedVolume::Region(region) => sampled_sphere(region.numbers),
                volume => Shape::of(&volume)?,
            };
            return Some((Shape::sphere(centre, radius), PlacedVolume::Sphere { centre, radius: 0.0 }));
        }
        (_, volume) => volume,
    };
    Some((Shape::of(&volume)?, volume))
}

/// CesiumJS's test for `cullWithChildrenBounds`. It looks only along the line between the centres, and adds up each
/// component's magnitude where a projection would add the components first.
pub fn seems_inside(child: &Shape, parent: &Shape) -> bool {
    let (Some(child_axes), Some(parent_axes)) = (child.half_axes, parent.half_axes) else { return false };
    let offset = child.centre - parent.centre;
    let along = offset / offset.norm();
    let spread = |axes: [Vector; 3]| {
        axes.iter().flat_map(|axis| axis.iter().zip(&along)).fold(0.0, |sum, (a, b)| sum + (a * b).abs())
    };
    offset == Vector::zeros() || spread(parent_axes) > spread(child_axes) + offset.norm()
}

fn at(longitude: f64, latitude: f64, height: f64) -> Vector {
    ellipsoid::to_ecef([longitude, latitude, height]).into()
}

/// Round a grid of 3 by 3 points on the region's floor and another on its ceiling.
fn sampled_sphere([west, south, east, north, low, high]: [f64; 6]) -> Shape {
    let east = if east < west { east + TAU } else { east };
    let between = |from: f64, to: f64, halves: usize| from + (to - from) * halves as f64 / 2.0;
    let points: [Vector; 18] =
        from_fn(|i| at(between(west, east, i % 3), between(south, north, i / 3 % 3), [low, high][i / 9]));
    let centre = points.iter().sum::<Vector>() / 18.0;
    Shape::sphere(centre, points.iter().map(|point| (point - centre).norm()).fold(0.0, f64::max))
}

/// The box that 3d-tiles-renderer fits round a region. It differs from CesiumJS's by the Earth's curvature.
fn three_box([west, south, east, north, low, high]: [f64; 6]) -> OrientedBox {
    let (longitude, latitude) = ((west + east) / 2.0, (south + north) / 2.0);
    let widest = 0_f64.max(south).min(north);
    let is_narrow = east - west <= PI;
    let axes = ellipsoid::east_north_up(longitude, if is_narrow { latitude } else { 0.0 }).map(Vector::from);
    let along = |axis: usize, longitude, latitude, height| at(longitude, latitude, height).dot(&axes[axis]);
    let half_width = along(0, if is_narrow { west } else { longitude + FRAC_PI_2 }, widest, high).abs();
    let (northward, upward) = if is_narrow {
        let edge = |latitude| [west, longitude].map(|longitude| along(1, longitude, latitude, high));
        let ([south_corner, south_middle], [north_corner, north_middle]) = (edge(south), edge(north));
        let floor = along(2, west, south, low).min(along(2, west, north, low));
        ([south_corner.min(south_middle), north_corner.max(north_middle)], [floor, along(2, longitude, latitude, high)])
    } else {
        let bottom = along(1, 0.0, south, if south > 0.0 { low } else { high });
        let top = along(1, 0.0, north, if north < 0.0 { low } else { high });
        ([bottom, top], [along(2, east, widest, high), along(2, longitude, widest, high)])
    };
    let ranges = [[-half_width, half_width], northward, upward];
    OrientedBox {
        centre: (0..3).map(|i| axes[i] * (ranges[i][0] + ranges[i][1]) / 2.0).sum(),
        half_axes: from_fn(|i| axes[i] * (ranges[i][1] - ranges[i][0]) / 2.0),
    }
}
