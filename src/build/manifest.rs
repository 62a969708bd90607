//! `manifest.json`: what went in, what was measured and what came out. It is all that a rebuild needs.
//!
//! Users store this file, so every format version that was ever released must keep opening.

use std::{
    env::consts::{ARCH, OS},
    fs,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{assign, emit, files::FileRecord, frame::Frame, pipeline};
use crate::{deviation::Distance, formats::container::archive::Archive, georef, tileset::errors::SetBy};

pub const FILE_NAME: &str = "manifest.json";
pub const FORMAT_VERSION: u32 = 1;

/// A record of how a tileset was made. Lengths are in metres.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    pub format_version: u32,
    pub generator: Generator,
    /// The value of SOURCE_DATE_EPOCH, if it was set. No other time is recorded.
    pub source_date_epoch: Option<u64>,
    /// The folder of the sources, relative to the folder of this file. An archive counts as a folder.
    pub source_root: String,
    pub recipe: Recipe,
    /// Every file that was read: meshes, materials, textures, sidecars and grids.
    pub sources: Vec<FileRecord>,
    /// Where the content is stored: its frame, and the lattice that its vertices were snapped to.
    pub frame: Option<Frame>,
    /// The longitude and latitude in degrees, and the height above the ellipsoid, of a tileset on Earth.
    pub place: Option<[f64; 3]>,
    /// Each distinct way in which sources were placed.
    pub placements: Vec<georef::Summary>,
    /// Parents before their children.
    pub tiles: Vec<TileRecord>,
    /// Every file of the tileset but this one.
    pub outputs: Vec<FileRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generator {
    pub name: String,
    pub version: String,
    /// Processor and operating system.
    pub platform: String,
}

/// The command, with its resolved options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "lowercase")]
pub enum Recipe {
    Build(pipeline::Recipe),
    Emit(emit::Recipe),
    Assign(assign::Recipe),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TileRecord {
    /// Its place in the tree: `root/2/0` is the first child of the root's third child.
    pub tile: String,
    /// Its name in a tree that the user gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub depth: u32,
    pub uri: Option<String>,
    pub geometric_error: f64,
    pub set_by: SetBy,
    /// Null for a tile that holds the source's own triangles.
    pub to_source: Option<Distance>,
    pub from_source: Option<Distance>,
    /// 0 for a tile with no texture.
    pub texel_size: f64,
    /// The error that stands for lost texture or colour.
    pub detail: f64,
    pub triangles: u64,
    pub bytes: u64,
    pub decoded_bytes: u64,
}

impl Generator {
    pub fn current() -> Self {
        let (name, version) = (env!("CARGO_PKG_NAME").into(), env!("CARGO_PKG_VERSION").into());
        Self { name, version, platform: format!("{ARCH}-{OS}") }
    }
}

impl Manifest {
    /// With nothing recorded yet but the recipe. [`Output::publish`](super::publish::Output::publish) sets `source_root`.
    pub fn new(recipe: Recipe) -> Result<Self> {
        let epoch = std::env::var("SOURCE_DATE_EPOCH").ok().filter(|text| !text.is_empty());
        Ok(Self {
            format_version: FORMAT_VERSION,
            generator: Generator::current(),
            source_date_epoch: epoch
                .map(|text| text.parse())
                .transpose()
                .context("SOURCE_DATE_EPOCH must be whole seconds")?,
            source_root: String::new(),
            recipe,
            sources: Vec::new(),
            frame: None,
            place: None,
            placements: Vec::new(),
            tiles: Vec::new(),
            outputs: Vec::new(),
        })
    }

    pub fn is_archive(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("3tz"))
    }

    /// Opens a manifest, or that of a tileset's folder or archive.
    pub fn open(path: &Path) -> Result<Self> {
        let read = || -> Result<Vec<u8>> {
            if Self::is_archive(path) {
                let archive = Archive::open(path)?;
                let entry = archive.entry(FILE_NAME).context("it has no manifest")?;
                ensure!(entry.size < 1 << 30, "it is over 1 GiB");
                return Ok(archive.read(entry, entry.size)?);
            }
            Ok(fs::read(if path.is_dir() { path.join(FILE_NAME) } else { path.into() })?)
        };
        read()
            .and_then(|json| Self::from_json(&json))
            .with_context(|| format!("cannot open the manifest of {}", path.display()))
    }

    fn from_json(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let Version { format_version } = serde_json::from_slice(json).context("it is not a truetile manifest")?;
        ensure!(
            format_version == FORMAT_VERSION,
            "it has format version {format_version}, and this truetile reads {FORMAT_VERSION}; upgrade truetile"
        );
        Ok(serde_json::from_slice(json)?)
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        let mut json = serde_json::to_vec_pretty(self)?;
        json.push(b'\n');
        Ok(json)
    }
}

/// The folder that `source_root` is relative to, given a tileset's folder, its archive or its manifest.
pub fn folder_of(path: &Path) -> &Path {
    if path.is_file() && !Manifest::is_archive(path) { path.parent().unwrap_or(path) } else { path }
}
