//! Makes a tileset again from its manifest: to prove it, or to bring it up to date.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::{
    assign, emit,
    files::{FileRecord, SourceRoot},
    manifest::{Manifest, Recipe},
    pipeline::{self, Build, Resources, Staged},
    publish::Output,
    sources,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub path: String,
    pub change: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Added,
    Changed,
    Removed,
}

/// The files that differ between two lists, by path.
pub fn changes(before: &[FileRecord], after: &[FileRecord]) -> Vec<Change> {
    let mut hashes: BTreeMap<&str, [Option<&str>; 2]> = BTreeMap::new();
    for (side, files) in [before, after].into_iter().enumerate() {
        files.iter().for_each(|file| hashes.entry(&file.path).or_default()[side] = file.blake3.as_deref());
    }
    let change = |(path, [before, after]): (&str, [Option<&str>; 2])| {
        let change = match (before, after) {
            _ if before == after => return None,
            (None, _) => Kind::Added,
            (_, None) => Kind::Removed,
            _ => Kind::Changed,
        };
        Some(Change { path: path.into(), change })
    };
    hashes.into_iter().filter_map(change).collect()
}

/// Hashes the manifest's sources as they are now.
pub fn changed_sources(manifest: &Manifest, root: &SourceRoot) -> Result<Vec<Change>> {
    let now: Vec<_> =
        manifest.sources.par_iter().map(|file| root.record_named(file.path.clone())).collect::<Result<_>>()?;
    Ok(changes(&manifest.sources, &now))
}

/// Runs the recipe as it was recorded, in the recorded frame.
pub fn reproduce(manifest: &Manifest, root: &SourceRoot, output: &Output, resources: &Resources) -> Result<Staged> {
    let mut staged = match &manifest.recipe {
        Recipe::Build(recipe) => Build { recipe, root, frame: manifest.frame, resources }.stage(output),
        Recipe::Emit(recipe) => emit::stage(recipe, root, output, resources),
        Recipe::Assign(recipe) => assign::stage(recipe, root, output, resources),
    }?;
    staged.manifest.source_root.clone_from(&manifest.source_root);
    staged.manifest.source_date_epoch = manifest.source_date_epoch;
    Ok(staged)
}

/// Runs the recipe on what its inputs, and `added` ones, stand for now.
pub fn update(
    manifest: &Manifest,
    added: &[PathBuf],
    root: &SourceRoot,
    output: &Output,
    resources: &Resources,
) -> Result<Staged> {
    match &manifest.recipe {
        Recipe::Build(recipe) => {
            let mut inputs = Vec::new();
            for input in &recipe.inputs {
                // A named file that is gone has been removed. A folder or pattern may fill again.
                if !recipe.meshes.contains(input) || root.locate(input).exists() {
                    inputs.push(input.clone());
                }
            }
            let added: Vec<String> = added.iter().map(|path| root.name(path)).collect::<Result<_>>()?;
            sources::expand(&added, root)?;
            inputs.extend(added);
            inputs.sort();
            inputs.dedup();
            let meshes = sources::present(&inputs, root)?;
            anyhow::ensure!(
                !meshes.is_empty(),
                "none of the sources is in {}; pass --sources DIR",
                root.path().display()
            );
            let recipe = pipeline::Recipe { inputs, meshes, options: recipe.options.clone() };
            Build { recipe: &recipe, root, frame: manifest.frame, resources }.stage(output)
        }
        _ if !added.is_empty() => anyhow::bail!("--add applies only to a tileset made by build"),
        Recipe::Emit(recipe) => emit::stage(recipe, root, output, resources),
        Recipe::Assign(recipe) => assign::stage(recipe, root, output, resources),
    }
}
