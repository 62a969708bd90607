//! OpenDroneMap's `coords.txt`: a CRS on the first line, an easting and a northing on the second.

use anyhow::{Context, Result};

use super::{Listing, Sidecar, parse};
use crate::georef::options::position;

const OWN_NAME: &str = "odm_georeferencing_model_geo.txt";
const COMMON_NAME: &str = "coords.txt";

/// `georeferencing` is the `odm_georeferencing` folder inside `folder`.
pub fn find(folder: &Listing, georeferencing: &Listing) -> Result<Option<Sidecar>> {
    let certain = georeferencing.get(COMMON_NAME).or(georeferencing.get(OWN_NAME)).or(folder.get(OWN_NAME));
    let Some(path) = certain.or(folder.get(COMMON_NAME)) else { return Ok(None) };
    parse(path, |text| {
        let mut lines =
            text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let first = lines.next().unwrap_or_default();
        let crs = crs(first);
        // Anyone may name a file coords.txt.
        if crs.is_none() && certain.is_none() {
            return Ok(None);
        }
        let crs = crs.with_context(|| format!("expected a CRS such as \"WGS84 UTM 17N\" first, found {first:.60?}"))?;
        let offset = position(lines.next().context("the line with the easting and northing is missing")?)?;
        Ok(Some(Sidecar::new(path, "OpenDroneMap", Some(crs), offset)))
    })
}

fn crs(line: &str) -> Option<String> {
    let packed = line.split_whitespace().collect::<String>().to_ascii_uppercase();
    if packed.starts_with("EPSG") || packed.starts_with("+PROJ") {
        return Some(line.into());
    }
    let zone = packed.strip_prefix("WGS84UTM")?;
    let (zone, first_code) =
        zone.strip_suffix('N').map(|z| (z, 32600)).or(zone.strip_suffix('S').map(|z| (z, 32700)))?;
    let zone = zone.parse::<u32>().ok().filter(|zone| (1..=60).contains(zone))?;
    Some(format!("EPSG:{}", first_code + zone))
}
