//! Walks the default scene, to find where each mesh is drawn.

use anyhow::{Context, Result, bail, ensure};
use nalgebra::{Matrix4, Quaternion, UnitQuaternion, Vector3};
use serde_json::{Map, Value};

use super::{
    Unsupported,
    accessor::Accessor,
    document::Document,
    schema::{Node, Primitive, Root, get, mode},
};
use crate::geometry::Feature;

const MAX_INSTANCES: u64 = 10_000_000;

/// A node that draws a mesh.
pub struct Drawn {
    pub node: usize,
    pub mesh: usize,
    pub transform: Matrix4<f64>,
    /// One, but for EXT_mesh_gpu_instancing.
    pub copies: u32,
}

/// One copy of a mesh.
pub struct Instance {
    pub transform: Matrix4<f64>,
    node: usize,
    copy: Option<u32>,
}

/// How much a primitive draws.
#[derive(Default)]
pub struct Counts {
    pub triangles: u64,
    pub lines: u64,
    pub points: u64,
}

impl Counts {
    /// What `corners` vertices draw in a primitive's mode.
    pub fn of(primitive: &Primitive, corners: u32) -> Result<Self> {
        let (corners, none) = (u64::from(corners), Self::default());
        Ok(match primitive.mode.unwrap_or(mode::TRIANGLES) {
            mode::POINTS => Self { points: corners, ..none },
            mode::LINES => Self { lines: corners / 2, ..none },
            mode::LINE_LOOP => Self { lines: corners, ..none },
            mode::LINE_STRIP => Self { lines: corners.saturating_sub(1), ..none },
            mode::TRIANGLES => Self { triangles: corners / 3, ..none },
            mode::TRIANGLE_STRIP | mode::TRIANGLE_FAN => Self { triangles: corners.saturating_sub(2), ..none },
            other => bail!("{other} is not a primitive's mode"),
        })
    }

    /// By the document's word. Clients skip a primitive that has no positions.
    pub fn declared(root: &Root, primitive: &Primitive) -> Result<Self> {
        let Some(&positions) = primitive.attributes.get("POSITION") else { return Ok(Self::default()) };
        Self::of(primitive, get(&root.accessors, primitive.indices.unwrap_or(positions), "accessor")?.count)
    }
}

/// In the order of a depth-first walk.
pub fn drawn(root: &Root) -> Result<Vec<Drawn>> {
    let tops = if root.scenes.is_empty() {
        parentless(root)
    } else {
        get(&root.scenes, root.scene.unwrap_or(0), "scene")?.nodes.clone()
    };
    let mut waiting: Vec<_> = tops.into_iter().rev().map(|node| (node, Matrix4::identity())).collect();
    let (mut drawn, mut instances) = (Vec::new(), 0);
    let mut is_visited = vec![false; root.nodes.len()];
    while let Some((index, parent)) = waiting.pop() {
        let node = get(&root.nodes, index, "node")?;
        ensure!(
            !std::mem::replace(&mut is_visited[index], true),
            "node {index} has two parents, or is its own ancestor"
        );
        let own = || {
            compose(
                node.translation.unwrap_or_default(),
                node.rotation.unwrap_or(NO_ROTATION),
                node.scale.unwrap_or([1.0; 3]),
            )
        };
        let transform = parent * node.matrix.map_or_else(own, |matrix| Matrix4::from_column_slice(&matrix));
        waiting.extend(node.children.iter().rev().map(|&child| (child, transform)));
        for &mesh in node.mesh.iter().chain(&node.meshes) {
            get(&root.meshes, mesh, "mesh")?;
            let copies =
                match node.extensions.instancing.iter().flat_map(|instancing| instancing.attributes.values()).next() {
                    Some(&accessor) => get(&root.accessors, accessor, "accessor")?.count,
                    None => 1,
                };
            instances += u64::from(copies);
            ensure!(
                instances <= MAX_INSTANCES,
                Unsupported(format!("more instances than the limit of {MAX_INSTANCES}; split the file"))
            );
            drawn.push(Drawn { node: index, mesh, transform, copies });
        }
    }
    Ok(drawn)
}

fn parentless(root: &Root) -> Vec<usize> {
    let children: std::collections::BTreeSet<_> = root.nodes.iter().flat_map(|node| &node.children).collect();
    (0..root.nodes.len()).filter(|node| !children.contains(node)).collect()
}

const NO_ROTATION: [f64; 4] = [0.0, 0.0, 0.0, 1.0];

fn compose(translation: [f64; 3], [x, y, z, w]: [f64; 4], scale: [f64; 3]) -> Matrix4<f64> {
    // Not normalised, as clients do not.
    let rotation = UnitQuaternion::new_unchecked(Quaternion::new(w, x, y, z)).to_homogeneous();
    rotation.prepend_nonuniform_scaling(&scale.into()).append_translation(&Vector3::from(translation))
}

impl Drawn {
    pub fn instances(&self, document: &Document) -> Result<Vec<Instance>> {
        let Self { node, transform, .. } = *self;
        let Some(instancing) = &document.root.nodes[node].extensions.instancing else {
            return Ok(vec![Instance { transform, node, copy: None }]);
        };
        // Opening them holds the number of copies to the size of the file.
        instancing.attributes.values().try_for_each(|&index| Accessor::open(document, index).map(drop))?;
        let all: Vec<u32> = (0..self.copies).collect();
        fn each<const N: usize>(
            document: &Document,
            index: Option<&usize>,
            all: &[u32],
            absent: [f64; N],
        ) -> Result<Vec<[f64; N]>> {
            index.map_or_else(
                || Ok(vec![absent; all.len()]),
                |&index| Accessor::open(document, index)?.gather(all, |value| value),
            )
        }
        let read = || {
            let accessor = |name: &str| instancing.attributes.get(name);
            let translations = each(document, accessor("TRANSLATION"), &all, [0.0; 3])?;
            let rotations = each(document, accessor("ROTATION"), &all, NO_ROTATION)?;
            let scales = each(document, accessor("SCALE"), &all, [1.0; 3])?;
            let own = |copy: usize| compose(translations[copy], rotations[copy], scales[copy]);
            anyhow::Ok(
                all.iter()
                    .map(|&copy| Instance { transform: transform * own(copy as usize), node, copy: Some(copy) })
                    .collect(),
            )
        };
        read().with_context(|| format!("the instances of node {node}"))
    }
}

impl Instance {
    /// The node as a feature. Its `extras` are attributes; its file and number tell it from namesakes.
    pub fn feature(&self, root: &Root, file: &str) -> Feature {
        let Node { name, extras, .. } = &root.nodes[self.node];
        let mut attributes: Map<String, Value> =
            extras.as_ref().and_then(|extras| serde_json::from_str(extras.get()).ok()).unwrap_or_default();
        attributes.extend([("file".into(), file.into()), ("node".into(), self.node.into())]);
        attributes.extend(self.copy.map(|copy| ("instance".into(), copy.into())));
        let id = name.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| format!("node {}", self.node));
        Feature { id: id.into(), attributes: Value::from(attributes).to_string().into() }
    }
}
