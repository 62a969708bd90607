//! Where jobs keep their results: one file per job, named by the hash of all that the job depends on.
//!
//! A file appears only when its job has finished, so whatever is there may be reused: by the same
//! run, after a kill, by an update, or by another machine on a shared file system. The operating
//! system's page cache keeps small builds in memory.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

/// The name of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key([u8; 16]);

impl Key {
    pub fn of(inputs: &impl Serialize) -> Self {
        let bytes = postcard::to_stdvec(&(env!("CARGO_PKG_VERSION"), inputs)).expect("a job's inputs serialise");
        Self::of_bytes(&bytes)
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(*blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }

    /// Spread evenly from 0 up to 1.
    pub fn fraction(self) -> f64 {
        f64::from(u16::from_be_bytes([self.0[0], self.0[1]])) / 65536.0
    }

    fn file_name(self) -> String {
        format!("{:032x}{FINISHED}", u128::from_be_bytes(self.0))
    }
}

const FINISHED: &str = ".truetile-job";
const UNFINISHED: &str = ".truetile-part";

/// Some bytes in a job's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    job: Key,
    offset: u64,
    pub length: u64,
}

pub struct Scratch {
    folder: PathBuf,
}

/// A job that is running. Its file holds its blobs, then its result, then a `Trailer`.
pub struct Job<'a> {
    scratch: &'a Scratch,
    key: Key,
    file: NamedTempFile,
    length: AtomicU64,
}

/// The hash and the length of a job's result.
type Trailer = ([u8; 16], [u8; 8]);

impl Scratch {
    pub fn open(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the work folder {}", folder.display()))?;
        Ok(Self { folder: folder.into() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Refuses a build that would run out of room. What earlier runs left here counts as room.
    pub fn reserve(&self, bytes: u64) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.folder)?;
        let held: u64 = self.own_files()?.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        let room = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(held);
        let [needed, free] = [bytes, room].map(|bytes| bytesize::ByteSize(bytes).display().si());
        ensure!(
            bytes <= room,
            "this build needs about {needed} of scratch space, and {} has {free}; free some, or pass --work DIR on a larger disk",
            self.folder.display()
        );
        Ok(())
    }

    /// Whether the job has finished and its file is whole.
    pub fn is_whole(&self, key: Key) -> bool {
        self.result_bytes(key).is_some()
    }

    pub fn result<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        postcard::from_bytes(&self.result_bytes(key)?).ok().or_else(|| self.forget(key).ok().and(None))
    }

    /// A damaged file, as a power cut can leave, counts as none and is removed.
    fn result_bytes(&self, key: Key) -> Option<Vec<u8>> {
        let file = File::open(self.path(key)).ok()?;
        let read = || {
            let end = file.metadata().ok()?.len().checked_sub(size_of::<Trailer>() as u64)?;
            let (hash, length): Trailer =
                postcard::from_bytes(&read_at(&file, end, size_of::<Trailer>() as u64).ok()?).ok()?;
            let length = u64::from_le_bytes(length);
            read_at(&file, end.checked_sub(length)?, length).ok().filter(|bytes| Key::of_bytes(bytes) == Key(hash))
        };
        read().or_else(|| self.forget(key).ok().and(None))
    }

    pub fn forget(&self, key: Key) -> Result<()> {
        Ok(fs::remove_file(self.path(key))?)
    }

    /// The result of job `key`, from `work` unless it has finished before.
    pub fn run<T: Serialize + DeserializeOwned>(&self, key: Key, work: impl FnOnce(&Job) -> Result<T>) -> Result<T> {
        if let Some(result) = self.result(key) {
            return Ok(result);
        }
        let mut temporary = tempfile::Builder::new();
        // Readable by the other workers of a cluster, as far as the umask allows.
        temporary.suffix(UNFINISHED).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = temporary.tempfile_in(&self.folder).with_context(|| self.cannot_write())?;
        let job = Job { scratch: self, key, file, length: AtomicU64::new(0) };
        let result = work(&job)?;
        let bytes = postcard::to_stdvec(&result)?;
        let trailer: Trailer = (Key::of_bytes(&bytes).0, job.put(&bytes)?.length.to_le_bytes());
        job.put_value(&trailer)?;
        match job.file.persist_noclobber(self.path(key)) {
            Ok(_) => Ok(result),
            // Another worker was first. Its blobs lie at other offsets, so its result is the one to use.
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => {
                self.result(key).with_context(|| self.cannot_read())
            }
            Err(failed) => Err(failed.error).with_context(|| self.cannot_write()),
        }
    }

    pub fn read(&self, blob: Blob) -> Result<Vec<u8>> {
        let bytes = File::open(self.path(blob.job)).and_then(|file| read_at(&file, blob.offset, blob.length));
        bytes.with_context(|| self.cannot_read())
    }

    pub fn read_value<T: DeserializeOwned>(&self, blob: Blob) -> Result<T> {
        postcard::from_bytes(&self.read(blob)?).with_context(|| self.cannot_read())
    }

    /// Removes the files of every other job, and those that killed runs left unfinished.
    pub fn keep_only(&self, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        let kept: FxHashSet<PathBuf> = keys.into_iter().map(|key| self.path(key)).collect();
        let mut stale = self.own_files()?.map(|file| file.path()).filter(|path| !kept.contains(path));
        stale.try_for_each(fs::remove_file).with_context(|| self.cannot_write())
    }

    /// The folder may be the user's, with other things in it.
    fn own_files(&self) -> Result<impl Iterator<Item = fs::DirEntry>> {
        let is_own = |name: &str| name.ends_with(FINISHED) || name.ends_with(UNFINISHED);
        let entries = fs::read_dir(&self.folder).with_context(|| self.cannot_read())?;
        Ok(entries.flatten().filter(move |entry| entry.file_name().to_str().is_some_and(is_own)))
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.join(key.file_name())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write scratch files in {} (--work DIR puts them elsewhere)", self.folder.display())
    }

    fn cannot_read(&self) -> String {
        format!("cannot read the scratch files in {}; remove that folder and run again", self.folder.display())
    }
}

impl Job<'_> {
    pub fn put(&self, bytes: &[u8]) -> Result<Blob> {
        let length = bytes.len() as u64;
        let offset = self.length.fetch_add(length, Ordering::Relaxed);
        self.file.as_file().write_all_at(bytes, offset).with_context(|| self.scratch.cannot_write())?;
        Ok(Blob { job: self.key, offset, length })
    }

    pub fn put_value(&self, value: &impl Serialize) -> Result<Blob> {
        self.put(&postcard::to_stdvec(value)?)
    }

    /// Reads a value of this job or of a finished one.
    pub fn read_value<T: DeserializeOwned>(&self, blob: Blob) -> Result<T> {
        if blob.job != self.key {
            return self.scratch.read_value(blob);
        }
        Ok(postcard::from_bytes(&read_at(self.file.as_file(), blob.offset, blob.length)?)?)
    }
}

fn read_at(file: &File, offset: u64, length: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finished_job_is_reused_and_a_damaged_one_is_run_again() {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Scratch::open(folder.path()).unwrap();
        let key = Key::of(&"job");
        let blob = scratch.run(key, |job| job.put(b"first")).unwrap();
        assert_eq!(scratch.run(key, |job| job.put(b"second")).unwrap(), blob);
        assert_eq!(scratch.read(blob).unwrap(), b"first");

        let whole = fs::read(scratch.path(key)).unwrap();
        for length in 0..whole.len() {
            fs::write(scratch.path(key), &whole[..length]).unwrap();
            let blob = scratch.run(key, |job| job.put(b"again")).unwrap();
            assert_eq!(scratch.read(blob).unwrap(), b"again");
        }
    }

    #[test]
    fn cleaning_up_spares_files_that_are_not_ours() {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Scratch::open(folder.path()).unwrap();
        fs::write(folder.path().join("notes.txt"), "mine").unwrap();
        let keys = [1, 2].map(|number| Key::of(&number));
        keys.iter().for_each(|&key| scratch.run(key, |_| Ok(())).unwrap());
        scratch.keep_only([keys[0]]).unwrap();
        assert_eq!(keys.map(|key| scratch.is_whole(key)), [true, false]);
        assert!(folder.path().join("notes.txt").exists());
    }

    #[test]
    fn a_build_larger_than_the_disk_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Scratch::open(folder.path()).unwrap();
        assert!(scratch.reserve(1).is_ok());
        assert!(scratch.reserve(u64::MAX).unwrap_err().to_string().contains("--work"));
    }
}
