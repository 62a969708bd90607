//! What a tileset that truetile wrote says of itself, and whether its files are still those of its manifest.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{Code, Found};
use crate::{
    deviation::Metric,
    tileset::{ROOT, Tileset, store::Unavailable, uri},
};

const FILE_NAME: &str = "manifest.json";

/// The parts of a manifest that bear on a check.
#[derive(Deserialize)]
struct Manifest {
    recipe: Value,
    outputs: Vec<Output>,
}

#[derive(Deserialize)]
struct Output {
    path: String,
    bytes: u64,
    blake3: String,
}

pub struct Provenance<'a> {
    tileset: &'a Tileset,
    /// The entry file's `extras.truetile`, or null.
    extras: Value,
    /// It can be larger than the tileset's JSON, so it is read only when a rule asks.
    manifest: OnceLock<Result<Option<Manifest>, String>>,
}

impl<'a> Provenance<'a> {
    pub fn of(tileset: &'a Tileset) -> Self {
        let extras = tileset.documents[0].extras.as_ref().and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
        Self {
            tileset,
            extras: extras.map(|extras| extras["truetile"].clone()).unwrap_or_default(),
            manifest: OnceLock::new(),
        }
    }

    /// `None` without one, or with another program's file of that name.
    fn manifest(&self) -> &Result<Option<Manifest>, String> {
        self.manifest.get_or_init(|| match self.tileset.store.read(FILE_NAME) {
            Ok(json) if memchr::memmem::find(&json, b"\"truetile\"").is_some() => {
                let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
                serde_json::from_slice(json).map(Some).map_err(|error| error.to_string())
            }
            Err(Unavailable::Failed(reason)) if self.is_built_here() => Err(reason),
            _ => Ok(None),
        })
    }

    fn recipe(&self) -> &Value {
        self.manifest().as_ref().ok().and_then(Option::as_ref).map_or(&Value::Null, |manifest| &manifest.recipe)
    }

    /// Its tiles then record their own detail terms.
    pub fn is_built_here(&self) -> bool {
        self.extras.is_object()
    }

    /// `assign` adds no extras to another program's tileset; its manifest says the same.
    fn setting(&self, in_extras: &str, in_recipe: &str) -> &Value {
        if self.is_built_here() { &self.extras[in_extras] } else { &self.recipe()["errors"][in_recipe] }
    }

    pub fn metric(&self) -> Metric {
        Metric::deserialize(self.setting("metric", "metric")).unwrap_or_default()
    }

    pub fn error_scale(&self) -> f64 {
        self.setting("errorScale", "error_scale").as_f64().filter(|scale| *scale > 0.0).unwrap_or(1.0)
    }

    /// 0 when unknown.
    pub fn lattice_step(&self) -> f64 {
        self.extras["latticeStep"].as_f64().unwrap_or(0.0)
    }

    /// Whether its errors were measured against a source other than its own leaves.
    pub fn has_outside_source(&self) -> bool {
        let recipe = self.recipe();
        recipe["command"] == "emit" || recipe["source"].is_object()
    }

    /// Holds each file against the manifest, and returns their number if there is one.
    pub fn verify(&self, found: &mut Vec<Found>) -> Option<usize> {
        let mismatch = |message| Found(Code::ManifestMismatch, ROOT, message);
        let manifest = match self.manifest() {
            Ok(manifest) => manifest.as_ref()?,
            Err(reason) => {
                found.push(mismatch(format!("{FILE_NAME} cannot be read: {reason}")));
                return Some(0);
            }
        };
        let verify = |Output { path, bytes, blake3 }: &Output| {
            let flaw = match self.tileset.store.stored(&uri::of_file(path)) {
                Err(error) => error.to_string(),
                Ok(stored) => {
                    let matches = |file: &[u8]| file.len() as u64 == *bytes && blake3::hash(file).to_hex() == **blake3;
                    // Files are often gzipped on their way to a server, which changes nothing for a client.
                    if matches(&stored) || crate::tileset::store::unpack(stored).is_ok_and(|file| matches(&file)) {
                        return None;
                    }
                    "it has changed since the manifest was written".into()
                }
            };
            Some(mismatch(format!("{path}: {flaw}")))
        };
        found.par_extend(manifest.outputs.par_iter().filter_map(verify));
        Some(manifest.outputs.len())
    }
}
