//! glTF and GLB, versions 2.0 and 1.0, as a source and as tile content.
//!
//! Triangles come out with their nodes' transforms applied in `f64`, still Y up.

mod accessor;
mod batches;
mod compression;
mod document;
mod features;
mod legacy;
mod materials;
mod primitive;
mod scene;
mod schema;
mod summary;

use std::{fmt, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use document::{Bytes, Document, Fetch};
pub use summary::{Summary, image_size};

use super::{
    companions::find,
    input::{CHUNK_BYTES, Input},
    reading::Reading,
};
use crate::{
    formats::{ReadOptions, Sink},
    georef::Declared,
};

/// Extensions that we read, or whose absence leaves the surface where it is, by the start of their names.
const HARMLESS_EXTENSIONS: [&str; 17] = [
    "CESIUM_RTC",
    "CESIUM_primitive_outline",
    "EXT_feature_metadata",
    "EXT_instance_features",
    "EXT_lights_",
    "EXT_mesh_",
    "EXT_meshopt_compression",
    "EXT_structural_metadata",
    "EXT_texture",
    "KHR_binary_glTF",
    "KHR_blend",
    "KHR_draco_mesh_compression",
    "KHR_lights_",
    "KHR_materials_",
    "KHR_mesh",
    "KHR_technique",
    "KHR_texture_",
];
const READ_MATERIAL_EXTENSIONS: [&str; 3] = ["unlit", "common", "pbrSpecularGlossiness"];

/// The error for a file that may be valid, but is past a limit or needs what we do not read.
#[derive(Debug)]
pub struct Unsupported(String);

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

/// Fetches an external buffer or image by its URI, exactly as the file spells it. Data URIs never reach it.
pub type Resolve<'a> = &'a (dyn Fn(&str) -> Result<Vec<u8>> + Sync);

/// Reads a glTF or GLB that is in memory. `name` is for messages.
///
/// With [`ReadOptions::features`], a primitive's own feature ids give features whose id is `name#id`, unless a
/// property table gives them one.
pub fn read_bytes(
    bytes: &[u8],
    name: &str,
    resolve: Resolve,
    options: &ReadOptions,
    sink: &dyn Sink,
) -> Result<Declared> {
    let reading = Reading::new(name, options, sink);
    let declared =
        read_from(bytes.into(), &|uri| fetch_with(resolve, uri), &reading).with_context(|| name.to_owned())?;
    reading.report_skipped();
    Ok(declared)
}

/// Counts what a glTF or GLB draws and holds. It decodes no geometry and only the headers of images.
pub fn summary(bytes: &[u8], name: &str, resolve: Resolve) -> Result<Summary> {
    let fetch = |uri: &str| fetch_with(resolve, uri);
    Document::open(bytes.into(), &fetch)
        .and_then(|document| summary::summarise(&document))
        .with_context(|| name.to_owned())
}

fn fetch_with(resolve: Resolve, uri: &str) -> Result<Bytes<'static>> {
    resolve(uri).map(Bytes::from).with_context(|| format!("{uri} cannot be read"))
}

pub(super) fn read_file(input: Input, folder: &Path, reading: &Reading) -> Result<Declared> {
    // Small files are read whole, so that thousands of buffers do not each keep one open.
    let bytes =
        |input: Input| Ok(if input.len <= CHUNK_BYTES { input.read(0..input.len)?.bytes.into() } else { input.into() });
    let fetch = |uri: &str| {
        let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
        // Many exporters forget to encode, and a name may hold a real percent sign.
        let found = find(folder, &decoded).or_else(|absent| find(folder, uri).or(Err(absent)));
        let (Ok(path) | Err(path)) = &found;
        reading.depends_on(path);
        bytes(
            Input::open(&found.map_err(|_| anyhow!("{decoded} is absent"))?)
                .with_context(|| format!("{decoded} cannot be read"))?,
        )
    };
    read_from(bytes(input)?, &fetch, reading)
}

fn read_from(bytes: Bytes, fetch: Fetch, reading: &Reading) -> Result<Declared> {
    let document = Document::open(bytes, fetch)?;
    batches::read(&document, reading)?;
    Ok(Declared {
        y_up: true,
        rtc_centre: document.root.extensions.rtc.as_ref().map(|rtc| rtc.center),
        ..Declared::default()
    })
}

/// Stops at what would make the surface wrong, and warns of what changes only its look.
fn review_extensions(root: &schema::Root, reading: &Reading) -> Result<()> {
    // glTF 1.0 cannot mark an extension as required.
    let used_by_version_1 = root.extensions_used.iter().filter(|name| *name == "WEB3D_quantized_attributes");
    let mut required = root.extensions_required.iter().chain(used_by_version_1);
    if let Some(name) = required.find(|name| !HARMLESS_EXTENSIONS.iter().any(|known| name.starts_with(known))) {
        bail!(Unsupported(format!(
            "it needs the extension {name}, which truetile does not read; export it without that"
        )));
    }
    let is_unread = |name: &&String| {
        name.strip_prefix("KHR_materials_").is_some_and(|kind| !READ_MATERIAL_EXTENSIONS.contains(&kind))
    };
    for name in root.extensions_used.iter().filter(is_unread).filter(|_| !reading.options.geometry_only) {
        reading.note("unused-extension", format_args!("{name} is left out of the materials"));
    }
    let is_morphed = root.meshes.iter().flat_map(|mesh| &mesh.weights).any(|&weight| weight != 0.0);
    if is_morphed || root.nodes.iter().any(|node| node.skin.is_some()) {
        reading.note("rest-pose", "skins and morph targets are not applied");
    }
    Ok(())
}
