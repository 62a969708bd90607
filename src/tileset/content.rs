//! What a tile's content holds: counted without decoding, or decoded and put in its place.
//!
//! A vertex reaches the world through the glTF's nodes, the turn to Z up, `CESIUM_RTC`, the
//! container's own placement (`RTC_CENTER`, or an instance) and the tile's transform, in that order.

use std::{
    borrow::Cow,
    path::Path,
    sync::{Mutex, OnceLock},
};

use anyhow::{Context, Result};
use nalgebra::{Matrix3, Vector3};

use super::{Content, Tile, Tileset, Transform, store, uri};
use crate::{
    Warning,
    formats::{
        ReadOptions, Sink,
        container::{self, Columns, Gltf, Piece},
        feature_table,
        source::gltf,
    },
    geometry::{Feature, Image, Mesh, Model, Point, pack_normal, unpack_normal},
};

/// Instancing can imply any number of triangles. A content that draws more than this is not expanded.
const MAX_TRIANGLES: usize = 20_000_000;

/// What a client fetches and holds for one content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub stored_bytes: u64,
    /// As drawn: each instance counts.
    pub triangles: u64,
    pub points: u64,
    /// Geometry, textures and binary tables, as CesiumJS counts them against its cache.
    pub decoded_bytes: u64,
    /// Width and height of the image with the longest side, or zeros.
    pub largest_texture: [u32; 2],
    /// The geometry uses Draco or meshopt.
    pub compressed: bool,
    /// Part of it is of a kind that is not read, and so not counted.
    pub is_partial: bool,
}

#[derive(Debug, Default)]
pub struct Decoded {
    pub models: Vec<Model>,
    /// Those of point clouds.
    pub points: Vec<Point>,
    /// What it draws that is in neither list.
    pub left_out: Option<&'static str>,
}

impl Tileset {
    pub fn summary(&self, content: &Content) -> Result<Summary> {
        let stored = self.store.stored(&content.uri)?;
        let mut summary = Summary { stored_bytes: stored.len() as u64, ..Summary::default() };
        for piece in container::pieces(&store::unpack(stored)?)? {
            match piece {
                Piece::Model { gltf, placements, table_bytes, .. } => {
                    let found = self.with_gltf(content, &gltf, &|_| {}, gltf::summary)?;
                    let add = |total: &mut u64, each: u64| {
                        *total = total.saturating_add(each.saturating_mul(placements.len() as u64));
                    };
                    add(&mut summary.triangles, found.triangles);
                    add(&mut summary.points, found.points);
                    let held = [summary.decoded_bytes, found.geometry_bytes, found.texture_bytes, table_bytes];
                    summary.decoded_bytes = held.into_iter().fold(0, u64::saturating_add);
                    summary.largest_texture =
                        std::cmp::max_by_key(summary.largest_texture, found.largest_texture, |[w, h]| *w.max(h));
                    summary.compressed |= found.compressed;
                }
                Piece::Points(table) => {
                    summary.points = summary.points.saturating_add(table.point_count()? as u64);
                    summary.decoded_bytes = summary.decoded_bytes.saturating_add(table.decoded_bytes()?);
                }
                Piece::Unknown => summary.is_partial = true,
            }
        }
        Ok(summary)
    }

    /// Decodes `content` of `tile`. `placement` takes the tile's frame to the one wanted.
    ///
    /// `sink` receives the images, the warnings and the files used, but no batches.
    pub fn decode(
        &self,
        tile: &Tile,
        content: &Content,
        placement: &Transform,
        options: &ReadOptions,
        sink: &dyn Sink,
    ) -> Result<Decoded> {
        let note = |uri: &str| self.store.file(uri).iter().for_each(|file| sink.depends_on(file));
        note(&content.uri);
        let bytes = self.store.read(&content.uri)?;
        let upright = to_z_up(self.documents[tile.document].up_axis).to_homogeneous();
        let (mut decoded, mut triangles) = (Decoded::default(), 0usize);
        for piece in container::pieces(&bytes)? {
            match piece {
                Piece::Model { gltf, placements, batch_table, instance_rows, .. } => {
                    let columns = if options.attributes { batch_table } else { Default::default() }.columns()?;
                    if columns.has_hierarchy {
                        let message = "attributes in a batch table's hierarchy are left out";
                        sink.warn(Warning::new("attributes-skipped", message));
                    }
                    let columns = Some(&columns).filter(|columns| !columns.is_empty());
                    let by_vertex = columns.filter(|_| instance_rows.is_none());
                    let read = |bytes: &[u8], name: &str, resolve: gltf::Resolve| {
                        read(bytes, name, resolve, by_vertex, options, sink)
                    };
                    let (own, centre) = self.with_gltf(content, &gltf, &note, read)?;
                    let each: usize = own.models.iter().map(|model| model.mesh.triangles.len()).sum();
                    triangles = triangles.saturating_add(each.saturating_mul(placements.len()));
                    decoded.left_out = decoded.left_out.or(own.left_out);
                    if triangles > MAX_TRIANGLES {
                        decoded.left_out = Some("more than the limit of 20 million triangles");
                        continue;
                    }
                    let centred = upright.append_translation(&centre.into());
                    let transforms: Vec<_> = placements.iter().map(|own| placement * own * centred).collect();
                    let name = uri::shown(&content.uri);
                    let instances = columns.zip(instance_rows).map_or(Vec::new(), |(columns, rows)| {
                        let feature = |row| feature_table::feature(format!("{name}#{row}").into(), columns.row(row));
                        rows.into_iter().map(feature).collect()
                    });
                    let copies = own.models.into_iter().filter_map(|model| instantiate(model, &transforms, &instances));
                    decoded.models.extend(copies);
                }
                Piece::Points(table) => {
                    decoded.points.extend(table.points()?.into_iter().map(|point| apply(placement, point)));
                }
                Piece::Unknown => decoded.left_out = Some("content of a kind that an extension defines"),
            }
        }
        let positions = decoded.models.iter().flat_map(|model| &model.mesh.positions).chain(&decoded.points);
        anyhow::ensure!(positions.flatten().all(|c| c.abs() < 1e30), "its transforms put it beyond any real place");
        Ok(decoded)
    }

    /// The URIs of the other files that `content` names: models, buffers, images, shaders and schemas.
    pub fn companions(&self, content: &Content) -> Result<Vec<String>> {
        let mut uris = Vec::new();
        for piece in container::pieces(&self.store.read(&content.uri)?)? {
            if let Piece::Model { gltf, .. } = piece {
                let (base, bytes) = self.fetch_gltf(content, &gltf, &|_| {})?;
                let references = container::references(&bytes)?;
                uris.extend(references.iter().map(|reference| uri::resolve(&base, reference)));
                uris.extend((base != *content.uri).then(|| base.into_owned()));
            }
        }
        Ok(uris)
    }

    /// `note` is told the URI of each other file that is fetched.
    fn with_gltf<T>(
        &self,
        content: &Content,
        gltf: &Gltf,
        note: &(dyn Fn(&str) + Sync),
        read: impl FnOnce(&[u8], &str, gltf::Resolve) -> Result<T>,
    ) -> Result<T> {
        let (base, bytes) = self.fetch_gltf(content, gltf, note)?;
        read(&bytes, uri::shown(&base), &|reference| self.fetch(&uri::resolve(&base, reference), note))
    }

    /// The URI that its references are relative to, and its bytes.
    fn fetch_gltf<'a>(
        &self,
        content: &'a Content,
        gltf: &Gltf<'a>,
        note: &dyn Fn(&str),
    ) -> Result<(Cow<'a, str>, Cow<'a, [u8]>)> {
        Ok(match *gltf {
            Gltf::Embedded(bytes) => (Cow::Borrowed(&*content.uri), Cow::Borrowed(bytes)),
            Gltf::Uri(reference) => {
                let own = uri::resolve(&content.uri, reference);
                let bytes = self.fetch(&own, note)?;
                (own.into(), bytes.into())
            }
        })
    }

    fn fetch(&self, uri: &str, note: &dyn Fn(&str)) -> Result<Vec<u8>> {
        note(uri);
        self.store.read(uri).with_context(|| format!("cannot read {}", uri::shown(uri)))
    }
}

/// One glTF in its own frame, and its `CESIUM_RTC` centre.
fn read(
    bytes: &[u8],
    name: &str,
    resolve: gltf::Resolve,
    columns: Option<&Columns>,
    options: &ReadOptions,
    sink: &dyn Sink,
) -> Result<(Decoded, Point)> {
    let held = Held { sink, batches: Mutex::default(), skips: OnceLock::new() };
    let options = ReadOptions { features: options.features || columns.is_some(), ..options.clone() };
    let declared = gltf::read_bytes(bytes, name, resolve, &options, &held)?;
    let mut batches = held.batches.into_inner().expect("nothing panics under this lock");
    batches.sort_by_key(|(ordinal, _)| *ordinal);
    let mut models: Vec<Model> = batches.into_iter().map(|(_, model)| model).collect();
    if let Some(columns) = columns {
        models.iter_mut().flat_map(|model| &mut model.features).for_each(|feature| describe(feature, columns));
    }
    Ok((
        Decoded { models, points: Vec::new(), left_out: held.skips.into_inner() },
        declared.rtc_centre.unwrap_or_default(),
    ))
}

/// Gives a feature its row. The glTF reader ends the id of each with `#` and its batch id.
fn describe(feature: &mut Feature, columns: &Columns) {
    if let Some(batch_id) = feature.id.rsplit_once('#').and_then(|(_, number)| number.parse::<u32>().ok()) {
        *feature = feature_table::feature(feature.id.clone(), columns.row(batch_id as usize));
    }
}

fn to_z_up(up_axis: usize) -> Matrix3<f64> {
    let (x, y, z) = (Vector3::x(), Vector3::y(), Vector3::z());
    Matrix3::from_columns(&[[z, y, -x], [x, z, -y], [x, y, z]][up_axis])
}

#[inline]
pub fn apply(transform: &Transform, [x, y, z]: Point) -> Point {
    let row = |i: usize| transform[(i, 0)] * x + transform[(i, 1)] * y + transform[(i, 2)] * z + transform[(i, 3)];
    [row(0), row(1), row(2)]
}

/// `features` is empty, or has one for each copy.
fn instantiate(mut model: Model, transforms: &[Transform], features: &[Feature]) -> Option<Model> {
    let (each, (first, others)) = (model.mesh.triangles.len(), transforms.split_first()?);
    let mut copies = Mesh::default();
    for transform in others {
        copies.append(&transformed(model.mesh.clone(), transform));
    }
    model.mesh = transformed(model.mesh, first);
    model.mesh.append(&copies);
    if !features.is_empty() {
        model.mesh.features = (0..features.len() as u32).flat_map(|copy| std::iter::repeat_n(copy, each)).collect();
        model.features = features.into();
    }
    Some(model)
}

fn transformed(mut mesh: Mesh, transform: &Transform) -> Mesh {
    mesh.positions.iter_mut().for_each(|position| *position = apply(transform, *position));
    let linear = transform.fixed_view::<3, 3>(0, 0).into_owned();
    let for_normals = linear.try_inverse().unwrap_or_else(Matrix3::identity).transpose().cast::<f32>();
    for normal in mesh.normals.as_flattened_mut() {
        *normal = pack_normal((for_normals * Vector3::from(unpack_normal(*normal))).into());
    }
    if linear.determinant() < 0.0 {
        mesh.reverse_winding();
    }
    mesh
}

/// Holds batches back, because a glTF's `CESIUM_RTC` is known only when it has been read.
struct Held<'a> {
    sink: &'a dyn Sink,
    batches: Mutex<Vec<(u64, Model)>>,
    skips: OnceLock<&'static str>,
}

impl Sink for Held<'_> {
    fn batch(&self, ordinal: u64, model: Model) -> Result<()> {
        self.batches.lock().expect("nothing panics under this lock").push((ordinal, model));
        Ok(())
    }

    fn image(&self, name: &str, encoded: Vec<u8>) -> Result<Image> {
        self.sink.image(name, encoded)
    }

    fn depends_on(&self, path: &Path) {
        self.sink.depends_on(path);
    }

    fn warn(&self, warning: Warning) {
        match &*warning.code {
            "points-skipped" | "lines-skipped" => {
                self.skips.get_or_init(|| "glTF points or lines");
            }
            // One empty tile among many is ordinary.
            "no-triangles" => {}
            _ => self.sink.warn(warning),
        }
    }
}
