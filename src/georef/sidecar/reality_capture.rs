//! RealityCapture's `.rcInfo` and RealityScan's `.rsInfo`: XML with two root elements.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Sidecar, element, inner_text};
use crate::georef::{LOCAL_CRS, options::numbers};

/// The fields that move a model away from its CRS, with the values that do not.
const NEUTRAL: [(&str, &str, &[f64]); 4] = [
    ("Model", "transformToModel", &[1., 0., 0., 0., 0., 1., 0., 0., 0., 0., 1., 0., 0., 0., 0., 1.]),
    ("ModelExport", "settingsAnchor", &[0.0; 3]),
    ("ModelExport", "settingsRotation", &[0.0; 3]),
    ("ModelExport", "settingsScale", &[1.0; 3]),
];

pub fn parse(path: &Path, text: &str) -> Result<Sidecar> {
    let body = text.strip_prefix("<?").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, body)| body);
    let wrapped = format!("<info>{body}</info>");
    let document = roxmltree::Document::parse(&wrapped)?;
    // A value is an attribute or a child, as its length suits the writer.
    let field = |owner: &str, name: &str| {
        let owner = element(document.root(), owner)?;
        let attribute = owner.attributes().find(|attribute| attribute.name().eq_ignore_ascii_case(name));
        attribute.map(|attribute| attribute.value().trim().to_owned()).or_else(|| element(owner, name).map(inner_text))
    };
    let crs = field("Model", "globalCoordinateSystem").context("it has no Model with a globalCoordinateSystem")?;
    // A project with no georeference is written as geocentric, and only its name tells.
    let name = field("Model", "globalCoordinateSystemName").unwrap_or_default().to_ascii_lowercase();
    let is_local = name.starts_with(LOCAL_CRS) || crs.is_empty() || crs.eq_ignore_ascii_case("none");
    for (owner, name, neutral) in NEUTRAL.into_iter().filter(|_| !is_local) {
        let values = field(owner, name).map(|text| numbers(&text)).transpose().context(name)?;
        ensure!(
            values.is_none_or(|values| values == neutral),
            "its {name} moves the model, in a way that RealityCapture does not document; export again in the \
             project's output coordinate system, with no transformation"
        );
    }
    // The PROJ string drops the datum's name, which the code keeps.
    let code = name.split_whitespace().next().filter(|word| word.starts_with("epsg:")).map(String::from);
    Ok(Sidecar::new(path, "RealityCapture", (!is_local).then(|| code.unwrap_or(crs)), [0.0; 3]))
}
