//! Where a tileset lies and which way is up there. It is the same for every client.

use nalgebra::{Matrix4, Point3};

use super::{Shape, content_volume};
use crate::{
    geometry::Aabb,
    georef::{LocalFrame, ellipsoid},
    stream::{camera::Vector, spread::Spread},
    tileset::{PlacedVolume, Tile, Tileset},
};

/// CesiumJS takes a centre that is further than this from the origin to be in EPSG:4978.
const POLAR_RADIUS: f64 = 6_356_752.314_245_179;

pub struct Site {
    /// East, north and up on Earth; anywhere else, x, y and z.
    pub frame: LocalFrame,
    /// The volumes of the finest tiles, in `frame`. A root's own volume is often far larger than what it holds.
    pub finest: Vec<Aabb>,
    pub bounds: Aabb,
    /// The median diameter of the finest tiles.
    pub finest_diameter: f64,
    /// The median error that they remove, which is their parents'.
    pub last_error: f64,
}

impl Site {
    pub fn of(tileset: &Tileset) -> Option<Self> {
        let root = Shape::of(&tileset.root().placed_volume())?;
        let tiles: Vec<_> = tileset.full_detail().iter().map(|&id| &tileset.tiles[id]).collect();
        let mut shapes: Vec<_> = tiles.iter().filter_map(|tile| Shape::of(&tile.placed_volume())).collect();
        if shapes.is_empty() {
            shapes.push(root);
        }
        let middle = (shapes.iter().map(|shape| shape.centre).sum::<Vector>() / shapes.len() as f64).into();
        let frame = LocalFrame::at(middle, ellipsoid::is_near_surface(middle));
        let axes = frame.axes.map(Vector::from);
        let finest: Vec<_> = shapes
            .iter()
            .map(|shape| shape.extent(&middle.into(), &axes))
            .map(|[min, max]| Aabb { min, max })
            .collect();
        let bounds = finest.iter().copied().fold(Aabb::EMPTY, Aabb::union);
        let parents = tiles.iter().filter_map(|tile| tile.parent).map(|parent| &tileset.tiles[parent]);
        (bounds.diagonal() > 0.0 && bounds.diagonal() < 1e30).then(|| Self {
            frame,
            finest_diameter: Spread::of(finest.iter().map(Aabb::diagonal).collect()).median,
            last_error: Spread::of(parents.map(Tile::scaled_error).collect()).median,
            finest,
            bounds,
        })
    }

    pub fn radius(&self) -> f64 {
        self.bounds.diagonal() / 2.0
    }

    pub fn centre(&self) -> Vector {
        self.to_world(self.bounds.centre().into())
    }

    pub fn to_world(&self, local: Vector) -> Vector {
        self.frame.to_world(local.into()).into()
    }

    /// East, north and up at a position.
    pub fn axes_at(&self, position: Vector) -> [Vector; 3] {
        LocalFrame::at(position.into(), self.frame.on_earth).axes.map(Vector::from)
    }
}

/// The heights that CesiumJS's dynamic error measures the camera against.
pub struct Heights {
    pub range: [f64; 2],
    /// Into the root's frame, where z is height; None where height is above the ellipsoid.
    pub to_local: Option<Matrix4<f64>>,
}

impl Heights {
    pub fn of(root: &Tile) -> Self {
        let volume = content_volume(root).unwrap_or_else(|| root.placed_volume());
        if let PlacedVolume::Region(region) = &volume {
            return Self { range: [region.numbers[4], region.numbers[5]], to_local: None };
        }
        let shape = Shape::of(&volume).unwrap_or(Shape::sphere(Vector::zeros(), 0.0));
        // CesiumJS inverts the transform as if it were rigid, whatever its scale.
        let turn = root.transform.fixed_view::<3, 3>(0, 0).transpose();
        let to_local = turn.to_homogeneous().prepend_translation(&-root.transform.fixed_view::<3, 1>(0, 3));
        let centre = to_local.transform_point(&Point3::from(shape.centre)).coords;
        if centre.norm() > POLAR_RADIUS {
            return Self { range: [0.0, 2.0 * ellipsoid::to_geodetic(centre.into())[2]], to_local: None };
        }
        let half_height = shape.half_axes.map_or(shape.radius, |axes| axes[2].norm());
        Self { range: [centre.z - half_height, centre.z + half_height], to_local: Some(to_local) }
    }
}
