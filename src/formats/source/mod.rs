//! Mesh files in, batches of triangles out.
//!
//! Every reader gives its [`Sink`] compact, self-contained models of at most [`BATCH_TRIANGLES`]
//! triangles, in the file's own axes and units. Bad input is an error that names the file and the
//! place; whatever is skipped is a warning.

mod collect;
pub(crate) mod companions;
pub(crate) mod faces;
pub mod gltf;
pub(crate) mod input;
mod obj;
mod ply;
pub(crate) mod reading;
mod stl;
pub(crate) mod table;
#[cfg(test)]
mod tests;
pub(crate) mod text;

use std::path::Path;

use anyhow::{Context, Result, bail};
pub use collect::{Collector, Loaded};
use input::Input;
use reading::Reading;

use super::{ReadOptions, Sink};
use crate::georef::Declared;

/// The most triangles in one batch.
pub const BATCH_TRIANGLES: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Obj,
    Ply,
    Stl,
    Gltf,
    CityJson,
}

impl Format {
    /// By extension, in any letter case. Any `.json` may be CityJSON.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "obj" => Some(Self::Obj),
            "ply" => Some(Self::Ply),
            "stl" => Some(Self::Stl),
            "gltf" | "glb" => Some(Self::Gltf),
            "json" | "jsonl" | "cityjson" | "cityjsonl" => Some(Self::CityJson),
            _ => None,
        }
    }
}

/// Streams a mesh file into `sink`. A file with no triangles gives a warning and no batches.
pub fn read(path: &Path, options: &ReadOptions, sink: &dyn Sink) -> Result<Declared> {
    let Some(format) = Format::of(path) else {
        bail!(
            "{}: not a mesh by its extension; truetile reads .obj, .ply, .stl, .gltf, .glb and CityJSON",
            path.display()
        );
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (reading, folder) = (Reading::new(&name, options, sink), path.parent().unwrap_or(path));
    let in_file = || path.display().to_string();
    let input = Input::open(path).with_context(|| format!("cannot read {}", in_file()))?;
    let undeclared = |result: Result<()>| result.map(|()| Declared::default()).with_context(in_file);
    let declared = match format {
        _ if input.len == 0 => Declared::default(),
        Format::Obj => undeclared(obj::read(&input, folder, &reading))?,
        Format::Ply => undeclared(ply::read(&input, folder, &reading))?,
        Format::Stl => undeclared(stl::read(&input, &reading))?,
        Format::Gltf => gltf::read_file(input, folder, &reading).with_context(in_file)?,
        Format::CityJson => super::cityjson::read(&input, folder, &reading).with_context(in_file)?,
    };
    reading.report_skipped();
    if !reading.has_triangles() {
        reading.note("no-triangles", "it has no triangles");
    }
    Ok(declared)
}

/// Reads a mesh file as one model.
pub fn load(path: &Path, options: &ReadOptions) -> Result<Loaded> {
    Collector::gather(|sink| read(path, options, sink))
}
