//! `truetile build`.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    Outcome,
    tiling::{Destination, Report, ResourceArgs},
};
use crate::build::{Options, build};

/// Turn meshes into a tileset: decimate, measure, assign errors, check and write
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  truetile build survey/model.obj -o tiles --crs EPSG:32618 --offset 585000,4500000,0"
)]
pub struct Args {
    /// PLY, OBJ, STL, glTF or CityJSON files, folders or patterns of them, or a tileset
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    resources: ResourceArgs,
}

pub fn run(Args { sources, destination, options, resources }: Args) -> Result<Outcome> {
    let built = build(&sources, &destination.output, destination.force, &options, &resources.resources())?;
    Report::new(&destination.output, &built, options.errors).print(destination.json)?;
    Ok(Outcome::Passed)
}
