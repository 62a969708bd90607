//! Stages a tileset beside its destination, then puts it in place with one rename.
//!
//! Until then the destination is untouched, so a failed or killed run leaves it whole. A lock keeps
//! a second run out. Only what truetile wrote is ever replaced.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{
    files::{self, FileRecord, SourceRoot},
    manifest::{self, Manifest},
};

/// What file managers leave in any folder that they show.
const LITTER: [&str; 2] = [".DS_Store", "Thumbs.db"];

pub struct Output {
    /// A folder, or a `.3tz` file.
    destination: PathBuf,
    /// Beside the destination; holds the lock, the staged files and by default the scratch files.
    workshop: PathBuf,
    force: bool,
    _lock: File,
}

impl Output {
    /// Claims `destination`. Without `force` it must be absent or an empty folder.
    pub fn open(destination: &Path, force: bool) -> Result<Self> {
        let destination = destination.canonicalize().or_else(|_| files::resolved(destination))?;
        let name = destination.file_name().context("the output needs a name; pass -o DIR")?;
        let workshop = destination.with_file_name(format!(".{}.truetile", name.display()));
        let cannot = || format!("cannot write beside {}; choose another -o", destination.display());
        let lock = lock(&workshop).with_context(cannot)?;
        let _lock =
            lock.with_context(|| format!("another truetile is writing {}; wait for it", destination.display()))?;
        let output = Self { destination, workshop, force, _lock };
        if !output.destination.exists() && output.displaced().exists() {
            fs::rename(output.displaced(), &output.destination)?;
        }
        output.ensure_replaceable()?;
        for leftover in [output.staging(), output.displaced()].iter().filter(|folder| folder.exists()) {
            fs::remove_dir_all(leftover)?;
        }
        fs::create_dir(output.staging())?;
        Ok(output)
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    pub fn is_forced(&self) -> bool {
        self.force
    }

    /// The folder in which the new tileset stands until it is published.
    pub fn staging(&self) -> PathBuf {
        self.workshop.join("staged")
    }

    /// A folder for scratch files that outlives a kill, and is removed otherwise.
    pub fn work_folder(&self) -> PathBuf {
        self.workshop.join("work")
    }

    fn displaced(&self) -> PathBuf {
        self.workshop.join("displaced")
    }

    fn is_archive(&self) -> bool {
        Manifest::is_archive(&self.destination)
    }

    /// Refuses a destination that is, or holds, `path`.
    pub fn ensure_outside(&self, path: &Path) -> Result<()> {
        let spellings = [files::resolved(path).ok(), path.canonicalize().ok()];
        ensure!(
            !spellings.iter().flatten().any(|path| path.starts_with(&self.destination)),
            "{} is needed by this run and lies inside the output {}; choose another -o",
            path.display(),
            self.destination.display()
        );
        Ok(())
    }

    /// Stages one file. One that the destination already has stays the same file, with the same date.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<FileRecord> {
        let is_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside && !name.is_empty(), "{name:?} would lie outside the output folder");
        let (staged, published) = (self.staging().join(name), self.destination.join(name));
        let attempt = || {
            fs::create_dir_all(staged.parent().unwrap_or(&staged))?;
            // Writing through an earlier link would change the published file.
            fs::remove_file(&staged).ok();
            let same_size =
                published.symlink_metadata().is_ok_and(|old| old.is_file() && old.len() == contents.len() as u64);
            if same_size && fs::read(&published)? == contents && fs::hard_link(&published, &staged).is_ok() {
                return Ok(());
            }
            fs::write(&staged, contents)
        };
        attempt().with_context(|| format!("cannot write {name} for {}", self.destination.display()))?;
        Ok(FileRecord::of_bytes(name, contents))
    }

    /// Adds the manifest to the staged files and puts them in place.
    ///
    /// A manifest with no `source_root` is given the way from the destination to `root`.
    pub fn publish(self, manifest: &mut Manifest, root: &SourceRoot) -> Result<()> {
        if manifest.source_root.is_empty() {
            manifest.source_root = files::relative(root.path(), manifest::folder_of(&self.destination))?;
        }
        for source in manifest.sources.iter().filter(|source| source.blake3.is_some() && self.destination.exists()) {
            self.ensure_outside(&root.locate(&source.path))?;
        }
        self.write(manifest::FILE_NAME, &manifest.to_json()?)?;
        self.ensure_replaceable()?;
        let placed = if self.is_archive() { self.place_archive() } else { self.place_folder() };
        placed.with_context(|| format!("cannot put the tileset at {}", self.destination.display()))
    }

    fn place_archive(&self) -> Result<()> {
        let archive = self.workshop.join("staged.3tz");
        crate::formats::container::archive::write(&self.staging(), &archive)?;
        Ok(fs::rename(archive, &self.destination)?)
    }

    fn place_folder(&self) -> Result<()> {
        if fs::rename(self.staging(), &self.destination).is_ok()
            || renameat_with(CWD, self.staging(), CWD, &self.destination, RenameFlags::EXCHANGE).is_ok()
        {
            return Ok(());
        }
        // Network file systems cannot exchange. If this run dies between the two, the next one puts the old back.
        fs::rename(&self.destination, self.displaced())?;
        fs::rename(self.staging(), &self.destination).or_else(|error| {
            fs::rename(self.displaced(), &self.destination)?;
            Err(error.into())
        })
    }

    fn ensure_replaceable(&self) -> Result<()> {
        let (path, shown) = (&self.destination, self.destination.display());
        let Ok(existing) = path.metadata() else { return Ok(()) };
        ensure!(existing.is_dir() != self.is_archive(), "{shown} exists and is not a tileset; choose another -o");
        ensure!(
            existing.dev() == self.workshop.metadata()?.dev(),
            "{shown} is a mount point, which cannot be replaced in one step; pass a folder inside it to -o"
        );
        if existing.is_dir() && fs::read_dir(path)?.next().is_none() {
            return Ok(());
        }
        let Ok(manifest) = Manifest::open(path) else {
            bail!("{shown} exists and truetile did not write it, so not even --force replaces it; choose another -o");
        };
        ensure!(self.force, "{shown} exists; pass --force to replace it");
        let ours: FxHashSet<PathBuf> = manifest.outputs.iter().map(|file| path.join(&file.path)).collect();
        for entry in walkdir::WalkDir::new(path).min_depth(1) {
            let entry = entry?;
            let is_known = entry.file_type().is_dir()
                || ours.contains(entry.path())
                || entry.path() == path.join(manifest::FILE_NAME)
                || LITTER.iter().any(|litter| entry.file_name() == *litter);
            ensure!(
                is_known,
                "truetile did not write {}, so it will not replace {shown}; move that file",
                entry.path().display()
            );
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // A displaced tileset that could not be put back is the only copy.
        if self.destination.exists() || !self.displaced().exists() {
            // Freeing a large file's pages takes long enough to share among threads.
            let scratch = fs::read_dir(self.work_folder()).into_iter().flatten().flatten();
            scratch.par_bridge().for_each(|file| drop(fs::remove_file(file.path())));
            // The lock's file goes last, so that no other run starts among files that are being removed.
            let entries = fs::read_dir(&self.workshop).into_iter().flatten().flatten();
            for path in entries.filter(|entry| entry.file_name() != LOCK).map(|entry| entry.path()) {
                fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).ok();
            }
            fs::remove_file(self.workshop.join(LOCK)).and_then(|()| fs::remove_dir(&self.workshop)).ok();
        }
    }
}

const LOCK: &str = "lock";

/// `None` when another process holds the lock.
fn lock(workshop: &Path) -> Result<Option<File>> {
    fs::create_dir_all(workshop)?;
    let path = workshop.join(LOCK);
    let file = File::create(&path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    // The last holder removes the file, and a lock on a removed file keeps nobody out.
    let inode = file.metadata()?.ino();
    Ok(path.metadata().is_ok_and(|current| current.ino() == inode).then_some(file))
}
