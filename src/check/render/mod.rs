//! A report for people and for CI systems. Every form shows the same findings.

mod junit;
mod sarif;

use std::fmt::Write;

use clap::ValueEnum;

pub use self::{junit::junit, sarif::sarif};
use super::{Coverage, Finding, Report};

fn groups(report: &Report) -> impl Iterator<Item = &[Finding]> {
    report.findings.chunk_by(|a, b| a.code == b.code)
}

/// Names come from the tileset, and must not steer a terminal or start a line of their own in a CI log.
fn line(Finding { tile, uri, message, .. }: &Finding) -> String {
    let file = uri.as_ref().filter(|uri| !message.starts_with(*uri)).map(|uri| format!(" ({uri})")).unwrap_or_default();
    printable(&format!("{tile}{file}: {message}"))
}

fn printable(text: &str) -> String {
    let is_hidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars()
        .flat_map(|c| c.escape_default().filter(move |_| is_hidden(c)).chain((!is_hidden(c)).then_some(c)))
        .collect()
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows at most `most` findings of each code.
pub fn text(report: &Report, most: usize) -> String {
    let mut text = String::new();
    for group in groups(report) {
        let Finding { code, severity, .. } = group[0];
        let _ = writeln!(text, "{severity} [{code}]: {} ({})", code.summary(), group.len());
        text.extend(group.iter().take(most).map(|finding| format!("  {}\n", line(finding))));
        if group.len() > most {
            let _ = writeln!(text, "  and {} more; --all lists them", group.len() - most);
        }
        let _ = writeln!(text, "  help: {}\n", code.cure());
    }
    let verdict = if report.passed { "Passed" } else { "Failed" };
    let counts = [(report.tiles, "tile"), (report.errors, "error"), (report.warnings, "warning")];
    let allowed = if report.allowed > 0 { format!(", {} allowed", report.allowed) } else { String::new() };
    let counts = counts.map(|(count, noun)| counted(count, noun)).join(", ");
    format!("{text}{verdict}: {counts}{allowed}.\n{}", coverage(report.deep.as_ref()))
}

fn coverage(deep: Option<&Coverage>) -> String {
    let Some(Coverage { metric, error_scale, measured_tiles, unmeasured_tiles, hashed_files }) = deep else {
        return "Errors and volumes were not measured against the content; --deep does that.".into();
    };
    let metric = metric.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    let scale = if *error_scale == 1.0 { String::new() } else { format!(", times the recorded {error_scale}") };
    let hashes = hashed_files.map_or("There is no manifest to hold files against.".into(), |files| {
        format!("Held {} against the manifest.", counted(files, "file"))
    });
    let parents = counted(measured_tiles + unmeasured_tiles, "parent tile");
    format!("Measured {measured_tiles} of {parents} ({metric}{scale}). {hashes}")
}
