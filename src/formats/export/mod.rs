//! Writes a mesh as one PLY, OBJ or GLB file, in the coordinates that it is given in.
//!
//! Positions and vertex colours are written; other attributes are not.

mod glb;
mod obj;
mod ply;

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::geometry::{Mesh, Point, Rgba};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Ply,
    Obj,
    Glb,
}

impl Format {
    /// The format that a path's extension names, in any letter case.
    pub fn of(path: &Path) -> Option<Self> {
        clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok()
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Ply => "ply",
            Self::Obj => "obj",
            Self::Glb => "glb",
        }
    }

    /// Moves positions to where a reader of this format will find them. Only GLB has less than double precision.
    pub fn round(self, positions: &mut [Point]) {
        if self == Self::Glb {
            let centre = glb::centre(positions);
            for position in positions {
                let offset = glb::offset(*position, centre);
                *position = std::array::from_fn(|i| f64::from(centre[i]) + f64::from(offset[i]));
            }
        }
    }
}

/// Writes `mesh` to `path`, replacing any file there.
pub fn write(path: &Path, format: Format, mesh: &Mesh) -> Result<()> {
    let attempt = || -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
        let indexed = Indexed::new(mesh);
        match format {
            Format::Ply => ply::write(&mut out, &indexed)?,
            Format::Obj => obj::write(&mut out, &indexed)?,
            Format::Glb => out.write_all(&glb::encode(&indexed)?)?,
        }
        Ok(out.flush()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// A mesh whose colours belong to vertices, as all three formats have them.
struct Indexed {
    positions: Vec<Point>,
    /// Empty, or one per position.
    colours: Vec<Rgba>,
    triangles: Vec<[u32; 3]>,
}

impl Indexed {
    /// Repeats a vertex once for each further colour that its corners have.
    fn new(mesh: &Mesh) -> Self {
        let (mut positions, mut triangles) = (mesh.positions.clone(), mesh.triangles.clone());
        let mut colours = vec![None; if mesh.colours.is_empty() { 0 } else { positions.len() }];
        let mut repeats = FxHashMap::default();
        for (vertex, &colour) in triangles.as_flattened_mut().iter_mut().zip(mesh.colours.as_flattened()) {
            if *colours[*vertex as usize].get_or_insert(colour) != colour {
                *vertex = *repeats.entry((*vertex, colour)).or_insert_with(|| {
                    positions.push(mesh.positions[*vertex as usize]);
                    colours.push(Some(colour));
                    positions.len() as u32 - 1
                });
            }
        }
        Self { positions, colours: colours.into_iter().map(Option::unwrap_or_default).collect(), triangles }
    }
}
