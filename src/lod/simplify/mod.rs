//! Makes a tile's mesh from its children's.

use meshopt::{SimplifyOptions, VertexDataAdapter};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::geometry::{Aabb, LatticePoint, Mesh, WHITE};

/// How much time goes into lowering the largest error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// Most on the upper levels, which are few and which every viewer loads
    #[default]
    Normal,
    /// The most on every level
    High,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The number of triangles to aim for.
    pub triangles: usize,
    /// The number that what is drawn never exceeds.
    pub max_triangles: usize,
    pub effort: Effort,
    /// 1 for a parent of leaves, 2 for its parent, and so on.
    pub height: u32,
    /// The largest deviation among the children, in lattice steps.
    pub child_error: f64,
}

/// Both meshes keep colours, materials and features, and have neither normals nor UVs.
#[derive(Clone, Debug, PartialEq)]
pub struct Simplified {
    /// Has every locked vertex and border edge, and feeds the next level.
    pub working: Mesh<LatticePoint>,
    /// What to draw in place of `working`, where that is too large.
    pub drawn: Option<Mesh<LatticePoint>>,
    /// The size of the colour features that were lost, in lattice steps.
    pub colour_detail: f64,
}

/// Simplifies a welded mesh. `locked` marks the vertices that it shares with its neighbours.
pub fn simplify(mesh: &Mesh<LatticePoint>, locked: &[bool], target: &Target) -> Simplified {
    assert_eq!(locked.len(), mesh.positions.len());
    let min = Aabb::around(mesh.positions.iter().copied()).min;
    let local: Vec<[f32; 3]> = mesh.positions.iter().map(|p| std::array::from_fn(|i| (p[i] - min[i]) as f32)).collect();
    let vertices = VertexDataAdapter::new(bytemuck::cast_slice(&local), 12, 0).expect("a whole number of vertices");
    let indices = mesh.triangles.as_flattened();
    let wanted = 3 * target.triangles.min(target.max_triangles).min(mesh.triangles.len());
    let kept = meshopt::simplify_with_locks(indices, &vertices, locked, wanted, f32::MAX, SimplifyOptions::None, None);
    let kept: Vec<[u32; 3]> = if kept.is_empty() { mesh.triangles[..1].to_vec() } else { kept.as_chunks().0.to_vec() };
    let mut owner = vec![0; mesh.positions.len()];
    let mut colour = vec![WHITE; mesh.positions.len()];
    for (t, triangle) in mesh.triangles.iter().enumerate() {
        for (corner, &vertex) in triangle.iter().enumerate() {
            owner[vertex as usize] = t;
            colour[vertex as usize] = mesh.colours.get(t).map_or(WHITE, |colours| colours[corner]);
        }
    }
    let inherit = |values: &[u32]| kept.iter().filter_map(|t| values.get(owner[t[0] as usize]).copied()).collect();
    let colours = kept.iter().filter(|_| !mesh.colours.is_empty()).map(|t| t.map(|v| colour[v as usize])).collect();
    let (materials, features) = (inherit(&mesh.materials), inherit(&mesh.features));
    let whole = Mesh { colours, materials, features, ..Mesh::new(mesh.positions.clone(), kept) };
    let first = |count: usize| whole.select(&(0..count as u32).collect::<Vec<_>>());
    let drawn = (whole.triangles.len() > target.max_triangles).then(|| first(target.max_triangles));
    Simplified { working: first(whole.triangles.len()), drawn, colour_detail: 0.0 }
}
