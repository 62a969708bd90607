//! The files that a mesh names: material libraries, textures and buffers.
//!
//! Names were often written on another system, so they are matched as that system would.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};

use super::input::map_in_order;
use crate::{
    Warning,
    formats::{ReadOptions, Sink},
    geometry::{Image, Map, Material, Mesh, TextureRef, WHITE},
};

/// The regular file that `spelled` means, seen from `folder`, or else the path where it belongs.
///
/// Either slash separates. Letter case counts only where it tells two files apart. A path that
/// leads nowhere, such as one on its author's disk, is tried again without its leading folders.
pub fn find(folder: &Path, spelled: &str) -> Result<PathBuf, PathBuf> {
    let written = PathBuf::from(spelled.replace('\\', "/"));
    let written: PathBuf = written.components().filter(|part| *part != Component::CurDir).collect();
    let exact = folder.join(&written);
    if exact.is_file() {
        return Ok(exact);
    }
    let parts: Vec<&str> = written.iter().filter_map(|part| part.to_str()).filter(|part| *part != "/").collect();
    let walk = |parts: &[&str]| parts.iter().try_fold(folder.to_owned(), |folder, name| entry(&folder, name));
    let starts = std::iter::once(0).chain(parts.len().saturating_sub(3).max(1)..parts.len());
    starts.filter_map(|start| walk(&parts[start..])).find(|path| path.is_file()).ok_or(exact)
}

/// A folder's entries by [`folded`] name, or `None` for a name that several share.
struct Listing {
    of: (PathBuf, SystemTime),
    entries: BTreeMap<String, Option<OsString>>,
}

/// Smaller folders are listed afresh, because their time stamp can miss a recent change.
const ENTRIES_WORTH_KEEPING: usize = 256;

thread_local! {
    /// Spares listing a folder of thousands of meshes once for each of them.
    static LAST_LISTING: RefCell<Option<Listing>> = const { RefCell::new(None) };
}

fn entry(folder: &Path, name: &str) -> Option<PathBuf> {
    if folder.join(name).exists() {
        return Some(folder.join(name));
    }
    let listed = Path::new(".").join(folder);
    let of = (listed.clone(), listed.metadata().ok()?.modified().ok()?);
    let listing = LAST_LISTING.take().filter(|last| last.of == of).or_else(|| {
        let mut entries = BTreeMap::new();
        for name in fs::read_dir(&listed).ok()?.flatten().map(|entry| entry.file_name()) {
            let text = name.to_string_lossy().into_owned();
            for key in [folded(&text)].into_iter().chain((!text.is_ascii()).then(|| outline(&text))) {
                entries.entry(key).and_modify(|found| *found = None).or_insert(Some(name.clone()));
            }
        }
        Some(Listing { of, entries })
    })?;
    let key = if name.contains(char::REPLACEMENT_CHARACTER) { outline(name) } else { folded(name) };
    let found = listing.entries.get(&key).cloned().flatten();
    LAST_LISTING.set(Some(listing).filter(|listing| listing.entries.len() > ENTRIES_WORTH_KEEPING));
    Some(folder.join(found?))
}

fn folded(name: &str) -> String {
    name.to_lowercase()
}

/// What a name written in an unknown code page still tells: its ASCII, and a slash for each run of the rest.
fn outline(name: &str) -> String {
    let mut letters: Vec<char> =
        name.chars().map(|c| if c.is_ascii() { c.to_ascii_lowercase() } else { '/' }).collect();
    letters.dedup_by(|a, b| *a == '/' && *b == '/');
    letters.into_iter().collect()
}

/// Stops at a texture that cannot be had, unless the options let its surfaces go plain.
pub fn missing_texture(source: &str, what: &str, options: &ReadOptions, sink: &dyn Sink) -> Result<()> {
    ensure!(options.allow_missing_textures, "{what}; to build without it, pass --allow-missing-textures");
    sink.warn(Warning::new("missing-texture", format!("{source}: {what}; its surfaces are left plain")));
    Ok(())
}

/// The texture files of one source, each read once.
#[derive(Default)]
pub struct TextureFiles(BTreeMap<PathBuf, Image>);

impl TextureFiles {
    /// The image for each folder and name, read in parallel; `None` where it is absent and may be.
    pub fn load(
        &mut self,
        source: &str,
        wanted: &[(&Path, &str)],
        options: &ReadOptions,
        sink: &dyn Sink,
    ) -> Result<Vec<Option<Image>>> {
        let mut paths = Vec::new();
        for &(folder, spelled) in wanted {
            let found = find(folder, spelled);
            let (Ok(path) | Err(path)) = &found;
            sink.depends_on(path);
            if found.is_err() {
                missing_texture(source, &format!("the texture {spelled} is absent"), options, sink)?;
            }
            paths.push(found.ok());
        }
        let mut unread: Vec<&PathBuf> = paths.iter().flatten().filter(|path| !self.0.contains_key(*path)).collect();
        unread.sort();
        unread.dedup();
        self.0.extend(map_in_order(unread, |path| {
            let name = path.display().to_string();
            let encoded = fs::read(path).with_context(|| format!("cannot read {name}"))?;
            Ok((path.clone(), sink.image(&name, encoded)?))
        })?);
        Ok(paths.iter().map(|path| path.as_ref().map(|path| self.0[path])).collect())
    }
}

/// A photograph holds its own colour and light, so it is drawn as it is.
pub fn photo_material(image: Image) -> Material {
    Material { unlit: true, textures: vec![TextureRef::new(Map::BaseColour, image)], ..Material::default() }
}

/// Scans carry vertex colours as a fallback for their texture; multiplying the two would darken it.
pub fn whiten_textured(mesh: &mut Mesh, materials: &[Material]) {
    for triangle in 0..mesh.colours.len() {
        if materials[mesh.material(triangle) as usize].is_textured() {
            mesh.colours[triangle] = [WHITE; 3];
        }
    }
}
