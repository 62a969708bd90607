//! `truetile stream`.

mod args;
mod text;

use std::{
    fs::{self, File},
    io::{BufWriter, Read},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
pub use args::Args;
use args::{Limits, PrefetchMode};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::{Outcome, output};
use crate::{
    Warning,
    stream::{
        camera::Viewport,
        client::{Client, Link, Settings},
        diagnosis::{Evidence, Finding, Sweep, diagnose},
        observer::Metrics,
        poses,
        report::{self, Page, Recorder, Recording},
        route::{PathOptions, Route},
        scene::Scene,
        title,
        trace::{self, Agreement, Trace},
        trip::{Trip, Watcher},
        tune::{Device, Recommendation, tune},
    },
    tileset::Tileset,
};

#[derive(Serialize)]
struct Report {
    client: Client,
    route: String,
    route_seconds: f64,
    viewport: [f64; 2],
    fovy: f64,
    threshold: f64,
    link: Link,
    /// The first is the one judged.
    runs: Vec<Run>,
    findings: Vec<Finding>,
    sweep: Sweep,
    #[serde(skip_serializing_if = "Option::is_none")]
    agreement: Option<Agreement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tuning: Vec<Recommendation>,
    /// One sentence for each limit that the judged run exceeds.
    exceeded: Vec<String>,
    warnings: Vec<Warning>,
}

#[derive(Serialize)]
struct Run {
    name: &'static str,
    #[serde(flatten)]
    metrics: Metrics,
    #[serde(skip)]
    settings: Settings,
    #[serde(skip)]
    recording: Option<Recording>,
}

pub fn run(args: Args) -> Result<Outcome> {
    for (path, signature) in [(&args.report, report::SIGNATURE), (&args.write_trace, trace::SIGNATURE)] {
        path.as_deref().map(|path| check_replaceable(path, signature)).transpose()?;
    }
    ensure!(args.report.is_none() || args.report != args.write_trace, "the report and the trace need a file each");
    let trace = args.camera.read_trace.as_deref().map(Trace::read).transpose()?;
    let client = args.client.client.or(trace.as_ref().and_then(|trace| trace.client)).unwrap_or_default();
    let scene = Scene::new(Arc::new(Tileset::open(&args.tileset)?), client)?;
    if let Some(path) = &args.camera.poses {
        return settle(&args, &scene, path);
    }
    let mut report = match &trace {
        Some(trace) => replay(&args, &scene, trace)?,
        None => fly(&args, &scene)?,
    };
    report.exceeded = exceeded(&args.limits, &report);
    if let Some(path) = &args.report {
        let page = Page {
            title: &title(&args.tileset),
            subtitle: &text::setting(&report),
            threshold: report.threshold,
            figures: text::figures(&report.runs),
            sweep: text::sweep(&report.sweep),
            tables: text::tuning(&report.tuning),
            runs: report.runs.iter_mut().filter_map(|run| run.recording.take()).collect(),
            findings: &report.findings,
        };
        fs::write(path, page.render(&scene)?).with_context(|| format!("cannot write {}", path.display()))?;
    }
    output::warn(&report.warnings);
    if args.json { output::print_json(&report) } else { output::print(text::summary(&report)) }?;
    Ok(if report.exceeded.is_empty() { Outcome::Passed } else { Outcome::FailedGate })
}

/// A slip of the hand must not turn a tileset or a camera path into a report.
fn check_replaceable(path: &Path, signature: &str) -> Result<()> {
    if path.is_file() {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(signature.len() as u64).read_to_end(&mut start));
        read.with_context(|| format!("cannot read {}", path.display()))?;
        let is_ours = start.is_empty() || start == signature.as_bytes();
        ensure!(is_ours, "{} exists and is another kind of file; remove it, or choose another name", path.display());
    }
    Ok(())
}

fn settle(args: &Args, scene: &Scene, path: &Path) -> Result<Outcome> {
    let of_device = args.client.device.map(|device| device.tier().viewports[0]);
    let [width, height] = args.camera.viewport.or(of_device).unwrap_or([800, 600]).map(f64::from);
    let defaults = poses::Defaults {
        width,
        height,
        fovy_degrees: args.camera.fovy.unwrap_or(60.0),
        threshold: args.client.threshold,
        profile: args.client.profile(scene.client),
    };
    let mut warnings = Vec::new();
    let settled = poses::settle(path, scene, &defaults, &mut warnings)?;
    output::warn(&warnings);
    match args.json {
        true => output::print_json(&json!({ "client": scene.client, "poses": settled, "warnings": warnings })),
        false => output::print(text::settled(&settled)),
    }?;
    Ok(Outcome::Passed)
}

fn fly(args: &Args, scene: &Scene) -> Result<Report> {
    let (camera, flight) = (&args.camera, args.camera.flight.unwrap_or_default());
    let options = PathOptions { crs: camera.path_crs.clone(), heights: camera.heights.clone() };
    let (name, route) = match &camera.path {
        Some(path) => (title(path), Route::read(path, &scene.site, &options)?),
        None => (flight.name().into(), flight.over(&scene.site)),
    };
    let route = camera.duration.into_iter().fold(route, Route::lasting);
    let trip = |prefetches| Trip {
        scene,
        route: &route,
        settings: args.client.settings(scene.client, prefetches),
        viewport: args.viewport(scene.client),
        threshold: args.client.threshold,
        frames_per_second: camera.fps,
    };
    let variants = match args.client.prefetch {
        PrefetchMode::Compare if route.seconds() > 0.0 => vec![false, true],
        mode => vec![mode == PrefetchMode::On],
    };
    let judged = trip(variants[0]);
    judged.read_ahead();
    let runs = variants.par_iter().enumerate().map(|(index, &prefetches)| {
        let (trip, name) = (trip(prefetches), if prefetches { "prefetch" } else { "no prefetch" });
        let trace_path = args.write_trace.as_deref().filter(|_| index == 0);
        let cannot_write = || format!("cannot write {}", trace_path.unwrap_or(Path::new("")).display());
        let file = trace_path.map(File::create).transpose().with_context(cannot_write)?;
        let mut writer = file.map(|file| trace::Writer::new(scene, BufWriter::new(file)));
        let run = record(args, scene, name, trip.settings, route.seconds(), |watcher| {
            trip.fly(&mut |frame, moment| {
                writer.iter_mut().for_each(|writer| writer.record(frame));
                watcher(frame, moment);
            })
        });
        writer.map(trace::Writer::finish).transpose().with_context(cannot_write)?;
        Ok(run)
    });
    let mut report = judge(args, scene, runs.collect::<Result<_>>()?, judged.viewport, judged.threshold);
    (report.route, report.route_seconds) = (name, route.seconds());
    if args.tune {
        let devices = args.client.device.map_or(Device::ALL.to_vec(), |device| vec![device]);
        report.tuning = tune(&judged, &devices, camera.viewport, camera.fovy.map(f64::to_radians));
    }
    Ok(report)
}

fn replay(args: &Args, scene: &Scene, trace: &Trace) -> Result<Report> {
    let warning = trace.check_names(scene)?;
    let settings = args.client.settings(scene.client, args.client.prefetch == PrefetchMode::On);
    let (seconds, camera) = trace.cameras().last().context("the trace holds no frames")?;
    let (captured, simulated) = rayon::join(
        || {
            record(args, scene, "captured", settings, seconds, |watcher| {
                trace.measure(scene, settings.profile, watcher)
            })
        },
        || record(args, scene, "simulated", settings, seconds, |watcher| trace.simulate(scene, settings, watcher)),
    );
    let mut report = judge(args, scene, vec![captured, simulated], camera.viewport, camera.threshold);
    let agreement = Agreement::of(trace, scene, &settings.profile);
    // Under a mismatch we cannot tell which tiles the client needed, so every other finding would mislead.
    if let Some(mismatch) = &agreement.mismatch {
        report.findings = vec![mismatch.clone()];
    }
    let route = args.camera.read_trace.as_deref().map(title).unwrap_or_default();
    Ok(Report {
        route,
        route_seconds: seconds,
        agreement: Some(agreement),
        warnings: warning.into_iter().collect(),
        ..report
    })
}

/// Makes a run, and records it if a report is wanted.
fn record(
    args: &Args,
    scene: &Scene,
    name: &'static str,
    settings: Settings,
    seconds: f64,
    run: impl FnOnce(Watcher) -> Metrics,
) -> Run {
    let mut recorder = args.report.is_some().then(|| Recorder::new(scene, name, seconds));
    let metrics = run(&mut |frame, moment| recorder.iter_mut().for_each(|recorder| recorder.record(frame, moment)));
    Run { name, metrics, settings, recording: recorder.map(Recorder::finish) }
}

fn judge(args: &Args, scene: &Scene, runs: Vec<Run>, viewport: Viewport, threshold: f64) -> Report {
    let settings = runs[0].settings;
    let sweep = Sweep::run(scene, &settings.profile, viewport, threshold);
    let findings = diagnose(&Evidence {
        scene,
        metrics: &runs[0].metrics,
        prefetched: runs.iter().find_map(|run| Some((&run.metrics, run.settings.prefetch?))),
        sweep: &sweep,
        threshold,
        budget: settings.profile.budget,
        device_memory: args.client.device.unwrap_or_default().tier().memory,
    });
    Report {
        client: scene.client,
        route: String::new(),
        route_seconds: 0.0,
        viewport: [viewport.width, viewport.height],
        fovy: viewport.fovy.to_degrees(),
        threshold,
        link: settings.link,
        runs,
        findings,
        sweep,
        agreement: None,
        tuning: Vec::new(),
        exceeded: Vec::new(),
        warnings: Vec::new(),
    }
}

fn exceeded(limits: &Limits, report: &Report) -> Vec<String> {
    let metrics = &report.runs[0].metrics;
    let measures = [
        ("--max-pops", limits.max_pops.map(f64::from), f64::from(metrics.pops)),
        ("--max-over-fetch", limits.max_over_fetch, metrics.over_fetch),
        ("--max-full-detail", limits.max_full_detail, metrics.full_detail_seconds.unwrap_or(f64::INFINITY)),
        ("--max-memory", limits.max_memory.map(|size| size.0 as f64), metrics.peak_resident.bytes as f64),
    ];
    let mut exceeded = Vec::new();
    for (flag, limit, value) in measures {
        let shown = if value.is_finite() { format!("{}", (value * 1e3).ceil() / 1e3) } else { "never".into() };
        exceeded
            .extend(limit.filter(|&limit| value > limit).map(|limit| format!("{flag} is {limit}; measured: {shown}")));
    }
    // A flight that shows nothing, or a trace in the wrong frame, would otherwise be within every limit.
    let is_void = |finding: &&Finding| finding.code == "nothing-drawn" || finding.code.ends_with("-mismatch");
    if measures.iter().any(|(_, limit, _)| limit.is_some()) {
        exceeded.extend(
            report.findings.iter().find(is_void).map(|finding| format!("no limit can be judged: {}", finding.code)),
        );
    }
    if limits.strict && !report.findings.is_empty() {
        exceeded.push(format!("--strict allows no findings; measured: {}", report.findings.len()));
    }
    exceeded
}
