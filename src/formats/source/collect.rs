//! The sink that keeps everything, for callers that want one mesh.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
};

use anyhow::Result;

use crate::{
    Warning,
    formats::Sink,
    geometry::{Image, ImageId, Model},
    georef::Declared,
};

#[derive(Clone, Debug)]
pub struct Loaded {
    /// The batches in file order, not welded. It may have no triangles.
    pub model: Model,
    pub declared: Declared,
    /// The encoded images that the materials name.
    pub images: BTreeMap<ImageId, Vec<u8>>,
    /// Sorted, each once.
    pub warnings: Vec<Warning>,
    /// The other files that the result depends on, sorted.
    pub files: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Collector(Mutex<Collected>);

#[derive(Default)]
struct Collected {
    batches: Vec<(u64, Model)>,
    images: BTreeMap<ImageId, Vec<u8>>,
    warnings: BTreeSet<Warning>,
    files: BTreeSet<PathBuf>,
}

impl Collector {
    /// Runs a reader and joins what it finds.
    pub fn gather(read: impl FnOnce(&dyn Sink) -> Result<Declared>) -> Result<Loaded> {
        let collector = Self::default();
        let declared = read(&collector)?;
        let Collected { mut batches, images, warnings, files } = std::mem::take(&mut *collector.collected());
        batches.sort_by_key(|(ordinal, _)| *ordinal);
        let model = match batches.len() {
            1 => batches.remove(0).1,
            _ => Model::merge(batches.iter().map(|(_, model)| model)),
        };
        Ok(Loaded { model, declared, images, warnings: Vec::from_iter(warnings), files: Vec::from_iter(files) })
    }

    fn collected(&self) -> MutexGuard<'_, Collected> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Sink for Collector {
    fn batch(&self, ordinal: u64, model: Model) -> Result<()> {
        self.collected().batches.push((ordinal, model));
        Ok(())
    }

    fn image(&self, name: &str, encoded: Vec<u8>) -> Result<Image> {
        let image = crate::texture::probe(name, &encoded)?;
        self.collected().images.insert(image.id, encoded);
        Ok(image)
    }

    fn depends_on(&self, path: &Path) {
        self.collected().files.insert(path.into());
    }

    fn warn(&self, warning: Warning) {
        self.collected().warnings.insert(warning);
    }
}
