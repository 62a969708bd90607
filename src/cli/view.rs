//! `truetile view`.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail};

use super::{Outcome, output};
use crate::{
    stream::{client::Client, scene::Scene, title, viewer::Viewer},
    tileset::Tileset,
};

/// Look at a tileset in CesiumJS, served to this machine only
#[derive(clap::Args)]
#[command(after_help = "Example:\n  truetile view out\n  truetile view out --cesium node_modules/cesium --port 8080")]
pub struct Args {
    /// A tileset.json, its folder or a .3tz
    tileset: PathBuf,
    /// Serve CesiumJS from this copy, a release or the npm package, in place of its CDN
    #[arg(long, value_name = "DIR")]
    cesium: Option<PathBuf>,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print the address as JSON, on one line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let scene = Scene::new(Arc::new(Tileset::open(&args.tileset)?), Client::Cesiumjs)?;
    let (viewer, warnings) =
        Viewer::bind(&scene, &title(&args.tileset), args.cesium.as_deref(), args.port.unwrap_or(0))?;
    output::warn(&warnings);
    if args.json {
        output::print(serde_json::json!({ "url": viewer.url(), "warnings": warnings }))?;
    } else {
        output::print(viewer.url())?;
        output::note("Open this address in a browser. Ctrl-C stops the server.");
    }
    viewer.serve();
    bail!("the server's socket has closed")
}
