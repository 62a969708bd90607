//! The source's images, each decoded once, held in bounded memory and beyond that on disk.
//!
//! A page is stored in square blocks, so a small region costs a small read. Decoding uses no
//! thread pool: a thread that waits for a page waits only for the one thread decoding it.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result, anyhow};
use rustc_hash::FxHashMap;

use super::{ImageStore, Pixels, decode};
use crate::geometry::{Image, ImageId, Rgba, Wrap};

const BLOCK: usize = 32;
/// The system caches the spill file about as well, in memory that it can take back.
const MOST_MEMORY: u64 = 128 << 20;

pub struct Pages<'a> {
    pub store: &'a dyn ImageStore,
    pages: Mutex<FxHashMap<ImageId, Arc<OnceLock<Result<Page>>>>>,
    memory_left: AtomicU64,
    spill_dir: PathBuf,
    spill: OnceLock<std::io::Result<File>>,
    spilled: AtomicU64,
}

/// Blocks in reading order, each whole even at the page's edge.
enum Page {
    Memory(Vec<u8>),
    Disk { offset: u64 },
}

/// The sizes in bytes of a page's parts.
#[derive(Clone, Copy)]
struct Sizes {
    texel: usize,
    block: usize,
    strip: usize,
}

impl Sizes {
    fn of(image: &Image) -> Self {
        let texel = 3 + usize::from(image.has_alpha);
        let block = BLOCK * BLOCK * texel;
        Self { texel, block, strip: (image.width as usize).div_ceil(BLOCK) * block }
    }
}

impl<'a> Pages<'a> {
    pub fn new(store: &'a dyn ImageStore, memory_budget: u64, spill_dir: &Path) -> Self {
        Self {
            store,
            pages: Mutex::default(),
            memory_left: memory_budget.min(MOST_MEMORY).into(),
            spill_dir: spill_dir.into(),
            spill: OnceLock::new(),
            spilled: 0.into(),
        }
    }

    pub fn whole(&self, image: &Image) -> Result<Pixels> {
        self.region(image, [Wrap::Clamp; 2], [0; 2], [image.width as usize, image.height as usize])
    }

    /// A rectangle of the endless plane that `wrap` covers with the image.
    pub fn region(&self, image: &Image, wrap: [Wrap; 2], origin: [i64; 2], size: [usize; 2]) -> Result<Pixels> {
        let slot = self.pages.lock().unwrap_or_else(PoisonError::into_inner).entry(image.id).or_default().clone();
        let page = slot.get_or_init(|| self.load(image)).as_ref();
        let page =
            page.map_err(|error| anyhow!("cannot read the texture {}: {error:#}", self.store.name(&image.id)))?;
        let sides = [image.width, image.height];
        let [columns, rows] = [0, 1].map(|axis| stretches(wrap[axis], origin[axis], size[axis], sides[axis]));
        let mut region = Pixels::new(size[0], size[1]);
        for row in &rows {
            for column in &columns {
                self.copy(page, Sizes::of(image), [column, row], &mut region)?;
            }
        }
        Ok(region)
    }

    fn copy(&self, page: &Page, sizes: Sizes, [columns, rows]: [&Stretch; 2], region: &mut Pixels) -> Result<()> {
        let blocks = |texels: &Range<usize>| texels.start / BLOCK..texels.end.div_ceil(BLOCK);
        let within =
            |texels: &Range<usize>, block: usize| texels.start.max(block * BLOCK)..texels.end.min((block + 1) * BLOCK);
        let across = blocks(&columns.texels);
        let mut buffer = Vec::new();
        for strip in blocks(&rows.texels) {
            let (start, length) = (strip * sizes.strip + across.start * sizes.block, across.len() * sizes.block);
            let bytes = match page {
                Page::Memory(bytes) => &bytes[start..][..length],
                Page::Disk { offset } => {
                    buffer.resize(length, 0);
                    self.spill_file()?.read_exact_at(&mut buffer, offset + start as u64).context(SPILL_FAILED)?;
                    &buffer
                }
            };
            for y in within(&rows.texels, strip) {
                let row = &mut region.texels[rows.target(y) * region.width..][columns.targets()];
                let mut filled = 0;
                for (block, bytes) in across.clone().zip(bytes.chunks(sizes.block)) {
                    let xs = within(&columns.texels, block);
                    let first = (y % BLOCK * BLOCK + xs.start % BLOCK) * sizes.texel;
                    widen(&bytes[first..], sizes.texel, &mut row[filled..][..xs.len()]);
                    filled += xs.len();
                }
                if columns.reversed {
                    row.reverse();
                }
            }
        }
        Ok(())
    }

    fn load(&self, image: &Image) -> Result<Page> {
        let (sizes, height) = (Sizes::of(image), image.height as usize);
        let length = height.div_ceil(BLOCK) * sizes.strip;
        let mut page = match self.memory_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(length as u64)) {
            Ok(_) => Page::Memory(Vec::with_capacity(length)),
            Err(_) => Page::Disk { offset: self.spilled.fetch_add(length as u64, Relaxed) },
        };
        let (mut strip, mut y) = (vec![0; sizes.strip], 0);
        decode(image, &self.store.encoded(&image.id)?, &mut |row| {
            for (piece, block) in row.chunks(BLOCK * sizes.texel).zip(strip.chunks_mut(sizes.block)) {
                block[y % BLOCK * BLOCK * sizes.texel..][..piece.len()].copy_from_slice(piece);
            }
            let start = y / BLOCK * sizes.strip;
            y += 1;
            match &mut page {
                _ if y % BLOCK != 0 && y != height => {}
                Page::Memory(bytes) => bytes.extend_from_slice(&strip),
                Page::Disk { offset } => {
                    self.spill_file()?.write_all_at(&strip, *offset + start as u64).context(SPILL_FAILED)?
                }
            }
            Ok(())
        })?;
        anyhow::ensure!(y == height, "it has {y} of its {height} rows");
        Ok(page)
    }

    fn spill_file(&self) -> Result<&File> {
        let file = self.spill.get_or_init(|| tempfile::tempfile_in(&self.spill_dir)).as_ref();
        file.map_err(|error| anyhow!("{SPILL_FAILED} in {}: {error}", self.spill_dir.display()))
    }
}

const SPILL_FAILED: &str = "cannot keep decoded textures on disk";

#[inline]
fn widen(bytes: &[u8], channels: usize, texels: &mut [Rgba]) {
    if channels == 4 {
        return texels.copy_from_slice(&bytes.as_chunks().0[..texels.len()]);
    }
    for (texel, &[r, g, b]) in texels.iter_mut().zip(bytes.as_chunks().0) {
        *texel = [r, g, b, 255];
    }
}

/// Neighbouring texels of a page, and where they go in a region.
struct Stretch {
    texels: Range<usize>,
    first_target: usize,
    reversed: bool,
}

impl Stretch {
    fn targets(&self) -> Range<usize> {
        self.first_target..self.first_target + self.texels.len()
    }

    fn target(&self, texel: usize) -> usize {
        self.first_target + if self.reversed { self.texels.end - 1 - texel } else { texel - self.texels.start }
    }
}

/// Divides `count` texels from `origin` along one axis wherever they pass the edge of the page.
fn stretches(wrap: Wrap, origin: i64, count: usize, side: u32) -> Vec<Stretch> {
    let (mut found, mut done) = (Vec::new(), 0);
    while done < count {
        let at = origin + done as i64;
        let (repeat, offset) = (at.div_euclid(side.into()), at.rem_euclid(side.into()) as usize);
        let side = side as usize;
        let length = (side - offset).min(count - done);
        let reversed = wrap == Wrap::Mirror && repeat % 2 != 0;
        let texels = match wrap {
            Wrap::Clamp if repeat < 0 => 0..1,
            Wrap::Clamp if repeat > 0 => side - 1..side,
            _ if reversed => side - offset - length..side - offset,
            _ => offset..offset + length,
        };
        let first_target = done;
        done += texels.len();
        found.push(Stretch { texels, first_target, reversed });
    }
    found
}
