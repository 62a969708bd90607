//! CityJSON 1.0 to 2.0, and CityJSONSeq.
//!
//! A document is read twice: once to gather its vertices and appearance, which may come last, and
//! once, in parallel, to turn runs of city objects into batches. Only the vertex tables, which
//! spill, and the ids of parents are held throughout. The features of a sequence are small
//! documents of their own, read the same way.

mod appearance;
mod batch;
mod document;
mod geometry;
mod json;
mod lod;
mod object;

use std::{
    ops::Range,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Result, bail, ensure};
use batch::Batch;
use document::Document;
use json::Stream;
use lod::LodChoice;

use super::source::{
    companions::TextureFiles,
    input::{CHUNK_BYTES, Input, in_waves, map_in_order},
    reading::Reading,
};
use crate::georef::Declared;

/// What all of a file's batches share.
struct City<'a> {
    input: &'a Input,
    folder: &'a Path,
    reading: &'a Reading<'a>,
    /// The file's first document: its transform and templates serve every feature.
    header: &'a Document,
    lod: LodChoice,
    textures: Mutex<TextureFiles>,
    replaced_by_parts: AtomicU64,
    mismatched_textures: AtomicU64,
}

pub(crate) fn read(input: &Input, folder: &Path, reading: &Reading) -> Result<Declared> {
    let lod = LodChoice::new(reading.options.lod.as_deref())?;
    let mut stream = Stream::new(input, 0);
    if stream.peek()?.is_none() {
        return Ok(Declared::default());
    }
    let header = Document::scan(&mut stream, reading.options)?;
    check_header(&header)?;
    let (textures, replaced_by_parts, mismatched_textures) = Default::default();
    let city = City { input, folder, reading, header: &header, lod, textures, replaced_by_parts, mismatched_textures };

    let mut runs = header.runs.iter();
    in_waves(reading.options, || Ok(runs.next()), |wave| map_in_order(wave, |run| city.read_run(run)).map(drop))?;
    let mut offset = stream.offset();
    let next = || next_features(input, &mut offset);
    in_waves(reading.options, next, |wave| map_in_order(wave, |bytes| city.read_features(bytes)).map(drop))?;

    city.report();
    Ok(Declared { crs: header.crs.clone(), ..Declared::default() })
}

fn check_header(header: &Document) -> Result<()> {
    match header.kind.as_str() {
        "CityJSON" => {}
        "CityJSONFeature" => bail!("the sequence lacks its first line, the CityJSON object that holds its transform"),
        _ => bail!("not CityJSON: it has no \"type\": \"CityJSON\""),
    }
    let version = &header.version;
    let is_known = matches!(version.split('.').next(), Some("1" | "2"));
    ensure!(is_known, "CityJSON version {version:?} is not between 1.0 and 2.0; convert the file with cjio");
    Ok(())
}

/// About a chunk of a sequence, up to the next line that opens a document.
fn next_features(input: &Input, offset: &mut u64) -> Result<Option<Range<u64>>> {
    const STRIDE: u64 = 1 << 16;
    let (start, mut from) = (*offset, *offset + CHUNK_BYTES);
    *offset = loop {
        let bytes = input.read(from..from + STRIDE + 1)?.bytes;
        match bytes.windows(2).position(|pair| matches!(pair, [b'\n' | b'\r', b'{' | json::RECORD_SEPARATOR])) {
            Some(at) => break from + at as u64,
            None if bytes.is_empty() => break input.len,
            None => from += STRIDE,
        }
    };
    Ok((start < input.len).then_some(start..*offset))
}

impl City<'_> {
    fn read_run(&self, run: &document::Run) -> Result<()> {
        let mut batch = Batch::new(self, run.offset);
        object::read_run(&mut Stream::new(self.input, run.offset), run, self.header, &mut batch)?;
        batch.flush()
    }

    fn read_features(&self, bytes: Range<u64>) -> Result<()> {
        let (mut stream, mut batch) = (Stream::new(self.input, bytes.start), Batch::new(self, bytes.start));
        while stream.peek()?.is_some() && stream.offset() < bytes.end {
            let start = stream.offset();
            let feature = Document::scan(&mut stream, self.reading.options)?;
            if feature.kind != "CityJSONFeature" {
                return Err(stream.fault(start, "expected a CityJSONFeature; give joined files as separate sources"));
            }
            let end = stream.offset();
            feature.runs.iter().try_for_each(|run| object::read_run(&mut stream, run, &feature, &mut batch))?;
            stream.seek(end);
        }
        batch.flush()
    }

    fn report(&self) {
        for (count, code, words) in [
            (&self.replaced_by_parts, "replaced-by-parts", "objects drawn by their more detailed parts alone"),
            (&self.mismatched_textures, "no-uvs", "surfaces left plain, as their texture does not match their rings"),
        ] {
            if let count @ 1.. = count.load(Ordering::Relaxed) {
                self.reading.note(code, format_args!("{words}: {count}"));
            }
        }
        if let Some(message) = self.lod.unmatched() {
            self.reading.note("lod-absent", message);
        }
    }
}
