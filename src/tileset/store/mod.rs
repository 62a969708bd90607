//! The bytes behind a tileset's URIs: in a folder, in a 3TZ archive, on a server or in the URI itself.
//!
//! Only a store that was opened from a URL makes network requests, and only to that URL's host.
//! Gzip is told by its magic, whatever a file is called.

mod http;

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use base64::Engine;
use rustix::fs::{Mode, OFlags};

use super::uri;
use crate::formats::container::archive::Archive;

/// No file of a tileset may be larger than this, stored or unpacked. No browser could hold one.
pub const MAX_FILE_BYTES: u64 = 1 << 30;
/// Enough for the header of every kind of content.
const HEAD_BYTES: u64 = 64;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
pub const ENTRY_FILE: &str = "tileset.json";

#[derive(Debug)]
pub enum Store {
    Folder {
        path: PathBuf,
        /// Opening files from here spares the system a walk down `path` for each.
        handle: File,
    },
    Archive(Archive),
    Server(http::Server),
    /// Behind a tree that was made in memory.
    Nowhere,
}

/// Why a URI gave no bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Unavailable {
    Missing,
    /// Not looked for: it is on a server that the user did not name.
    Elsewhere,
    Failed(String),
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "it does not exist",
            Self::Elsewhere => "it is not kept with the tileset, and only the location that you name is read",
            Self::Failed(reason) => reason,
        })
    }
}

impl std::error::Error for Unavailable {}

impl Unavailable {
    /// The one that led to `error`, if any did.
    pub fn cause_of(error: &anyhow::Error) -> Option<&Self> {
        error.chain().find_map(|cause| cause.downcast_ref())
    }
}

impl From<io::Error> for Unavailable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// The start of a file, and its size.
#[derive(Clone, Debug)]
pub struct Head {
    /// Unpacked.
    pub start: Vec<u8>,
    pub stored_bytes: u64,
    pub unpacked_bytes: u64,
}

impl Store {
    /// Opens a tileset's JSON file, folder, `.3tz` or http(s) URL. Also returns the entry file's URI.
    pub fn open(location: &Path) -> Result<(Self, String)> {
        if let Some(url) = Self::url(location) {
            let (server, entry) = http::Server::at(url, ENTRY_FILE)?;
            return Ok((Self::Server(server), entry));
        }
        let cannot_read = || format!("cannot read {}", location.display());
        if location.metadata().with_context(cannot_read)?.is_dir() {
            if !location.join(ENTRY_FILE).exists() {
                bail!("{} has no {ENTRY_FILE}; name the tileset's JSON file", location.display());
            }
            return Ok((Self::folder(location)?, ENTRY_FILE.into()));
        }
        let folder = Self::folder(location.parent().filter(|path| *path != "").unwrap_or(Path::new(".")))?;
        let entry = uri::of_file(&location.file_name().unwrap_or_default().to_string_lossy());
        let (start, _) = folder.start(&entry, HEAD_BYTES).with_context(cannot_read)?;
        if start.starts_with(b"SQLite format") {
            bail!("{} is a .3dtiles database; convert it to a folder or a .3tz", location.display());
        }
        if start.starts_with(b"PK") {
            return Ok((Self::Archive(Archive::open(location).with_context(cannot_read)?), ENTRY_FILE.into()));
        }
        Ok((folder, entry))
    }

    /// The location as an http(s) URL, if it is one.
    pub fn url(location: &Path) -> Option<&str> {
        let is_web = |scheme: &str| scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https");
        location.to_str().filter(|text| uri::scheme(text).is_some_and(is_web))
    }

    fn folder(path: &Path) -> Result<Self> {
        let handle = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::Folder { path: path.into(), handle })
    }

    /// The file on disk that holds `uri`'s bytes.
    pub fn file(&self, uri: &str) -> Option<PathBuf> {
        match self {
            Self::Folder { path, .. } => local_name(uri).ok().map(|name| path.join(&*name)),
            Self::Archive(archive) => Some(archive.path().into()),
            Self::Server(_) | Self::Nowhere => None,
        }
    }

    /// The bytes as stored, which may be gzipped. A URI may lead out of the folder, as it may on a server.
    pub fn stored(&self, uri: &str) -> Result<Vec<u8>, Unavailable> {
        Ok(self.start(uri, u64::MAX)?.0)
    }

    /// The bytes as a client sees them.
    pub fn read(&self, uri: &str) -> Result<Vec<u8>, Unavailable> {
        unpack(self.stored(uri)?)
    }

    /// The size as stored.
    pub fn size(&self, uri: &str) -> Result<u64, Unavailable> {
        Ok(self.start(uri, 0)?.1)
    }

    /// Reads as little as will do.
    pub fn head(&self, uri: &str) -> Result<Head, Unavailable> {
        let (start, stored_bytes) = self.start(uri, HEAD_BYTES)?;
        if !start.starts_with(&GZIP_MAGIC) {
            return Ok(Head { start, stored_bytes, unpacked_bytes: stored_bytes });
        }
        let whole = self.read(uri)?;
        let start = whole.iter().copied().take(HEAD_BYTES as usize).collect();
        Ok(Head { start, stored_bytes, unpacked_bytes: whole.len() as u64 })
    }

    /// At least the first `wanted` stored bytes, if there are so many, and the number of them all.
    fn start(&self, uri: &str, wanted: u64) -> Result<(Vec<u8>, u64), Unavailable> {
        if uri::is_data(uri) {
            return decode_data(uri).map(|bytes| (bytes.len() as u64, bytes)).map(|(size, bytes)| (bytes, size));
        }
        match self {
            Self::Folder { handle, .. } => {
                // Without NONBLOCK, a named pipe would hold the open for ever.
                let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
                let opened = rustix::fs::openat(handle, &*local_name(uri)?, flags, Mode::empty());
                let mut file = File::from(opened.map_err(io::Error::from)?);
                let metadata = file.metadata()?;
                if !metadata.is_file() {
                    return Err(Unavailable::Failed("it is not a file".into()));
                }
                let mut bytes = vec![0; within_limit(metadata.len().min(wanted))? as usize];
                file.read_exact(&mut bytes)?;
                Ok((bytes, metadata.len()))
            }
            Self::Archive(archive) => {
                let entry = archive.entry(&local_name(uri)?).ok_or(Unavailable::Missing)?;
                Ok((archive.read(entry, within_limit(entry.size.min(wanted))?)?, entry.size))
            }
            Self::Server(server) => server.start(uri, wanted),
            Self::Nowhere => Err(Unavailable::Missing),
        }
    }
}

fn local_name(uri: &str) -> Result<std::borrow::Cow<'_, str>, Unavailable> {
    let name = uri::file_name(uri);
    if uri::is_relative(uri) && !name.starts_with('/') { Ok(name) } else { Err(Unavailable::Elsewhere) }
}

fn within_limit(bytes: u64) -> Result<u64, Unavailable> {
    if bytes > MAX_FILE_BYTES {
        return Err(Unavailable::Failed("it is larger than the limit of 1 GiB for one file".into()));
    }
    Ok(bytes)
}

pub fn is_gzipped(stored: &[u8]) -> bool {
    stored.starts_with(&GZIP_MAGIC)
}

/// Removes gzip, if there is any.
pub fn unpack(stored: Vec<u8>) -> Result<Vec<u8>, Unavailable> {
    if !is_gzipped(&stored) {
        return Ok(stored);
    }
    let mut unpacked = Vec::new();
    let mut decoder = flate2::bufread::GzDecoder::new(&*stored).take(MAX_FILE_BYTES + 1);
    decoder.read_to_end(&mut unpacked).map_err(|error| Unavailable::Failed(format!("its gzip is damaged: {error}")))?;
    within_limit(unpacked.len() as u64)?;
    Ok(unpacked)
}

fn decode_data(uri: &str) -> Result<Vec<u8>, Unavailable> {
    let (kind, payload) = uri.split_once(',').ok_or_else(|| Unavailable::Failed("the data URI has no comma".into()))?;
    let payload: Vec<u8> = percent_encoding::percent_decode_str(payload).collect();
    if !kind.ends_with(";base64") {
        return Ok(payload);
    }
    let decoded = base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT.decode(payload);
    decoded.map_err(|error| Unavailable::Failed(format!("the data URI is not base64: {error}")))
}
