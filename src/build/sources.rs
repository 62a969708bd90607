//! Turns the files, folders and patterns that the user names into a list of meshes.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{files::SourceRoot, lanes, manifest::Manifest};
use crate::formats::source::Format;

/// The meshes and tilesets that `inputs` stand for, as the manifest spells them. Each must stand for some.
pub fn expand(inputs: &[String], root: &SourceRoot) -> Result<Vec<String>> {
    collect(inputs, root, true)
}

/// As [`expand`], but an input may stand for nothing.
pub fn present(inputs: &[String], root: &SourceRoot) -> Result<Vec<String>> {
    collect(inputs, root, false)
}

fn collect(inputs: &[String], root: &SourceRoot, is_required: bool) -> Result<Vec<String>> {
    let mut meshes = BTreeSet::new();
    for input in inputs {
        let found = find(input, root)?;
        if found.is_empty() && is_required {
            let path = root.locate(input);
            let cause = if path.is_dir() {
                "no PLY, OBJ, STL, glTF or CityJSON file is in this folder"
            } else {
                "no such file"
            };
            bail!("{}: {cause}", path.display());
        }
        meshes.extend(lanes::map(&found, |path| root.name(path))?);
    }
    Ok(meshes.into_iter().collect())
}

fn find(input: &str, root: &SourceRoot) -> Result<Vec<PathBuf>> {
    let path = root.locate(input);
    if path.is_file() {
        return Ok(vec![path]);
    }
    let matches = if path.is_dir() {
        vec![path]
    } else {
        let pattern = format!("{}/{input}", glob::Pattern::escape(&root.path().to_string_lossy()));
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&pattern, options).with_context(|| format!("{input}: no such file"))?;
        matches.collect::<Result<_, _>>()?
    };
    let mut found = Vec::new();
    for path in matches {
        if is_tileset(&path) || is_mesh(&path) {
            found.push(path);
        } else if path.is_dir() {
            found.extend(in_folder(&path)?);
        }
    }
    Ok(found)
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
    // A tileset among the meshes is most likely an earlier result, and its tiles are not sources.
    let is_wanted = |entry: &walkdir::DirEntry| {
        !(is_hidden(entry.file_name()) || entry.file_type().is_dir() && is_tileset(entry.path()))
    };
    let mut meshes = Vec::new();
    for entry in walkdir::WalkDir::new(folder).min_depth(1).follow_links(true).into_iter().filter_entry(is_wanted) {
        meshes.extend(Some(entry?.into_path()).filter(|path| is_mesh(path)));
    }
    meshes.sort_by_cached_key(|path| (path.with_extension(""), path.clone()));
    if let Some([a, b]) = meshes.array_windows().find(|[a, b]| a.with_extension("") == b.with_extension("")) {
        bail!(
            "{} and {} look like one model in two formats; name the files to use, as in '{}/**/*.obj'",
            a.display(),
            b.display(),
            folder.display()
        );
    }
    Ok(meshes)
}

fn is_mesh(path: &Path) -> bool {
    path.is_file()
        && Format::of(path)
            .is_some_and(|format| format != Format::CityJson || mentions(path, &["CityJSON", "CityObjects"]))
}

/// A folder with a `tileset.json`, an archive, or a tileset's JSON under any name.
pub fn is_tileset(path: &Path) -> bool {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    path.join("tileset.json").is_file()
        || Manifest::is_archive(path)
        || is_json && (path.ends_with("tileset.json") || mentions(path, &["geometricError", "boundingVolume"]))
}

/// Whether the start or the end of a JSON file has one of these words as a key or value. Members come in any order.
fn mentions(path: &Path, words: &[&str]) -> bool {
    const SPAN: u64 = 1 << 16;
    let ends = || {
        let (mut file, mut text) = (File::open(path)?, Vec::new());
        (&file).take(SPAN).read_to_end(&mut text)?;
        let length = file.metadata()?.len();
        std::io::Seek::seek(&mut file, std::io::SeekFrom::Start(length.saturating_sub(SPAN)))?;
        file.read_to_end(&mut text).map(|_| text)
    };
    ends().is_ok_and(|text| {
        words.iter().any(|word| memchr::memmem::find(&text, format!("\"{word}\"").as_bytes()).is_some())
    })
}
