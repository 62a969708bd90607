//! `truetile rebuild`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("rebuild is not available yet")
}
