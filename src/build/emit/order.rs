//! Checks that each level is coarser than the next.

use std::fmt;

use anyhow::{Result, ensure};

use super::{tiles::Made, tree::Node};
use crate::{Warning, deviation::Metric};

/// A chain in which a coarser level is proven closer to the source than a finer one.
#[derive(Debug)]
pub struct DecimationFault {
    pub inversions: Vec<Inversion>,
}

/// Lengths are in metres.
#[derive(Debug, serde::Serialize)]
pub struct Inversion {
    pub coarser: String,
    pub coarser_at_most: f64,
    pub finer: String,
    pub finer_at_least: f64,
}

impl fmt::Display for Inversion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { coarser, coarser_at_most, finer, finer_at_least } = self;
        write!(
            f,
            "{finer} deviates by at least {finer_at_least:.4} m, but the coarser {coarser} by at most {coarser_at_most:.4} m"
        )
    }
}

impl fmt::Display for DecimationFault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("decimation fault: ")?;
        self.inversions.iter().try_for_each(|inversion| write!(f, "{inversion}; "))?;
        f.write_str("decimate the finer level again, or leave it out")
    }
}

impl std::error::Error for DecimationFault {}

/// Turns round a chain that was given coarsest first, as its triangle counts show.
pub fn put_finest_last(chain: &mut [Node], triangles: impl Fn(&Node) -> u64) -> Result<()> {
    if chain.is_sorted_by(|above, below| triangles(above) > triangles(below)) {
        let reversed: Vec<_> = chain.iter().rev().map(|node| node.meshes.clone()).collect();
        chain.iter_mut().zip(reversed).for_each(|(node, meshes)| node.meshes = meshes);
    }
    let (source, largest) = (&chain[chain.len() - 1], chain.iter().max_by_key(|node| triangles(node)));
    let largest = largest.expect("a chain is not empty");
    ensure!(
        triangles(largest) == triangles(source),
        "{} has more triangles than {}: list the full-detail mesh first, then each coarser level",
        largest.label(),
        source.label()
    );
    Ok(())
}

/// Fails a chain. In a tree a parent may well be better than one of its children, so that only warns.
///
/// `step` is the lattice's, in metres.
pub fn check(nodes: &[Node], made: &[Made], metric: Metric, step: f64) -> Result<Vec<Warning>> {
    let inversion = |(finer, node): (usize, &Node)| {
        let coarser = node.parent?;
        let (at_most, at_least) = (made[coarser].deviation()?.upper(metric), made[finer].deviation()?.lower(metric));
        (at_most < at_least).then(|| Inversion {
            coarser: nodes[coarser].label(),
            coarser_at_most: at_most * step,
            finer: node.label(),
            finer_at_least: at_least * step,
        })
    };
    let inversions: Vec<Inversion> = nodes.iter().enumerate().filter_map(inversion).collect();
    let Some(first) = inversions.first() else { return Ok(Vec::new()) };
    if nodes.iter().all(|node| node.children.len() <= 1) {
        return Err(DecimationFault { inversions }.into());
    }
    let count = inversions.len();
    let message = format!("tiles that are worse than their parents, whose errors were raised: {count}; first, {first}");
    Ok(vec![Warning::new("worse-than-parent", message)])
}
