//! Small meshes made to order.

use std::fmt::Write;

use truetile::geometry::{Mesh, Point};

/// A height field of `cells` by `cells` one-metre squares.
pub fn terrain(cells: u32, mut height: impl FnMut(f64, f64) -> f64) -> Mesh {
    let side = cells + 1;
    let grid = |count: u32| (0..count).flat_map(move |y| (0..count).map(move |x| (x, y)));
    let positions = grid(side).map(|(x, y)| [x.into(), y.into(), height(x.into(), y.into())]).collect();
    let squares = grid(cells).map(|(x, y)| y * side + x);
    let triangles = squares.flat_map(|v| [[v, v + 1, v + side + 1], [v, v + side + 1, v + side]]).collect();
    Mesh::new(positions, triangles)
}

/// Rolling ground with seeded roughness.
pub fn hills(cells: u32, seed: u64) -> Mesh {
    let mut random = fastrand::Rng::with_seed(seed);
    terrain(cells, |x, y| 3.0 * (x / 9.0).sin() * (y / 7.0).cos() + 0.05 * random.f64())
}

/// A closed box, wound outward.
pub fn cuboid(min: Point, max: Point) -> Mesh {
    let corner = |bits: u32| std::array::from_fn(|axis| if bits >> axis & 1 == 0 { min[axis] } else { max[axis] });
    let faces = [[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]];
    let triangles = faces.into_iter().flat_map(|[a, b, c, d]| [[a, b, c], [a, c, d]]).collect();
    Mesh::new((0..8).map(corner).collect(), triangles)
}

pub fn moved(mesh: &Mesh, by: Point) -> Mesh {
    mesh.clone().map_positions(|p| std::array::from_fn(|axis| p[axis] + by[axis]))
}

pub fn obj(mesh: &Mesh) -> String {
    let mut text = String::new();
    for [x, y, z] in &mesh.positions {
        writeln!(text, "v {x} {y} {z}").unwrap();
    }
    for [a, b, c] in &mesh.triangles {
        writeln!(text, "f {} {} {}", a + 1, b + 1, c + 1).unwrap();
    }
    text
}

/// A closed, lumpy ball about the origin, of 12 × `cells`² triangles and about 20 m in radius.
pub fn boulder(cells: u32, seed: u64) -> Mesh {
    let (mut cube, half) = (Mesh::default(), f64::from(cells) / 2.0);
    for (axis, side) in (0..3).flat_map(|axis| [(axis, 1.0), (axis, -1.0)]) {
        cube.append(&terrain(cells, |_, _| 0.0).map_positions(|[x, y, _]| {
            let mut point = [(x - half) * side + 0.0, y - half, half * side];
            point.rotate_right(axis);
            point
        }));
    }
    let mut random = fastrand::Rng::with_seed(seed);
    truetile::geometry::weld(cube).map_positions(|point| {
        let [x, y, z] = point.map(|c| c / point.iter().map(|c| c * c).sum::<f64>().sqrt());
        let radius = 20.0 + (5.0 * x).sin() * (7.0 * y).cos() + 0.5 * (11.0 * z).sin() + 0.03 * random.f64();
        [x, y, z].map(|c| c * radius)
    })
}
