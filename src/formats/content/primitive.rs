//! Turns corner attributes into glTF's vertices: one primitive per material, ordered to compress well.

use nalgebra::Vector3;

use super::{relative, y_up};
use crate::geometry::{
    LatticePoint, Map, Material, Model, NO_FEATURE, NO_NORMAL, Normal, Rgba, Uv, WHITE, unpack_normal,
};
use crate::texture::texel_area;

/// Comparing a corner with more of its position's vertices would make a fan's apex quadratic.
const MOST_COMPARISONS: usize = 32;

/// Y up and relative to the node's origin. Each attribute is empty or has one entry per position.
pub struct Primitive<'a> {
    pub material: &'a Material,
    pub indices: Vec<u32>,
    pub positions: Vec<LatticePoint>,
    pub normals: Vec<[f32; 4]>,
    pub tangents: Vec<[f32; 4]>,
    pub colours: Vec<Rgba>,
    pub uvs: Vec<Uv>,
    /// For an atlas: UVs are whole numbers of 16 bits, and this many span its width and height.
    pub uv_steps: Option<[u32; 2]>,
    /// One past the last feature stands for none.
    pub features: Vec<u32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Vertex {
    position: u32,
    feature: u32,
    colour: Rgba,
    uv: Uv,
    normal: Normal,
}

impl<'a> Primitive<'a> {
    pub fn all(model: &'a Model<LatticePoint>, origin: LatticePoint) -> impl Iterator<Item = Self> {
        let mut by_material = vec![Vec::new(); model.materials.len()];
        for triangle in 0..model.mesh.triangles.len() {
            by_material[model.mesh.material(triangle) as usize].push(triangle);
        }
        let groups = model.materials.iter().zip(by_material).filter(|(_, triangles)| !triangles.is_empty());
        groups.map(move |(material, triangles)| Self::new(model, material, &triangles, origin))
    }

    fn new(model: &Model<LatticePoint>, material: &'a Material, triangles: &[usize], origin: LatticePoint) -> Self {
        let uv_steps = uv_steps(model, material, triangles);
        let (vertices, indices) = share_vertices(model, material, triangles, uv_steps);
        let mut indices = meshopt::optimize_vertex_cache_fifo(&indices, vertices.len(), 16);
        let vertices = meshopt::optimize_vertex_fetch(&mut indices, &vertices);

        fn column<T>(vertices: &[Vertex], wanted: bool, value: impl Fn(&Vertex) -> T) -> Vec<T> {
            if wanted { vertices.iter().map(value).collect() } else { Vec::new() }
        }
        let mut primitive = Self {
            material,
            indices,
            positions: column(&vertices, true, |v| relative(model.mesh.positions[v.position as usize], origin)),
            normals: column(&vertices, vertices.iter().all(|v| v.normal != NO_NORMAL), |v| {
                let [x, y, z] = y_up(unpack_normal(v.normal));
                [x, y, z, 0.0]
            }),
            tangents: Vec::new(),
            colours: column(&vertices, vertices.iter().any(|v| v.colour != WHITE), |v| v.colour),
            uvs: column(&vertices, material.is_textured(), |v| v.uv),
            uv_steps,
            features: column(&vertices, !model.features.is_empty(), |v| v.feature.min(model.features.len() as u32)),
        };
        if material.texture(Map::Normal).is_some() && !primitive.normals.is_empty() {
            primitive.tangents = primitive.tangent_frames();
        }
        primitive
    }

    /// The direction of rising u at each vertex, and the handedness of its frame.
    fn tangent_frames(&self) -> Vec<[f32; 4]> {
        let mut sums = vec![[Vector3::<f32>::zeros(); 2]; self.positions.len()];
        for &triangle in self.indices.as_chunks::<3>().0 {
            let [a, b, c] = triangle.map(|v| Vector3::from(self.positions[v as usize].map(|steps| steps as f32)));
            let [ta, tb, tc] = triangle.map(|v| self.uvs[v as usize]);
            let [[ub, vb], [uc, vc]] = [tb, tc].map(|to| [to[0] - ta[0], to[1] - ta[1]]);
            let orientation = (ub * vc - uc * vb).signum();
            let along = [(b - a) * vc - (c - a) * vb, (c - a) * ub - (b - a) * uc];
            for (axis, along) in along.into_iter().enumerate() {
                let direction = along.try_normalize(0.0).unwrap_or_default() * orientation;
                triangle.iter().for_each(|&vertex| sums[vertex as usize][axis] += direction);
            }
        }
        let frame = |([along_u, along_v], &[x, y, z, _]): ([Vector3<f32>; 2], &[f32; 4])| {
            let normal = Vector3::new(x, y, z);
            let across = |direction: Vector3<f32>| (direction - normal * normal.dot(&direction)).try_normalize(1e-3);
            let tangent = across(along_u).or_else(|| across(Vector3::x())).unwrap_or_else(Vector3::y);
            // A normal map's green points up the image, where v falls.
            [tangent.x, tangent.y, tangent.z, -normal.cross(&tangent).dot(&along_v).signum()]
        };
        sums.into_iter().zip(&self.normals).map(frame).collect()
    }
}

/// Coarse steps make neighbouring UVs differ by less than a byte, which is what meshopt's codec rewards.
fn uv_steps(model: &Model<LatticePoint>, material: &Material, triangles: &[usize]) -> Option<[u32; 2]> {
    let image = material.textures.first().filter(|_| !material.reuses_texels)?.image;
    let texels: f64 = triangles.iter().filter_map(|&triangle| texel_area(model, triangle)).sum();
    // A quarter of a texel does not show, unless triangles are smaller than texels and so magnify them.
    let per_texel = ((12.0 / (texels / triangles.len() as f64).sqrt()) as u32).clamp(4, 256);
    Some([image.width, image.height].map(|side| side * per_texel.min(u32::from(u16::MAX) / side)))
}

/// Gives corners that agree in everything one vertex.
fn share_vertices(
    model: &Model<LatticePoint>,
    material: &Material,
    triangles: &[usize],
    uv_steps: Option<[u32; 2]>,
) -> (Vec<Vertex>, Vec<u32>) {
    const NONE: u32 = u32::MAX;
    let mesh = &model.mesh;
    let normals = if material.unlit { &[][..] } else { &mesh.normals };
    let uvs = if material.is_textured() { &mesh.uvs[..] } else { &[] };
    let mut newest_at = vec![NONE; mesh.positions.len()];
    let mut vertices: Vec<Vertex> = Vec::with_capacity(triangles.len());
    let mut older: Vec<u32> = Vec::with_capacity(triangles.len());
    let mut indices = Vec::with_capacity(3 * triangles.len());
    for &triangle in triangles {
        for (corner, position) in mesh.triangles[triangle].into_iter().enumerate() {
            let vertex = Vertex {
                position,
                feature: mesh.features.get(triangle).copied().unwrap_or(NO_FEATURE),
                colour: mesh.colours.get(triangle).map_or(WHITE, |colours| colours[corner]),
                uv: uvs.get(triangle).map_or([0.0; 2], |uvs| {
                    let in_steps = |steps: [u32; 2]| [0, 1].map(|i| (uvs[corner][i] * steps[i] as f32 + 0.5) as u16);
                    uv_steps.map_or(uvs[corner], |steps| in_steps(steps).map(f32::from))
                }),
                normal: normals.get(triangle).map_or(NO_NORMAL, |normals| normals[corner]),
            };
            let newest = &mut newest_at[position as usize];
            let (mut found, mut compared) = (*newest, 0);
            while found != NONE && vertices[found as usize] != vertex {
                compared += 1;
                found = if compared < MOST_COMPARISONS { older[found as usize] } else { NONE };
            }
            if found == NONE {
                found = vertices.len() as u32;
                older.push(std::mem::replace(newest, found));
                vertices.push(vertex);
            }
            indices.push(found);
        }
    }
    (vertices, indices)
}
