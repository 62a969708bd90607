//! The first job: parses sources into batches in scratch, surveying and hashing them on the way.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    files::{FileRecord, SourceRoot},
    scratch::{Blob, Job, Key, Scratch},
    sources,
    survey::Survey,
};
use crate::{
    Warning,
    formats::{ReadOptions, Sink, source},
    geometry::{Image, ImageId, Model},
    georef::Declared,
    texture::{self, ImageStore},
    tileset,
};

/// A source in scratch, still in its own coordinates.
#[derive(Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    /// The job that read it.
    pub key: Key,
    /// Every file that the batches were made from.
    pub files: Vec<FileRecord>,
    pub declared: Declared,
    pub survey: Survey,
    /// Each a `Model`, in file order.
    pub batches: Vec<Blob>,
    images: BTreeMap<ImageId, (String, Blob)>,
    pub warnings: BTreeSet<Warning>,
}

/// Reads the sources that the manifest calls `names`, unless they have been read and none of their files has changed.
///
/// Hashing a large source takes time, so a stage that follows one that checked may `trust` them.
pub fn read(
    scratch: &Scratch,
    root: &SourceRoot,
    names: &[&str],
    options: &ReadOptions,
    trust: bool,
) -> Result<Vec<Source>> {
    let key = Key::of(&("read", names, options.features, &options.lod, options.allow_missing_textures));
    if let Some(sources) = scratch.result::<Vec<Source>>(key) {
        let is_unchanged = |file: &FileRecord| root.record_named(file.path.clone()).is_ok_and(|now| now == *file);
        if trust || sources.par_iter().flat_map(|source| &source.files).all(is_unchanged) {
            return Ok(sources);
        }
        scratch.forget(key)?;
    }
    let read_one = |job: &Job, name: &str| {
        let path = root.locate(name);
        let sink = ToScratch { job, found: Mutex::default() };
        let reader = if sources::is_tileset(&path) { tileset::source::read } else { source::read };
        let (declared, own_file) = rayon::join(|| reader(&path, options, &sink), || root.record(&path));
        let declared = declared?;
        let Found { batches, survey, images, files, warnings } = sink.found.into_inner().expect(UNPOISONED);
        let mut files: Vec<FileRecord> = files.par_iter().map(|file| root.record(file)).collect::<Result<_>>()?;
        files.extend(Some(own_file?).filter(|_| path.is_file()));
        files.sort();
        files.dedup();
        let batches = batches.into_values().collect();
        Ok(Source { name: name.into(), key, files, declared, survey, batches, images, warnings })
    };
    scratch.run(key, |job| names.iter().map(|name| read_one(job, name)).collect())
}

const UNPOISONED: &str = "no holder of the lock panics";

struct ToScratch<'a> {
    job: &'a Job<'a>,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    batches: BTreeMap<u64, Blob>,
    survey: Survey,
    images: BTreeMap<ImageId, (String, Blob)>,
    files: BTreeSet<PathBuf>,
    warnings: BTreeSet<Warning>,
}

impl Sink for ToScratch<'_> {
    fn batch(&self, ordinal: u64, model: Model) -> Result<()> {
        let (survey, blob) = (Survey::of(&model), self.job.put_value(&model)?);
        let mut found = self.found.lock().expect(UNPOISONED);
        found.survey.add(&survey);
        assert!(found.batches.insert(ordinal, blob).is_none(), "a reader gave two batches one ordinal");
        Ok(())
    }

    fn image(&self, name: &str, encoded: Vec<u8>) -> Result<Image> {
        let (image, blob) = (texture::probe(name, &encoded)?, self.job.put(&encoded)?);
        self.found.lock().expect(UNPOISONED).images.insert(image.id, (name.into(), blob));
        Ok(image)
    }

    fn depends_on(&self, path: &Path) {
        self.found.lock().expect(UNPOISONED).files.insert(path.into());
    }

    fn warn(&self, warning: Warning) {
        self.found.lock().expect(UNPOISONED).warnings.insert(warning);
    }
}

/// The encoded images of all the sources.
pub struct Images<'a> {
    scratch: &'a Scratch,
    by_id: FxHashMap<ImageId, &'a (String, Blob)>,
}

impl<'a> Images<'a> {
    pub fn of(scratch: &'a Scratch, sources: impl IntoIterator<Item = &'a Source>) -> Self {
        let by_id = sources.into_iter().flat_map(|source| &source.images).map(|(id, image)| (*id, image)).collect();
        Self { scratch, by_id }
    }
}

impl ImageStore for Images<'_> {
    fn encoded(&self, id: &ImageId) -> Result<Arc<Vec<u8>>> {
        let (_, blob) = self.by_id.get(id).context("a material names an image that no source has")?;
        self.scratch.read(*blob).map(Arc::new)
    }

    fn name(&self, id: &ImageId) -> String {
        self.by_id.get(id).map(|(name, _)| name.clone()).unwrap_or_default()
    }
}
