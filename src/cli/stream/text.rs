//! The figures of `truetile stream` in words, for the terminal and for the HTML report alike.

use super::{Report, Run};
use crate::{
    cli::output::{self, bytes, figure},
    stream::{
        diagnosis::{Step, Sweep},
        observer::Metrics,
        poses::Settled,
        report::Table,
        tune::Recommendation,
    },
};

type Row = (&'static str, fn(&Metrics) -> String);

const ROWS: [Row; 15] = [
    ("First detail", |run| seconds(run.first_detail_seconds)),
    ("Full detail", |run| seconds(run.full_detail_seconds)),
    ("Pops, of tiles that appeared", |run| format!("{} of {}", run.pops, run.appearances)),
    ("Pop latency, median / p95", |run| format!("{} / {} frames", run.pop_frames.median, run.pop_frames.p95)),
    ("Frames at full detail", |run| percent(run.sharp_share)),
    ("Error on screen, median / p95", |run| format!("{:.1} / {:.1} px", run.error_pixels.median, run.error_pixels.p95)),
    ("Downloaded", |run| bytes(run.received_bytes)),
    ("Over-fetch", |run| format!("{:.2}x", run.over_fetch)),
    ("Wasted prefetch", |run| bytes(run.wasted_prefetch_bytes)),
    ("Requests / cancelled / failed", |run| format!("{} / {} / {}", run.requests, run.cancelled, run.failed.len())),
    ("Fetch time, median / p95", |run| {
        format!("{:.0} / {:.0} ms", 1e3 * run.fetch_seconds.median, 1e3 * run.fetch_seconds.p95)
    }),
    ("Frames with a full queue", |run| percent(run.saturated_share)),
    ("Peak memory / one view", |run| format!("{} / {}", bytes(run.peak_resident.bytes), bytes(run.peak_view.bytes))),
    ("Refetched after eviction", |run| bytes(run.refetched_bytes)),
    ("Peak triangles", |run| run.peak_triangles.to_string()),
];

fn seconds(seconds: Option<f64>) -> String {
    seconds.map_or("never".into(), |seconds| format!("{seconds:.2} s"))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn setting(report: &Report) -> String {
    let Report { route, route_seconds, viewport: [width, height], threshold, link, .. } = report;
    format!(
        "{route}, {route_seconds:.1} s, in {} at {width}x{height}, threshold {threshold} px, {} Mbit/s, {} ms latency",
        report.client.name(),
        (link.bytes_per_second * 8e-3).round() / 1e3,
        (link.latency_seconds * 1e6).round() / 1e3,
    )
}

fn table<const N: usize>(caption: &'static str, header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Table {
    Table { caption, rows: std::iter::once(header.map(String::from)).chain(rows).map(Vec::from).collect() }
}

fn aligned<const N: usize>(Table { rows, .. }: &Table) -> String {
    let cells = |row: &Vec<String>| std::array::from_fn::<_, N, _>(|i| row.get(i).cloned().unwrap_or_default());
    output::table(cells(&rows[0]).each_ref().map(String::as_str), rows[1..].iter().map(cells))
}

pub fn figures(runs: &[Run]) -> Table {
    let row =
        |label: &str, cell: &dyn Fn(&Run) -> String| [label.into()].into_iter().chain(runs.iter().map(cell)).collect();
    let body = ROWS.iter().map(|(label, cell)| row(label, &|run| cell(&run.metrics)));
    Table { caption: "Figures", rows: std::iter::once(row("", &|run| run.name.into())).chain(body).collect() }
}

fn device(tuned: &Recommendation) -> String {
    format!("{} {}x{}", tuned.device, tuned.viewport[0], tuned.viewport[1])
}

fn trials(tuning: &[Recommendation]) -> Table {
    let rows = tuning.iter().flat_map(|tuned| {
        tuned.trials.iter().map(move |trial| {
            let run = &trial.metrics;
            [
                device(tuned),
                trial.threshold.to_string(),
                seconds(run.full_detail_seconds),
                seconds(Some(run.pop_seconds.p95)),
                bytes(run.received_bytes),
                bytes(run.peak_view.bytes),
                run.peak_triangles.to_string(),
                match trial.exceeds.is_empty() {
                    true if trial.threshold == tuned.threshold => "recommended".into(),
                    true => "fits".into(),
                    false => format!("over: {}", trial.exceeds.join(", ")),
                },
            ]
        })
    });
    let header = ["Device", "Threshold", "Full detail", "Pop p95", "Downloaded", "One view", "Triangles", "Verdict"];
    table("Tuning", header, rows)
}

pub fn tuning(tuning: &[Recommendation]) -> Vec<Table> {
    if tuning.is_empty() {
        return Vec::new();
    }
    let advice = |tuned| [device(tuned), tuned.cesium_options.clone(), format!("{} s", tuned.look_ahead_seconds)];
    vec![table("Recommended", ["Device", "CesiumJS options", "Look-ahead"], tuning.iter().map(advice)), trials(tuning)]
}

/// The first step at each depth.
pub fn sweep(sweep: &Sweep) -> Table {
    let rows =
        sweep.steps.chunk_by(|a, b| (a.deepest_level, a.tiles > 0) == (b.deepest_level, b.tiles > 0)).map(|steps| {
            let Step { distance, model_pixels, tiles, deepest_level, .. } = steps[0];
            let level = if tiles > 0 { deepest_level.to_string() } else { "none".into() };
            [level, format!("{} m", figure(distance)), format!("{model_pixels:.0} px"), tiles.to_string()]
        });
    table("Approach from above", ["Deepest level", "From", "Model across", "Tiles drawn"], rows)
}

pub fn summary(report: &Report) -> String {
    let mut parts = vec![setting(report), aligned::<3>(&figures(&report.runs))];
    if let [before, after] = &report.runs[..]
        && report.agreement.is_none()
        && before.metrics.pops > 0
    {
        let (before, after) = (&before.metrics, &after.metrics);
        let more_bytes = after.received_bytes as f64 / before.received_bytes.max(1) as f64 - 1.0;
        parts.push(format!(
            "Prefetch takes pops from {} to {}, for {:+.0}% bytes.",
            before.pops,
            after.pops,
            100.0 * more_bytes
        ));
    }
    if let Some(agreement) = &report.agreement {
        parts.push(agreement.sse.map_or("The trace logs no screen-space errors to compare.".into(), |sse| {
            format!(
                "Logged screen-space errors are {:.3} to {:.3} times ours (p10 to p90 of {}).",
                sse.p10, sse.p90, sse.count
            )
        }));
    }
    let findings = report.findings.iter().map(|found| format!("[{}] {}\n  {}", found.code, found.message, found.fix));
    parts.push(findings.reduce(|all, next| all + "\n" + &next).unwrap_or("No findings.".into()));
    if !report.tuning.is_empty() {
        parts.push(aligned::<8>(&trials(&report.tuning)));
        parts.push(report.tuning.iter().map(paste).collect::<Vec<_>>().join("\n"));
    }
    parts.extend(report.exceeded.iter().map(|sentence| format!("FAILED: {sentence}")));
    parts.join("\n\n")
}

fn paste(tuned: &Recommendation) -> String {
    let caveat =
        if tuned.exceeds.is_empty() { String::new() } else { format!("; still over: {}", tuned.exceeds.join(", ")) };
    format!(
        "// {}; to prefetch, look {} s ahead{caveat}\n{}",
        device(tuned),
        tuned.look_ahead_seconds,
        tuned.cesium_options
    )
}

pub fn settled(poses: &[Settled]) -> String {
    let rows = poses.iter().map(|pose| {
        let largest = pose.selected.iter().filter_map(|tile| tile.sse).fold(0.0, f64::max);
        [
            pose.name.clone(),
            pose.selected.len().to_string(),
            pose.triangles.to_string(),
            format!("{} px", figure(largest)),
            bytes(pose.received_bytes),
            bytes(pose.resident_bytes),
            pose.failed.len().to_string(),
        ]
    });
    output::table(["Pose", "Tiles", "Triangles", "Largest error", "Downloaded", "Memory", "Failed"], rows)
}
