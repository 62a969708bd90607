//! The statements of one chunk of an OBJ file, parsed with no knowledge of the others.
//!
//! Indices count from 1 as in the file, and 0 marks a corner with no UV or no normal.

use super::super::{
    faces::{Faces, MAX_CORNERS, TOO_MANY_CORNERS, colours_of_either_range, flipped_uv},
    table::MAX_ENTRIES,
    text::{BYTE_ORDER_MARK, Cursor, Fault, excerpt, unquoted},
};
use crate::geometry::{Normal, Point, Rgba, Uv, WHITE, pack_normal};

/// A number for each of `v`, `vt` and `vn`.
pub type Counts = [u32; 3];
const KEYWORDS: [&str; 3] = ["v", "vt", "vn"];

/// Statements that cannot change the surface's shape or colour.
const IGNORED: [&str; 10] =
    ["s", "mg", "vp", "bevel", "c_interp", "d_interp", "lod", "shadow_obj", "trace_obj", "usemap"];

#[derive(Clone, Copy)]
pub struct Settings {
    pub geometry_only: bool,
    /// Nothing follows this chunk.
    pub ends_file: bool,
    /// The vertices before this chunk and in the whole file. With them, a wrong index is a fault.
    pub known: Option<(Counts, Counts)>,
}

#[derive(Default)]
pub struct Vertices {
    pub positions: Vec<Point>,
    /// Empty, or one for each position.
    pub colours: Vec<Rgba>,
    pub uvs: Vec<Uv>,
    pub normals: Vec<Normal>,
}

#[derive(Default)]
pub struct Polygons {
    pub faces: Faces,
    /// Each is empty or has an index for each corner.
    pub uvs: Vec<u32>,
    pub normals: Vec<u32>,
    /// The corners whose indices count from this chunk's first vertex until [`Polygons::rebase`].
    relative: [Vec<u32>; 3],
}

pub enum Statement {
    Library,
    Material,
    Object,
    Group,
}

#[derive(Default)]
pub struct Parsed {
    pub vertices: Vertices,
    pub polygons: Polygons,
    /// Each with the number of faces before it, and its argument.
    pub statements: Vec<(usize, Statement, Vec<u8>)>,
    pub points: u64,
    pub lines: u64,
    pub short_faces: u64,
    pub dangling: u64,
    /// Where the file's last line starts, if it is a vertex with no line end.
    pub open_vertex: Option<usize>,
    /// The first keyword that was not understood.
    pub unknown: Option<String>,
}

impl Polygons {
    /// Makes every index absolute, and tells whether all lie among the `available` vertices.
    pub fn rebase(&mut self, before: Counts, available: Counts) -> bool {
        let lists = [&mut self.faces.corners, &mut self.uvs, &mut self.normals];
        lists.into_iter().enumerate().all(|(kind, indices)| {
            for &corner in &self.relative[kind] {
                let index = &mut indices[corner as usize];
                *index = Some(index.wrapping_add(before[kind])).filter(|&index| index > 0).unwrap_or(u32::MAX);
            }
            indices.iter().fold(true, |all, &index| all & (index <= available[kind]))
        })
    }
}

pub fn parse(bytes: &[u8], settings: Settings) -> Result<Parsed, Fault> {
    let limits = settings.known.map_or([MAX_ENTRIES; 3], |(_, total)| total);
    let mut parser = Parser { settings, limits, parsed: Parsed::default(), colours: Vec::new(), coloured: Vec::new() };
    // Some writers end the file as they would a C string.
    let mut cursor = Cursor::new(bytes.strip_suffix(b"\0").unwrap_or(bytes));
    while cursor.next_word() {
        let (keyword, length) = match cursor.rest() {
            [b'f' | b'F', b' ' | b'\t', ..] => (b'f', 1),
            [b'v' | b'V', b' ' | b'\t', ..] => (b'v', 1),
            [b'v' | b'V', second, b' ' | b'\t', ..] => (second.to_ascii_lowercase(), 2),
            _ => (0, 0),
        };
        let line = cursor;
        cursor.at += length;
        match (keyword, length) {
            (b'f', 1) => parser.face(&mut cursor)?,
            (b'v', 1) => parser.position(&mut cursor)?,
            (b't' | b'n', _) if settings.geometry_only => drop(cursor.line()),
            (b't', _) => parser.uv(&mut cursor)?,
            (b'n', _) => parser.normal(&mut cursor)?,
            _ => cursor = parser.other(line)?,
        }
        if cursor.rest().is_empty() && matches!(line.peek(), b'v' | b'V') && settings.ends_file {
            parser.parsed.open_vertex = Some(line.at);
        }
    }
    Ok(parser.finish())
}

struct Parser {
    settings: Settings,
    limits: Counts,
    parsed: Parsed,
    /// The colours as written, and the positions that they belong to.
    colours: Vec<[f32; 3]>,
    coloured: Vec<u32>,
}

impl Parser {
    #[inline(always)]
    fn position(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let positions = &mut self.parsed.vertices.positions;
        positions.push(cursor.three_numbers()?);
        // One more number is a weight; three more are a colour, which an alpha may follow.
        if let Some(red) = cursor.optional_number()?
            && let Some(green) = cursor.optional_number()?
        {
            self.colours.push([red, green, cursor.number()?].map(|channel| channel as f32));
            self.coloured.push(positions.len() as u32 - 1);
            while cursor.optional_number()?.is_some() {}
        }
        Ok(())
    }

    #[inline(always)]
    fn uv(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let (u, v) = (cursor.number()?, cursor.optional_number()?);
        self.parsed.vertices.uvs.push(flipped_uv(u, v.unwrap_or(0.0)));
        while cursor.optional_number()?.is_some() {}
        Ok(())
    }

    #[inline(always)]
    fn normal(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        self.parsed.vertices.normals.push(pack_normal(cursor.three_numbers()?.map(|c| c as f32)));
        while cursor.optional_number()?.is_some() {}
        Ok(())
    }

    #[inline(always)]
    fn face(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let first = self.parsed.polygons.faces.corners.len();
        let line = *cursor;
        while cursor.next_on_line() {
            let word = *cursor;
            let corner = self.parsed.polygons.faces.corners.len();
            let vertex = self.index(cursor, 0, corner)?;
            self.parsed.polygons.faces.corners.push(vertex);
            if cursor.eat(b'/') {
                let uv = self.index(cursor, 1, corner)?;
                set(&mut self.parsed.polygons.uvs, corner, uv);
                if cursor.eat(b'/') {
                    let normal = self.index(cursor, 2, corner)?;
                    set(&mut self.parsed.polygons.normals, corner, normal);
                }
            }
            if !cursor.at_word_end() {
                return Err(word.expected("a corner such as 7, 7/3 or 7/3/2"));
            }
        }
        let faces = &mut self.parsed.polygons.faces;
        let corners = faces.corners.len() - first;
        if cursor.rest().is_empty() && self.settings.ends_file && is_cut_short(line) {
            return Err(line.fault("the file ends in the middle of a face; export or copy it again"));
        }
        match corners {
            3..=MAX_CORNERS => faces.ends.push(faces.corners.len() as u32),
            0..3 => self.drop_face(first),
            _ => return Err(line.fault(TOO_MANY_CORNERS)),
        }
        Ok(())
    }

    #[inline(always)]
    fn index(&mut self, cursor: &mut Cursor, kind: usize, corner: usize) -> Result<u32, Fault> {
        let word = *cursor;
        let is_relative = cursor.eat(b'-');
        let (number, _) = cursor.digits();
        if kind > 0 && (number == 0 || self.settings.geometry_only) {
            Ok(0)
        } else if !is_relative && (1..=self.limits[kind].into()).contains(&number) {
            Ok(number as u32)
        } else {
            self.unusual_index(word, kind, corner, is_relative.then_some(number))
        }
    }

    #[inline(never)]
    fn unusual_index(&mut self, word: Cursor, kind: usize, corner: usize, back: Option<u64>) -> Result<u32, Fault> {
        let (keyword, limit) = (KEYWORDS[kind], self.limits[kind]);
        if kind > 0 && limit == 0 {
            self.parsed.dangling += 1;
            return Ok(0);
        }
        let Vertices { positions, uvs, normals, .. } = &self.parsed.vertices;
        let here = [positions.len(), uvs.len(), normals.len()][kind] as u32;
        let behind = self.settings.known.map_or(MAX_ENTRIES, |(before, _)| before[kind] + here);
        match back {
            Some(back) if (1..=behind.into()).contains(&back) => {
                let (polygons, index) = (&mut self.parsed.polygons, (here + 1).wrapping_sub(back as u32));
                polygons.relative[kind].push(corner as u32);
                // The last one before this chunk is 0 for now, which `set` would take for none.
                if kind > 0 && index == 0 {
                    [&mut polygons.uvs, &mut polygons.normals][kind - 1].resize(corner + 1, 0);
                }
                Ok(index)
            }
            Some(back @ 1..) => {
                Err(word.fault(format!("the index -{back} reaches back past the first {keyword} line")))
            }
            _ => Err(match ({ word }.digits(), self.settings.known) {
                ((number @ 1.., _), Some(_)) => word.fault(format!(
                    "a face uses {keyword} number {number}, but the file has {limit}; export or copy it again"
                )),
                _ => word.expected("a vertex number, counted from 1"),
            }),
        }
    }

    #[cold]
    fn drop_face(&mut self, first: usize) {
        let Polygons { faces, uvs, normals, relative } = &mut self.parsed.polygons;
        [&mut faces.corners, uvs, normals].into_iter().for_each(|indices| indices.truncate(first));
        relative.iter_mut().for_each(|corners| corners.truncate(corners.partition_point(|&c| (c as usize) < first)));
        self.parsed.short_faces += 1;
    }

    /// Any line but a vertex or a face. Gives the cursor after it.
    #[inline(never)]
    fn other<'a>(&mut self, line: Cursor<'a>) -> Result<Cursor<'a>, Fault> {
        let mut cursor = line;
        if line.rest().starts_with(BYTE_ORDER_MARK) {
            cursor.at += BYTE_ORDER_MARK.len();
            return Ok(cursor);
        }
        let (keyword, argument) = (cursor.word(), cursor.line());
        let is = |name: &str| keyword.eq_ignore_ascii_case(name.as_bytes());
        let parsed = &mut self.parsed;
        let mut state = |statement, argument: &[u8]| {
            parsed.statements.push((parsed.polygons.faces.ends.len(), statement, argument.to_vec()));
        };
        match () {
            () if keyword.contains(&0) => return Err(line.expected("a statement")),
            () if keyword.starts_with(b"#") => return Ok(cursor),
            () if is("usemtl") => state(Statement::Material, unquoted(argument)),
            () if is("mtllib") => state(Statement::Library, argument),
            () if is("o") => state(Statement::Object, unquoted(argument)),
            () if is("g") => state(Statement::Group, unquoted(argument)),
            () if is("p") => {
                parsed.points += argument.split(u8::is_ascii_whitespace).filter(|w| !w.is_empty()).count() as u64
            }
            () if is("l") => parsed.lines += 1,
            () if is("f") || KEYWORDS.into_iter().any(is) => return Err(cursor.expected("numbers")),
            () if IGNORED.into_iter().any(is) => {}
            () => drop(parsed.unknown.get_or_insert_with(|| excerpt(keyword).into())),
        }
        Ok(cursor)
    }

    fn finish(mut self) -> Parsed {
        let Parsed { vertices, polygons, .. } = &mut self.parsed;
        for indices in [&mut polygons.uvs, &mut polygons.normals].into_iter().filter(|indices| !indices.is_empty()) {
            indices.resize(polygons.faces.corners.len(), 0);
        }
        if !self.colours.is_empty() && !self.settings.geometry_only {
            vertices.colours = vec![WHITE; vertices.positions.len()];
            for (&vertex, colour) in self.coloured.iter().zip(colours_of_either_range(&self.colours)) {
                vertices.colours[vertex as usize] = colour;
            }
        }
        self.parsed
    }
}

/// Records a corner's optional index. The list stays empty until one is present.
#[inline(always)]
fn set(indices: &mut Vec<u32>, corner: usize, index: u32) {
    if index != 0 {
        if indices.len() < corner {
            indices.resize(corner, 0);
        }
        indices.push(index);
    }
}

/// Whether a face that has no line end lacks corners, or part of its last one.
#[cold]
fn is_cut_short(face: Cursor) -> bool {
    let corners = face.rest().split(|&byte| byte <= b' ' || byte == b'\\').filter(|word| !word.is_empty());
    let forms: Vec<_> =
        corners.map(|word| word.split(|&byte| byte == b'/').filter(|part| !part.is_empty()).count()).collect();
    forms.len() < 3 || forms.first() > forms.last()
}
