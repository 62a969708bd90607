//! How a tileset will stream: a client's frame loop, run without a screen and always with the same result.
//!
//! | Module | Job |
//! |---|---|
//! | [`camera`], [`route`] | Poses, built-in flights and path files. |
//! | [`scene`] | The tile tree as one client understands it. |
//! | [`client`] | Traversal, queue, network, cache, prefetch and fade. |
//! | [`trip`], [`poses`] | A flight, and settled views. |
//! | [`observer`], [`diagnosis`] | Frames into figures, and figures into findings. |
//! | [`trace`] | Frames to and from a file, so that a real client's get the same diagnosis. |
//! | [`tune`] | Settings for each kind of device. |
//! | [`report`], [`viewer`] | The HTML report, and the server behind `truetile view`. |

pub mod camera;
pub mod client;
pub mod diagnosis;
#[cfg(test)]
mod made;
pub mod observer;
pub mod poses;
pub mod report;
pub mod route;
pub mod scene;
pub mod spread;
pub mod trace;
pub mod trip;
pub mod tune;
pub mod viewer;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

use crate::tileset::Tileset;

fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!bytes.contains(&0), "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// `stated` is a float, since some writers of JSON spell 1 as 1.0.
fn check_version(stated: f64, known: u32) -> Result<()> {
    ensure!(stated == f64::from(known), "it is of format version {stated}, and this truetile reads version {known}");
    Ok(())
}

/// For messages.
fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

/// Names a tileset or a file without its folders or a URL's query, which are the user's own business.
pub fn title(location: &Path) -> String {
    let whole = std::path::absolute(Tileset::name(location)).unwrap_or_default();
    let mut names = whole.iter().rev().filter(|name| *name != "tileset.json");
    names.next().unwrap_or_default().to_string_lossy().into()
}
