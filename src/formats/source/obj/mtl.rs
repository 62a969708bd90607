//! MTL files: colours, opacity and the colour texture.

use super::super::{
    companions::photo_material,
    text::{Cursor, Fault, unquoted},
};
use crate::geometry::{AlphaMode, Image, Material, Wrap};

/// Each option of a texture statement, and the most arguments it takes.
const MAP_OPTIONS: [(&str, usize); 14] = [
    ("-blendu", 1),
    ("-blendv", 1),
    ("-bm", 1),
    ("-boost", 1),
    ("-cc", 1),
    ("-clamp", 1),
    ("-colorspace", 1),
    ("-imfchan", 1),
    ("-mm", 2),
    ("-o", 3),
    ("-s", 3),
    ("-t", 3),
    ("-texres", 1),
    ("-type", 1),
];

#[derive(Clone, Default)]
pub struct Definition {
    colours: Material,
    dissolve: Option<f32>,
    transparency: Option<f32>,
    pub colour_map: Option<MapStatement>,
    alpha_map: Option<String>,
    other_maps: Vec<String>,
}

#[derive(Clone)]
pub struct MapStatement {
    pub file: String,
    offset: [f32; 2],
    scale: [f32; 2],
    wrap: Wrap,
}

impl Definition {
    /// The material without its texture.
    pub fn plain(&self) -> Material {
        let mut material = self.colours.clone();
        // Beside a texture, black only says that the colour is unused.
        if self.colour_map.is_some() && material.base_colour[..3] == [0.0; 3] {
            material.base_colour = [1.0; 4];
        }
        // Exporters disagree on which end of `d` and `Tr` is clear, and none means an invisible surface.
        let opacity = self.dissolve.or(self.transparency.map(|clear| 1.0 - clear));
        if let Some(opacity) = opacity.filter(|&opacity| 0.0 < opacity && opacity < 1.0) {
            material.base_colour[3] = opacity;
            material.alpha = AlphaMode::Blend;
        }
        material
    }

    /// The material with its texture. `Kd` does not tint it: exporters write a placeholder grey there.
    pub fn textured(&self, map: &MapStatement, image: Image) -> Material {
        let (plain, mut material) = (self.plain(), photo_material(image));
        material.base_colour[3] = plain.base_colour[3];
        material.alpha = if self.alpha_map.is_some() && image.has_alpha { AlphaMode::Blend } else { plain.alpha };
        let ([scale_u, scale_v], [offset_u, offset_v]) = (map.scale, map.offset);
        // The options apply before v is flipped.
        material.textures[0].transform = [[scale_u, 0.0, offset_u], [0.0, scale_v, 1.0 - scale_v - offset_v]];
        material.textures[0].wrap = [map.wrap; 2];
        material
    }

    /// The images that it names besides its colour texture.
    pub fn unused_maps(&self) -> impl Iterator<Item = &String> {
        let colour_file = self.colour_map.as_ref().map(|map| &map.file);
        self.other_maps.iter().chain(&self.alpha_map).filter(move |file| Some(*file) != colour_file)
    }

    fn apply(&mut self, keyword: &[u8], mut arguments: Cursor) -> Result<(), Fault> {
        if keyword.starts_with(b"map_") || matches!(keyword, b"bump" | b"norm" | b"disp" | b"decal" | b"refl") {
            match (keyword, map_statement(arguments)) {
                (b"map_kd", map) => self.colour_map = map,
                (b"map_d", map) => self.alpha_map = map.map(|map| map.file),
                (_, map) => self.other_maps.extend(map.map(|map| map.file)),
            }
            return Ok(());
        }
        match keyword {
            b"kd" => self.colours.base_colour[..3].copy_from_slice(&colour(arguments)?.unwrap_or([1.0; 3])),
            b"ke" => self.colours.emissive = colour(arguments)?.unwrap_or_default(),
            b"d" => self.dissolve = colour(arguments)?.map(|[grey, ..]| grey),
            b"tr" => self.transparency = colour(arguments)?.map(|[grey, ..]| grey),
            b"pr" => self.colours.roughness = fraction(arguments.number()?),
            b"pm" => self.colours.metallic = fraction(arguments.number()?),
            _ => {}
        }
        Ok(())
    }
}

/// The materials by name, in file order.
pub fn parse(bytes: &[u8]) -> Result<Vec<(Vec<u8>, Definition)>, Fault> {
    let mut materials: Vec<(Vec<u8>, Definition)> = Vec::new();
    let mut cursor = Cursor::new(bytes.strip_suffix(b"\0").unwrap_or(bytes));
    while cursor.next_word() {
        let line = cursor;
        let keyword = cursor.word().to_ascii_lowercase();
        let arguments = cursor;
        let text = cursor.line();
        if keyword.contains(&0) {
            return Err(line.expected("a statement"));
        } else if keyword == b"newmtl" {
            materials.push((unquoted(text).to_vec(), Definition::default()));
        } else if let Some((_, definition)) = materials.last_mut() {
            definition.apply(&keyword, arguments)?;
        }
    }
    Ok(materials)
}

fn fraction(number: f64) -> f32 {
    if number.is_nan() { 0.0 } else { number.clamp(0.0, 1.0) as f32 }
}

/// One number is a grey. Gives `None` for no value, and for the forms that name a curve or a mode.
fn colour(mut cursor: Cursor) -> Result<Option<[f32; 3]>, Fault> {
    if !cursor.next_on_line() || matches!({ cursor }.word(), b"spectral" | b"xyz" | b"-halo") {
        return Ok(None);
    }
    let red = cursor.number()?;
    let channels = match cursor.optional_number()? {
        Some(green) => [red, green, cursor.number()?],
        None => [red; 3],
    };
    // A little over 1 is a bright colour; far over it is a byte.
    let full = if channels.iter().any(|&channel| channel > 16.0) { 255.0 } else { 1.0 };
    Ok(Some(channels.map(|channel| fraction(channel / full))))
}

/// Options, then a file name that may hold spaces. `None` if the name is left out.
fn map_statement(mut cursor: Cursor) -> Option<MapStatement> {
    let mut map = MapStatement { file: String::new(), offset: [0.0; 2], scale: [1.0; 2], wrap: Wrap::Repeat };
    while cursor.next_on_line() {
        let mut ahead = cursor;
        let word = ahead.word();
        let Some(&(option, most)) = MAP_OPTIONS.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()))
        else {
            break;
        };
        cursor = ahead;
        if most == 1 && cursor.next_on_line() {
            if cursor.word().eq_ignore_ascii_case(b"on") && option == "-clamp" {
                map.wrap = Wrap::Clamp;
            }
            continue;
        }
        for axis in 0..most {
            let Some(number) = ahead.number().ok().map(|n| n as f32).filter(|n| n.is_finite()) else { break };
            cursor = ahead;
            match (option, axis) {
                ("-o", 0..2) => map.offset[axis] = number,
                ("-s", 0..2) => map.scale[axis] = number,
                _ => {}
            }
        }
    }
    map.file = String::from_utf8_lossy(unquoted(without_comment(cursor.line()))).into();
    Some(map).filter(|map| !map.file.is_empty())
}

/// A `#` after a file's extension starts a comment; anywhere else it is part of the name.
pub fn without_comment(line: &[u8]) -> &[u8] {
    let mut names = memchr::memchr_iter(b'#', line)
        .filter(|&at| line[..at].last().is_some_and(u8::is_ascii_whitespace))
        .map(|at| line[..at].trim_ascii());
    names.find(|name| unquoted(name).iter().rev().take(5).any(|&byte| byte == b'.')).unwrap_or(line)
}
