//! The PLY header: which elements the file has, and what each property means to us.

use anyhow::{Context, Result, anyhow, ensure};
use ply_rs_bw::{
    parser::Parser,
    ply::{DefaultElement, ElementDef, Encoding, PropertyType, ScalarType},
};

use super::super::{
    input::{CHUNK_BYTES, Input},
    text::{Cursor, excerpt, unquoted},
};

/// The properties that are read. Related ones follow each other.
#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    X,
    Y,
    Z,
    NormalX,
    NormalY,
    NormalZ,
    Red,
    Green,
    Blue,
    U,
    V,
    Texture,
    Corners,
    CornerUvs,
}

impl Column {
    pub const COUNT: usize = Self::CornerUvs as usize + 1;

    fn named(name: &str, is_list: bool) -> Option<Self> {
        Some(match (name, is_list) {
            ("x", false) => Self::X,
            ("y", false) => Self::Y,
            ("z", false) => Self::Z,
            ("nx" | "normal_x", false) => Self::NormalX,
            ("ny" | "normal_y", false) => Self::NormalY,
            ("nz" | "normal_z", false) => Self::NormalZ,
            ("red" | "r" | "diffuse_red", false) => Self::Red,
            ("green" | "g" | "diffuse_green", false) => Self::Green,
            ("blue" | "b" | "diffuse_blue", false) => Self::Blue,
            ("u" | "s" | "texture_u" | "texture_s", false) => Self::U,
            ("v" | "t" | "texture_v" | "texture_t", false) => Self::V,
            ("texnumber", false) => Self::Texture,
            ("vertex_indices" | "vertex_index", true) => Self::Corners,
            ("texcoord", true) => Self::CornerUvs,
            _ => return None,
        })
    }
}

pub struct Property {
    /// The type of a list's length.
    pub length: Option<ScalarType>,
    pub value: ScalarType,
    pub column: Option<Column>,
}

pub struct Element {
    pub name: String,
    pub count: u64,
    pub properties: Vec<Property>,
}

impl Element {
    pub fn property(&self, column: Column) -> Option<&Property> {
        self.properties.iter().find(|property| property.column == Some(column))
    }

    fn new(definition: &ElementDef, geometry_only: bool) -> Self {
        let mut element =
            Self { name: definition.name.clone(), count: definition.count as u64, properties: Vec::new() };
        for property in definition.properties.values() {
            let (length, value) = match property.data_type.clone() {
                PropertyType::Scalar(value) => (None, value),
                PropertyType::List(length, value) => (Some(length), value),
            };
            let is_geometry = |column| matches!(column, Column::X | Column::Y | Column::Z | Column::Corners);
            let is_wanted =
                |&column: &Column| element.property(column).is_none() && (!geometry_only || is_geometry(column));
            let column = Column::named(&property.name, length.is_some()).filter(is_wanted);
            element.properties.push(Property { length, value, column });
        }
        element
    }
}

pub struct Header {
    pub encoding: Encoding,
    pub elements: Vec<Element>,
    /// From `comment TextureFile`, in order.
    pub textures: Vec<String>,
    /// Where the records start.
    pub len: u64,
}

pub fn read(input: &Input, geometry_only: bool) -> Result<Header> {
    let head = input.read(0..CHUNK_BYTES)?.bytes;
    let mut cursor = Cursor::new(&head);
    cursor.next_word();
    let start = cursor;
    ensure!(cursor.line().eq_ignore_ascii_case(b"ply"), input.locate(0, start.expected("\"ply\"")));
    // Binary data may start with a line feed, so only the header's own line end is taken.
    let uses_crlf = cursor.rest().starts_with(b"\r\n");
    let (mut lines, mut textures) = (vec![(start, "ply".to_owned())], Vec::new());
    while lines.last().is_some_and(|(_, line)| line != "end_header") {
        ensure!(cursor.next_word(), "the header has no end_header in the first MiB; export or copy the file again");
        let start = cursor;
        let line = cursor.line();
        let mut words = Cursor::new(line);
        if !matches!(&words.word().to_ascii_lowercase()[..], b"comment" | b"obj_info" | [b'#', ..]) {
            lines.push((start, tidied(line)));
        } else if words.next_word() && words.word().eq_ignore_ascii_case(b"TextureFile") {
            textures.push(String::from_utf8_lossy(unquoted(words.line())).into_owned());
        }
    }
    let line_end = if uses_crlf && cursor.rest().starts_with(b"\r\n") { 2 } else { 1 };

    let text: String = lines.iter().flat_map(|(_, line)| [line, "\n"]).collect();
    let parsed = Parser::<DefaultElement>::new().read_ply_header(&mut text.as_bytes()).map_err(|error| {
        let Some(&(start, _)) = error.line().and_then(|line| lines.get(line.wrapping_sub(1))) else {
            return anyhow!("the header needs a line such as \"format ascii 1.0\"");
        };
        input.locate(0, start.fault(format!("{:?} does not belong here in a PLY header", excerpt({ start }.line()))))
    })?;
    let elements: Vec<Element> = parsed.elements.values().map(|element| Element::new(element, geometry_only)).collect();
    let declared = lines.iter().filter(|(_, line)| line.starts_with("element") || line.starts_with("property")).count();
    let distinct: usize = elements.iter().map(|element| 1 + element.properties.len()).sum();
    ensure!(declared == distinct, "the header gives two elements, or two properties of one, the same name");

    let header =
        Header { encoding: parsed.encoding, elements, textures, len: (cursor.at as u64 + line_end).min(input.len) };
    let least = header.least_bytes().context("the header's counts are beyond any file's size")?;
    ensure!(
        least <= input.len,
        "the header needs at least {least} bytes, but the file has {}; if it is cut short, export or copy it again",
        input.len
    );
    Ok(header)
}

/// A header line as the grammar wants it: in lower case, and with only its letters in a name.
fn tidied(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line).to_ascii_lowercase();
    let mut words: Vec<String> = line.split(|c| c <= ' ').filter(|word| !word.is_empty()).map(String::from).collect();
    if let [keyword, .., name] = &mut words[..]
        && keyword == "property"
    {
        let hex = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c.into() } else { format!("-{:x}", c as u32) };
        let lead = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "_" };
        *name = std::iter::once(lead.into()).chain(name.chars().map(hex)).collect();
    }
    words.join(" ")
}

impl Header {
    fn least_bytes(&self) -> Option<u64> {
        let least = |property: &Property| match self.encoding {
            Encoding::Ascii => 1,
            _ => size(property.length.as_ref().unwrap_or(&property.value)) as u64,
        };
        self.elements.iter().try_fold(self.len, |total, element| {
            total.checked_add(element.count.checked_mul(element.properties.iter().map(least).sum())?)
        })
    }
}

#[inline(always)]
pub fn size(scalar: &ScalarType) -> usize {
    match scalar {
        ScalarType::Char | ScalarType::UChar => 1,
        ScalarType::Short | ScalarType::UShort => 2,
        ScalarType::Int | ScalarType::UInt | ScalarType::Float => 4,
        ScalarType::Double => 8,
    }
}
