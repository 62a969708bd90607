//! PROJ strings, such as `+proj=utm +zone=18 +datum=WGS84`.

use anyhow::{Context, Result};

use super::Vertical;
use crate::georef::Units;

/// Terms that proj-wkt knows only in other words.
const RESPELLED: [(&str, &str); 4] = [
    ("proj=somerc", "+proj=omerc +alpha=90 +gamma=90"),
    ("ellps=IAU76", "+a=6378140 +rf=298.257"),
    ("ellps=GSK2011", "+a=6378136.5 +rf=298.2564151"),
    ("ellps=evrstSS", "+a=6377298.556 +rf=300.8017"),
];

/// The horizontal definition, and the vertical part if there is one.
pub fn split(text: &str) -> Result<(String, Option<Vertical>)> {
    let terms: Vec<&str> = text.split_whitespace().map(|term| term.trim_start_matches('+')).collect();
    let value = |key: &str| terms.iter().find_map(|term| term.strip_prefix(key)?.strip_prefix('='));
    let is_vertical =
        |term: &str| ["geoidgrids=", "geoid_crs=", "vto_meter=", "vunits="].iter().any(|k| term.starts_with(k));
    let respell = |term: &&str| {
        RESPELLED.iter().find(|(from, _)| from == term).map_or(format!("+{term}"), |(_, to)| (*to).into())
    };
    let mut horizontal: Vec<String> = terms.iter().filter(|term| !is_vertical(term)).map(respell).collect();
    // PROJ takes a cone with one parallel as tangent there. proj-wkt would take the equator as the second.
    if let (Some("lcc"), Some(parallel), None) = (value("proj"), value("lat_1"), value("lat_2")) {
        horizontal.push(format!("+lat_2={parallel}"));
        horizontal.extend(value("lat_0").is_none().then(|| format!("+lat_0={parallel}")));
    }

    let named = |name: &str| {
        let units: Option<Units> = clap::ValueEnum::from_str(name, true).ok();
        units.map(Units::metres).with_context(|| format!("+vunits={name} is not a known unit"))
    };
    let sized = |metres: &str| {
        metres.parse().ok().filter(|m: &f64| m.is_normal() && *m > 0.0).context("+vto_meter is not a size")
    };
    let unit = value("vunits").map(named).or(value("vto_meter").map(sized)).transpose()?;
    let vertical = Vertical { above_sea_level: value("geoidgrids").is_some(), metres_per_unit: unit.unwrap_or(1.0) };
    Ok((horizontal.join(" "), (vertical.above_sea_level || unit.is_some()).then_some(vertical)))
}
