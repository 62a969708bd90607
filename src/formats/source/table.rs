//! Vertex tables that grow past memory.
//!
//! A table holds its first entries and writes the rest to an unnamed scratch file. It reads them
//! back by position, in sorted runs: the system's file cache serves those reads and, unlike mapped
//! pages, does not count against the process.

use std::{fs::File, os::unix::fs::FileExt, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;

use crate::formats::ReadOptions;

pub const MAX_ENTRIES: u32 = i32::MAX as u32;
/// Reading through a gap of this size costs about as much as another system call.
const MAX_GAP_BYTES: u64 = 4096;
const MAX_RUN_BYTES: u64 = 1 << 20;

/// The room that one source's tables share, and the file that takes the overflow.
pub struct Spill {
    room: u64,
    folder: PathBuf,
    file: Option<Arc<File>>,
    written: u64,
}

impl Spill {
    pub fn new(options: &ReadOptions) -> Self {
        // The other half of the budget is for chunks in flight.
        let (bytes, folder) = options.spill.clone().unwrap_or((u64::MAX, PathBuf::new()));
        Self { room: bytes / 2, folder, file: None, written: 0 }
    }

    fn keep<T: Pod>(&mut self, mut values: Vec<T>) -> std::io::Result<Segment<T>> {
        let bytes: &[u8] = bytemuck::cast_slice(&values);
        if let Some(room) = self.room.checked_sub(bytes.len() as u64) {
            self.room = room;
            values.shrink_to_fit();
            return Ok(Segment::Held(values));
        }
        if self.file.is_none() {
            std::fs::create_dir_all(&self.folder)?;
            self.file = Some(Arc::new(tempfile::tempfile_in(&self.folder)?));
        }
        let (file, offset) = (self.file.clone().expect("just made"), self.written);
        file.write_all_at(bytes, offset)?;
        self.written += bytes.len() as u64;
        Ok(Segment::Spilled { file, offset })
    }
}

enum Segment<T> {
    Neutral,
    Held(Vec<T>),
    Spilled { file: Arc<File>, offset: u64 },
}

pub struct Table<T> {
    neutral: T,
    /// Each with the index at which it ends.
    segments: Vec<(u32, Segment<T>)>,
    has_values: bool,
}

impl<T: Pod> Table<T> {
    /// A table that starts with `count` neutral entries.
    pub fn new(neutral: T, count: u32) -> Self {
        Self { neutral, segments: vec![(count, Segment::Neutral)], has_values: false }
    }

    pub fn len(&self) -> u32 {
        self.segments.last().map_or(0, |(end, _)| *end)
    }

    /// Adds `count` entries: `values`, or neutral ones if that is empty.
    pub fn push(&mut self, values: Vec<T>, count: usize, spill: &mut Spill) -> Result<()> {
        let end = u64::from(self.len()) + count as u64;
        ensure!(end <= MAX_ENTRIES.into(), "more vertices than the limit of {MAX_ENTRIES}; split the file");
        if !values.is_empty() {
            let segment = spill.keep(values).with_context(|| format!("cannot write to {}", spill.folder.display()))?;
            self.segments.push((end as u32, segment));
            self.has_values = true;
        } else if count > 0 {
            self.segments.push((end as u32, Segment::Neutral));
        }
        Ok(())
    }

    /// The entries at `indices`, which rise and are all in the table. Empty if no entry has a value.
    pub fn gather(&self, mut indices: &[u32]) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(if self.has_values { indices.len() } else { 0 });
        while let Some(&first) = indices.first().filter(|_| self.has_values) {
            let found = self.segments.partition_point(|(end, _)| *end <= first);
            let start = found.checked_sub(1).map_or(0, |before| self.segments[before].0);
            let (end, segment) = &self.segments[found];
            let inside;
            (inside, indices) = indices.split_at(indices.partition_point(|index| index < end));
            match segment {
                Segment::Neutral => values.resize(values.len() + inside.len(), self.neutral),
                Segment::Held(held) => values.extend(inside.iter().map(|index| held[(index - start) as usize])),
                Segment::Spilled { file, offset } => {
                    let position = |index: u32| offset + u64::from(index - start) * size_of::<T>() as u64;
                    let keep = |bytes: &[u8]| values.push(bytemuck::pod_read_unaligned(bytes));
                    read_scattered(file, inside, position, size_of::<T>(), keep)?;
                }
            }
        }
        Ok(values)
    }
}

/// Visits the `size` bytes at the `position` of each index, reading neighbours together. Positions rise.
pub fn read_scattered(
    file: &File,
    mut indices: &[u32],
    position: impl Fn(u32) -> u64,
    size: usize,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    let mut bytes = Vec::new();
    while let Some(&first) = indices.first() {
        let start = position(first);
        let is_near = |pair: &&[u32]| {
            let next = position(pair[1]);
            next - position(pair[0]) <= MAX_GAP_BYTES && next - start <= MAX_RUN_BYTES
        };
        let run;
        (run, indices) = indices.split_at(1 + indices.windows(2).take_while(is_near).count());
        bytes.resize((position(run[run.len() - 1]) - start) as usize + size, 0);
        file.read_exact_at(&mut bytes, start)?;
        run.iter().for_each(|&index| visit(&bytes[(position(index) - start) as usize..][..size]));
    }
    Ok(())
}
