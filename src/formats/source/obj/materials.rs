//! Follows `mtllib` and `usemtl` through an OBJ file.
//!
//! A name means its latest definition, so files that were joined end to end keep their own
//! materials. A name used before any definition means the first one that comes.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::{
    super::{
        companions::{TextureFiles, find},
        input::Input,
        reading::Reading,
        text::{excerpt, unquoted},
    },
    mtl::{self, Definition},
};
use crate::{formats::Sink, geometry::Material};

const MAX_LIBRARY_BYTES: u64 = 256 << 20;

/// The material of faces that name none.
pub const UNNAMED: usize = 0;

#[derive(Clone, Default)]
pub struct Look {
    pub plain: Material,
    pub textured: Option<Material>,
}

enum Slot {
    Undefined(Vec<u8>),
    /// With the folder of its library.
    Defined(Box<Definition>, Arc<Path>),
    Ready(Box<Look>),
}

pub struct Materials<'a> {
    reading: &'a Reading<'a>,
    folder: &'a Path,
    slots: Vec<Slot>,
    by_name: FxHashMap<Vec<u8>, usize>,
    libraries: BTreeSet<PathBuf>,
    is_library_absent: bool,
    textures: TextureFiles,
    unused_maps: BTreeSet<String>,
}

impl<'a> Materials<'a> {
    pub fn new(folder: &'a Path, reading: &'a Reading<'a>) -> Self {
        Self {
            reading,
            folder,
            slots: vec![Slot::Ready(Box::default())],
            by_name: FxHashMap::default(),
            libraries: BTreeSet::new(),
            is_library_absent: false,
            textures: TextureFiles::default(),
            unused_maps: BTreeSet::new(),
        }
    }

    /// Reads the libraries that an `mtllib` statement names.
    pub fn include(&mut self, argument: &[u8]) -> Result<()> {
        let argument = mtl::without_comment(argument);
        let whole = String::from_utf8_lossy(unquoted(argument)).into_owned();
        let names = if find(self.folder, &whole).is_ok() { vec![whole] } else { library_names(argument) };
        for name in names {
            let found = find(self.folder, &name);
            let (Ok(path) | Err(path)) = &found;
            if !self.libraries.insert(path.clone()) {
                continue;
            }
            self.reading.depends_on(path);
            if found.is_ok() {
                self.read_library(path).with_context(|| path.display().to_string())?;
            } else {
                self.is_library_absent = true;
                self.reading.note("missing-mtl", format_args!("{name} is absent, so its materials are plain white"));
            }
        }
        Ok(())
    }

    fn read_library(&mut self, path: &Path) -> Result<()> {
        let input = Input::open(path)?;
        ensure!(input.len <= MAX_LIBRARY_BYTES, "larger than the limit of 256 MiB for a material library");
        let folder: Arc<Path> = path.parent().unwrap_or(self.folder).into();
        for (name, definition) in
            mtl::parse(&input.read(0..input.len)?.bytes).map_err(|fault| input.locate(0, fault))?
        {
            let defined = Slot::Defined(Box::new(definition), folder.clone());
            match self.by_name.get(&name).map(|&slot| &mut self.slots[slot]) {
                Some(slot @ Slot::Undefined(_)) => *slot = defined,
                _ => drop(self.add(name, defined)),
            }
        }
        Ok(())
    }

    fn add(&mut self, name: Vec<u8>, slot: Slot) -> usize {
        self.by_name.insert(name, self.slots.len());
        self.slots.push(slot);
        self.slots.len() - 1
    }

    /// The slot that a `usemtl` statement means here.
    pub fn select(&mut self, name: Vec<u8>) -> usize {
        let known = self.by_name.get(&name).copied();
        known.unwrap_or_else(|| self.add(name.clone(), Slot::Undefined(name)))
    }

    /// Loads the textures of those `used` slots that are defined by now.
    pub fn prepare(&mut self, used: impl Iterator<Item = usize>) -> Result<()> {
        let defined = |slot| match &self.slots[slot] {
            Slot::Defined(definition, folder) => Some((slot, definition, &**folder)),
            _ => None,
        };
        let fresh: Vec<_> = BTreeSet::from_iter(used).into_iter().filter_map(defined).collect();
        let files: Vec<(&Path, &str)> = fresh
            .iter()
            .filter_map(|(_, definition, folder)| Some((*folder, &*definition.colour_map.as_ref()?.file)))
            .collect();
        let reading = self.reading;
        let mut images = self.textures.load(reading.name, &files, reading.options, reading)?.into_iter();
        let mut looks = Vec::new();
        for (slot, definition, _) in fresh {
            let textured =
                definition.colour_map.as_ref().and_then(|map| Some(definition.textured(map, images.next()??)));
            self.unused_maps.extend(definition.unused_maps().cloned());
            looks.push((slot, Look { plain: definition.plain(), textured }));
        }
        looks.into_iter().for_each(|(slot, look)| self.slots[slot] = Slot::Ready(Box::new(look)));
        Ok(())
    }

    pub fn look(&self, slot: usize) -> Option<&Look> {
        if let Slot::Ready(look) = &self.slots[slot] { Some(look) } else { None }
    }

    /// Prepares `used` at the end of the file, when no more definitions can come.
    pub fn finish(&mut self, used: &BTreeSet<usize>) -> Result<()> {
        let mut folded: FxHashMap<Vec<u8>, usize> = FxHashMap::default();
        for (name, &slot) in self.by_name.iter().filter(|(_, slot)| !matches!(self.slots[**slot], Slot::Undefined(_))) {
            folded.entry(name.to_ascii_lowercase()).and_modify(|first| *first = slot.min(*first)).or_insert(slot);
        }
        let (mut respelled, mut unknown) = (Vec::new(), Vec::new());
        for &slot in used {
            let Slot::Undefined(name) = &self.slots[slot] else { continue };
            let meant = folded.get(&name.to_ascii_lowercase()).copied();
            respelled.push((slot, meant.unwrap_or(UNNAMED)));
            if meant.is_none() && !matches!(&name[..], b"" | b"(null)" | b"None") {
                unknown.push(excerpt(name).into_owned());
            }
        }
        self.prepare(used.iter().copied().chain(respelled.iter().map(|(_, meant)| *meant)))?;
        for (slot, meant) in respelled {
            self.slots[slot] = Slot::Ready(Box::new(self.look(meant).expect("just prepared").clone()));
        }
        if !self.is_library_absent {
            self.list("unknown-material", "materials that no MTL defines are plain white", &unknown);
        }
        self.list("unused-maps", "only the map_Kd texture is used, not", &Vec::from_iter(self.unused_maps.clone()));
        Ok(())
    }

    fn list(&self, code: &str, lead: &str, names: &[String]) {
        const SHOWN: usize = 4;
        if !names.is_empty() {
            let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
            self.reading.note(code, format_args!("{lead}: {}{more}", names[..names.len().min(SHOWN)].join(", ")));
        }
    }
}

/// Splits a list of names that may hold spaces, after each `.mtl`.
fn library_names(argument: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(argument);
    let mut names = vec![String::new()];
    for word in text.split_inclusive([' ', '\t']) {
        names.last_mut().expect("never empty").push_str(word);
        if word.trim_end_matches([' ', '\t', '"', '\'']).to_ascii_lowercase().ends_with(".mtl") {
            names.push(String::new());
        }
    }
    let names = names.iter().map(|name| unquoted(name.trim().as_bytes())).filter(|name| !name.is_empty());
    names.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}
