//! STL, binary and ASCII. Stored normals and the vendors' colour bits are not read.

use anyhow::{Result, ensure};

use super::{
    input::{CHUNK_BYTES, Chunk, Input, in_waves, map_in_order},
    reading::Reading,
    text::{Cursor, Fault},
};
use crate::geometry::{Mesh, Model, Point, VertexIndex};

const HEADER_BYTES: u64 = 84;
const FACET_BYTES: usize = 50;

pub fn read(input: &Input, reading: &Reading) -> Result<()> {
    let head = input.read(0..1024)?.bytes;
    let facets = head.get(80..).and_then(<[u8]>::first_chunk).map(|count| u64::from(u32::from_le_bytes(*count)));
    let end = HEADER_BYTES + facets.unwrap_or(0) * FACET_BYTES as u64;
    // Binary files may start with "solid" too, but they soon hold a zero byte, in the count if nowhere else.
    if end != input.len && !head[..head.len() - 1].contains(&0) {
        return read_ascii(input, reading);
    }
    ensure!(
        end <= input.len,
        "the header needs {end} bytes, but the file has {}; export or copy it again, as binary STL or UTF-8 text",
        input.len
    );
    if input.len - end >= FACET_BYTES as u64 {
        reading.note("trailing-data", format_args!("{} bytes after the last triangle are not read", input.len - end));
    }
    let step = CHUNK_BYTES as usize / FACET_BYTES * FACET_BYTES;
    let mut starts = (HEADER_BYTES..end).step_by(step);
    let emit = |start: u64| {
        let mut corners = Vec::with_capacity(3 * step / FACET_BYTES);
        for facet in input.read(start..end.min(start + step as u64))?.bytes.as_chunks::<FACET_BYTES>().0 {
            let number = |index: usize| f64::from(f32::from_le_bytes(facet.as_chunks().0[index]));
            corners.extend([3, 6, 9].map(|first| [number(first), number(first + 1), number(first + 2)]));
        }
        reading.emit(start, joined(corners))
    };
    in_waves(reading.options, || Ok(starts.next()), |wave| map_in_order(wave, emit).map(drop))
}

fn read_ascii(input: &Input, reading: &Reading) -> Result<()> {
    let emit = |chunk: Chunk| {
        let corners = parse_ascii(&chunk.bytes, chunk.range().end == input.len);
        reading.emit(chunk.offset, joined(corners.map_err(|fault| input.locate(chunk.offset, fault))?))
    };
    let mut offset = 0;
    let next = || input.next_chunk(&mut offset, whole_facets);
    in_waves(reading.options, next, |wave| map_in_order(wave, emit).map(drop))
}

/// Stops before the last `endloop`, so that the file's last chunk shows how it ends.
fn whole_facets(bytes: &[u8], is_last: bool) -> usize {
    let last_end = || bytes.windows(7).rposition(|word| word.eq_ignore_ascii_case(b"endloop"));
    if is_last { bytes.len() } else { last_end().unwrap_or(0) }
}

fn parse_ascii(bytes: &[u8], ends_file: bool) -> Result<Vec<Point>, Fault> {
    let (mut corners, mut in_facet) = (Vec::new(), 0);
    let mut cursor = Cursor::new(bytes.strip_suffix(b"\0").unwrap_or(bytes));
    let mut is_open = false;
    while cursor.next_word() {
        let start = cursor;
        let word = cursor.word();
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        if is("vertex") {
            corners.push(cursor.three_numbers()?);
            in_facet += 1;
        } else if is("endloop") || is("outer") {
            if !matches!(in_facet, 0 | 3) {
                return Err(start.fault(format!("a facet has {in_facet} vertices, not 3")));
            }
            in_facet = 0;
            is_open = true;
        } else if is("solid") || is("endsolid") {
            is_open = is("solid");
            cursor.line();
        } else if is("normal") {
            // Writers put anything here, NaN included, and the winding says the same.
            for _ in 0..3 {
                cursor.next_on_line();
                cursor.word();
            }
        } else if is("color") || word.starts_with(b"#") {
            cursor.line();
        } else if !(is("facet") || is("loop") || is("endfacet")) {
            return Err(start.expected("solid, facet, vertex or another word of STL"));
        }
    }
    if !matches!(in_facet, 0 | 3) || (ends_file && is_open) {
        return Err(cursor.fault("a facet or solid does not end; if the file is cut short, export or copy it again"));
    }
    Ok(corners)
}

/// Shares repeated corners, which spares later stages five vertices in six.
fn joined(corners: Vec<Point>) -> Model {
    let triangles = (0..corners.len() as u32 / 3).map(|t| [3 * t, 3 * t + 1, 3 * t + 2]).collect();
    let mut mesh = Mesh::new(corners, triangles);
    VertexIndex::join_vertices(&mut mesh);
    mesh.into()
}
