//! The flags that place a source.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::geometry::Point;

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Placement")]
#[serde(default)]
pub struct PlacementOptions {
    /// The axis that points up [default: y for glTF, otherwise z]
    #[arg(long, ignore_case = true)]
    pub up: Option<Up>,
    /// The unit of the vertices [default: the CRS's, otherwise m]
    #[arg(long, ignore_case = true)]
    pub units: Option<Units>,
    /// An EPSG code (EPSG:32618, EPSG:28355+5773), WKT, a PROJ string or a .prj file; `local` ignores any georeference
    #[arg(long, value_parser = crs_text, conflicts_with = "anchor")]
    pub crs: Option<String>,
    /// The vertices give the northing or latitude first
    #[arg(long)]
    pub north_first: bool,
    /// Added to every vertex: easting, northing and height in the CRS's units
    #[arg(long, value_name = "X,Y,Z", value_parser = position, allow_hyphen_values = true)]
    pub offset: Option<Point>,
    /// Put the model's origin here, with x east and y north: degrees, degrees, metres
    #[arg(long, value_name = "LON,LAT,H", value_parser = place, allow_hyphen_values = true)]
    pub anchor: Option<[f64; 3]>,
    /// Turn an anchored model clockwise, seen from above
    #[arg(long, value_name = "DEGREES", value_parser = number, allow_hyphen_values = true, requires = "anchor")]
    pub heading: Option<f64>,
    /// What heights are measured from: ellipsoid, egm96 or a geoid grid file [default: egm96 if the CRS has
    /// heights above sea level, otherwise ellipsoid]
    #[arg(long, value_name = "SURFACE")]
    pub heights: Option<Heights>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Up {
    Y,
    Z,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Units {
    #[value(aliases = ["metre", "metres", "meter", "meters"])]
    M,
    Cm,
    Mm,
    Km,
    #[value(aliases = ["inch", "inches"])]
    In,
    #[value(aliases = ["foot", "feet"])]
    Ft,
    #[value(alias = "ftus")]
    UsFt,
    Yd,
}

impl Units {
    pub fn metres(self) -> f64 {
        match self {
            Self::M => 1.0,
            Self::Cm => 0.01,
            Self::Mm => 0.001,
            Self::Km => 1000.0,
            Self::In => 0.0254,
            Self::Ft => 0.3048,
            Self::UsFt => 1200.0 / 3937.0,
            Self::Yd => 0.9144,
        }
    }
}

/// The surface that a source's heights are measured from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Heights {
    Ellipsoid,
    Egm96,
    /// A file of geoid heights above the ellipsoid.
    Grid(PathBuf),
}

impl From<&str> for Heights {
    fn from(text: &str) -> Self {
        match text.to_ascii_lowercase().as_str() {
            "ellipsoid" => Self::Ellipsoid,
            "egm96" => Self::Egm96,
            _ => Self::Grid(text.into()),
        }
    }
}

/// A file is read at once, so that the manifest records the definition and not a path.
fn crs_text(text: &str) -> Result<String> {
    let lower = text.to_ascii_lowercase();
    if lower.ends_with(".prj") || lower.ends_with(".wkt") {
        let bytes = fs::read(text).with_context(|| format!("cannot read {text}"))?;
        return Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into());
    }
    Ok(text.into())
}

fn number(text: &str) -> Result<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).with_context(|| format!("{text:?} is not a number"))
}

/// Numbers between white space, semicolons or commas.
///
/// Where a comma stands inside a word and something else also separates, it could be a decimal
/// mark or a thousands mark, so the text is refused.
pub(super) fn numbers(text: &str) -> Result<Vec<f64>> {
    let words: Vec<&str> = (text.split(|c: char| c.is_whitespace() || c == ';'))
        .map(|word| word.trim_matches([',', '"']))
        .filter(|word| !word.is_empty())
        .collect();
    if let [only] = words[..] {
        return only.split(',').map(|field| number(field.trim_matches('"'))).collect();
    }
    if let Some(word) = words.iter().find(|word| word.contains(',')) {
        bail!("the comma in {word:?} is ambiguous: write numbers as 1234.5, with one kind of separator between them");
    }
    words.into_iter().map(number).collect()
}

/// Two or three numbers; the third is 0 when absent.
pub(super) fn position(text: &str) -> Result<Point> {
    match numbers(text)?[..] {
        [x, y] => Ok([x, y, 0.0]),
        [x, y, z] => Ok([x, y, z]),
        _ => bail!("expected two or three numbers, found {:?}", text.trim()),
    }
}

fn place(text: &str) -> Result<[f64; 3]> {
    let place = position(text)?;
    check_degrees(place[0], place[1]).context("longitude comes first")?;
    Ok(place)
}

pub(super) fn check_degrees(longitude: f64, latitude: f64) -> Result<()> {
    ensure!(latitude.abs() <= 90.0, "{latitude} is not a latitude in degrees");
    ensure!((-180.0..=360.0).contains(&longitude), "{longitude} is not a longitude in degrees");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_separator_serves() {
        for text in ["1.5,-2,3e1", "1.5, -2, 30", " 1.5\t-2  30\r\n", "1.5;-2;30;", "1.5,-2,30,"] {
            assert_eq!(position(text).unwrap(), [1.5, -2.0, 30.0], "{text}");
        }
    }

    #[test]
    fn decimal_commas_and_non_numbers_are_refused() {
        for text in ["1,5 2", "1,5;2,5;0", "1,nan", "1,inf,0", "1", "1,2,3,4", "1,,2", ""] {
            assert!(position(text).is_err(), "{text}");
        }
    }
}
