//! How well each bounding volume fits the content at and beneath its tile.

use std::{
    array::from_fn,
    sync::{Arc, Mutex},
};

use nalgebra::{Matrix3, Vector3};

use crate::{
    geometry::{Aabb, Point, triangle},
    georef::{LocalFrame, ellipsoid},
    tileset::{Content, PlacedVolume, Tile, TileId, Tileset, Transform, Volume, content::apply},
};

/// A rigid frame in which a tileset lies level and near the origin, so that boxes round it are tight.
pub struct Frame {
    to_world: Transform,
    from_world: Transform,
    /// The root's own frame serves, so content under it needs no arithmetic that could round.
    is_the_roots: bool,
}

impl Frame {
    pub fn of(tileset: &Tileset) -> Self {
        let root = tileset.root();
        let linear = root.transform.fixed_view::<3, 3>(0, 0);
        let is_rigid = (linear.transpose() * linear - Matrix3::identity()).amax() < 1e-12;
        let centre: Point = root.placed_volume().bounding_sphere().unwrap_or_default().0.into();
        let is_the_roots = is_rigid && *root.transform != Transform::identity();
        let level = || LocalFrame::at(centre, ellipsoid::is_near_surface(centre)).transform();
        let to_world = if is_the_roots { *root.transform } else { Transform::from_column_slice(&level()) };
        Self { to_world, from_world: to_world.try_inverse().unwrap_or_else(Transform::identity), is_the_roots }
    }

    /// From the tile's frame to this one.
    pub fn placement(&self, tileset: &Tileset, tile: &Tile) -> Transform {
        let is_unmoved = self.is_the_roots && Arc::ptr_eq(&tile.transform, &tileset.root().transform);
        if is_unmoved { Transform::identity() } else { self.from_world * *tile.transform }
    }

    pub fn to_world(&self, point: Point) -> Point {
        apply(&self.to_world, point)
    }

    pub fn to_local(&self, world: Point) -> Point {
        apply(&self.from_world, world)
    }
}

/// In metres.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    /// Of the content, along the volume's own axes.
    pub extent: Aabb,
    /// How far content reaches outside the volume, and the tile whose content reaches furthest.
    pub leak: (f64, TileId),
    /// How far the tile's own content reaches outside its `content.boundingVolume`.
    pub content_leak: f64,
}

/// A volume, ready to have points held against it.
enum Gauge {
    /// Three pairs of planes.
    Slabs {
        centre: Point,
        normals: [Point; 3],
        half_widths: [f64; 3],
    },
    Sphere {
        centre: Point,
        radius: f64,
    },
    Region(Box<crate::tileset::Region>),
    None,
}

impl Gauge {
    fn new(volume: &Volume, placement: &Transform) -> Self {
        match volume.place(placement) {
            PlacedVolume::Box(oriented) => {
                // The faces of a skewed box are not square to its axes.
                let axes = oriented.directions();
                let normal =
                    |i: usize| axes[(i + 1) % 3].cross(&axes[(i + 2) % 3]).try_normalize(0.0).unwrap_or(axes[i]);
                let normals: [Vector3<f64>; 3] = from_fn(normal);
                let half_widths =
                    normals.map(|normal| oriented.half_axes.iter().map(|axis| axis.dot(&normal).abs()).sum());
                Self::Slabs { centre: oriented.centre.into(), normals: normals.map(Into::into), half_widths }
            }
            PlacedVolume::Sphere { centre, radius } => Self::Sphere { centre: centre.into(), radius },
            PlacedVolume::Region(region) => Self::Region(region),
            PlacedVolume::Everywhere => Self::None,
        }
    }

    /// The extent of the points, and how far they reach outside.
    fn read(&self, points: &Points) -> (Aabb, f64) {
        let all = || points.lists.iter().flat_map(|list| list.iter().copied());
        match self {
            Self::Slabs { centre, normals, half_widths } => {
                let along = |point| normals.map(|normal| triangle::dot(triangle::sub(point, *centre), normal));
                let is_upright = normals.iter().all(|normal| normal.iter().filter(|&&c| c != 0.0).count() == 1);
                let extent = match points.bounds {
                    Aabb { min, max } if is_upright => Aabb::around([min, max].map(along)),
                    _ => Aabb::around(all().map(along)),
                };
                let beyond = |i: usize| extent.max[i].max(-extent.min[i]) - half_widths[i];
                (extent, (0..3).map(beyond).fold(0.0, f64::max))
            }
            Self::Sphere { centre, radius } => {
                let furthest = all().map(|point| triangle::distance_squared(point, *centre)).fold(0.0, f64::max);
                (points.bounds, (furthest.sqrt() - radius).max(0.0))
            }
            Self::Region(region) => {
                let on_earth = |point| points.frame.to_world(point);
                let geodetic =
                    points.geodetic.get_or_init(|| all().map(on_earth).map(ellipsoid::to_geodetic).collect());
                let offsets = all().zip(geodetic).map(|(point, &geodetic)| region.offsets(on_earth(point), geodetic));
                offsets.fold((Aabb::EMPTY, 0.0), |(extent, leak), (offset, half)| {
                    (extent.including(offset), (0..3).map(|i| offset[i].abs() - half[i]).fold(leak, f64::max))
                })
            }
            Self::None => (Aabb::EMPTY, 0.0),
        }
    }
}

struct Points<'a> {
    lists: &'a [&'a [Point]],
    bounds: Aabb,
    frame: &'a Frame,
    geodetic: std::cell::OnceCell<Vec<Point>>,
}

pub(super) struct Gauges(Vec<(Gauge, Mutex<Fit>)>);

impl Gauges {
    pub fn new(tileset: &Tileset, frame: &Frame) -> Self {
        let gauge = |(id, tile): (TileId, &Tile)| {
            let fit = Fit { extent: Aabb::EMPTY, leak: (0.0, id), content_leak: 0.0 };
            (Gauge::new(&tile.volume, &frame.placement(tileset, tile)), Mutex::new(fit))
        };
        Self(tileset.tiles.iter().enumerate().map(gauge).collect())
    }

    /// Holds the points of one content against every volume that should enclose them.
    pub fn take(&self, tileset: &Tileset, id: TileId, content: &Content, lists: &[&[Point]], frame: &Frame) {
        let bounds = Aabb::around(lists.iter().flat_map(|list| list.iter().copied()));
        if bounds.is_empty() {
            return;
        }
        let points = Points { lists, bounds, frame, geodetic: Default::default() };
        let fit = |id: TileId| self.0[id].1.lock().expect("nothing panics under this lock");
        for holder in std::iter::once(id).chain(tileset.ancestors(id)) {
            let (extent, leak) = self.0[holder].0.read(&points);
            let mut fit = fit(holder);
            fit.extent = fit.extent.union(extent);
            // The same tile is named whichever thread comes first.
            if leak > fit.leak.0 || (leak == fit.leak.0 && id < fit.leak.1) {
                fit.leak = (leak, id);
            }
        }
        if let Some(volume) = &content.volume {
            let (_, leak) = Gauge::new(volume, &frame.placement(tileset, &tileset.tiles[id])).read(&points);
            let mut fit = fit(id);
            fit.content_leak = fit.content_leak.max(leak);
        }
    }

    pub fn finish(self) -> Vec<Fit> {
        self.0.into_iter().map(|(_, fit)| fit.into_inner().expect("nothing panics under this lock")).collect()
    }
}
