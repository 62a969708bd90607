//! Wavefront OBJ, streamed.
//!
//! Each wave of chunks is parsed in parallel, then walked in order to extend the vertex tables and
//! follow the statements that carry over, then turned into batches in parallel. A chunk that uses
//! a vertex or a material not yet seen is read again at the end, when a wrong index can be named.

mod materials;
mod mtl;
mod parse;

use std::{
    ops::Range,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::Result;
use materials::{Materials, UNNAMED};
use parse::{Counts, Parsed, Polygons, Settings, Statement, Vertices};
use rustc_hash::FxHashMap;

use super::{
    companions::whiten_textured,
    faces::{Triangulated, compact},
    input::{Chunk, Input, in_waves, map_in_order},
    reading::{Reading, Skipped},
    table::{Spill, Table},
    text::{Fault, whole_lines},
};
use crate::geometry::{Feature, Mesh, Model, NO_FEATURE, NO_NORMAL, Normal, Point, Rgba, Uv, WHITE};

/// Faces in a row that have one material and one feature.
struct Run {
    faces: Range<usize>,
    material: usize,
    feature: Option<Feature>,
}

/// What a chunk's faces need from the rest of the file.
struct Place {
    bytes: Range<u64>,
    before: Counts,
    runs: Vec<Run>,
}

struct Reader<'a> {
    input: &'a Input,
    reading: &'a Reading<'a>,
    spill: Spill,
    /// Entry 0 of each table stands for "none", since the file counts from 1.
    positions: Table<Point>,
    colours: Table<Rgba>,
    uvs: Table<Uv>,
    normals: Table<Normal>,
    materials: Materials<'a>,
    material: usize,
    feature: Option<Feature>,
    /// Groups are the features only until the first object.
    has_objects: bool,
    has_unknown: bool,
    /// The highest position that a face uses.
    last_used: AtomicU32,
    open_vertex: Option<u64>,
}

pub fn read(input: &Input, folder: &Path, reading: &Reading) -> Result<()> {
    let mut reader = Reader {
        input,
        reading,
        spill: Spill::new(reading.options),
        positions: Table::new([0.0; 3], 1),
        colours: Table::new(WHITE, 1),
        uvs: Table::new([0.0; 2], 1),
        normals: Table::new(NO_NORMAL, 1),
        materials: Materials::new(folder, reading),
        material: UNNAMED,
        feature: None,
        has_objects: false,
        has_unknown: false,
        last_used: AtomicU32::new(0),
        open_vertex: None,
    };
    let (mut offset, mut postponed) = (0, Vec::new());
    let next = || input.next_chunk(&mut offset, whole_lines);
    in_waves(reading.options, next, |wave| reader.read_wave(wave).map(|places| postponed.extend(places)))?;
    reader.read_postponed(postponed)?;
    match reader.open_vertex.filter(|_| reader.last_used.load(Ordering::Relaxed) < reader.counts()[0]) {
        Some(offset) => {
            let message = "the file ends among vertices that no face uses; if it is cut short, export or copy it again";
            Err(input.locate(offset, Fault { at: 0, message: message.into() }))
        }
        None => Ok(()),
    }
}

impl Reader<'_> {
    /// Gives the chunks that must wait for the end of the file.
    fn read_wave(&mut self, wave: Vec<Chunk>) -> Result<Vec<Place>> {
        let parsed = map_in_order(wave, |chunk| Ok((chunk.range(), self.parse(&chunk, None)?)))?;
        let placed = parsed.into_iter().map(|(bytes, parsed)| self.place(bytes, parsed)).collect::<Result<Vec<_>>>()?;
        self.materials.prepare(placed.iter().flat_map(|(place, _)| &place.runs).map(|run| run.material))?;
        let waiting = map_in_order(placed, |(place, mut polygons)| {
            let has_materials = place.runs.iter().all(|run| self.materials.look(run.material).is_some());
            if has_materials && polygons.rebase(place.before, self.counts()) {
                self.emit(&place, polygons).map(|()| None)
            } else {
                Ok(Some(place))
            }
        })?;
        Ok(waiting.into_iter().flatten().collect())
    }

    fn read_postponed(&mut self, postponed: Vec<Place>) -> Result<()> {
        self.materials.finish(&postponed.iter().flat_map(|place| &place.runs).map(|run| run.material).collect())?;
        let read_again = |place: Place| {
            let mut parsed = self.parse(&self.input.read(place.bytes.clone())?, Some((place.before, self.counts())))?;
            self.reading.skip(Skipped::DanglingIndices, parsed.dangling);
            let faces = place.runs.last().map_or(0, |run| run.faces.end);
            let is_same =
                parsed.polygons.rebase(place.before, self.counts()) && parsed.polygons.faces.ends.len() == faces;
            anyhow::ensure!(is_same, "the file changed while it was being read");
            self.emit(&place, parsed.polygons)
        };
        let mut postponed = postponed.into_iter();
        in_waves(self.reading.options, || Ok(postponed.next()), |wave| map_in_order(wave, read_again).map(drop))
    }

    fn counts(&self) -> Counts {
        [self.positions.len() - 1, self.uvs.len() - 1, self.normals.len() - 1]
    }

    fn parse(&self, chunk: &Chunk, known: Option<(Counts, Counts)>) -> Result<Parsed> {
        let geometry_only = self.reading.options.geometry_only;
        let settings = Settings { geometry_only, ends_file: chunk.range().end == self.input.len, known };
        parse::parse(&chunk.bytes, settings).map_err(|fault| self.input.locate(chunk.offset, fault))
    }

    /// The step that takes chunks in file order.
    fn place(&mut self, bytes: Range<u64>, parsed: Parsed) -> Result<(Place, Polygons)> {
        let before = self.counts();
        let Vertices { positions, colours, uvs, normals } = parsed.vertices;
        let counts = [positions.len(), uvs.len(), normals.len()];
        self.positions.push(positions, counts[0], &mut self.spill)?;
        self.colours.push(colours, counts[0], &mut self.spill)?;
        self.uvs.push(uvs, counts[1], &mut self.spill)?;
        self.normals.push(normals, counts[2], &mut self.spill)?;

        self.open_vertex = parsed.open_vertex.map(|at| bytes.start + at as u64);
        self.reading.skip(Skipped::Points, parsed.points);
        self.reading.skip(Skipped::Lines, parsed.lines);
        self.reading.skip(Skipped::ShortFaces, parsed.short_faces);
        if let Some(keyword) = parsed.unknown.filter(|_| !self.has_unknown) {
            self.has_unknown = true;
            self.reading.note("unknown-statement", format_args!("statements such as {keyword:?} are not read"));
        }

        let mut runs = Vec::new();
        for (face, statement, argument) in parsed.statements {
            self.extend_runs(&mut runs, face);
            self.follow(statement, argument)?;
        }
        self.extend_runs(&mut runs, parsed.polygons.faces.ends.len());
        Ok((Place { bytes, before, runs }, parsed.polygons))
    }

    fn extend_runs(&self, runs: &mut Vec<Run>, end: usize) {
        let start = runs.last().map_or(0, |run| run.faces.end);
        match runs.last_mut() {
            _ if start == end => {}
            Some(run) if run.material == self.material && run.feature == self.feature => run.faces.end = end,
            _ => runs.push(Run { faces: start..end, material: self.material, feature: self.feature.clone() }),
        }
    }

    fn follow(&mut self, statement: Statement, argument: Vec<u8>) -> Result<()> {
        let options = self.reading.options;
        match statement {
            Statement::Library if !options.geometry_only => self.materials.include(&argument)?,
            Statement::Material if !options.geometry_only => self.material = self.materials.select(argument),
            Statement::Group if self.has_objects => {}
            Statement::Object | Statement::Group if options.features => {
                self.has_objects = matches!(statement, Statement::Object);
                let attributes = serde_json::json!({ "file": self.reading.name }).to_string().into();
                let id: Arc<str> = String::from_utf8_lossy(&argument).into();
                self.feature = (!id.is_empty()).then_some(Feature { id, attributes });
            }
            _ => {}
        }
        Ok(())
    }

    fn emit(&self, place: &Place, polygons: Polygons) -> Result<()> {
        if place.runs.is_empty() {
            return Ok(());
        }
        let (tables, face_materials, face_features) = self.tables(&place.runs, &polygons);
        let Polygons { faces, uvs, normals, .. } = polygons;
        let faces = faces.triangulate(&self.positions)?;
        self.last_used.fetch_max(faces.vertices.last().copied().unwrap_or(0), Ordering::Relaxed);
        let per_face = |values: Vec<u32>| if values.is_empty() { values } else { faces.per_face(|face| values[face]) };
        let is_lit = tables.materials.iter().any(|material| !material.unlit);
        let mut mesh = Mesh {
            normals: if is_lit { look_up(&faces, normals, &self.normals)? } else { Vec::new() },
            uvs: if tables.is_textured() { look_up(&faces, uvs, &self.uvs)? } else { Vec::new() },
            colours: faces.per_vertex(&self.colours)?,
            materials: per_face(face_materials),
            features: per_face(face_features),
            ..faces.mesh
        };
        whiten_textured(&mut mesh, &tables.materials);
        self.reading.emit(place.bytes.start, tables.with_mesh(mesh))
    }

    /// The materials and features of some runs, and each face's index into both; no indices if all are alike.
    fn tables(&self, runs: &[Run], polygons: &Polygons) -> (Model, Vec<u32>, Vec<u32>) {
        let mut tables = Model { mesh: Mesh::default(), materials: Vec::new(), features: Vec::new() };
        let look = |run: &Run| self.materials.look(run.material).expect("prepared before use");
        let (mut materials, mut features) = (Vec::new(), Vec::new());
        let (mut material_indices, mut feature_indices) = (FxHashMap::default(), FxHashMap::default());
        let mut corners = polygons.faces.ranges();
        for run in runs {
            let mut index_of = |is_textured: bool| {
                *material_indices.entry((run.material, is_textured)).or_insert_with(|| {
                    let textured = look(run).textured.as_ref().filter(|_| is_textured);
                    tables.materials.push(textured.unwrap_or(&look(run).plain).clone());
                    tables.materials.len() as u32 - 1
                })
            };
            let corners = corners.by_ref().take(run.faces.len());
            if look(run).textured.is_some() {
                let has_uvs: Vec<bool> =
                    corners.map(|c| polygons.uvs.get(c).is_some_and(|uvs| !uvs.contains(&0))).collect();
                for alike in has_uvs.chunk_by(|a, b| a == b) {
                    materials.resize(materials.len() + alike.len(), index_of(alike[0]));
                    self.reading.skip(Skipped::NoUvs, if alike[0] { 0 } else { alike.len() as u64 });
                }
            } else if let (index, 2..) = (index_of(false), runs.len()) {
                materials.extend(corners.map(|_| index));
            }
            if let Some(feature) = &run.feature {
                let index = *feature_indices.entry(feature).or_insert_with(|| {
                    tables.features.push(feature.clone());
                    tables.features.len() as u32 - 1
                });
                features.resize(run.faces.start, NO_FEATURE);
                features.resize(run.faces.end, index);
            }
        }
        if !features.is_empty() {
            features.resize(polygons.faces.ends.len(), NO_FEATURE);
        }
        (tables, materials, features)
    }
}

/// The entry of `table` that each corner names by its own index.
fn look_up<T: bytemuck::Pod>(faces: &Triangulated, mut indices: Vec<u32>, table: &Table<T>) -> Result<Vec<[T; 3]>> {
    let values = table.gather(&compact(&mut indices))?;
    Ok(if values.is_empty() { Vec::new() } else { faces.per_corner(|corner| values[indices[corner] as usize]) })
}
