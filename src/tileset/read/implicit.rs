//! Implicit tiling, spelled out as nodes.
//!
//! As in CesiumJS, each subtree file is a hand-over tile whose one child is the subtree's root. Errors
//! halve and volumes divide evenly at each level, unless the subtree's metadata says otherwise.

use std::{
    f64::consts::TAU,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;

use super::{
    Fault, FaultKind, MAX_TILES, TooManyTiles,
    availability::{Availability, SubtreeFile},
    json::{Context, Node},
    metadata::{Overrides, Schema},
};
use crate::tileset::{Content, Handover, HandoverKind, Origin, Volume, region, store, uri};

/// Coordinates then fit 32 bits.
const MAX_LEVELS: u64 = 32;
/// Places within a subtree then fit 64 bits.
const MAX_SUBTREE_LEVELS: u64 = 20;

/// Counts tiles across all files, so that a tileset beyond the limit is refused before it is made.
#[derive(Default)]
pub struct Budget(AtomicU64);

impl Budget {
    pub fn spend(&self, tiles: u64) -> Result<()> {
        let tiles = tiles.min(MAX_TILES as u64 + 1);
        ensure!(self.0.fetch_add(tiles, Ordering::Relaxed) + tiles <= MAX_TILES as u64, TooManyTiles);
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tiling {
    subdivision_scheme: Scheme,
    subtree_levels: u64,
    available_levels: Option<u64>,
    /// The draft's spelling of the last available level.
    maximum_level: Option<u64>,
    subtrees: Template,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Scheme {
    Quadtree,
    Octree,
}

#[derive(Deserialize)]
struct Template {
    uri: String,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    level: u8,
    xyz: [u32; 3],
}

impl Cell {
    fn child(self, index: u64) -> Self {
        Self { level: self.level + 1, xyz: std::array::from_fn(|axis| self.xyz[axis] * 2 + (index >> axis & 1) as u32) }
    }
}

/// Makes `node`, whose contents are templates, the hand-over to its first subtree.
pub fn expand(node: &mut Node, tiling: &Tiling, schema: &Schema, context: Context) -> Result<()> {
    let levels = tiling.available_levels.or(tiling.maximum_level.map(|last| last.saturating_add(1))).unwrap_or(0);
    ensure!((1..=MAX_LEVELS).contains(&levels), "availableLevels must be from 1 to {MAX_LEVELS}");
    ensure!(
        (1..=MAX_SUBTREE_LEVELS).contains(&tiling.subtree_levels),
        "subtreeLevels must be from 1 to {MAX_SUBTREE_LEVELS}"
    );
    if let Volume::Sphere(_) = node.volume {
        node.faults.push(Fault::new(FaultKind::Volume, "implicit tiling cannot divide a sphere"));
    }
    let tree = Tree {
        axes: if tiling.subdivision_scheme == Scheme::Octree { 3 } else { 2 },
        levels: levels as u8,
        subtree_levels: tiling.subtree_levels as u8,
        subtrees: uri::resolve(context.uri, &tiling.subtrees.uri),
        contents: std::mem::take(&mut node.contents),
        volume: node.volume,
        error: node.error,
        schema,
        context,
    };
    tree.hand_over(node, Cell::default())
}

struct Tree<'a> {
    axes: usize,
    levels: u8,
    subtree_levels: u8,
    subtrees: String,
    contents: Vec<Content>,
    volume: Volume,
    error: Option<f64>,
    schema: &'a Schema,
    context: Context<'a>,
}

impl Tree<'_> {
    /// The number of places in the first `levels` levels of a subtree.
    fn places(&self, levels: u8) -> u64 {
        ((1 << (self.axes * usize::from(levels))) - 1) / ((1 << self.axes) - 1)
    }

    fn hand_over(&self, node: &mut Node, cell: Cell) -> Result<()> {
        let mut handover =
            Handover { kind: HandoverKind::Subtree, uri: self.origin(cell).fill(&self.subtrees).into(), bytes: 0 };
        match self.subtree(&mut handover, cell) {
            Ok(root) => node.children.extend(root),
            Err(error) if error.is::<TooManyTiles>() => return Err(error),
            Err(error) => node.faults.push(Fault::unread(&handover.uri, &error)),
        }
        node.subtree = Some(Box::new(handover));
        Ok(())
    }

    fn subtree(&self, handover: &mut Handover, cell: Cell) -> Result<Option<Node>> {
        let store = self.context.store;
        let stored = store.stored(&handover.uri)?;
        handover.bytes = stored.len() as u64;
        let file = SubtreeFile::parse(&store::unpack(stored)?, &handover.uri, store)?;
        let places = self.places(self.subtree_levels);
        let beyond = self.places(self.subtree_levels + 1) - places;
        let table = |table, prefix, availability| -> Result<Table> {
            Ok(Table::new(availability, Overrides::read(&file, table, prefix, self.schema, store)?))
        };
        let tiles = file.availability(&file.json["tileAvailability"], "tileAvailability", places)?;
        let contents = file.content_availability(places)?.into_iter().enumerate();
        let subtree = Subtree {
            tree: self,
            tiles: table(&file.json["tileMetadata"], "TILE_", tiles)?,
            contents: (contents.map(|(i, available)| table(&file.json["contentMetadata"][i], "CONTENT_", available)))
                .collect::<Result<_>>()?,
            further: file.availability(&file.json["childSubtreeAvailability"], "childSubtreeAvailability", beyond)?,
        };
        let remaining = self.levels - cell.level;
        self.context.budget.spend(subtree.tiles.available.count(self.places(self.subtree_levels.min(remaining))))?;
        if remaining > self.subtree_levels {
            self.context.budget.spend(subtree.further.count(beyond))?;
        }
        let mut root = subtree.node(cell, 0, 0)?;
        let mut tables = subtree.contents.iter().chain([&subtree.tiles]);
        if let Some(root) = root.as_mut().filter(|_| tables.any(|table| table.overrides.has_others)) {
            root.faults.push(Fault::new(FaultKind::UnreadMetadata, "its subtree has metadata for each tile"));
        }
        Ok(root)
    }

    fn origin(&self, Cell { level, xyz: [x, y, z] }: Cell) -> Origin {
        Origin::Implicit { level, x, y, z: (self.axes == 3).then_some(z) }
    }

    /// What the cell has by derivation alone.
    fn node(&self, cell: Cell) -> Node {
        let share = 1.0 / (1u64 << cell.level) as f64;
        Node::new(self.origin(cell), self.divide(cell, share), self.error.map(|error| error * share))
    }

    fn divide(&self, cell: Cell, share: f64) -> Volume {
        match self.volume {
            Volume::Box(mut numbers) => {
                for axis in 0..self.axes {
                    let offset = (2.0 * f64::from(cell.xyz[axis]) + 1.0) * share - 1.0;
                    for i in 0..3 {
                        numbers[i] += offset * numbers[3 + 3 * axis + i];
                        numbers[3 + 3 * axis + i] *= share;
                    }
                }
                Volume::Box(numbers)
            }
            Volume::Region([west, south, east, north, lowest, highest]) if cell.level > 0 => {
                let ends = |axis: usize, start: f64, size: f64| {
                    [0.0, 1.0].map(|end| start + (f64::from(cell.xyz[axis]) + end) * size * share)
                };
                let [west, east] = ends(0, west, region::width(west, east)).map(|angle| libm::remainder(angle, TAU));
                let [south, north] = ends(1, south, north - south);
                let [lowest, highest] =
                    if self.axes == 3 { ends(2, lowest, highest - lowest) } else { [lowest, highest] };
                Volume::Region([west, south, east, north, lowest, highest])
            }
            whole => whole,
        }
    }
}

/// Metadata has one row for each available place.
struct Table<'a> {
    available: Availability<'a>,
    overrides: Overrides,
    /// The rows before each byte of availability.
    rows_before: Vec<usize>,
}

impl<'a> Table<'a> {
    fn new(available: Availability<'a>, overrides: Overrides) -> Self {
        let bits = if let Availability::Bits(bits) = available { bits } else { &[] };
        let rows = bits.iter().scan(0, |rows, byte| Some(std::mem::replace(rows, *rows + byte.count_ones() as usize)));
        Self { available, overrides, rows_before: rows.collect() }
    }

    fn row(&self, place: u64) -> Option<usize> {
        self.available.has(place).then(|| match self.available {
            Availability::Constant(_) => place as usize,
            Availability::Bits(bits) => {
                let byte = (place / 8) as usize;
                self.rows_before[byte] + (bits[byte] & ((1 << (place % 8)) - 1)).count_ones() as usize
            }
        })
    }
}

struct Subtree<'a> {
    tree: &'a Tree<'a>,
    tiles: Table<'a>,
    contents: Vec<Table<'a>>,
    further: Availability<'a>,
}

impl Subtree<'_> {
    /// The tile at `morton` in this subtree's own `level`, or just below it the hand-over to the next.
    fn node(&self, cell: Cell, level: u8, morton: u64) -> Result<Option<Node>> {
        let tree = self.tree;
        let mut node = tree.node(cell);
        if level == tree.subtree_levels {
            return self.further.has(morton).then(|| tree.hand_over(&mut node, cell).map(|()| node)).transpose();
        }
        let place = tree.places(level) + morton;
        let Some(row) = self.tiles.row(place) else { return Ok(None) };
        node.error = self.tiles.overrides.error(row).or(node.error);
        node.volume = self.tiles.overrides.volume(row, node.volume).unwrap_or(node.volume);
        for (template, table) in tree.contents.iter().zip(&self.contents) {
            if let Some(row) = table.row(place) {
                let volume = table.overrides.volume(row, node.volume).map(Box::new);
                node.contents.push(Content { uri: node.origin.fill(&template.uri).into(), volume });
            }
        }
        if cell.level + 1 < tree.levels {
            let child = |index: u64| self.node(cell.child(index), level + 1, morton << tree.axes | index).transpose();
            node.children = (0..1u64 << tree.axes).into_par_iter().filter_map(child).collect::<Result<_>>()?;
        }
        Ok(Some(node))
    }
}
