//! One source being read: the last checks on its batches, and the tally of what was left out.

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;

use super::BATCH_TRIANGLES;
use crate::{
    Warning,
    formats::{ReadOptions, Sink},
    geometry::{Image, Model, WHITE},
};

/// What a reader may leave out many times over, and reports once.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skipped {
    Points,
    Lines,
    ShortFaces,
    NotFinite,
    NoUvs,
    DanglingIndices,
    ExtraNumbers,
}

impl Skipped {
    fn code_and_words(self) -> (&'static str, &'static str) {
        match self {
            Self::Points => ("points-skipped", "points left out, because only surfaces are tiled"),
            Self::Lines => ("lines-skipped", "lines left out, because only surfaces are tiled"),
            Self::ShortFaces => ("faces-skipped", "faces left out for having fewer than three corners"),
            Self::NotFinite => ("not-finite", "triangles left out for a corner that is NaN or infinite"),
            Self::ExtraNumbers => ("extra-numbers", "lines with more numbers than the header declares"),
            Self::NoUvs => ("no-uvs", "faces left plain for having a texture but no texture coordinates"),
            Self::DanglingIndices => {
                ("dangling-indices", "vt or vn indices ignored, because the file has no such lines")
            }
        }
    }
}

pub struct Reading<'a> {
    /// Without its folder, so that warnings and features do not depend on where the file lies.
    pub name: &'a str,
    pub options: &'a ReadOptions,
    sink: &'a dyn Sink,
    skipped: Mutex<BTreeMap<Skipped, u64>>,
    has_triangles: AtomicBool,
}

impl<'a> Reading<'a> {
    pub fn new(name: &'a str, options: &'a ReadOptions, sink: &'a dyn Sink) -> Self {
        Self { name, options, sink, skipped: Mutex::default(), has_triangles: AtomicBool::new(false) }
    }

    /// Passes on the finite triangles of `model`, with only the attributes that show.
    ///
    /// A large model takes the ordinals that follow too, one for each [`BATCH_TRIANGLES`].
    pub fn emit(&self, ordinal: u64, mut model: Model) -> Result<()> {
        let mesh = &mut model.mesh;
        if model.materials.iter().all(|material| material.unlit) {
            mesh.normals = Vec::new();
        }
        if model.materials.iter().all(|material| !material.is_textured()) {
            mesh.uvs = Vec::new();
        }
        if mesh.colours.iter().all(|corners| *corners == [WHITE; 3]) {
            mesh.colours = Vec::new();
        }
        let (mesh, count) = (&model.mesh, model.mesh.triangles.len());
        let are_finite = |values: &[f64]| values.iter().fold(true, |all, value| all & value.is_finite());
        if (1..=BATCH_TRIANGLES).contains(&count) && are_finite(mesh.positions.as_flattened()) {
            return self.batch(ordinal, model);
        }
        let kept: Vec<u32> =
            (0..count as u32).filter(|&t| are_finite(mesh.corners(t as usize).as_flattened())).collect();
        self.skip(Skipped::NotFinite, (count - kept.len()) as u64);
        let pieces = mesh.split(kept.chunks(BATCH_TRIANGLES));
        (ordinal..).zip(pieces).try_for_each(|(ordinal, piece)| self.batch(ordinal, model.with_mesh(piece)))
    }

    pub fn skip(&self, what: Skipped, count: u64) {
        if count > 0 {
            let mut skipped = self.skipped.lock().expect("nothing panics under this lock");
            let total = skipped.entry(what).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// Warns about this source, by name.
    pub fn note(&self, code: &str, message: impl Display) {
        self.warn(Warning::new(code, format!("{}: {message}", self.name)));
    }

    pub fn has_triangles(&self) -> bool {
        self.has_triangles.load(Ordering::Relaxed)
    }

    pub fn report_skipped(&self) {
        for (what, count) in self.skipped.lock().expect("nothing panics under this lock").iter() {
            let (code, words) = what.code_and_words();
            self.note(code, format_args!("{words}: {count}"));
        }
    }
}

impl Sink for Reading<'_> {
    fn batch(&self, ordinal: u64, model: Model) -> Result<()> {
        self.has_triangles.fetch_or(!model.mesh.triangles.is_empty(), Ordering::Relaxed);
        self.sink.batch(ordinal, model)
    }

    fn image(&self, name: &str, encoded: Vec<u8>) -> Result<Image> {
        self.sink.image(name, encoded)
    }

    fn depends_on(&self, path: &Path) {
        self.sink.depends_on(path);
    }

    fn warn(&self, warning: Warning) {
        self.sink.warn(warning);
    }
}
