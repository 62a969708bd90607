//! Where an i3dm draws its model.

use anyhow::{Result, ensure};
use nalgebra::{Matrix3, Matrix4, Vector3};

use super::FeatureTable;
use crate::{geometry::Point, georef::ellipsoid};

const MAX_INSTANCES: usize = 4_000_000;

/// For each instance: from the model's frame, Z up, to the tile's.
pub fn placements(table: &FeatureTable) -> Result<Vec<Matrix4<f64>>> {
    let count = table.count("INSTANCES_LENGTH")?;
    ensure!(count <= MAX_INSTANCES, "it has {count} instances, and the limit is {MAX_INSTANCES}");
    if count == 0 {
        return Ok(Vec::new());
    }
    let positions = table.positions(count)?;
    let direction = |name: &str| -> Result<Option<Vec<Point>>> {
        let packed = table.fractions(&format!("{name}_OCT32P"), count)?;
        Ok(table.floats(name, count)?.or(packed.map(|packed| packed.into_iter().map(unfold).collect())))
    };
    let orientations = direction("NORMAL_RIGHT")?.zip(direction("NORMAL_UP")?);
    let is_level = table.is_set("EAST_NORTH_UP");
    let (uniform, stretch) = (table.floats::<1>("SCALE", count)?, table.floats::<3>("SCALE_NON_UNIFORM", count)?);
    let placement = |index: usize| {
        let axes = match &orientations {
            Some((right, up)) => {
                let (right, up) = (Vector3::from(right[index]), Vector3::from(up[index]));
                [right, up, right.cross(&up)]
            }
            None if is_level => {
                let [longitude, latitude, _] = ellipsoid::to_geodetic(positions[index]);
                ellipsoid::east_north_up(longitude, latitude).map(Vector3::from)
            }
            None => [Vector3::x(), Vector3::y(), Vector3::z()],
        };
        let scale = Vector3::from(stretch.as_ref().map_or([1.0; 3], |stretch| stretch[index]))
            * uniform.as_ref().map_or(1.0, |uniform| uniform[index][0]);
        let linear = Matrix3::from_columns(&axes) * Matrix3::from_diagonal(&scale);
        linear.to_homogeneous().append_translation(&positions[index].into())
    };
    Ok((0..count).map(placement).collect())
}

/// A unit vector from its place on the unfolded octahedron.
fn unfold(fractions: [f64; 2]) -> Point {
    let [x, y] = fractions.map(|fraction| 2.0 * fraction - 1.0);
    let z = 1.0 - x.abs() - y.abs();
    let [x, y] = if z < 0.0 { [(1.0 - y.abs()).copysign(x), (1.0 - x.abs()).copysign(y)] } else { [x, y] };
    Vector3::new(x, y, z).normalize().into()
}
