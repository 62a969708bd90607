//! The first pass over a CityJSON object or a feature: everything but the city objects' contents.

use anyhow::Result;
use bytemuck::Pod;
use rustc_hash::FxHashMap;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use super::{
    appearance::{Appearance, Texture},
    geometry::Geometry,
    json::Stream,
    lod::Lod,
};
use crate::{
    formats::{
        ReadOptions,
        source::{
            faces::flipped_uv,
            input::CHUNK_BYTES,
            table::{Spill, Table},
        },
    },
    geometry::Point,
};

const SEGMENT_ENTRIES: usize = 1 << 16;

pub struct Document {
    pub kind: String,
    pub version: String,
    pub crs: Option<String>,
    pub transform: Option<Transform>,
    /// As written, before the transform.
    pub vertices: Table<Point>,
    pub appearance: Appearance,
    pub templates: Vec<Geometry>,
    pub template_vertices: Table<Point>,
    pub runs: Vec<Run>,
    /// Where each object that may be a parent starts, by id.
    pub parents: FxHashMap<String, u64>,
    /// The levels of detail that each object's parts have, by its id.
    pub part_lods: FxHashMap<String, Vec<Lod>>,
}

#[derive(Deserialize)]
pub struct Transform {
    pub scale: Point,
    pub translate: Point,
}

/// Members of `CityObjects` in a row, about a chunk long.
pub struct Run {
    pub offset: u64,
    pub count: usize,
}

#[derive(Deserialize)]
#[serde(expecting = "a city object")]
struct Outline {
    #[serde(rename = "type")]
    kind: String,
    parents: Option<Vec<String>>,
    children: Option<IgnoredAny>,
    geometry: Option<Vec<GeometryOutline>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a geometry")]
struct GeometryOutline {
    #[serde(rename = "type")]
    kind: super::geometry::Kind,
    lod: Option<Lod>,
}

impl Document {
    pub fn scan(stream: &mut Stream, options: &ReadOptions) -> Result<Self> {
        let mut spill = Spill::new(options);
        let mut document = Self {
            kind: String::new(),
            version: String::new(),
            crs: None,
            transform: None,
            vertices: Table::new([0.0; 3], 0),
            appearance: Appearance::new(),
            templates: Vec::new(),
            template_vertices: Table::new([0.0; 3], 0),
            runs: Vec::new(),
            parents: FxHashMap::default(),
            part_lods: FxHashMap::default(),
        };
        stream.each(b"{}", |stream| document.scan_member(stream, &mut spill))?;
        Ok(document)
    }

    fn scan_member(&mut self, stream: &mut Stream, spill: &mut Spill) -> Result<()> {
        match stream.key()?.as_str() {
            "type" => self.kind = stream.value()?,
            "version" => self.version = text(&stream.value()?).unwrap_or_default(),
            "metadata" => self.crs = text(&stream.value::<Value>()?["referenceSystem"]),
            "transform" => self.transform = stream.value()?,
            "vertices" => fill(&mut self.vertices, stream, spill, |point| point)?,
            "CityObjects" => stream.each(b"{}", |stream| self.scan_object(stream))?,
            "appearance" => stream.each(b"{}", |stream| self.scan_appearance(stream, spill))?,
            "geometry-templates" => stream.each(b"{}", |stream| match stream.key()?.as_str() {
                "templates" => stream.value().map(|templates| self.templates = templates),
                "vertices-templates" => fill(&mut self.template_vertices, stream, spill, |point| point),
                _ => skip(stream),
            })?,
            _ => skip(stream)?,
        }
        Ok(())
    }

    fn scan_appearance(&mut self, stream: &mut Stream, spill: &mut Spill) -> Result<()> {
        let appearance = &mut self.appearance;
        match stream.key()?.as_str() {
            "materials" => stream.each(b"[]", |stream| stream.value().map(|one| appearance.materials.push(one)))?,
            "textures" => {
                stream.each(b"[]", |stream| stream.value::<Texture>().map(|one| appearance.textures.push(one)))?
            }
            "vertices-texture" => fill(&mut appearance.uvs, stream, spill, |[u, v]: [f64; 2]| flipped_uv(u, v))?,
            "default-theme-material" => appearance.material_theme = stream.value()?,
            "default-theme-texture" => appearance.texture_theme = stream.value()?,
            _ => skip(stream)?,
        }
        Ok(())
    }

    fn scan_object(&mut self, stream: &mut Stream) -> Result<()> {
        match self.runs.last_mut() {
            Some(run) if stream.offset() - run.offset < CHUNK_BYTES => run.count += 1,
            _ => self.runs.push(Run { offset: stream.offset(), count: 1 }),
        }
        let id = stream.key()?;
        let offset = stream.offset();
        let outline: Outline = stream.value()?;
        let geometry = outline.geometry.unwrap_or_default();
        if outline.kind.ends_with("Part") {
            for parent in outline.parents.unwrap_or_default() {
                let known = self.part_lods.entry(parent).or_default();
                known.extend(geometry.iter().filter(|geometry| geometry.kind.has_surfaces()).filter_map(|g| g.lod));
                known.sort();
                known.dedup();
            }
        }
        // A group's attributes describe the group, not its members.
        if (outline.children.is_some() || geometry.is_empty()) && outline.kind != "CityObjectGroup" {
            self.parents.insert(id, offset);
        }
        Ok(())
    }
}

fn skip(stream: &mut Stream) -> Result<()> {
    stream.value::<IgnoredAny>().map(drop)
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or(value.as_number().map(ToString::to_string)).filter(|text| !text.is_empty())
}

fn fill<Written: DeserializeOwned, T: Pod>(
    table: &mut Table<T>,
    stream: &mut Stream,
    spill: &mut Spill,
    convert: impl Fn(Written) -> T,
) -> Result<()> {
    let mut segment = Vec::new();
    let mut keep = |segment: Vec<T>| {
        let count = segment.len();
        table.push(segment, count, spill)
    };
    stream.each(b"[]", |stream| {
        segment.push(convert(stream.value()?));
        if segment.len() == SEGMENT_ENTRIES { keep(std::mem::take(&mut segment)) } else { Ok(()) }
    })?;
    keep(segment)
}
