//! Triangulates geometries into a model, and hands it on whenever it is large enough.

use std::{array::from_fn, sync::atomic::Ordering};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use rustc_hash::FxHashMap;

use super::{
    City,
    appearance::{self, Appearance, Look},
    document::Document,
    geometry::{self, Geometry, PerSurface},
};
use crate::{
    formats::source::{
        BATCH_TRIANGLES,
        faces::{MAX_CORNERS, TOO_MANY_CORNERS, compact},
        reading::Skipped,
        table::Table,
    },
    geometry::{Feature, Image, Mesh, Model, Point, Uv, polygon},
};

/// Leaves room in the ordinals for all the batches that one run's templates may swell to.
const ORDINAL_BITS: u32 = 16;

/// Vertex indices: the outer ring, then each hole.
type Rings = Vec<Vec<u32>>;
/// For each ring, a texture's index and then a UV index per corner; or just null.
type TextureRings = Vec<Option<Vec<Option<u32>>>>;

pub struct Batch<'a> {
    pub city: &'a City<'a>,
    ordinal: u64,
    model: Model,
    materials: FxHashMap<Look, u32>,
    images: FxHashMap<String, Option<Image>>,
}

fn empty_model() -> Model {
    Model { mesh: Mesh::default(), materials: Vec::new(), features: Vec::new() }
}

impl<'a> Batch<'a> {
    /// For the objects that start at byte `offset`.
    pub fn new(city: &'a City<'a>, offset: u64) -> Self {
        let (materials, images) = Default::default();
        Self { city, ordinal: offset << ORDINAL_BITS, model: empty_model(), materials, images }
    }

    /// Geometry added from now on belongs to `feature`.
    pub fn begin(&mut self, feature: Feature) {
        self.model.features.push(feature);
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut model = std::mem::replace(&mut self.model, empty_model());
        self.model.features.extend(model.features.last().cloned());
        self.materials.clear();
        let (ordinal, mesh) = (self.ordinal, std::mem::take(&mut model.mesh));
        self.ordinal += mesh.triangles.len().div_ceil(BATCH_TRIANGLES) as u64;
        // Repeated corners and short rings leave vertices that nothing uses.
        let used = mesh.select(&Vec::from_iter(0..mesh.triangles.len() as u32));
        self.city.reading.emit(ordinal, model.with_mesh(used))
    }

    pub fn add(&mut self, geometry: &Geometry, object_kind: &str, document: &Document) -> Result<()> {
        let header = self.city.header;
        self.add_surfaces(geometry, object_kind, &document.vertices, &document.appearance, |point| real(header, point))
            .and_then(|()| self.flush_if_full())
    }

    pub fn add_instance(
        &mut self,
        instance: &Geometry,
        template: &Geometry,
        object_kind: &str,
        document: &Document,
    ) -> Result<()> {
        let header = self.city.header;
        let mut reference: [u32; 1] = geometry::parse(&instance.boundaries).context("an instance has one vertex")?;
        let origin = real(header, gather(&document.vertices, &mut reference, "vertex")?[0]);
        let rows = instance.transformation_matrix.context("its GeometryInstance has no transformationMatrix")?;
        let place = |[x, y, z]: Point| -> Point {
            from_fn(|i| origin[i] + (rows[4 * i] * x + rows[4 * i + 1] * y + rows[4 * i + 2] * z + rows[4 * i + 3]))
        };
        let first = self.model.mesh.triangles.len();
        self.add_surfaces(template, object_kind, &header.template_vertices, &header.appearance, place)?;
        if nalgebra::Matrix3::from_fn(|row, column| rows[4 * row + column]).determinant() < 0.0 {
            let mesh = &mut self.model.mesh;
            mesh.triangles[first..].iter_mut().for_each(|corners| corners.swap(1, 2));
            mesh.uvs.iter_mut().skip(first).for_each(|corners| corners.swap(1, 2));
        }
        self.flush_if_full()
    }

    fn flush_if_full(&mut self) -> Result<()> {
        if self.model.mesh.triangles.len() >= BATCH_TRIANGLES / 2 { self.flush() } else { Ok(()) }
    }

    fn add_surfaces(
        &mut self,
        geometry: &Geometry,
        object_kind: &str,
        vertices: &Table<Point>,
        appearance: &Appearance,
        place: impl Fn(Point) -> Point,
    ) -> Result<()> {
        let surfaces = PerSurface::<Rings>::parse(geometry.kind, "boundaries", Some(&geometry.boundaries))?;
        let dress = Dress::new(geometry, object_kind, appearance, self.city)?;
        let mut corners: Vec<u32> = surfaces.iter().flat_map(|(_, rings)| rings.iter().flatten()).copied().collect();
        let base = self.model.mesh.positions.len() as u32;
        self.model.mesh.positions.extend(gather(vertices, &mut corners, "vertex")?.into_iter().map(place));

        let (mut rest, mut points, mut hole_starts, mut pieces) = (&corners[..], Vec::new(), Vec::new(), Vec::new());
        for (at, rings) in surfaces.iter() {
            let own = rest.split_off(..rings.iter().map(Vec::len).sum()).expect("the corners are these rings'");
            ensure!(own.len() <= MAX_CORNERS, TOO_MANY_CORNERS);
            if rings.first().is_none_or(|outer| outer.len() < 3) {
                self.city.reading.skip(Skipped::ShortFaces, 1);
                continue;
            }
            points.clear();
            points.extend(own.iter().map(|&vertex| self.model.mesh.positions[(base + vertex) as usize]));
            hole_starts.clear();
            let mut start = rings[0].len();
            for hole in rings[1..].iter().filter(|hole| !hole.is_empty()) {
                hole_starts.push(start as u32);
                start += hole.len();
            }
            polygon::triangulate(&points, &hole_starts, &mut pieces);

            let (look, uvs) = match self.texture(dress.textures.get(at), rings, appearance)? {
                Some(textured) => textured,
                None => (dress.plain(at)?, Vec::new()),
            };
            let (material, feature) = (self.material(look), self.model.features.len() as u32 - 1);
            let mesh = &mut self.model.mesh;
            if !uvs.is_empty() {
                mesh.uvs.resize(mesh.triangles.len(), [[0.0; 2]; 3]);
                mesh.uvs.extend(pieces.iter().map(|piece| piece.map(|corner| uvs[corner as usize])));
            }
            mesh.triangles.extend(pieces.iter().map(|piece| piece.map(|corner| base + own[corner as usize])));
            mesh.materials.resize(mesh.triangles.len(), material);
            mesh.features.resize(mesh.triangles.len(), feature);
        }
        let mesh = &mut self.model.mesh;
        if !mesh.uvs.is_empty() {
            mesh.uvs.resize(mesh.triangles.len(), [[0.0; 2]; 3]);
        }
        Ok(())
    }

    fn material(&mut self, look: Look) -> u32 {
        *self.materials.entry(look).or_insert_with(|| {
            self.model.materials.push(look.material());
            self.model.materials.len() as u32 - 1
        })
    }

    /// A surface's texture and the UV of each of its corners, if it has them.
    fn texture(
        &mut self,
        written: Option<&TextureRings>,
        rings: &Rings,
        appearance: &Appearance,
    ) -> Result<Option<(Look, Vec<Uv>)>> {
        let Some((written, index)) = written.and_then(|all| Some((all, (*all.first()?.as_ref()?.first()?)?))) else {
            return Ok(None);
        };
        let texture =
            appearance.textures.get(index as usize).with_context(|| format!("there is no texture {index}"))?;
        let ring_uvs = |ring: usize| -> Option<Vec<u32>> {
            let indices = written.get(ring)?.as_ref()?.get(1..=rings[ring].len())?;
            indices.iter().copied().collect()
        };
        let Some(indices) = (0..rings.len()).map(ring_uvs).collect::<Option<Vec<_>>>() else {
            self.city.mismatched_textures.fetch_add(1, Ordering::Relaxed);
            return Ok(None);
        };
        let Some(image) = self.image(&texture.image)? else { return Ok(None) };
        let mut indices = indices.concat();
        let uvs = gather(&appearance.uvs, &mut indices, "texture vertex")?;
        Ok(Some((texture.look(image), indices.iter().map(|&index| uvs[index as usize]).collect())))
    }

    fn image(&mut self, name: &str) -> Result<Option<Image>> {
        if let Some(known) = self.images.get(name) {
            return Ok(*known);
        }
        let City { reading, folder, ref textures, .. } = *self.city;
        let mut files = textures.lock().expect("nothing panics under this lock");
        let image = files.load(reading.name, &[(folder, name)], reading.options, reading)?[0];
        self.images.insert(name.into(), image);
        Ok(image)
    }
}

/// What a geometry says about the look of its surfaces.
struct Dress<'a> {
    appearance: &'a Appearance,
    object_colour: [u8; 3],
    /// By semantic surface.
    colours: Vec<Option<[u8; 3]>>,
    semantics: PerSurface<usize>,
    common_material: Option<usize>,
    materials: PerSurface<usize>,
    textures: PerSurface<TextureRings>,
}

impl<'a> Dress<'a> {
    fn new(geometry: &Geometry, object_kind: &str, appearance: &'a Appearance, city: &City) -> Result<Self> {
        let (kind, semantics, defaults) = (geometry.kind, geometry.semantics.as_ref(), &city.header.appearance);
        let material_theme = appearance.material_theme.as_ref().or(defaults.material_theme.as_ref());
        let texture_theme = appearance.texture_theme.as_ref().or(defaults.texture_theme.as_ref());
        let material = appearance::theme(&geometry.material, material_theme);
        let texture =
            appearance::theme(&geometry.texture, texture_theme).filter(|_| !city.reading.options.geometry_only);
        let surfaces = semantics.iter().flat_map(|semantics| &semantics.surfaces);
        Ok(Self {
            appearance,
            object_colour: appearance::object_colour(object_kind),
            colours: surfaces.map(|surface| appearance::surface_colour(&surface.as_ref()?.kind)).collect(),
            semantics: PerSurface::parse(kind, "semantics", semantics.and_then(|s| s.values.as_deref()))?,
            common_material: material.and_then(|theme| theme.value),
            materials: PerSurface::parse(kind, "material", material.and_then(|theme| theme.values.as_deref()))?,
            textures: PerSurface::parse(kind, "texture", texture.and_then(|theme| theme.values.as_deref()))?,
        })
    }

    fn plain(&self, at: [usize; 3]) -> Result<Look> {
        let by_type = self.semantics.get(at).and_then(|&surface| *self.colours.get(surface)?);
        let find = |index: usize| {
            self.appearance.materials.get(index).with_context(|| format!("there is no material {index}"))
        };
        let material = self.materials.get(at).copied().or(self.common_material).map(find).transpose()?;
        Ok(Look::plain(material, by_type.unwrap_or(self.object_colour)))
    }
}

/// A vertex in the units of the file's CRS.
fn real(header: &Document, written: Point) -> Point {
    header.transform.as_ref().map_or(written, |t| from_fn(|i| written[i] * t.scale[i] + t.translate[i]))
}

/// The distinct entries that `indices` names; renumbers `indices` to match.
fn gather<T: Pod>(table: &Table<T>, indices: &mut [u32], noun: &str) -> Result<Vec<T>> {
    let (distinct, count) = (compact(indices), table.len());
    let last = distinct.last().copied();
    ensure!(last.is_none_or(|last| last < count), "there is no {noun} {}: the list has {count}", last.unwrap_or(0));
    table.gather(&distinct)
}
