//! Builds a tileset, and prints what was proven of each parent tile.
//!
//! `cargo run --example build -- fixtures/hamlet.obj out`

use std::path::PathBuf;

use anyhow::{Result, bail};
use truetile::build::{Options, Resources, build};

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [sources @ .., output] = &arguments[..] else { bail!("usage: build SOURCE... OUTPUT") };
    let options = Options { max_triangles: 1000, ..Options::default() };
    let built = build(sources, output, false, &options, &Resources::default())?;
    for tile in &built.manifest.tiles {
        if let Some(missing) = tile.from_source {
            println!("{}: misses between {:.3} and {:.3} m of the source", tile.tile, missing.lower, missing.upper);
        }
    }
    Ok(())
}
