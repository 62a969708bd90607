//! A file read in chunks of whole records, a few at a time, so that no reader holds all of it.
//!
//! Where a chunk ends depends on the file's bytes alone. Threads and memory decide only how many
//! chunks are in flight.

use std::{fs::File, ops::Range, os::unix::fs::FileExt, path::Path};

use anyhow::{Error, Result, anyhow, ensure};

use super::text::Fault;
use crate::formats::ReadOptions;

/// Small enough for a core's cache, and some tens of thousands of triangles.
pub const CHUNK_BYTES: u64 = 1 << 20;
/// The longest line or record. A triangle strip that holds a whole scan is the largest real one.
const MAX_RECORD_BYTES: u64 = 64 << 20;
/// A chunk, the next one, and all that is parsed from them.
const BYTES_IN_FLIGHT_PER_CHUNK: u64 = 10 * CHUNK_BYTES;

pub struct Input {
    file: File,
    pub len: u64,
}

pub struct Chunk {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl Chunk {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.bytes.len() as u64
    }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "not a regular file");
        Ok(Self { file: File::open(path)?, len: metadata.len() })
    }

    /// The part of `range` that the file has.
    pub fn read(&self, range: Range<u64>) -> Result<Chunk> {
        let mut bytes = vec![0; range.end.min(self.len).saturating_sub(range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(Chunk { offset: range.start, bytes })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// The chunk at `offset`, which moves past it; none once nothing whole is left.
    ///
    /// `whole` gives the length of the whole records in some bytes, told whether they end the file.
    pub fn next_chunk(&self, offset: &mut u64, mut whole: impl FnMut(&[u8], bool) -> usize) -> Result<Option<Chunk>> {
        let mut window = CHUNK_BYTES;
        loop {
            let mut chunk = self.read(*offset..*offset + window)?;
            let is_last = chunk.range().end >= self.len;
            chunk.bytes.truncate(whole(&chunk.bytes, is_last));
            if is_last || !chunk.bytes.is_empty() {
                *offset = chunk.range().end;
                return Ok(Some(chunk).filter(|chunk| !chunk.bytes.is_empty()));
            }
            ensure!(window < MAX_RECORD_BYTES, "byte {offset}: a line or record is longer than the limit of 64 MiB");
            window *= 4;
        }
    }

    /// The error for a fault in the text that starts at `offset`, by line number.
    pub fn locate(&self, offset: u64, fault: Fault) -> Error {
        let end = offset + fault.at as u64;
        let (mut feeds, mut returns) = (0, 0);
        for start in (0..end).step_by(CHUNK_BYTES as usize) {
            let Ok(chunk) = self.read(start..end.min(start + CHUNK_BYTES)) else { break };
            feeds += memchr::memchr_iter(b'\n', &chunk.bytes).count();
            returns += memchr::memchr_iter(b'\r', &chunk.bytes).count();
        }
        anyhow!("line {}: {}", 1 + if feeds > 0 { feeds } else { returns }, fault.message)
    }
}

/// Hands `process` all that `next` yields, in order and in waves, reading one wave ahead.
pub fn in_waves<C: Send>(
    options: &ReadOptions,
    mut next: impl FnMut() -> Result<Option<C>> + Send,
    mut process: impl FnMut(Vec<C>) -> Result<()> + Send,
) -> Result<()> {
    // The other half of the budget is for vertex tables.
    let affordable = options.spill.as_ref().map_or(u64::MAX, |(bytes, _)| bytes / 2 / BYTES_IN_FLIGHT_PER_CHUNK);
    let size = affordable.clamp(1, 3 * rayon::current_num_threads() as u64) as usize;
    let mut read = move || std::iter::from_fn(|| next().transpose()).take(size).collect::<Result<Vec<C>>>();
    let mut wave = read()?;
    while wave.len() == size {
        let (processed, following) = rayon::join(|| process(wave), &mut read);
        processed?;
        wave = following?;
    }
    process(wave)
}

/// Maps in parallel and, unlike collecting into a `Result`, always reports the first error in order.
pub fn map_in_order<T: Send, U: Send>(items: Vec<T>, map: impl Fn(T) -> Result<U> + Sync + Send) -> Result<Vec<U>> {
    use rayon::prelude::*;
    items.into_par_iter().with_max_len(1).map(map).collect::<Vec<_>>().into_iter().collect()
}
