//! Finds the files that photogrammetry tools write to say where a mesh lies.
//!
//! A file named after the mesh wins. Then the mesh's folder and the three above it are tried,
//! nearest first. Names match in any letter case.

mod model_metadata;
mod odm;
mod pix4d;
mod reality_capture;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use crate::geometry::Point;

const FOLDERS_ABOVE: usize = 3;
/// Only the start of a file is read: OpenDroneMap lists every camera after the two lines we need.
const MOST_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Sidecar {
    /// The file's name and producer, for messages.
    pub name: String,
    pub files: Vec<PathBuf>,
    pub crs: Option<String>,
    pub offset: Point,
}

impl Sidecar {
    fn new(path: &Path, producer: &str, crs: Option<String>, offset: Point) -> Self {
        let name = format!("{} ({producer})", path.file_name().unwrap_or_default().display());
        Self { name, files: vec![path.into()], crs, offset }
    }
}

/// A folder's entries by lower-case name.
type Listing = BTreeMap<String, PathBuf>;

#[derive(Default)]
pub struct Finder {
    listings: Mutex<FxHashMap<PathBuf, Arc<Listing>>>,
    /// What each folder says about every mesh beneath it.
    shared: Mutex<FxHashMap<PathBuf, Arc<[Sidecar]>>>,
}

impl Finder {
    pub fn find(&self, mesh: &Path) -> Result<Option<Sidecar>> {
        let folder = mesh.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // A source that is not on disk has no neighbours.
        let Ok(folder) = fs::canonicalize(folder) else { return Ok(None) };
        let [name, stem] = [mesh.file_name(), mesh.file_stem()].map(|part| lower_case(part.unwrap_or_default()));
        let beside = self.list(&folder);
        let own = |ending: &str| [&name, &stem].into_iter().find_map(|start| beside.get(&format!("{start}.{ending}")));
        if let Some(path) = own("rsinfo").or(own("rcinfo")) {
            return parse(path, |text| reality_capture::parse(path, text)).map(Some);
        }
        if let Some(path) = own("prj") {
            return Ok(Some(Sidecar::new(path, "projection file", Some(read_wkt(path)?), [0.0; 3])));
        }
        for folder in folder.ancestors().take(1 + FOLDERS_ABOVE) {
            match &self.shared(folder)?[..] {
                [] => {}
                [only] => return Ok(Some(only.clone())),
                projects => return pix4d::choose(projects, &stem).map(Some),
            }
        }
        Ok(None)
    }

    /// More than one only where Pix4D projects share a folder.
    fn shared(&self, folder: &Path) -> Result<Arc<[Sidecar]>> {
        let mut shared = self.shared.lock().expect("no holder of the lock panics");
        if let Some(known) = shared.get(folder) {
            return Ok(known.clone());
        }
        let here = self.list(folder);
        let below = |listing: &Listing, name: &str| listing.get(name).map(|path| self.list(path)).unwrap_or_default();
        let found: Arc<[Sidecar]> = if let Some(sidecar) = model_metadata::find(&here)? {
            [sidecar].into()
        } else if let Some(sidecar) = odm::find(&here, &below(&here, "odm_georeferencing"))? {
            [sidecar].into()
        } else {
            let params = |project: &Path| below(&below(&self.list(project), "1_initial"), "params");
            pix4d::find(&here, &params(folder), folder.ancestors().take(1 + FOLDERS_ABOVE).map(params))?.into()
        };
        shared.insert(folder.into(), found.clone());
        Ok(found)
    }

    /// A folder that we may not list holds no sidecar of ours.
    fn list(&self, folder: &Path) -> Arc<Listing> {
        let mut listings = self.listings.lock().expect("no holder of the lock panics");
        let read = || {
            let mut paths: Vec<PathBuf> =
                fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path()).collect();
            paths.sort();
            Arc::new(paths.into_iter().map(|path| (lower_case(path.file_name().unwrap_or_default()), path)).collect())
        };
        listings.entry(folder.into()).or_insert_with(read).clone()
    }
}

fn lower_case(name: &std::ffi::OsStr) -> String {
    name.to_string_lossy().to_lowercase()
}

/// Reads a sidecar's text, and names the file in any failure.
fn parse<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MOST_BYTES).read_to_end(&mut bytes)?;
        ensure!(!bytes.contains(&0), "it is not UTF-8 text");
        parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim())
    };
    read().with_context(|| format!("mend {}, or override it with --crs and --offset, or --crs local", path.display()))
}

fn read_wkt(path: &Path) -> Result<String> {
    parse(path, |text| {
        ensure!(!text.is_empty(), "it is empty");
        Ok(text.into())
    })
}

/// The first element of that name, in any letter case.
fn element<'a, 'text>(parent: roxmltree::Node<'a, 'text>, name: &str) -> Option<roxmltree::Node<'a, 'text>> {
    parent.descendants().find(|node| node.tag_name().name().eq_ignore_ascii_case(name))
}

/// All the text inside an element, comments aside.
fn inner_text(node: roxmltree::Node) -> String {
    node.descendants().filter(|node| node.is_text()).filter_map(|node| node.text()).collect::<String>().trim().into()
}
