//! One primitive's triangles: read a run at a time, then placed for each instance.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use nalgebra::{Matrix3, Matrix4, Vector3};

use super::{
    super::{
        faces::{at_corners, compact, finite_uv, strip_triangles},
        reading::{Reading, Skipped},
    },
    accessor::Accessor,
    compression::DracoMesh,
    document::Document,
    features::FeatureSet,
    materials::Look,
    scene::Counts,
    schema::{self, get, mode},
};
use crate::{
    formats::feature_table::PropertyTable,
    geometry::{AlphaMode, Feature, Material, Mesh, Model, NO_FEATURE, Normal, Point, colour::to_srgb, pack_normal},
};

pub struct Primitive<'a, 't> {
    pub triangles: u32,
    mode: u32,
    indices: Option<Accessor<'a>>,
    positions: Accessor<'a>,
    normals: Option<Accessor<'a>>,
    colours: Option<Accessor<'a>>,
    uvs: Option<Accessor<'a>>,
    features: Option<(Accessor<'a>, FeatureSet<'t>)>,
    material: Material,
}

/// A run of triangles in its mesh's own space.
#[derive(Clone)]
pub struct Piece {
    model: Model,
    /// One for each vertex.
    normals: Vec<[f32; 3]>,
}

impl<'a, 't> Primitive<'a, 't> {
    pub fn open(
        document: &Document<'a>,
        declared: &schema::Primitive,
        look: &Look,
        tables: &'t [PropertyTable],
        reading: &Reading,
    ) -> Result<Self> {
        let accessors = &document.root.accessors;
        let draco = declared.extensions.draco.as_ref().map(|draco| {
            let counted = declared.indices.iter().chain(declared.attributes.get("POSITION"));
            let promised = counted.filter_map(|&index| accessors.get(index)).map(|a| u64::from(a.count)).sum();
            anyhow::Ok((DracoMesh::decode(&document.view(draco.buffer_view)?.read()?, promised)?, &draco.attributes))
        });
        let draco = draco.transpose()?;
        let attribute = |name: &str, is_wanted: bool| {
            let index = declared.attributes.get(name).filter(|_| is_wanted);
            let opened =
                index.map(|&index| match draco.as_ref().and_then(|(mesh, ids)| Some((mesh, *ids.get(name)?))) {
                    Some((mesh, id)) => mesh.attribute(id, get(accessors, index, "accessor")?.normalized),
                    None => Accessor::open(document, index),
                });
            opened.transpose()
        };
        let (indices, mode) = match (&draco, declared.indices) {
            (Some((mesh, _)), _) => (Some(mesh.indices()), mode::TRIANGLES),
            (None, index) => (
                index.map(|index| Accessor::open(document, index)).transpose()?,
                declared.mode.unwrap_or(mode::TRIANGLES),
            ),
        };
        let positions = attribute("POSITION", true)?.context("it has no positions")?;
        let corners = indices.as_ref().unwrap_or(&positions).count;
        let triangles = if draco.is_some() { corners / 3 } else { Counts::of(declared, corners)?.triangles as u32 };

        let (has_look, set) = (!reading.options.geometry_only, FeatureSet::of(declared, tables, reading)?);
        let feature_ids = set.as_ref().map(|set| attribute(&set.attribute, true)).transpose()?.flatten();
        let uvs = attribute(&format!("TEXCOORD_{}", look.uv_set), look.is_textured())?;
        reading.skip(Skipped::NoUvs, if look.is_textured() && uvs.is_none() { triangles.into() } else { 0 });
        let material = look.material(uvs.is_some(), declared.attributes.contains_key("NORMAL"));
        Ok(Self {
            triangles,
            mode,
            indices,
            positions,
            normals: attribute("NORMAL", has_look && !material.unlit)?,
            // glTF 1.0 has no flag to say that colour bytes are fractions.
            colours: attribute("COLOR_0", has_look)?.map(|mut colours| {
                colours.normalized = true;
                colours
            }),
            uvs,
            features: feature_ids.zip(set),
            material,
        })
    }

    /// The vertices of a run of triangles, three each. A strip's run must start at an even triangle.
    fn corners(&self, Range { start, end }: Range<u32>) -> Result<Vec<u32>> {
        let read = |range: Range<u32>| match &self.indices {
            Some(indices) => indices.indices(range),
            None => Ok(range.collect()),
        };
        Ok(match self.mode {
            mode::TRIANGLE_STRIP => strip_triangles(&read(start..end + 2)?).flatten().collect(),
            mode::TRIANGLE_FAN => {
                let centre = read(0..1)?[0];
                read(start + 1..end + 2)?.windows(2).flat_map(|edge| [edge[0], edge[1], centre]).collect()
            }
            _ => read(3 * start..3 * end)?,
        })
    }

    /// `file` names the features that have no id of their own.
    pub fn piece(&self, triangles: Range<u32>, file: &str) -> Result<Piece> {
        let mut corners = self.corners(triangles)?;
        let vertices = compact(&mut corners);
        let mut mesh = Mesh::new(self.positions.gather(&vertices, |point| point)?, corners.as_chunks().0.to_vec());
        if let Some(uvs) = &self.uvs {
            mesh.uvs = at_corners(&mesh.triangles, &uvs.gather(&vertices, finite_uv)?);
        }
        if let Some(colours) = &self.colours {
            let encode = |[r, g, b, a]: [f64; 4]| {
                [to_srgb(r as f32), to_srgb(g as f32), to_srgb(b as f32), (a * 255.0 + 0.5) as u8]
            };
            let colours = if colours.width == 3 || self.material.alpha == AlphaMode::Opaque {
                colours.gather(&vertices, |[r, g, b]| encode([r, g, b, 1.0]))?
            } else {
                colours.gather(&vertices, encode)?
            };
            mesh.colours = at_corners(&mesh.triangles, &colours);
        }
        let mut features = Vec::new();
        if let Some((ids, set)) = &self.features {
            let ids = ids.gather(&vertices, |[id]| id.round() as u32)?;
            mesh.features = mesh.triangles.iter().map(|triangle| ids[triangle[0] as usize]).collect();
            let ids = compact(&mut mesh.features);
            let blanks = mesh.features.iter_mut().filter(|feature| Some(ids[**feature as usize]) == set.null);
            blanks.for_each(|feature| *feature = NO_FEATURE);
            features = ids.into_iter().map(|id| set.feature(file, id)).collect::<Result<_>>()?;
        }
        let normals = self.normals.as_ref().map(|normals| normals.gather(&vertices, |n| n.map(|c| c as f32)));
        let model = Model { mesh, materials: vec![self.material.clone()], features };
        Ok(Piece { model, normals: normals.transpose()?.unwrap_or_default() })
    }
}

impl Piece {
    /// `feature` stands for the whole piece, unless that has features of its own.
    pub fn place(self, transform: &Matrix4<f64>, feature: Option<Feature>) -> Result<Model> {
        ensure!(transform.iter().all(|entry| entry.is_finite()), "a node's transform is not finite");
        let Self { mut model, normals } = self;
        let (linear, shift): (Matrix3<f64>, Vector3<f64>) =
            (transform.fixed_view::<3, 3>(0, 0).into(), transform.column(3).xyz());
        let mesh = &mut model.mesh;
        mesh.positions
            .iter_mut()
            .for_each(|point: &mut Point| *point = (linear * Vector3::from(*point) + shift).into());
        let is_mirrored = linear.determinant() < 0.0;
        if !normals.is_empty() {
            // The cofactors turn normals as the inverse transpose does, and exist for a flattened node too.
            let cofactors = Matrix3::from_columns(
                &[0, 1, 2].map(|i| linear.column((i + 1) % 3).cross(&linear.column((i + 2) % 3))),
            );
            let turn = (cofactors / if is_mirrored { -cofactors.amax() } else { cofactors.amax() }).cast::<f32>();
            let normals: Vec<Normal> =
                normals.into_iter().map(|n| pack_normal((turn * Vector3::from(n)).into())).collect();
            mesh.normals = at_corners(&mesh.triangles, &normals);
        }
        if is_mirrored {
            mesh.reverse_winding();
        }
        if let Some(feature) = feature.filter(|_| model.features.is_empty()) {
            mesh.features = vec![0; mesh.triangles.len()];
            model.features = vec![feature];
        }
        Ok(model)
    }
}
