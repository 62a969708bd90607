//! Bounding volumes: as a tile declares them, and placed in the world.
//!
//! Distances are those of CesiumJS, which decide when a tile refines.

use nalgebra::{Point3, Vector3};

use super::{Region, Transform, largest_scale};
use crate::geometry::{Aabb, Point};

/// The numbers of a `boundingVolume`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Volume {
    /// The centre, then three half-axes.
    Box([f64; 12]),
    /// The centre, then the radius.
    Sphere([f64; 4]),
    /// West, south, east and north in radians, then the lowest and highest height.
    Region([f64; 6]),
    /// Malformed, or of a kind that only an extension defines.
    Unknown,
}

impl Volume {
    /// The smallest box, in these numbers, that holds `bounds`.
    pub fn around(bounds: &Aabb) -> Self {
        let [x, y, z] = bounds.centre();
        let half = |axis: usize, centre: f64| (bounds.max[axis] - centre).max(centre - bounds.min[axis]).max(0.0);
        Self::Box([x, y, z, half(0, x), 0.0, 0.0, 0.0, half(1, y), 0.0, 0.0, 0.0, half(2, z)])
    }

    /// The JSON key and its numbers.
    pub fn numbers(&self) -> Option<(&'static str, &[f64])> {
        match self {
            Self::Box(numbers) => Some(("box", numbers)),
            Self::Sphere(numbers) => Some(("sphere", numbers)),
            Self::Region(numbers) => Some(("region", numbers)),
            Self::Unknown => None,
        }
    }

    /// A region is already in the world: no transform applies to it.
    pub fn place(&self, transform: &Transform) -> PlacedVolume {
        let point = |numbers: &[f64]| transform.transform_point(&Point3::from_slice(&numbers[..3])).coords;
        match self {
            Self::Box(numbers) => {
                let axis = |start: usize| transform.transform_vector(&Vector3::from_row_slice(&numbers[start..][..3]));
                PlacedVolume::Box(OrientedBox { centre: point(numbers), half_axes: [3, 6, 9].map(axis) })
            }
            Self::Sphere(numbers) => {
                PlacedVolume::Sphere { centre: point(numbers), radius: numbers[3] * largest_scale(transform) }
            }
            Self::Region(numbers) => PlacedVolume::Region(Box::new(Region::new(*numbers))),
            Self::Unknown => PlacedVolume::Everywhere,
        }
    }
}

impl serde::Serialize for Volume {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let spelled = |numbers: &[f64]| numbers.iter().copied().map(super::write::Number).collect::<Vec<_>>();
        serializer.collect_map(self.numbers().map(|(key, numbers)| (key, spelled(numbers))))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrientedBox {
    pub centre: Vector3<f64>,
    pub half_axes: [Vector3<f64>; 3],
}

impl OrientedBox {
    /// The unit vector of each half-axis. Those of no length are made square to the others.
    pub fn directions(&self) -> [Vector3<f64>; 3] {
        let mut directions = self.half_axes.map(|axis| axis.try_normalize(0.0));
        for missing in 0..3 {
            if directions[missing].is_none() {
                let (next, last) = (directions[(missing + 1) % 3], directions[(missing + 2) % 3]);
                let both = next.zip(last).and_then(|(next, last)| next.cross(&last).try_normalize(0.0));
                directions[missing] = both.or_else(|| {
                    let known = next.or(last).unwrap_or_else(Vector3::z);
                    known.cross(&Vector3::ith(known.iamin(), 1.0)).try_normalize(0.0)
                });
            }
        }
        directions.map(|direction| direction.unwrap_or_else(Vector3::x))
    }

    /// 0 inside. Like CesiumJS, this takes the half-axes to be square to each other.
    pub fn distance(&self, point: Point) -> f64 {
        let offset = Vector3::from(point) - self.centre;
        let directions = self.directions();
        let beyond = |axis: usize| (offset.dot(&directions[axis]).abs() - self.half_axes[axis].norm()).max(0.0);
        Vector3::new(beyond(0), beyond(1), beyond(2)).norm()
    }

    /// The radius of CesiumJS's sphere round the box.
    pub fn radius(&self) -> f64 {
        self.half_axes.iter().sum::<Vector3<f64>>().norm()
    }
}

/// A volume in the world, in metres.
#[derive(Clone, Debug, PartialEq)]
pub enum PlacedVolume {
    Box(OrientedBox),
    Sphere {
        centre: Vector3<f64>,
        radius: f64,
    },
    Region(Box<Region>),
    /// Stands for [`Volume::Unknown`]: it holds every point.
    Everywhere,
}

impl PlacedVolume {
    /// The distance that screen-space error is computed from; 0 inside.
    pub fn distance(&self, point: Point) -> f64 {
        match self {
            Self::Box(oriented) => oriented.distance(point),
            Self::Sphere { centre, radius } => ((Vector3::from(point) - centre).norm() - radius).max(0.0),
            Self::Region(region) => region.distance(point),
            Self::Everywhere => 0.0,
        }
    }

    /// The box itself, or the one that clients fit round a region.
    pub fn oriented_box(&self) -> Option<&OrientedBox> {
        match self {
            Self::Box(oriented) => Some(oriented),
            Self::Region(region) => Some(&region.fitted_box),
            Self::Sphere { .. } | Self::Everywhere => None,
        }
    }

    /// The centre and radius of a sphere that holds the volume.
    pub fn bounding_sphere(&self) -> Option<(Vector3<f64>, f64)> {
        match self {
            Self::Sphere { centre, radius } => Some((*centre, *radius)),
            _ => self.oriented_box().map(|oriented| (oriented.centre, oriented.radius())),
        }
    }

    pub fn diameter(&self) -> Option<f64> {
        self.bounding_sphere().map(|(_, radius)| 2.0 * radius)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_moves_turns_and_grows_with_its_transform() {
        let unit = Volume::around(&Aabb { min: [-1.0, -2.0, -3.0], max: [1.0, 2.0, 3.0] });
        let turned = Transform::new_rotation(Vector3::z() * std::f64::consts::FRAC_PI_2);
        let placed = unit.place(&turned.append_scaling(2.0).append_translation(&Vector3::new(100.0, 0.0, 0.0)));
        assert_eq!(placed.distance([103.9, 1.9, -5.9]), 0.0);
        assert!((placed.distance([107.0, 6.0, 0.0]) - 5.0).abs() < 1e-12);
    }

    #[test]
    fn flat_boxes_still_have_a_distance_in_every_direction() {
        let distance =
            |max, point| Volume::around(&Aabb { min: [0.0; 3], max }).place(&Transform::identity()).distance(point);
        assert_eq!(distance([2.0, 2.0, 0.0], [1.0, 1.0, 7.0]), 7.0);
        assert_eq!(distance([0.0, 2.0, 0.0], [3.0, 1.0, 4.0]), 5.0);
        assert_eq!(distance([0.0; 3], [2.0, 3.0, 6.0]), 7.0);
    }

    #[test]
    fn a_sphere_takes_the_largest_scale() {
        let stretched = Transform::new_nonuniform_scaling(&Vector3::new(1.0, 3.0, 2.0));
        assert_eq!(Volume::Sphere([0.0, 0.0, 0.0, 1.0]).place(&stretched).distance([10.0, 0.0, 0.0]), 7.0);
    }
}
