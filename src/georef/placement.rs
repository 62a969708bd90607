//! One source's way into the world. The result for a vertex depends on that vertex alone.

use std::{array::from_fn, path::PathBuf};

use anyhow::Result;

use super::{
    LocalFrame, Summary,
    frame::{XYZ, combine},
    patch::{Ground, Patches},
};
use crate::{
    Warning,
    geometry::{Mesh, NO_NORMAL, Normal, Point, pack_normal},
};

#[derive(Clone)]
pub struct Placement {
    pub(super) affine: Affine,
    pub(super) route: Route,
    pub(super) summary: Summary,
    pub(super) files: Vec<PathBuf>,
    pub(super) warnings: Vec<Warning>,
}

/// From a file's coordinates to its CRS's: upright, scaled, shifted.
#[derive(Clone, Copy)]
pub(super) struct Affine {
    pub axes: Axes,
    pub scale: Point,
    pub offset: Point,
}

#[derive(Clone)]
pub(super) enum Route {
    Local,
    EarthCentred,
    Tangent(LocalFrame),
    Map(Ground),
}

/// How a file's axes differ from east, north, up.
#[derive(Clone, Copy, Default)]
pub(super) struct Axes {
    pub y_up: bool,
    pub north_first: bool,
}

impl Axes {
    #[inline]
    pub fn upright(self, [x, y, z]: Point) -> Point {
        let [first, second, up] = if self.y_up { [x, -z, y] } else { [x, y, z] };
        if self.north_first { [second, first, up] } else { [first, second, up] }
    }
}

impl Affine {
    #[inline]
    pub fn apply(&self, point: Point) -> Point {
        let upright = self.axes.upright(point);
        from_fn(|i| upright[i] * self.scale[i] + self.offset[i])
    }
}

impl Placement {
    pub fn is_on_earth(&self) -> bool {
        !matches!(self.route, Route::Local)
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The sidecars and grids that the result depends on.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// These name no source, so that those of a thousand files alike can be shown once.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// For a few points; [`apply`](Self::apply) gives the same values far faster.
    pub fn to_world(&self, point: Point) -> Result<Point> {
        let point = self.affine.apply(point);
        Ok(match &self.route {
            Route::Local | Route::EarthCentred => point,
            Route::Tangent(tangent) => tangent.to_world(point),
            Route::Map(ground) => Patches::new(ground).place(point)?.0,
        })
    }

    /// Takes positions and normals from the file's coordinates to `frame`'s.
    ///
    /// Winding is kept: rings that list the northing first still run anticlockwise on the ground.
    pub fn apply(&self, mesh: &mut Mesh, frame: &LocalFrame) -> Result<()> {
        let affine = self.affine;
        let axes = match &self.route {
            Route::Local | Route::EarthCentred => {
                mesh.positions.iter_mut().for_each(|point| *point = frame.to_local(affine.apply(*point)));
                XYZ
            }
            Route::Tangent(tangent) => {
                let place = |point: &mut Point| *point = frame.to_local(tangent.to_world(affine.apply(*point)));
                mesh.positions.iter_mut().for_each(place);
                tangent.axes
            }
            Route::Map(ground) => return self.reproject(mesh, ground, frame),
        };
        let rotation = self.rotation(&axes, frame);
        if rotation != XYZ {
            mesh.normals.as_flattened_mut().iter_mut().for_each(|normal| turn(normal, &rotation));
        }
        Ok(())
    }

    fn reproject(&self, mesh: &mut Mesh, ground: &Ground, frame: &LocalFrame) -> Result<()> {
        // Normals computed between degrees and metres point nowhere useful.
        if ground.projection.crs.metres_per_unit().is_none() {
            mesh.normals = Vec::new();
        }
        let mut patches = Patches::new(ground);
        let mut patch_of_vertex = Vec::new();
        for point in &mut mesh.positions {
            let (world, patch) = patches.place(self.affine.apply(*point))?;
            *point = frame.to_local(world);
            if !mesh.normals.is_empty() {
                patch_of_vertex.push(patch as u32);
            }
        }
        if !mesh.normals.is_empty() {
            let rotations: Vec<_> = patches.axes()?.iter().map(|axes| self.rotation(axes, frame)).collect();
            for (normal, &vertex) in mesh.normals.as_flattened_mut().iter_mut().zip(mesh.triangles.as_flattened()) {
                turn(normal, &rotations[patch_of_vertex[vertex as usize] as usize]);
            }
        }
        Ok(())
    }

    /// Where the file's three axes point in `frame`, given where the CRS's point in the world.
    fn rotation(&self, world_axes: &[Point; 3], frame: &LocalFrame) -> [Point; 3] {
        XYZ.map(|axis| frame.direction_to_local(combine(world_axes, self.affine.axes.upright(axis))))
    }
}

#[inline]
fn turn(normal: &mut Normal, rotation: &[Point; 3]) {
    if *normal != NO_NORMAL {
        *normal = pack_normal(combine(rotation, normal.map(f64::from)).map(|component| component as f32));
    }
}
