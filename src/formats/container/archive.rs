//! 3TZ: a ZIP of a tileset's files that ends in an index by the MD5 of each path.
//!
//! Entries are only ever read by name, never extracted, so no name in an archive reaches the file system.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use md5::{Digest, Md5};
use rustc_hash::FxHashMap;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

const INDEX_NAME: &str = "@3dtilesIndex1@";
const LOCAL_HEADER_BYTES: usize = 30;

/// Any number of threads may read one at once.
#[derive(Debug)]
pub struct Archive {
    path: PathBuf,
    file: File,
    entries: FxHashMap<String, Entry>,
}

#[derive(Debug)]
pub struct Entry {
    /// Unpacked.
    pub size: u64,
    header_start: u64,
    packed_size: u64,
    crc: u32,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let zip = ZipArchive::new(BufReader::new(&file)).context("it is not a whole ZIP archive")?;
        let mut entries = FxHashMap::default();
        for index in 0..zip.len() {
            let found = zip.by_index_data(index)?;
            let name = String::from_utf8_lossy(found.name_raw()).replace('\\', "/");
            ensure!(!found.encrypted(), "{name:?} is encrypted");
            if !name.ends_with('/') && name != INDEX_NAME {
                let (header_start, packed_size) = (found.header_start(), found.compressed_size());
                let entry = Entry { size: found.size(), header_start, packed_size, crc: found.crc32() };
                entries.insert(name.trim_start_matches("./").trim_start_matches('/').into(), entry);
            }
        }
        ensure!(entries.contains_key("tileset.json"), "the archive has no tileset.json at its top");
        Ok(Self { path: path.into(), file, entries })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In no order. A name may lead anywhere, `..` included.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    /// The first `count` unpacked bytes, at most the entry's size. A whole entry is checked against its CRC.
    pub fn read(&self, entry: &Entry, count: u64) -> io::Result<Vec<u8>> {
        let damaged = |what: &str| io::Error::other(format!("its entry in the archive {what}"));
        let mut header = [0; LOCAL_HEADER_BYTES];
        self.file.read_exact_at(&mut header, entry.header_start)?;
        if !header.starts_with(b"PK\x03\x04") {
            return Err(damaged("has no header"));
        }
        let field = |offset: usize| u64::from(u16::from_le_bytes([header[offset], header[offset + 1]]));
        let start = entry.header_start + LOCAL_HEADER_BYTES as u64 + field(26) + field(28);
        let packed = Cursor { file: &self.file, position: start }.take(entry.packed_size);
        let unpacked: Box<dyn Read> = match field(8) {
            0 => Box::new(packed),
            8 => Box::new(flate2::read::DeflateDecoder::new(packed)),
            93 => Box::new(ruzstd::decoding::StreamingDecoder::new(BufReader::new(packed)).map_err(io::Error::other)?),
            method => return Err(damaged(&format!("is packed by method {method}, which 3TZ does not allow"))),
        };
        // The stated size may be a lie, so it does not decide how much is allocated.
        let mut bytes = Vec::with_capacity(count.min(1 << 20) as usize);
        unpacked.take(count).read_to_end(&mut bytes)?;
        let mut crc = flate2::Crc::new();
        crc.update(&bytes);
        if (bytes.len() as u64) < count || (count == entry.size && crc.sum() != entry.crc) {
            return Err(damaged("does not match its size or checksum"));
        }
        Ok(bytes)
    }
}

/// Reads a shared file from a position of its own.
struct Cursor<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|&count| self.position += count as u64)
    }
}

/// Packs every file under `folder` into a new archive at `path`, one file in memory at most.
///
/// The bytes depend only on the files' names and contents. Entries are stored: tile content is
/// compressed already, and a server can then send ranges of the archive as they are.
pub fn write(folder: &Path, path: &Path) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let mut file = &File::create(path).with_context(cannot_write)?;
    let options = SimpleFileOptions::DEFAULT
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(zip::DateTime::DEFAULT)
        .system(zip::System::Unix)
        .unix_permissions(0o644);
    let (mut zip, mut index) = (ZipWriter::new(file), Vec::new());
    for found in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let found = found?;
        if found.file_type().is_file() {
            let name = found.path().strip_prefix(folder)?.to_str().context("a file's name is not UTF-8")?;
            let hash = u128::from_le_bytes(Md5::digest(name).into());
            index.push([hash as u64, (hash >> 64) as u64, file.seek(SeekFrom::End(0))?]);
            zip.start_file(name, options).with_context(cannot_write)?;
            let mut source = BufReader::with_capacity(1 << 18, File::open(found.path())?);
            io::copy(&mut source, &mut zip).with_context(cannot_write)?;
        }
    }
    index.sort_unstable();
    zip.start_file(INDEX_NAME, options).with_context(cannot_write)?;
    let records: Vec<u8> = index.as_flattened().iter().flat_map(|field| field.to_le_bytes()).collect();
    zip.write_all(&records).with_context(cannot_write)?;
    zip.finish().with_context(cannot_write)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const FILES: [(&str, &str); 3] = [("tileset.json", "{}"), ("tiles/a b.glb", "first"), ("tiles/é.glb", "second")];

    fn packed() -> (tempfile::TempDir, PathBuf) {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, path) = (scratch.path().join("in"), scratch.path().join("out.3tz"));
        fs::create_dir_all(folder.join("tiles")).unwrap();
        FILES.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        write(&folder, &path).unwrap();
        (scratch, path)
    }

    #[test]
    fn what_is_written_reads_back_and_is_the_same_each_time() {
        let ((_first, path), (_second, again)) = (packed(), packed());
        assert_eq!(fs::read(&path).unwrap(), fs::read(again).unwrap());
        let archive = Archive::open(&path).unwrap();
        for (name, text) in FILES {
            let entry = archive.entry(name).unwrap();
            assert_eq!(archive.read(entry, entry.size).unwrap(), text.as_bytes());
        }
    }

    #[test]
    fn the_index_is_last_and_sorted_and_leads_to_each_header() {
        let (_scratch, path) = packed();
        let (bytes, mut zip) = (fs::read(&path).unwrap(), ZipArchive::new(File::open(&path).unwrap()).unwrap());
        let mut index = Vec::new();
        zip.by_index(FILES.len()).unwrap().read_to_end(&mut index).unwrap();
        let records: Vec<[u64; 3]> = bytemuck::pod_collect_to_vec(&index);
        assert!(records.len() == FILES.len() && records.is_sorted());
        for (name, _) in FILES {
            let record = records.iter().find(|record| bytemuck::bytes_of(*record)[..16] == *Md5::digest(name)).unwrap();
            assert!(bytes[record[2] as usize + LOCAL_HEADER_BYTES..].starts_with(name.as_bytes()));
        }
    }

    #[test]
    fn deflated_and_zstandard_entries_are_unpacked() {
        let text = "tile ".repeat(99).into_bytes();
        let (mut deflated, mut crc) = (Vec::new(), flate2::Crc::new());
        flate2::read::DeflateEncoder::new(&*text, Default::default()).read_to_end(&mut deflated).unwrap();
        crc.update(&text);
        let zstandard = ruzstd::encoding::compress_to_vec(&*text, ruzstd::encoding::CompressionLevel::Fastest);
        for (method, packed) in [(8, deflated), (93, zstandard)] {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&[&b"PK\x03\x04\0\0\0\0"[..], &[method], &[0; 21], &packed].concat()).unwrap();
            let archive = Archive { path: PathBuf::new(), file, entries: FxHashMap::default() };
            let entry = Entry { size: 495, header_start: 0, packed_size: packed.len() as u64, crc: crc.sum() };
            assert_eq!(archive.read(&entry, entry.size).unwrap(), text);
            assert_eq!(archive.read(&entry, 4).unwrap(), b"tile");
        }
    }

    #[test]
    fn damage_never_gives_wrong_bytes() {
        let (_scratch, path) = packed();
        let whole = fs::read(&path).unwrap();
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..600 {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            bytes.truncate(if round % 4 == 0 { random.usize(..whole.len()) } else { whole.len() });
            fs::write(&path, bytes).unwrap();
            let Ok(archive) = Archive::open(&path) else { continue };
            for (name, text) in FILES {
                let read = archive.entry(name).and_then(|entry| archive.read(entry, entry.size).ok());
                assert!(read.is_none_or(|read| read == text.as_bytes()));
            }
        }
    }
}
