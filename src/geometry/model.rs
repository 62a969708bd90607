//! A mesh with its own material and feature tables, so that any piece of a source stands alone.

use std::{hash::Hash, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Material, Mesh, Point};

/// Marks a triangle that belongs to no feature.
pub const NO_FEATURE: u32 = u32::MAX;

/// A pickable object. Features that are equal are the same object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Feature {
    pub id: Arc<str>,
    /// A JSON object, as text.
    pub attributes: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "P: bytemuck::Pod")]
pub struct Model<P = Point> {
    pub mesh: Mesh<P>,
    /// Never empty while the mesh has triangles.
    pub materials: Vec<Material>,
    pub features: Vec<Feature>,
}

impl<P> From<Mesh<P>> for Model<P> {
    fn from(mesh: Mesh<P>) -> Self {
        Self { mesh, materials: vec![Material::default()], features: Vec::new() }
    }
}

impl<P: Copy + Default> Model<P> {
    pub fn material(&self, triangle: usize) -> &Material {
        &self.materials[self.mesh.material(triangle) as usize]
    }

    pub fn is_textured(&self) -> bool {
        self.materials.iter().any(Material::is_textured)
    }

    pub fn map_positions<Q>(self, convert: impl FnMut(P) -> Q) -> Model<Q> {
        Model { mesh: self.mesh.map_positions(convert), materials: self.materials, features: self.features }
    }

    /// Gives `mesh`, whose indices refer to this model's tables, tables of only what it uses.
    pub fn with_mesh<Q>(&self, mut mesh: Mesh<Q>) -> Model<Q> {
        let materials = if mesh.materials.is_empty() {
            self.materials.iter().take(1).cloned().collect()
        } else {
            keep_used(&self.materials, &mut mesh.materials)
        };
        let features = keep_used(&self.features, &mut mesh.features);
        if materials.len() == 1 {
            mesh.materials = Vec::new();
        }
        if features.is_empty() {
            mesh.features = Vec::new();
        }
        Model { mesh, materials, features }
    }

    /// Joins models without welding. Equal materials become one, and so do equal features.
    pub fn merge<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self
    where
        P: 'a,
    {
        let mut mesh = Mesh::default();
        let (mut materials, mut features) = (Interner::default(), Interner::default());
        for part in parts.into_iter().filter(|part| !part.mesh.triangles.is_empty()) {
            let start = mesh.triangles.len();
            mesh.append(&part.mesh);
            let material_ids: Vec<u32> = (part.materials.iter())
                .map(|m| materials.index(postcard::to_stdvec(m).expect("a material serialises"), m))
                .collect();
            if materials.values.len() > 1 {
                mesh.materials.resize(mesh.triangles.len(), 0);
                renumber(&mut mesh.materials[start..], &material_ids);
            }
            if !part.mesh.features.is_empty() {
                let feature_ids: Vec<u32> = part.features.iter().map(|f| features.index(f, f)).collect();
                renumber(&mut mesh.features[start..], &feature_ids);
            }
        }
        if materials.values.len() == 1 {
            mesh.materials = Vec::new();
        }
        Self { mesh, materials: materials.values, features: features.values }
    }
}

fn renumber(indices: &mut [u32], new_index: &[u32]) {
    for index in indices.iter_mut().filter(|index| **index != NO_FEATURE) {
        *index = new_index[*index as usize];
    }
}

/// The entries of `table` that `indices` names, in order of first use; renumbers `indices`.
fn keep_used<T: Clone>(table: &[T], indices: &mut [u32]) -> Vec<T> {
    let mut used = Interner::default();
    for run in indices.chunk_by_mut(|a, b| a == b).filter(|run| run[0] != NO_FEATURE) {
        run.fill(used.index(run[0], &table[run[0] as usize]));
    }
    used.values
}

struct Interner<K, T> {
    indices: FxHashMap<K, u32>,
    values: Vec<T>,
}

impl<K, T> Default for Interner<K, T> {
    fn default() -> Self {
        Self { indices: FxHashMap::default(), values: Vec::new() }
    }
}

impl<K: Eq + Hash, T: Clone> Interner<K, T> {
    fn index(&mut self, key: K, value: &T) -> u32 {
        *self.indices.entry(key).or_insert_with(|| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}
