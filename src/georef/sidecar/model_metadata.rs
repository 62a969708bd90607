//! `metadata.xml`, as ContextCapture, DJI Terra and Metashape's block export write it.

use anyhow::{Context, Result};

use super::{Listing, Sidecar, element, inner_text, parse};
use crate::georef::options::position;

pub fn find(folder: &Listing) -> Result<Option<Sidecar>> {
    let Some(path) = folder.get("metadata.xml").filter(|path| path.is_file()) else { return Ok(None) };
    parse(path, |text| {
        // The name is common, and other programs' files are none of our business.
        if !text.to_ascii_lowercase().contains("modelmetadata") {
            return Ok(None);
        }
        let document = roxmltree::Document::parse(text)?;
        let field = |name| element(document.root(), name).map(inner_text).filter(|text| !text.is_empty());
        let offset = field("SRSOrigin").map(|origin| position(&origin)).transpose().context("SRSOrigin")?;
        Ok(Some(Sidecar::new(path, "model metadata", field("SRS"), offset.unwrap_or_default())))
    })
}
