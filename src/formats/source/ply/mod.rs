//! PLY, streamed: vertices go to tables, and each chunk of faces becomes a batch.

mod header;
mod records;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use header::{Column, Element};
use ply_rs_bw::ply::ScalarType;
use records::{Columns, Layout, Records};

use super::{
    companions::{TextureFiles, photo_material, whiten_textured},
    faces::{
        Faces, MAX_CORNERS, TOO_MANY_CORNERS, colours_of_either_range, flipped_uv, opaque_colour, strip_triangles,
    },
    input::{Input, in_waves, map_in_order},
    reading::{Reading, Skipped},
    table::{Spill, Table},
};
use crate::geometry::{Material, Mesh, Model, NO_NORMAL, Normal, Point, Rgba, Uv, WHITE, pack_normal};

struct Reader<'a> {
    reading: &'a Reading<'a>,
    positions: Table<Point>,
    normals: Table<Normal>,
    colours: Table<Rgba>,
    uvs: Table<Uv>,
    /// The plain material, then one for each texture file. Its mesh is empty.
    tables: Model,
}

pub fn read(input: &Input, folder: &Path, reading: &Reading) -> Result<()> {
    let header = header::read(input, reading.options.geometry_only)?;
    let named = |names: &[&str]| header.elements.iter().find(|element| names.contains(&&*element.name));
    let is_surface = |element: &Element| element.count > 0 && matches!(&*element.name, "face" | "tristrips");
    reading.skip(Skipped::Lines, named(&["edge"]).map_or(0, |edges| edges.count));
    let vertices = named(&["vertex"]);
    if !header.elements.iter().any(is_surface) {
        reading.skip(Skipped::Points, vertices.map_or(0, |vertices| vertices.count));
        return Ok(());
    }
    let has_positions =
        |element: &&Element| [Column::X, Column::Y, Column::Z].iter().all(|&c| element.property(c).is_some());
    vertices.filter(has_positions).context("the header has no vertex element with x, y and z")?;

    let mut reader = Reader {
        reading,
        positions: Table::new([0.0; 3], 0),
        normals: Table::new(NO_NORMAL, 0),
        colours: Table::new(WHITE, 0),
        uvs: Table::new([0.0; 2], 0),
        tables: Mesh::default().into(),
    };
    reader.load_textures(&header.textures, folder)?;
    let (mut offset, mut early_faces) = (header.len, Vec::new());
    let mut has_vertices = false;
    for element in &header.elements {
        let layout = Layout { input, encoding: header.encoding, element };
        if element.name == "vertex" {
            reader.read_vertices(layout, &mut offset)?;
            has_vertices = true;
        } else if is_surface(element) && has_vertices {
            reader.read_faces(layout, &mut offset)?;
        } else {
            early_faces.extend(is_surface(element).then_some((layout, offset)));
            let mut left = element.count;
            while layout.next_records(&mut offset, &mut left)?.is_some() {}
        }
    }
    if input.read(offset..offset + 1024)?.bytes.iter().any(|&byte| byte > b' ') {
        reading.note(
            "trailing-data",
            format_args!("{} bytes beyond the header's counts are not read", input.len - offset),
        );
    }
    early_faces.into_iter().try_for_each(|(layout, mut offset)| reader.read_faces(layout, &mut offset))
}

impl Reader<'_> {
    fn load_textures(&mut self, files: &[String], folder: &Path) -> Result<()> {
        let Reading { name, options, .. } = *self.reading;
        if !options.geometry_only {
            // MeshLab's word for the mesh's own name.
            let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
            let files: Vec<String> =
                files.iter().filter(|file| !file.is_empty()).map(|file| file.replace("<this>", stem)).collect();
            let wanted: Vec<(&Path, &str)> = files.iter().map(|file| (folder, &**file)).collect();
            let images = TextureFiles::default().load(name, &wanted, options, self.reading)?;
            self.tables
                .materials
                .extend(images.into_iter().map(|image| image.map_or_else(Material::default, photo_material)));
        }
        Ok(())
    }

    fn read_vertices(&mut self, layout: Layout, offset: &mut u64) -> Result<()> {
        let (reading, options, is_textured) = (self.reading, self.reading.options, self.tables.is_textured());
        let decode = |records: Records| {
            let columns = layout.decode(&records)?;
            reading.skip(Skipped::ExtraNumbers, columns.overlong);
            let positions: Vec<Point> = columns.triples(Column::X).collect();
            let normals = columns.triples(Column::NormalX).map(|n| pack_normal(n.map(|c| c as f32))).collect();
            let uvs = columns.values(Column::U).iter().zip(columns.values(Column::V)).filter(|_| is_textured);
            Ok((positions, normals, colours(&columns, layout.element), uvs.map(|(&u, &v)| flipped_uv(u, v)).collect()))
        };
        let (mut spill, mut left) = (Spill::new(options), layout.element.count);
        let keep = |wave| {
            for (positions, normals, colours, uvs) in map_in_order(wave, decode)? {
                let count = positions.len();
                self.positions.push(positions, count, &mut spill)?;
                self.normals.push(normals, count, &mut spill)?;
                self.colours.push(colours, count, &mut spill)?;
                self.uvs.push(uvs, count, &mut spill)?;
            }
            Ok(())
        };
        in_waves(options, || layout.next_records(offset, &mut left), keep)
    }

    fn read_faces(&self, layout: Layout, offset: &mut u64) -> Result<()> {
        ensure!(layout.element.property(Column::Corners).is_some(), "the header's faces have no vertex_indices list");
        let mut left = layout.element.count;
        let emit = |wave| map_in_order(wave, |records| self.emit(layout, &records)).map(drop);
        in_waves(self.reading.options, || layout.next_records(offset, &mut left), emit)
    }

    /// The faces of some records, and the record that each came from.
    fn faces(&self, layout: Layout, records: &Records, columns: &Columns) -> Result<(Faces, Vec<u32>)> {
        let (vertices, are_strips) = (self.positions.len(), layout.element.name == "tristrips");
        let is_valid = |index: f64| (index >= 0.0) & (index < vertices.into()) | (are_strips & (index == -1.0));
        if let Some(&wrong) = columns.values(Column::Corners).iter().find(|&&index| !is_valid(index)) {
            let record = columns.lists(Column::Corners).position(|list| !list.iter().all(|&index| is_valid(index)));
            let message = format!("a face uses vertex {wrong}, but the file has {vertices}, counted from 0");
            return Err(layout.error(records, record.unwrap_or(0), message));
        }
        let corners = Vec::with_capacity(columns.values(Column::Corners).len());
        let mut faces = Faces { corners, ends: Vec::with_capacity(records.count) };
        let (mut origins, mut short) = (Vec::with_capacity(records.count), 0);
        let mut add = |record: usize, corners: &[f64]| {
            faces.corners.extend(corners.iter().map(|&index| index as u32));
            faces.ends.push(faces.corners.len() as u32);
            origins.push(record as u32);
        };
        for (record, list) in columns.lists(Column::Corners).enumerate() {
            match list.len() {
                _ if are_strips => {
                    let strips = list.split(|&index| index == -1.0).flat_map(strip_triangles);
                    strips.for_each(|triangle| add(record, &triangle));
                }
                0..3 => short += 1,
                3..=MAX_CORNERS => add(record, list),
                _ => return Err(layout.error(records, record, TOO_MANY_CORNERS)),
            }
        }
        self.reading.skip(Skipped::ShortFaces, short);
        Ok((faces, origins))
    }

    fn emit(&self, layout: Layout, records: &Records) -> Result<()> {
        let columns = layout.decode(records)?;
        self.reading.skip(Skipped::ExtraNumbers, columns.overlong);
        let (faces, origins) = self.faces(layout, records, &columns)?;
        let is_textured = self.tables.is_textured();
        let (corner_uvs, has_own_uvs) =
            if is_textured { corner_uvs(&columns, &faces, &origins) } else { Default::default() };
        let faces = faces.triangulate(&self.positions)?;

        let mut mesh = Mesh {
            normals: faces.per_vertex(&self.normals)?,
            colours: faces.per_vertex(&self.colours)?,
            ..Mesh::default()
        };
        let face_colours = colours(&columns, layout.element);
        // MeshLab has written lists of corner colours where it declared a face colour.
        if !face_colours.is_empty() && columns.overlong == 0 {
            // Writers that save both leave the unused kind white.
            let of_faces = faces.per_face(|face| [face_colours[origins[face] as usize]; 3]);
            mesh.colours.resize(of_faces.len(), [WHITE; 3]);
            mesh.colours
                .iter_mut()
                .zip(of_faces)
                .filter(|(own, _)| **own == [WHITE; 3])
                .for_each(|(own, face)| *own = face);
        }
        if is_textured {
            let is_per_vertex = corner_uvs.is_empty();
            mesh.uvs = if is_per_vertex { faces.per_vertex(&self.uvs)? } else { faces.per_corner(|c| corner_uvs[c]) };
            let has_uvs = |face: usize| if is_per_vertex { !mesh.uvs.is_empty() } else { has_own_uvs[face] };
            // An empty list is how a face says that it is plain.
            let meant_plain = columns.lists(Column::CornerUvs).filter(|list| list.is_empty()).count();
            let plain = (0..origins.len()).filter(|&face| !has_uvs(face)).count();
            self.reading.skip(Skipped::NoUvs, plain.saturating_sub(meant_plain) as u64);
            let materials = (0..origins.len()).map(|face| {
                let record = origins[face] as usize;
                let texture = columns.values(Column::Texture).get(record).copied().unwrap_or(0.0);
                match self.tables.materials.len() - 1 {
                    _ if texture < 0.0 || !has_uvs(face) => Ok(0),
                    files if (texture as usize) < files => Ok(texture as u32 + 1),
                    files => Err(layout.error(
                        records,
                        record,
                        format!("a face uses texture {texture}, but the header names {files}, counted from 0"),
                    )),
                }
            });
            let materials = materials.collect::<Result<Vec<u32>>>()?;
            mesh.materials = faces.per_face(|face| materials[face]);
            whiten_textured(&mut mesh, &self.tables.materials);
        }
        (mesh.positions, mesh.triangles) = (faces.mesh.positions, faces.mesh.triangles);
        self.reading.emit(records.chunk.offset, self.tables.with_mesh(mesh))
    }
}

/// The UV at each corner, and whether each face has them. Both are empty without a `texcoord` list.
fn corner_uvs(columns: &Columns, faces: &Faces, origins: &[u32]) -> (Vec<Uv>, Vec<bool>) {
    let lists: Vec<&[f64]> = columns.lists(Column::CornerUvs).collect();
    let (mut uvs, mut has_uvs) = (Vec::new(), Vec::new());
    for (corners, list) in faces.ranges().zip(origins.iter().filter_map(|&record| lists.get(record as usize))) {
        has_uvs.push(list.len() == 2 * corners.len());
        uvs.extend(list.as_chunks().0.iter().take(corners.len()).map(|&[u, v]| flipped_uv(u, v)));
        uvs.resize(corners.end, [0.0; 2]);
    }
    (uvs, has_uvs)
}

/// Alpha is not read: scanners keep confidence there, or leave it zero.
fn colours(columns: &Columns, element: &Element) -> Vec<Rgba> {
    let channels = columns.triples(Column::Red).map(|colour| colour.map(|channel| channel as f32));
    match element.property(Column::Red).map(|red| &red.value) {
        Some(ScalarType::Float | ScalarType::Double) => {
            colours_of_either_range(&channels.collect::<Vec<_>>()).collect()
        }
        Some(ScalarType::UShort) => channels.map(|colour| opaque_colour(colour, u16::MAX.into())).collect(),
        _ => channels.map(|colour| opaque_colour(colour, u8::MAX.into())).collect(),
    }
}
