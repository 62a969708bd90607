//! Files as a manifest records them: by a relative path and a hash.

use std::{
    fs::File,
    io::ErrorKind,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FileRecord {
    /// With forward slashes. A source is relative to `source_root`, an output to the manifest's folder.
    pub path: String,
    pub bytes: u64,
    /// In hexadecimal. Null for a file that was looked for and was absent.
    pub blake3: Option<String>,
}

impl FileRecord {
    pub fn of_bytes(path: &str, contents: &[u8]) -> Self {
        Self { path: path.into(), bytes: contents.len() as u64, blake3: Some(blake3::hash(contents).to_string()) }
    }
}

/// The folder that a manifest's source paths are relative to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceRoot(PathBuf);

impl SourceRoot {
    pub fn at(folder: &Path) -> Result<Self> {
        resolved_folder(folder).map(Self)
    }

    /// The deepest folder that holds all of `paths`, which need not exist.
    pub fn around<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let mut root: Option<PathBuf> = None;
        for path in paths {
            let path = resolved(path)?;
            let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(&path);
            let shared = |root: &Path| root.ancestors().find(|above| folder.starts_with(above)).map(PathBuf::from);
            root = root.as_deref().and_then(shared).or_else(|| Some(folder.into()));
        }
        root.map(Self).context("no sources were given")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where a recorded path leads. It is spelt from the working folder if it lies inside, for short messages.
    pub fn locate(&self, recorded: &str) -> PathBuf {
        let path = self.0.join(recorded);
        let inside =
            std::env::current_dir().ok().and_then(|here| Some(Path::new(".").join(path.strip_prefix(here).ok()?)));
        inside.map_or(path, |path| {
            path.strip_prefix(".").ok().filter(|rest| rest.file_name().is_some()).unwrap_or(&path).into()
        })
    }

    /// How the manifest spells `path`.
    pub fn name(&self, path: &Path) -> Result<String> {
        relative(&resolved(path)?, &self.0)
    }

    /// Hashes the file at `path`, which may be absent.
    pub fn record(&self, path: &Path) -> Result<FileRecord> {
        self.record_named(self.name(path)?)
    }

    /// Hashes the file with this recorded path as it is now.
    pub fn record_named(&self, path: String) -> Result<FileRecord> {
        let location = self.locate(&path);
        let mut hasher = blake3::Hasher::new();
        match File::open(&location).and_then(|file| hasher.update_reader(file).map(drop)) {
            Ok(()) => Ok(FileRecord { path, bytes: hasher.count(), blake3: Some(hasher.finalize().to_string()) }),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory) =>
            {
                Ok(FileRecord { path, bytes: 0, blake3: None })
            }
            Err(error) => Err(error).with_context(|| format!("cannot read {}", location.display())),
        }
    }
}

/// An absolute path with the links in its folders followed. A link to a file keeps its own name and
/// place, because that is where its sidecars and materials are looked for.
pub fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).with_context(|| format!("{path:?} is not a path"))?;
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !path.is_dir() => Ok(resolved_folder(folder)?.join(name)),
        _ => resolved_folder(&path),
    }
}

/// Follows the links in as much of `folder` as exists.
fn resolved_folder(folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder).with_context(|| format!("{folder:?} is not a path"))?;
    let real =
        folder.ancestors().find_map(|above| Some((above.canonicalize().ok()?, folder.strip_prefix(above).ok()?)));
    let (mut path, rest) = real.with_context(|| format!("cannot find {}", folder.display()))?;
    for part in rest.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    Ok(path)
}

/// The way from the folder `base` to `path`; both are resolved.
pub fn relative(path: &Path, base: &Path) -> Result<String> {
    let shared = path.iter().zip(base).take_while(|(a, b)| a == b).count();
    let up = base.iter().skip(shared).map(|_| Some(".."));
    let parts: Option<Vec<&str>> = up.chain(path.iter().skip(shared).map(|part| part.to_str())).collect();
    let parts = parts.with_context(|| format!("{}: the name is not UTF-8; rename it", path.display()))?;
    Ok(if parts.is_empty() { ".".into() } else { parts.join("/") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_recorded_from_the_folder_that_holds_the_sources() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        ["survey/a", "survey/b"].iter().for_each(|name| std::fs::create_dir_all(at(name)).unwrap());
        let root = SourceRoot::around([at("survey/a/x.obj").as_path(), at("survey/b/*/y.obj").as_path()]).unwrap();
        assert_eq!(root.name(&at("survey/a/../b/y.obj")).unwrap(), "b/y.obj");
        assert_eq!(
            root.record(&at("coords.txt")).unwrap(),
            FileRecord { path: "../coords.txt".into(), bytes: 0, blake3: None }
        );
    }
}
