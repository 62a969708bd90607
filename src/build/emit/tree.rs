//! The user's tree, from a JSON file or from a chain of meshes, as a list with parents before children.

use std::{array::from_fn, collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    build::files::SourceRoot,
    geometry::{Aabb, Point},
};

/// Files are named as in the manifest.
#[derive(Default)]
pub struct Node {
    pub id: Option<String>,
    /// Drawn together; never empty.
    pub meshes: Vec<String>,
    /// The full detail that the meshes stand in for, if that is not the leaves beneath them.
    pub sources: Vec<String>,
    /// Of the box that the user gave, in the coordinates of the first mesh.
    pub corners: Vec<Point>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

impl Node {
    pub fn label(&self) -> String {
        self.id.as_ref().map_or_else(|| self.meshes[0].clone(), |id| format!("{id} ({})", self.meshes[0]))
    }
}

/// A misspelt key would otherwise lose a subtree in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tile, as an object with a \"mesh\"")]
struct Written {
    id: Option<Value>,
    mesh: Files,
    source: Option<Files>,
    #[serde(rename = "box")]
    volume: Option<Vec<f64>>,
    children: Option<Vec<Written>>,
    /// For the user's own notes.
    #[serde(rename = "extras")]
    _extras: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a file name or a list of them")]
enum Files {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped {
    root: Written,
}

/// The tree file among the inputs, unless they are a chain.
pub fn file(inputs: &[String]) -> Option<&str> {
    let [only] = inputs else { return None };
    Path::new(only).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")).then_some(only)
}

pub fn read(inputs: &[String], root: &SourceRoot) -> Result<Vec<Node>> {
    let Some(name) = file(inputs) else { return Ok(chain(inputs)) };
    let path = root.locate(name);
    let read = || {
        let mut reader =
            Reader { folder: path.parent().unwrap_or(&path), root, nodes: Vec::new(), ids: BTreeSet::new() };
        reader.add(parse(&fs::read_to_string(&path)?)?, None)?;
        anyhow::Ok(reader.nodes)
    };
    read().with_context(|| format!("cannot use the tree {}", path.display()))
}

fn chain(finest_first: &[String]) -> Vec<Node> {
    let link = |(index, mesh): (usize, &String)| Node {
        meshes: vec![mesh.clone()],
        parent: index.checked_sub(1),
        children: (index + 1..finest_first.len()).take(1).collect(),
        ..Node::default()
    };
    finest_first.iter().rev().enumerate().map(link).collect()
}

fn parse(text: &str) -> Result<Written> {
    let text = text.trim_start_matches('\u{feff}');
    let outline: Value = serde_json::from_str(text)?;
    ensure!(outline.get("asset").is_none(), "it is a tileset already; truetile assign gives one true errors");
    ensure!(outline.get("CityObjects").is_none(), "it is CityJSON; truetile build makes a tileset of that");
    Ok(if outline.get("root").is_some() {
        serde_json::from_str::<Wrapped>(text)?.root
    } else {
        serde_json::from_str(text)?
    })
}

struct Reader<'a> {
    folder: &'a Path,
    root: &'a SourceRoot,
    nodes: Vec<Node>,
    ids: BTreeSet<String>,
}

impl Reader<'_> {
    /// serde_json's limit on nesting bounds the recursion.
    fn add(&mut self, written: Written, parent: Option<usize>) -> Result<()> {
        let index = self.nodes.len();
        let id = written.id.map(|id| id.as_str().map_or_else(|| id.to_string(), String::from));
        let name = id.as_ref().map_or_else(|| format!("tile number {}", index + 1), |id| format!("tile {id:?}"));
        ensure!(id.as_ref().is_none_or(|id| self.ids.insert(id.clone())), "{name} occurs twice");
        let node = || {
            let meshes = self.find(written.mesh)?;
            let sources = written.source.map(|files| self.find(files)).transpose()?.unwrap_or_default();
            // A leaf that names itself as its source is at full detail.
            let sources =
                if sources == meshes && written.children.iter().all(Vec::is_empty) { Vec::new() } else { sources };
            let corners = written.volume.as_deref().map(corners).transpose()?.unwrap_or_default();
            anyhow::Ok(Node { id, meshes, sources, corners, parent, children: Vec::new() })
        };
        let node = node().context(name)?;
        self.nodes.push(node);
        parent.inspect(|&parent| self.nodes[parent].children.push(index));
        written.children.into_iter().flatten().try_for_each(|child| self.add(child, Some(index)))
    }

    fn find(&self, files: Files) -> Result<Vec<String>> {
        let names = match files {
            Files::One(name) => vec![name],
            Files::Several(names) => names,
        };
        ensure!(!names.is_empty(), "a list of files is empty");
        let find = |name: &String| {
            let path = self.folder.join(name.replace('\\', "/"));
            ensure!(path.is_file(), "{} is absent; paths start from the tree file's folder", path.display());
            self.root.name(&path)
        };
        names.iter().map(find).collect()
    }
}

/// Takes a lowest and a highest corner, or a centre and three half-axes as in 3D Tiles.
fn corners(numbers: &[f64]) -> Result<Vec<Point>> {
    let (centre, half_axes): (Point, [Point; 3]) = match *numbers.as_chunks::<3>().0 {
        [centre, x, y, z] if numbers.len() == 12 => (centre, [x, y, z]),
        [min, max] if numbers.len() == 6 => {
            ensure!((0..3).all(|axis| min[axis] <= max[axis]), "a box of 6 numbers gives its lowest corner first");
            let size = Aabb { min, max }.size();
            (Aabb { min, max }.centre(), from_fn(|axis| from_fn(|i| if i == axis { size[i] / 2.0 } else { 0.0 })))
        }
        _ => bail!("a box has 6 numbers (two corners) or 12 (a centre and three half-axes), not {}", numbers.len()),
    };
    let corner = |bits: usize| -> Point {
        let along =
            |axis: usize, i: usize| if bits >> axis & 1 == 0 { -half_axes[axis][i] } else { half_axes[axis][i] };
        from_fn(|i| centre[i] + along(0, i) + along(1, i) + along(2, i))
    };
    Ok((0..8).map(corner).collect())
}
