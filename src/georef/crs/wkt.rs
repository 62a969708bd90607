//! Well-known text, as GDAL, Esri and PROJ each write it.

use anyhow::{Context, Result, ensure};

use super::Vertical;

/// Names that proj-wkt knows by another. It takes a parameter that it does not know as 0.
const RESPELLED: [(&str, &str); 12] = [
    ("Gauss_Kruger", "Transverse_Mercator"),
    ("Hotine_Oblique_Mercator_Azimuth_Center", "Hotine_Oblique_Mercator_Variant_B"),
    ("Hotine_Oblique_Mercator_Azimuth_Natural_Origin", "Hotine_Oblique_Mercator_Variant_A"),
    ("Rectified_Skew_Orthomorphic_Center", "Hotine_Oblique_Mercator_Variant_B"),
    ("Rectified_Skew_Orthomorphic_Natural_Origin", "Hotine_Oblique_Mercator_Variant_A"),
    ("XY_Plane_Rotation", "Rectified_Grid_Angle"),
    ("Lambert Conic Conformal (1SP)", "Lambert_Conformal_Conic_1SP"),
    ("Lambert Conic Conformal (2SP)", "Lambert_Conformal_Conic_2SP"),
    ("Easting at false origin", "False easting"),
    ("Northing at false origin", "False northing"),
    ("Longitude of origin", "Longitude of natural origin"),
    ("Scale factor on initial line", "Scale factor at projection centre"),
];

/// The horizontal definition, and the vertical part if there is one. Text that is not WKT passes through.
pub fn split(text: &str) -> Result<(String, Option<Vertical>)> {
    let count = |bracket| text.split('"').step_by(2).map(|unquoted| unquoted.matches(bracket).count()).sum::<usize>();
    ensure!(count('[') == count(']'), "its brackets do not match, so it may be cut short");
    let Some(horizontal) = element(text, &["PROJCS", "PROJCRS", "GEOGCS", "GEOGCRS", "BOUNDCRS"]) else {
        return Ok((text.into(), None));
    };
    let vertical = element(text, &["VERT_CS", "VERTCS", "VERTCRS"]);
    Ok((in_known_dialect(horizontal), vertical.map(parse_vertical).transpose()?))
}

fn parse_vertical(text: &str) -> Result<Vertical> {
    // OGC 01-009 gives an ellipsoidal datum the type 2002; Esri gives it a spheroid.
    let is_ellipsoidal = element(text, &["VERT_DATUM"]).and_then(number) == Some(2002.0)
        || element(text, &["SPHEROID"]).is_some()
        || text.to_ascii_lowercase().contains("ellipsoid");
    Ok(Vertical { above_sea_level: !is_ellipsoidal, metres_per_unit: unit(text)? })
}

fn in_known_dialect(horizontal: &str) -> String {
    let quoted = |name: &str| format!("\"{name}\"");
    let text =
        RESPELLED.iter().fold(horizontal.to_owned(), |text, (from, to)| text.replace(&quoted(from), &quoted(to)));
    let own_code = ["AUTHORITY[", "ID["].iter().filter_map(|keyword| text.rfind(keyword)).max().and_then(|at| {
        let code = element(&text[at..], &["AUTHORITY", "ID"])?;
        (text[at + code.len()..].trim() == "]").then_some((at, code))
    });
    match own_code {
        // GDAL writes Web Mercator as the ellipsoidal one, which lies up to 43 km away.
        Some((_, code)) if code.contains("\"3857\"") => "EPSG:3857".into(),
        // Where definition and code disagree, by rounding or by an edit, the definition holds, as in PROJ.
        Some((at, _)) if proj_wkt::parse_crs(&text).is_err() => {
            format!("{}]", text[..at].trim_end().trim_end_matches(','))
        }
        _ => text,
    }
}

/// The first element that has one of these keywords, through its closing bracket.
fn element<'a>(text: &'a str, keywords: &[&str]) -> Option<&'a str> {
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
fn number(element: &str) -> Option<f64> {
    element.split('"').nth(2)?.split([',', ']']).nth(1)?.trim().parse().ok()
}

pub fn unit(text: &str) -> Result<f64> {
    let Some(unit) = element(text, &["UNIT"]) else { return Ok(1.0) };
    number(unit).filter(|metres| metres.is_normal() && *metres > 0.0).with_context(|| format!("{unit} has no size"))
}
