//! Pix4D's `<project>_offset.xyz` and `<project>_wkt.prj`.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Listing, Sidecar, lower_case, parse, read_wkt};
use crate::georef::options::position;

const OFFSET_ENDING: &str = "_offset.xyz";

/// The projects whose offsets are in `folder`, or else in its `params`. An offset copied beside a
/// mesh takes its CRS from one of `params_above`.
pub fn find(
    folder: &Listing,
    params: &Listing,
    params_above: impl Iterator<Item = Arc<Listing>>,
) -> Result<Vec<Sidecar>> {
    let has_offsets = folder.keys().any(|name| name.ends_with(OFFSET_ENDING));
    let above: Vec<_> = params_above.take_while(|_| has_offsets).collect();
    let listing = if has_offsets { folder } else { params };
    let mut found = Vec::new();
    for (project, path) in listing.iter().filter_map(|(name, path)| Some((name.strip_suffix(OFFSET_ENDING)?, path))) {
        let wkt_name = format!("{project}_wkt.prj");
        let wkt = listing.get(&wkt_name).or_else(|| above.iter().find_map(|params| params.get(&wkt_name)));
        let crs = wkt.map(|path| read_wkt(path)).transpose()?;
        let mut sidecar = Sidecar::new(path, "Pix4D", crs, parse(path, position)?);
        sidecar.files.extend(wkt.cloned());
        found.push(sidecar);
    }
    Ok(found)
}

/// Pix4D starts a mesh's name with its project's.
pub fn choose(projects: &[Sidecar], mesh_stem: &str) -> Result<Sidecar> {
    let name =
        |sidecar: &Sidecar| lower_case(sidecar.files[0].file_name().unwrap_or_default()).replace(OFFSET_ENDING, "");
    let chosen = projects.iter().filter(|p| mesh_stem.starts_with(&name(p))).max_by_key(|p| name(p).len());
    chosen.cloned().with_context(|| {
        let (first, second) = (&projects[0].name, &projects[1].name);
        format!("both {first} and {second} could apply: name the mesh after its project, or give --crs and --offset")
    })
}
