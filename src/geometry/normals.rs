//! Shading normals that are smooth across gentle edges and keep creases.

use nalgebra::Vector3;

use super::{LatticePoint, Mesh, NO_NORMAL, pack_normal};

type Direction = Vector3<f32>;

/// Gives a normal to each corner that has none. Faces that meet at over `crease_radians` do not share one.
pub fn complete(mesh: &mut Mesh<LatticePoint>, crease_radians: f32) {
    if !mesh.normals.is_empty() && !mesh.normals.as_flattened().contains(&NO_NORMAL) {
        return;
    }
    // Each is as long as twice its triangle's area, so that a large face keeps its own direction.
    let faces: Vec<Direction> = (0..mesh.triangles.len()).map(|triangle| face(mesh.corners(triangle))).collect();
    let mut smooth = vec![Direction::zeros(); mesh.positions.len()];
    for (triangle, face) in mesh.triangles.iter().zip(&faces) {
        triangle.iter().for_each(|&vertex| smooth[vertex as usize] += face);
    }
    smooth.iter_mut().for_each(|sum| *sum = unit(*sum));

    let mut creased = vec![false; smooth.len()];
    let near_mean = libm::cosf(crease_radians / 2.0);
    for (triangle, face) in mesh.triangles.iter().zip(&faces) {
        let least = near_mean * face.norm();
        triangle.iter().for_each(|&vertex| creased[vertex as usize] |= smooth[vertex as usize].dot(face) < least);
    }

    let smooth: Vec<_> = smooth.into_iter().map(|normal| pack_normal(normal.into())).collect();
    let mut normals: Vec<_> = mesh.triangles.iter().map(|corners| corners.map(|v| smooth[v as usize])).collect();
    let same_side = libm::cosf(crease_radians);
    let mut sides = Sides::default();
    let (corners, starts) = corners_by_vertex(mesh.triangles.as_flattened(), &creased);
    for around in starts.windows(2).map(|range| &corners[range[0] as usize..range[1] as usize]) {
        sides.group(around.iter().map(|&corner| faces[corner as usize / 3]), same_side);
        for (&corner, normal) in around.iter().zip(sides.normals()) {
            normals.as_flattened_mut()[corner as usize] = pack_normal(normal.into());
        }
    }

    for (made, &given) in normals.as_flattened_mut().iter_mut().zip(mesh.normals.as_flattened()) {
        if given != NO_NORMAL {
            *made = given;
        }
    }
    mesh.normals = normals;
}

#[inline]
fn face([a, b, c]: [LatticePoint; 3]) -> Direction {
    let from_a = |to: LatticePoint| Direction::from_fn(|axis, _| (to[axis] - a[axis]) as f32);
    // Scaled down so that squaring the product of two of the longest edges stays finite.
    from_a(b).cross(&from_a(c)) / 65536.0
}

#[inline]
fn unit(direction: Direction) -> Direction {
    direction.try_normalize(0.0).unwrap_or_else(Direction::z)
}

/// The corners at the chosen vertices, grouped by vertex, and where each group starts.
fn corners_by_vertex(corners: &[u32], chosen: &[bool]) -> (Vec<u32>, Vec<u32>) {
    let picked: Vec<(u32, u32)> = (0..).zip(corners.iter().copied()).filter(|&(_, v)| chosen[v as usize]).collect();
    let mut starts = vec![0; chosen.len() + 1];
    picked.iter().for_each(|&(_, vertex)| starts[vertex as usize] += 1);
    for vertex in 1..starts.len() {
        starts[vertex] += starts[vertex - 1];
    }
    let mut grouped = vec![0; picked.len()];
    for &(corner, vertex) in picked.iter().rev() {
        starts[vertex as usize] -= 1;
        grouped[starts[vertex as usize] as usize] = corner;
    }
    starts.dedup();
    (grouped, starts)
}

/// The faces around one vertex, sorted into the sides of its creases.
#[derive(Default)]
struct Sides {
    sums: Vec<Direction>,
    side_of_face: Vec<usize>,
}

impl Sides {
    fn group(&mut self, faces: impl Iterator<Item = Direction>, least_cosine: f32) {
        self.sums.clear();
        self.side_of_face.clear();
        for face in faces {
            let least = least_cosine * face.norm();
            let side = self.sums.iter().position(|sum| sum.dot(&face) >= least * sum.norm()).unwrap_or_else(|| {
                self.sums.push(Direction::zeros());
                self.sums.len() - 1
            });
            self.sums[side] += face;
            self.side_of_face.push(side);
        }
        self.sums.iter_mut().for_each(|sum| *sum = unit(*sum));
    }

    fn normals(&self) -> impl Iterator<Item = Direction> {
        self.side_of_face.iter().map(|&side| self.sums[side])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fold(rise: i32) -> Mesh<LatticePoint> {
        Mesh::new(vec![[0, 0, 0], [0, 100, 0], [-100, 0, 0], [100, 0, rise]], vec![[0, 1, 2], [1, 0, 3]])
    }

    #[test]
    fn a_gentle_fold_is_smooth_and_a_sharp_one_is_not() {
        let (mut gentle, mut sharp) = (fold(20), fold(200));
        complete(&mut gentle, 0.7);
        complete(&mut sharp, 0.7);
        assert_eq!(gentle.normals[0][0], gentle.normals[1][1]);
        assert_eq!(sharp.normals[0], [[0, 0, i16::MAX]; 3]);
        assert_eq!(sharp.normals[1], [pack_normal([-2.0, 0.0, 1.0]); 3]);
    }

    #[test]
    fn given_normals_are_kept() {
        let mut mesh = fold(0);
        mesh.normals = vec![[[i16::MAX, 0, 0]; 3], [NO_NORMAL; 3]];
        complete(&mut mesh, 0.7);
        assert_eq!(mesh.normals, [[[i16::MAX, 0, 0]; 3], [[0, 0, i16::MAX]; 3]]);
    }
}
