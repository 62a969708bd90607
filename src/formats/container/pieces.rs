//! Takes tile content apart: b3dm, i3dm, pnts, cmpt or bare glTF, told by its magic.
//!
//! As lenient as CesiumJS: sections need not be aligned, and the two b3dm headers from before 1.0 are read.

use anyhow::{Context, Result, bail, ensure};
use nalgebra::Matrix4;
use serde_json::Value;

use super::{BatchTable, FeatureTable, instances};

const MAX_NESTING: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    B3dm,
    I3dm,
    Pnts,
    Cmpt,
    Glb,
    /// A glTF, or some other JSON.
    Json,
    /// Vector tiles or voxels, which only extensions define.
    Other,
}

pub enum Gltf<'a> {
    Embedded(&'a [u8]),
    Uri(&'a str),
}

pub enum Piece<'a> {
    Model {
        gltf: Gltf<'a>,
        /// For each time that it is drawn: from the glTF's frame, once turned Z up, to the tile's.
        placements: Vec<Matrix4<f64>>,
        /// What a client holds of the tables.
        table_bytes: u64,
        batch_table: BatchTable<'a>,
        /// For an i3dm, each placement's row of the batch table. Otherwise the vertices name their rows.
        instance_rows: Option<Vec<usize>>,
    },
    Points(FeatureTable<'a>),
    /// Content that may well be valid, but is not read here.
    Unknown,
}

fn word(bytes: &[u8], index: usize) -> Result<usize> {
    let word = bytes.as_chunks().0.get(index).context("it ends within its header")?;
    Ok(u32::from_le_bytes(*word) as usize)
}

/// Tells content by its first 32 bytes or more, and holds its header against the file's `size`.
pub fn identify(start: &[u8], size: u64) -> Result<Kind> {
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let kind = match start.get(..4) {
        Some(b"b3dm") => Kind::B3dm,
        Some(b"i3dm") => Kind::I3dm,
        Some(b"pnts") => Kind::Pnts,
        Some(b"cmpt") => Kind::Cmpt,
        Some(b"glTF") => Kind::Glb,
        Some(b"vctr" | b"geom" | b"voxl" | b"subt") => return Ok(Kind::Other),
        _ if size == 0 => bail!("it is empty"),
        _ if text.is_empty() || text.starts_with(b"{") => return Ok(Kind::Json),
        _ if text.starts_with(b"<") => bail!("it is HTML or XML, perhaps a server's error page"),
        _ if text.starts_with(b"version https://git-lfs") => bail!("it is a Git LFS pointer; run `git lfs pull`"),
        _ => {
            bail!("it starts with \"{}\", which is no kind of tile content", start[..start.len().min(4)].escape_ascii())
        }
    };
    let (version, length) = (word(start, 1)?, word(start, 2)? as u64);
    ensure!(version == 1 || (version == 2 && kind == Kind::Glb), "its header has the unknown version {version}");
    ensure!(length <= size, "it is cut short: its header says {length} bytes, and it has {size}");
    let needed = match kind {
        Kind::Cmpt => 16,
        Kind::Glb => 20 + word(start, 3)?,
        _ => Layout::of(start, kind).map(|layout| layout.header + layout.sections.iter().sum::<usize>())?,
    };
    ensure!(needed as u64 <= length, "its header says {length} bytes in all, but {needed} in its sections");
    Ok(kind)
}

struct Layout {
    header: usize,
    /// The feature table's JSON and binary, then the batch table's.
    sections: [usize; 4],
}

impl Layout {
    fn of(bytes: &[u8], kind: Kind) -> Result<Self> {
        /// A length this large is really the start of JSON or of a GLB, after a shorter header.
        const TEXT: usize = 0x2200_0000;
        let sections = [word(bytes, 3)?, word(bytes, 4)?, word(bytes, 5)?, word(bytes, 6)?];
        Ok(match (kind, sections) {
            (Kind::B3dm, [_, json, (TEXT..), _]) => Self { header: 20, sections: [0, 0, json, 0] },
            (Kind::B3dm, [json, binary, _, (TEXT..)]) => Self { header: 24, sections: [0, 0, json, binary] },
            (Kind::I3dm, _) => Self { header: 32, sections },
            _ => Self { header: 28, sections },
        })
    }
}

/// Everything that the content draws, composites flattened.
pub fn pieces(bytes: &[u8]) -> Result<Vec<Piece<'_>>> {
    let mut found = Vec::new();
    gather(bytes, 0, &mut found)?;
    Ok(found)
}

fn gather<'a>(bytes: &'a [u8], nesting: u32, found: &mut Vec<Piece<'a>>) -> Result<()> {
    let bare = Piece::Model {
        gltf: Gltf::Embedded(bytes),
        placements: vec![Matrix4::identity()],
        table_bytes: 0,
        batch_table: BatchTable::default(),
        instance_rows: None,
    };
    match identify(bytes, bytes.len() as u64)? {
        Kind::Json if is_geojson(bytes) => found.push(Piece::Unknown),
        Kind::Glb | Kind::Json => found.push(bare),
        Kind::Other => found.push(Piece::Unknown),
        Kind::Cmpt => {
            ensure!(nesting < MAX_NESTING, "composites nest deeper than the limit of {MAX_NESTING}");
            let mut rest = &bytes[16..word(bytes, 2)?];
            for index in 0..word(bytes, 3)? {
                let inner;
                let split = word(rest, 2).ok().and_then(|length| rest.split_at_checked(length));
                (inner, rest) = split.with_context(|| format!("its inner tile {index} runs past its end"))?;
                gather(inner, nesting + 1, found).with_context(|| format!("inner tile {index}"))?;
            }
        }
        kind => found.push(with_tables(&bytes[..word(bytes, 2)?], kind)?),
    }
    Ok(())
}

/// The URIs in a glTF or GLB, whichever extension holds them, but not those in `extras` or of embedded data.
pub fn references(gltf: &[u8]) -> Result<Vec<String>> {
    let chunk = || gltf.get(20..20 + word(gltf, 3).ok()?);
    let text = if gltf.starts_with(b"glTF") { chunk().context("its JSON is cut short")? } else { gltf };
    let json: Value = serde_json::from_str(String::from_utf8_lossy(text).trim_matches(['\0', '\u{feff}']))?;
    let (mut pending, mut found) = (vec![("", &json)], Vec::new());
    while let Some(member) = pending.pop() {
        match member {
            ("extras", _) => {}
            ("uri" | "schemaUri", Value::String(uri)) if !uri.starts_with("data:") => found.push(uri.clone()),
            (_, Value::Object(members)) => pending.extend(members.iter().map(|(key, value)| (key.as_str(), value))),
            (_, Value::Array(elements)) => pending.extend(elements.iter().map(|element| ("", element))),
            _ => {}
        }
    }
    Ok(found)
}

fn is_geojson(bytes: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Typed {
        r#type: Option<String>,
    }
    serde_json::from_slice::<Typed>(bytes).is_ok_and(|json| json.r#type.is_some())
}

/// `bytes` has passed [`identify`].
fn with_tables(bytes: &[u8], kind: Kind) -> Result<Piece<'_>> {
    let Layout { header, sections } = Layout::of(bytes, kind)?;
    let (json, rest) = bytes[header..].split_at(sections[0]);
    let (binary, rest) = rest.split_at(sections[1]);
    let (batch_json, rest) = rest.split_at(sections[2]);
    let (batch_binary, body) = rest.split_at(sections[3]);
    let batch_table = BatchTable { json: batch_json, binary: batch_binary };
    let table = FeatureTable::parse(json, binary)?;
    let (gltf, placements) = match kind {
        Kind::Pnts => return Ok(Piece::Points(table)),
        Kind::I3dm if word(bytes, 7)? == 0 => {
            let uri = str::from_utf8(body).context("the URI of its glTF is not UTF-8")?;
            (Gltf::Uri(uri.trim_end_matches([' ', '\0'])), instances::placements(&table)?)
        }
        Kind::I3dm => (Gltf::Embedded(body), instances::placements(&table)?),
        _ => (Gltf::Embedded(body), vec![Matrix4::new_translation(&table.centre()?)]),
    };
    let instance_rows = (kind == Kind::I3dm).then(|| table.batch_ids(placements.len())).transpose()?;
    let table_bytes = (sections[1] + sections[3]) as u64;
    Ok(Piece::Model { gltf, placements, table_bytes, batch_table, instance_rows })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::container::b3dm;

    fn file(magic: &[u8], fields: &[usize], body: &[u8]) -> Vec<u8> {
        let words = [&[1, 12 + 4 * fields.len() + body.len()], fields].concat();
        let words = words.iter().flat_map(|&word| (word as u32).to_le_bytes());
        magic.iter().copied().chain(words).chain(body.iter().copied()).collect()
    }

    fn tabled(magic: &[u8], json: &str, floats: &[f32], tail: &[u8]) -> Vec<u8> {
        let fields = [json.len(), 4 * floats.len(), 0, 0, 0];
        let body = [json.as_bytes(), bytemuck::cast_slice(floats), tail].concat();
        file(magic, &fields[..if magic == b"i3dm" { 5 } else { 4 }], &body)
    }

    fn composite() -> Vec<u8> {
        let instances = r#"{"INSTANCES_LENGTH":1,"RTC_CENTER":[10,0,0],"POSITION":{"byteOffset":0},
            "NORMAL_RIGHT":{"byteOffset":12},"NORMAL_UP":{"byteOffset":24},"SCALE":{"byteOffset":36}}"#;
        let points = r#"{"POINTS_LENGTH":1,"POSITION":{"byteOffset":0},"RTC_CENTER":{"byteOffset":12}}"#;
        let inner = [
            tabled(b"b3dm", r#"{"RTC_CENTER":[1,2,3]}"#, &[], b"glTF"),
            tabled(b"i3dm", instances, &[1.0, 1.0, 1.0, 0.0, 1.0, 0.0, -1.0, 0.0, 0.0, 2.0], b"tree.glb  "),
            file(b"cmpt", &[1], &tabled(b"pnts", points, &[1.0, 2.0, 3.0, 10.0, 10.0, 10.0], b"")),
        ];
        file(b"cmpt", &[3], &inner.concat())
    }

    #[test]
    fn a_composite_gives_each_inner_tile_in_its_place() {
        let bytes = composite();
        let moved = |placements: &[Matrix4<f64>]| placements[0].transform_point(&[1.0, 0.0, 0.0].into());
        let [
            Piece::Model { gltf: Gltf::Embedded(b"glTF"), placements: batched, .. },
            Piece::Model { gltf: Gltf::Uri("tree.glb"), placements: instanced, .. },
            Piece::Points(points),
        ] = &pieces(&bytes).unwrap()[..]
        else {
            panic!("three pieces")
        };
        assert_eq!(moved(batched), [2.0, 2.0, 3.0].into());
        assert_eq!(moved(instanced), [11.0, 3.0, 1.0].into());
        assert_eq!(points.points().unwrap(), [[11.0, 12.0, 13.0]]);
    }

    #[test]
    fn every_b3dm_header_leads_to_the_glb() {
        let body = b"{\"id\":[1]}glTF....";
        for bytes in [file(b"b3dm", &[1, 10], body), file(b"b3dm", &[10, 0, 1], body), b3dm::write(b"glTF....", 0, b"")]
        {
            assert!(matches!(pieces(&bytes).unwrap()[..], [Piece::Model { gltf: Gltf::Embedded(b"glTF...."), .. }]));
        }
    }

    #[test]
    fn every_truncation_is_refused_and_no_mutation_panics() {
        let whole = composite();
        assert!((0..whole.len()).all(|length| pieces(&whole[..length]).is_err()));
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let mut bytes = whole.clone();
            (0..2).for_each(|_| bytes[random.usize(..whole.len())] = [0, 255, b'9', random.u8(..)][random.usize(..4)]);
            for piece in pieces(&bytes).unwrap_or_default() {
                if let Piece::Points(table) = piece {
                    assert!(table.points().unwrap_or_default().len() <= 2);
                }
            }
        }
    }

    #[test]
    fn counts_that_lie_are_refused() {
        let lying = tabled(b"i3dm", r#"{"INSTANCES_LENGTH":4000000000,"POSITION":{"byteOffset":0}}"#, &[0.0; 3], b"a");
        assert!(pieces(&lying).is_err() && pieces(&file(b"cmpt", &[u32::MAX as usize], b"")).is_err());
        let nested = (0..40).fold(composite(), |inner, _| file(b"cmpt", &[1], &inner));
        assert!(format!("{:#}", pieces(&nested).err().unwrap()).contains("limit of 16"));
    }
}
