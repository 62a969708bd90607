//! `truetile completions` and `truetile man`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::{Cli, Outcome, output};

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  truetile completions bash > ~/.local/share/bash-completion/completions/truetile")]
pub struct CompletionArgs {
    shell: clap_complete::Shell,
}

pub fn completions(CompletionArgs { shell }: CompletionArgs) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "truetile", &mut script);
    output::print(String::from_utf8(script)?.trim_end())?;
    Ok(Outcome::Passed)
}

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  truetile man ~/.local/share/man/man1")]
pub struct ManArgs {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn man(ManArgs { folder }: ManArgs) -> Result<Outcome> {
    let written = fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
    written.with_context(|| format!("cannot write manual pages in {}", folder.display()))?;
    Ok(Outcome::Passed)
}
