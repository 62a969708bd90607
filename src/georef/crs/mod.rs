//! Reads a coordinate reference system from any of the spellings that producers use.
//!
//! proj-wkt does the parsing, once a definition is in the dialect that it knows. The vertical part
//! is taken off first, because real files name vertical datums in ways that it refuses, and all we
//! need of one is its unit and its kind.

mod proj_string;
mod wkt;

use anyhow::{Context, Result, bail, ensure};
use proj_core::CrsDef;

use super::{LOCAL_CRS, ellipsoid, options};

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
        return Ok(Crs::Local { metres_per_unit: wkt::unit(text)? });
    }
    let (horizontal_text, vertical) = match text.starts_with('+') || lower.starts_with("proj=") {
        true => proj_string::split(text)?,
        false => wkt::split(text)?,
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

/// Nearly all datums on this ellipsoid realise the ITRF, and lie within about two metres of WGS 84.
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
    fn dialects_mean_what_their_epsg_codes_do() {
        let written = |code| proj_wkt::to_wkt(&proj_core::lookup_epsg(code).unwrap()).unwrap();
        for (code, text) in [
            (
                2056,
                "+proj=somerc +lat_0=46.9524055555556 +lon_0=7.43958333333333 +k_0=1 +x_0=2600000 +y_0=1200000 +ellps=bessel",
            ),
            (7112, "+proj=lcc +lat_1=48.5 +lon_0=-108.5 +k_0=1.00012 +x_0=200000 +y_0=150000 +ellps=GRS80"),
            (2383, "proj=tmerc lat_0=0 lon_0=114 k=1 x_0=500000 y_0=0 ellps=IAU76"),
            (
                2154,
                &proj_wkt::to_wkt2(&proj_core::lookup_epsg(2154).unwrap())
                    .unwrap()
                    .replace("False easting", "Easting at false origin"),
            ),
            // Edited by hand, with the old code left in.
            (32619, &written(32618).replace("-75", "-69")),
        ] {
            let unproject = |crs: CrsDef| {
                let (crs, degrees) = (crs.with_datum(proj_core::datum::WGS84), proj_core::lookup_epsg(4326).unwrap());
                proj_core::Transform::from_crs_defs(&crs, &degrees).unwrap().convert((700_000.0, 900_000.0)).unwrap()
            };
            let (found, expected) = (unproject(map(text).horizontal), unproject(proj_core::lookup_epsg(code).unwrap()));
            assert!((found.0 - expected.0).abs() + (found.1 - expected.1).abs() < 1e-9, "{text}");
        }
    }

    #[test]
    fn a_local_system_keeps_its_unit() {
        let crs = Crs::parse(r#"LOCAL_CS["Local (mm)",LOCAL_DATUM["Local",0],UNIT["millimetre",0.001]]"#).unwrap();
        assert!(matches!(crs, Crs::Local { metres_per_unit: 0.001 }));
    }

    #[test]
    fn no_truncated_definition_is_accepted() {
        let text = proj_wkt::to_wkt(&proj_core::lookup_epsg(7415).unwrap()).unwrap();
        assert!(Crs::parse(&text).is_ok());
        for end in 0..text.len() {
            assert!(Crs::parse(&text[..end]).is_err(), "{}", &text[..end]);
        }
    }
}
