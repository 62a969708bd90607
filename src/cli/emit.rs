//! `truetile emit`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{
    Outcome, output,
    tiling::{Destination, Report, ResourceArgs},
};
use crate::build::emit::{DecimationFault, Options, emit};

/// Make a tileset from your own tree and LOD meshes, with measured errors
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  truetile emit tree.json -o tiles\n  \
                        truetile emit model.ply lods/model_lod*.ply -o tiles\n\n\
                        A tree is {\"id\": \"root\", \"mesh\": \"root.obj\", \"children\": [...]}; a tile may add a \"box\" \
                        and a \"source\".")]
pub struct Args {
    /// A tree as JSON; or a mesh at full detail, then each coarser level of it
    #[arg(required = true, value_name = "TREE.json | MESH")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    resources: ResourceArgs,
}

pub fn run(Args { inputs, destination, options, resources }: Args) -> Result<Outcome> {
    let emitted = emit(&inputs, &destination.output, destination.force, &options, &resources.resources());
    match emitted {
        Ok(staged) => {
            Report::new(&destination.output, &staged, options.errors).print(destination.json)?;
            Ok(Outcome::Passed)
        }
        Err(error) => {
            let fault: DecimationFault = error.downcast()?;
            output::note(format_args!("error: {fault}"));
            if destination.json {
                output::print_json(&json!({ "decimation_faults": fault.inversions }))?;
            }
            Ok(Outcome::FailedGate)
        }
    }
}
