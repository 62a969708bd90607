//! Reads a coordinate reference system from any of the spellings that producers use.
//!
//! proj-wkt does the parsing. The vertical part is taken off first, because real files name
//! vertical datums in ways that it refuses, and all we need of one is its unit and its kind.

use anyhow::{Context, Result, bail, ensure};
use proj_core::CrsDef;

use super::{LOCAL_CRS, Units, ellipsoid, options};

pub enum Crs {
    Local {
        metres_per_unit: f64,
    },
    /// East, north and up in metres, from a longitude and latitude in degrees.
    Tangent {
        longitude: f64,
        latitude: f64,
    },
    EarthCentred,
    Map(Box<MapCrs>),
}

/// A projected or geographic system. Its coordinates are always taken east first.
pub struct MapCrs {
    pub name: String,
    pub horizontal: CrsDef,
    /// The definition that `horizontal` was parsed from.
    pub horizontal_text: String,
    pub vertical: Option<Vertical>,
}

pub struct Vertical {
    pub above_sea_level: bool,
    pub metres_per_unit: f64,
}

impl MapCrs {
    /// None for degrees.
    pub fn metres_per_unit(&self) -> Option<f64> {
        self.horizontal.as_projected().map(|projected| projected.linear_unit_to_meter())
    }

    /// With no vertical part, heights share the horizontal unit.
    pub fn metres_per_height_unit(&self) -> f64 {
        self.vertical.as_ref().map(|vertical| vertical.metres_per_unit).or(self.metres_per_unit()).unwrap_or(1.0)
    }
}

impl Crs {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        parse(text).with_context(|| format!("cannot use the CRS \"{text:.80}\""))
    }
}

fn parse(text: &str) -> Result<Crs> {
    let lower = text.to_ascii_lowercase();
    if let Some(place) = lower.strip_prefix("enu:") {
        let [latitude, longitude] = options::numbers(place)?[..] else { bail!("expected ENU:latitude,longitude") };
        options::check_degrees(longitude, latitude)?;
        return Ok(Crs::Tangent { longitude, latitude });
    }
    if lower.starts_with(LOCAL_CRS) || lower.starts_with("engcrs") {
        return Ok(Crs::Local { metres_per_unit: wkt_unit(text)? });
    }
    let (horizontal_text, vertical) = match text.starts_with('+') || lower.starts_with("proj=") {
        true => split_proj_string(text)?,
        false => split_wkt(text)?,
    };
    let horizontal_text = epsg_code(&horizontal_text).unwrap_or(horizontal_text);
    let whole = proj_wkt::parse_crs(&horizontal_text)?;
    if whole.is_geocentric() {
        ensure!(is_like_wgs84(&whole), "an Earth-centred CRS must be on the WGS 84 or GRS 80 ellipsoid");
        return Ok(Crs::EarthCentred);
    }
    let declared = whole.vertical_crs().map(|vertical| Vertical {
        above_sea_level: vertical.kind().is_gravity_related_height(),
        metres_per_unit: vertical.linear_unit_to_meter(),
    });
    let horizontal = whole.horizontal_crs().context("it has no horizontal part")?;
    let name = name(&whole, &horizontal, &horizontal_text);
    Ok(Crs::Map(Box::new(MapCrs { name, horizontal, horizontal_text, vertical: vertical.or(declared) })))
}

/// Datums on this ellipsoid are realisations of the ITRF, and lie within about two metres of WGS 84.
pub fn is_like_wgs84(crs: &CrsDef) -> bool {
    let shape = crs.datum().ellipsoid();
    shape.semi_major_axis() == ellipsoid::SEMI_MAJOR_AXIS && (shape.inverse_flattening() - 298.257_22).abs() < 1e-4
}

fn name(whole: &CrsDef, horizontal: &CrsDef, text: &str) -> String {
    let vertical_code = whole.vertical_crs().map_or(0, |vertical| vertical.epsg());
    match (whole.epsg(), horizontal.epsg()) {
        (0, 0) if text.starts_with('+') => text.into(),
        (0, 0) => text.split('"').nth(1).unwrap_or("unnamed").into(),
        (0, code) if vertical_code != 0 => format!("EPSG:{code}+{vertical_code} ({})", horizontal.name()),
        (0, code) => format!("EPSG:{code} ({})", horizontal.name()),
        (code, _) => format!("EPSG:{code} ({})", whole.name()),
    }
}

/// The loose spellings of a code: `32618+5773`, `EPSG::7415`, `EPSG 7415`, `EPSG:32618+EPSG:5773`, and
/// a URN or URL with or without its version.
fn epsg_code(text: &str) -> Option<String> {
    let lower = text.to_ascii_lowercase();
    let is_code = |part: &str| part.trim().parse::<u32>().is_ok();
    let is_reference = ["epsg", "urn:", "http"].iter().any(|start| lower.starts_with(start)) && lower.contains("epsg");
    let parts: Vec<&str> = match is_reference {
        true => lower.split("epsg").skip(1).flat_map(|part| part.split('+')).collect(),
        false if lower.split('+').all(is_code) => lower.split('+').collect(),
        false => return None,
    };
    let last_number = |part: &str| part.rsplit(|c: char| !c.is_ascii_digit()).find_map(|run| run.parse::<u32>().ok());
    // What follows a comma or an ampersand introduces the next code.
    let codes = parts.iter().filter_map(|part| last_number(part.split([',', '&']).next()?));
    Some(format!("EPSG:{}", codes.map(|code| code.to_string()).collect::<Vec<_>>().join("+")))
}

fn split_proj_string(text: &str) -> Result<(String, Option<Vertical>)> {
    let (mut kept, mut above_sea_level, mut unit) = (Vec::new(), false, None);
    for word in text.split_whitespace().map(|word| word.trim_start_matches('+')) {
        match word.split_once('=') {
            Some(("geoidgrids", _)) => above_sea_level = true,
            Some(("geoid_crs", _)) => {}
            Some(("vto_meter", metres)) => unit = Some(metres.parse().context("+vto_meter is not a number")?),
            Some(("vunits", name)) => {
                let units: Option<Units> = clap::ValueEnum::from_str(name, true).ok();
                unit = Some(units.with_context(|| format!("+vunits={name} is not a known unit"))?.metres());
            }
            _ => kept.push(format!("+{word}")),
        }
    }
    let vertical = Vertical { above_sea_level, metres_per_unit: unit.unwrap_or(1.0) };
    Ok((kept.join(" "), (above_sea_level || unit.is_some()).then_some(vertical)))
}

fn split_wkt(text: &str) -> Result<(String, Option<Vertical>)> {
    let horizontal = wkt_element(text, &["PROJCS", "PROJCRS", "GEOGCS", "GEOGCRS", "BOUNDCRS"]);
    let (Some(horizontal), Some(vertical)) = (horizontal, wkt_element(text, &["VERT_CS", "VERTCS", "VERTCRS"])) else {
        return Ok((text.into(), None));
    };
    // OGC 01-009 gives an ellipsoidal datum the type 2002; Esri gives it a spheroid.
    let is_type_2002 = wkt_element(vertical, &["VERT_DATUM"]).and_then(wkt_number) == Some(2002.0);
    let is_ellipsoidal = is_type_2002 || vertical.to_ascii_lowercase().contains("ellipsoid");
    let above_sea_level = !is_ellipsoidal && wkt_element(vertical, &["SPHEROID"]).is_none();
    Ok((horizontal.into(), Some(Vertical { above_sea_level, metres_per_unit: wkt_unit(vertical)? })))
}

/// The first element that has one of these keywords, through its closing bracket.
fn wkt_element<'a>(text: &'a str, keywords: &[&str]) -> Option<&'a str> {
    let upper = text.to_ascii_uppercase();
    let find = |keyword: &&str| {
        let opens = |at: &usize| upper[at + keyword.len()..].trim_start().starts_with('[');
        upper.match_indices(keyword).map(|(at, _)| at).find(opens)
    };
    let element = &text[keywords.iter().filter_map(find).min()?..];
    let (mut depth, mut quoted) = (0, false);
    for (at, character) in element.char_indices() {
        match character {
            '"' => quoted = !quoted,
            '[' if !quoted => depth += 1,
            ']' if !quoted && depth == 1 => return Some(&element[..=at]),
            ']' if !quoted => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The number that follows an element's name.
fn wkt_number(element: &str) -> Option<f64> {
    element.split('"').nth(2)?.split([',', ']']).nth(1)?.trim().parse().ok()
}

fn wkt_unit(text: &str) -> Result<f64> {
    let Some(unit) = wkt_element(text, &["UNIT"]) else { return Ok(1.0) };
    wkt_number(unit).filter(|metres| metres.is_normal() && *metres > 0.0).with_context(|| format!("{unit} has no size"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(text: &str) -> Box<MapCrs> {
        let Crs::Map(crs) = Crs::parse(text).unwrap() else { panic!("{text} is not a map") };
        crs
    }

    #[test]
    fn every_spelling_of_a_compound_code_has_heights_above_sea_level() {
        for text in [
            "EPSG:7415",
            "7415",
            "epsg:28992+5709",
            "28992 + 5709",
            "EPSG:28992+EPSG:5709",
            "urn:ogc:def:crs:EPSG::7415",
            "urn:ogc:def:crs:EPSG:7415",
            "urn:ogc:def:crs,crs:EPSG:6.12:28992,crs:EPSG:6.12:5709",
            "https://www.opengis.net/def/crs/EPSG/0/7415",
            "http://www.opengis.net/def/crs-compound?1=http://www.opengis.net/def/crs/EPSG/0/28992&\
             2=http://www.opengis.net/def/crs/EPSG/0/5709",
        ] {
            let crs = map(text);
            assert_eq!(crs.horizontal.epsg(), 28992, "{text}");
            assert!(crs.vertical.unwrap().above_sea_level, "{text}");
        }
    }

    #[test]
    fn vertical_parts_need_no_authority() {
        let horizontal = proj_wkt::to_wkt(&proj_core::lookup_epsg(32618).unwrap()).unwrap();
        let esri = r#"VERTCS["NAVD_1988",VDATUM["NAVD"],PARAMETER["Direction",1.0],UNIT["Foot, intl",0.3048]]"#;
        let ellipsoidal = r#"VERT_CS["h",VERT_DATUM["d",2002],UNIT["metre",1,AUTHORITY["EPSG","9001"]]]"#;
        for (text, expected) in [
            (format!("{horizontal},{esri}"), (true, 0.3048)),
            (format!(r#"COMPD_CS["both",{horizontal},{ellipsoidal}]"#), (false, 1.0)),
            ("+proj=utm +zone=18 +datum=WGS84 +geoidgrids=egm96_15.gtx +vunits=ft".into(), (true, 0.3048)),
        ] {
            let vertical = map(&text).vertical.unwrap();
            assert_eq!((vertical.above_sea_level, vertical.metres_per_unit), expected, "{text}");
        }
    }

    #[test]
    fn a_local_system_keeps_its_unit() {
        let crs = Crs::parse(r#"LOCAL_CS["Local (mm)",LOCAL_DATUM["Local",0],UNIT["millimetre",0.001]]"#).unwrap();
        assert!(matches!(crs, Crs::Local { metres_per_unit: 0.001 }));
    }

    #[test]
    fn no_truncation_of_a_definition_panics() {
        let text = proj_wkt::to_wkt(&proj_core::lookup_epsg(7415).unwrap()).unwrap();
        assert!(Crs::parse(&text).is_ok());
        // A cut before the vertical part opens leaves nothing that could be mistaken for a whole definition.
        let vertical = text.find("VERT_CS").unwrap();
        for end in 0..text.len() {
            assert!(Crs::parse(&text[..end]).is_err() || end > vertical, "{}", &text[..end]);
        }
    }
}
