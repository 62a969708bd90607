//! A geometry as written, and its surfaces with what belongs to each.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{json::without_position, lod::Lod};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename = "geometry type")]
pub enum Kind {
    MultiPoint,
    MultiLineString,
    MultiSurface,
    CompositeSurface,
    Solid,
    MultiSolid,
    CompositeSolid,
    GeometryInstance,
}

impl Kind {
    pub fn has_surfaces(self) -> bool {
        !matches!(self, Self::MultiPoint | Self::MultiLineString)
    }
}

/// The nested lists stay text until the geometry is chosen, and until its type says how deep they go.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a geometry")]
pub struct Geometry {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub lod: Option<Lod>,
    pub boundaries: Box<RawValue>,
    pub semantics: Option<Semantics>,
    pub material: Option<BTreeMap<String, Theme>>,
    pub texture: Option<BTreeMap<String, Theme>>,
    pub template: Option<usize>,
    /// By rows.
    pub transformation_matrix: Option<[f64; 16]>,
}

#[derive(Deserialize)]
pub struct Semantics {
    #[serde(default)]
    pub surfaces: Vec<Option<SemanticSurface>>,
    pub values: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
pub struct SemanticSurface {
    #[serde(rename = "type", default)]
    pub kind: String,
}

#[derive(Deserialize)]
pub struct Theme {
    /// For every surface.
    pub value: Option<usize>,
    pub values: Option<Box<RawValue>>,
}

type List<T> = Vec<Option<T>>;

/// A value for each solid, shell and surface. Null, at any depth, leaves surfaces without one.
pub struct PerSurface<T>(List<List<List<T>>>);

impl<T: DeserializeOwned> PerSurface<T> {
    pub fn parse(kind: Kind, name: &str, values: Option<&RawValue>) -> Result<Self> {
        let Some(values) = values else { return Ok(Self(Vec::new())) };
        let solids = match kind {
            Kind::MultiSolid | Kind::CompositeSolid => parse(values),
            Kind::Solid => parse(values).map(|shells| vec![shells]),
            _ => parse(values).map(|surfaces| vec![Some(vec![surfaces])]),
        };
        solids.map(Self).with_context(|| format!("its \"{name}\" lists do not suit the geometry's type"))
    }

    pub fn get(&self, [solid, shell, surface]: [usize; 3]) -> Option<&T> {
        self.0.get(solid)?.as_ref()?.get(shell)?.as_ref()?.get(surface)?.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = ([usize; 3], &T)> {
        fn present<U>(list: &List<U>) -> impl Iterator<Item = (usize, &U)> {
            list.iter().enumerate().filter_map(|(index, item)| Some((index, item.as_ref()?)))
        }
        present(&self.0).flat_map(|(solid, shells)| {
            present(shells).flat_map(move |(shell, all)| present(all).map(move |(at, one)| ([solid, shell, at], one)))
        })
    }
}

pub fn parse<T: DeserializeOwned>(value: &RawValue) -> Result<T> {
    serde_json::from_str(value.get()).map_err(|error| anyhow!(without_position(&error)))
}
