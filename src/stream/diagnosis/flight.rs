//! The symptoms that show in a run's figures. docs/stream.md lists the limits.

use super::{Evidence, Finding, percent};
use crate::stream::{
    bytes,
    client::{Client, Size},
    observer::Failure,
    tune::look_ahead_for,
};

const FIRST_DETAIL_SECONDS: f64 = 2.0;
const FULL_DETAIL_SECONDS: f64 = 5.0;
/// Every fetch over a real network outlasts two frames, so pops are a finding only when they last.
const POP_SECONDS: f64 = 0.5;
/// A healthy level is about twice as coarse as the next, so this is more than one level behind.
const ERROR_OVER_THRESHOLD: f64 = 4.0;
/// Ancestors and off-screen siblings alone take a healthy REPLACE tree to about 2.
const OVER_FETCH: f64 = 3.0;
const WASTED_PERCENT: f64 = 15.0;
const REFETCHED_PERCENT: f64 = 10.0;
const SATURATED_SHARE: f64 = 0.25;

pub const RULES: [fn(&Evidence) -> Option<Finding>; 12] = [
    failed_tiles,
    first_detail,
    full_detail,
    budget_too_small,
    high_residency,
    thrash,
    saturated_queue,
    pops,
    blurry,
    over_fetch,
    short_look_ahead,
    wasted_prefetch,
];

fn failed_tiles(Evidence { metrics, .. }: &Evidence) -> Option<Finding> {
    let Failure { uri, reason } = metrics.failed.first()?;
    let message = format!("{} failed to load, such as {uri}: {reason}", count(metrics.failed.len()));
    Some(Finding::new("failed-tiles", message, "No client tries again. `truetile check` lists every broken file."))
}

fn first_detail(Evidence { metrics, .. }: &Evidence) -> Option<Finding> {
    let Some(seconds) = metrics.first_detail_seconds else {
        let fix = "Aim the camera at the model, or raise the top-level geometricError: `truetile assign` sets it.";
        return Some(Finding::new("nothing-drawn", "nothing was drawn in any frame", fix));
    };
    let fix = "Give the root a small, coarse mesh, and split a large tileset.json into external tilesets.";
    (seconds > FIRST_DETAIL_SECONDS)
        .then(|| Finding::new("slow-first-detail", format!("the screen is empty for {seconds:.1} s"), fix))
}

fn full_detail(Evidence { metrics, .. }: &Evidence) -> Option<Finding> {
    metrics.first_detail_seconds?;
    let (message, fix) = match metrics.full_detail_seconds {
        Some(seconds) if seconds <= FULL_DETAIL_SECONDS => return None,
        Some(seconds) => (
            format!("the first view takes {seconds:.1} s to reach full detail"),
            "Compress geometry and textures, or raise the threshold; --tune finds one.",
        ),
        None => (
            "the first view never reaches full detail".into(),
            "Mend any failed tile, and give the cache room for the view; if neither is reported, the view is too heavy.",
        ),
    };
    Some(Finding::new("slow-full-detail", message, fix))
}

fn budget_too_small(Evidence { metrics, budget, .. }: &Evidence) -> Option<Finding> {
    let (view, size) = (metrics.peak_view, budget.size);
    let allowed = if view.bytes > size.bytes { bytes(size.bytes) } else { count(size.tiles as usize) };
    let effect = match view.fits(budget.ceiling()) {
        true => "the client overruns it, and keeps nothing that leaves the screen",
        false => "the view cannot sharpen",
    };
    let message = format!("one view needs {}, and the budget is {allowed}: {effect}", amount(view));
    let fix = "Give the cache at least that much, or raise the threshold.";
    (!view.fits(size)).then(|| Finding::new("budget-too-small", message, fix))
}

fn high_residency(Evidence { metrics, device_memory, .. }: &Evidence) -> Option<Finding> {
    let message =
        format!("up to {} is resident, and the device has {}", amount(metrics.peak_resident), bytes(*device_memory));
    let fix = match metrics.peak_view.bytes > *device_memory {
        true => "Raise the threshold, or use smaller or KTX2 textures.".into(),
        false => format!("Shrink the cache: one view needs only {}.", bytes(metrics.peak_view.bytes)),
    };
    (metrics.peak_resident.bytes > *device_memory).then(|| Finding::new("high-residency", message, fix))
}

fn thrash(Evidence { metrics, .. }: &Evidence) -> Option<Finding> {
    let share = percent(metrics.refetched_bytes, metrics.received_bytes);
    let message = format!("{} loads, {share:.0}% of all bytes, were of tiles that had been evicted", metrics.refetches);
    let wanted = metrics.peak_view.max(metrics.peak_resident).bytes.saturating_mul(2);
    let fix = format!("Enlarge the cache to about {}.", bytes(wanted));
    (share > REFETCHED_PERCENT).then(|| Finding::new("thrash", message, fix))
}

fn saturated_queue(Evidence { metrics, .. }: &Evidence) -> Option<Finding> {
    let message = format!("tiles were waiting for a free request in {:.0}% of frames", 100.0 * metrics.saturated_share);
    let mean = metrics.received_bytes / u64::from(metrics.requests.max(1));
    let fix = match mean < 50_000 {
        true => format!("Tiles average only {}: make fewer, larger ones, or allow more requests.", bytes(mean)),
        false => "The link is full: compress the tiles, or raise the threshold.".into(),
    };
    (metrics.saturated_share > SATURATED_SHARE).then(|| Finding::new("saturated-queue", message, fix))
}

fn pops(Evidence { metrics, prefetched, scene, .. }: &Evidence) -> Option<Finding> {
    let (frames, seconds) = (metrics.pop_frames.p95, metrics.pop_seconds.p95);
    let message = format!(
        "{} came late, one in twenty by {frames} frames ({seconds:.1} s) or more",
        count(metrics.pops as usize)
    );
    let mut fix = match prefetched {
        Some((early, _)) if early.pops * 2 < metrics.pops => format!("Prefetch leaves {} of them.", early.pops),
        _ => "Make tiles lighter, or raise the threshold.".into(),
    };
    if scene.client == Client::Cesiumjs && seconds > 2.0 * metrics.fetch_seconds.p95 && metrics.saturated_share == 0.0 {
        fix += " CesiumJS holds requests back while the camera moves: try cullRequestsWhileMoving: false \
                (--request-while-moving).";
    }
    (seconds > POP_SECONDS).then(|| Finding::new("pops", message, fix))
}

fn blurry(Evidence { metrics, threshold, .. }: &Evidence) -> Option<Finding> {
    let pixels = metrics.error_pixels.p95;
    let message =
        format!("in one frame of twenty the error on screen is {pixels:.0} px or more; the threshold is {threshold}");
    let fix = match metrics.sharp_share > 0.95 {
        true => "The finest tiles are too coarse for this flight: build from a finer source, or keep further away.",
        false => {
            "Detail arrives too late: prefetch, make tiles lighter, or add a level between the coarse and the fine."
        }
    };
    (pixels > ERROR_OVER_THRESHOLD * threshold).then(|| Finding::new("blurry", message, fix))
}

fn over_fetch(Evidence { metrics, .. }: &Evidence) -> Option<Finding> {
    let (received, drawn) = (bytes(metrics.received_bytes), bytes(metrics.drawn_bytes));
    let message = format!("{received} was fetched to draw {drawn}: {:.1} times as much", metrics.over_fetch);
    let fix = "Clients fetch every ancestor and sibling of what they draw: give tiles about four children, and make \
               each level much lighter than the next.";
    (metrics.over_fetch > OVER_FETCH && metrics.drawn_bytes > 0).then(|| Finding::new("over-fetch", message, fix))
}

fn short_look_ahead(Evidence { prefetched, .. }: &Evidence) -> Option<Finding> {
    let (metrics, prefetch) = prefetched.as_ref()?;
    let (fetch, ahead) = (metrics.fetch_seconds.p95, prefetch.look_ahead_seconds);
    let message = format!("prefetch looks {ahead} s ahead, and one fetch in twenty takes {fetch:.2} s or more");
    let fix = format!("Look {} s ahead (--look-ahead).", look_ahead_for(metrics));
    (metrics.prefetched_bytes > 0 && fetch > ahead).then(|| Finding::new("short-look-ahead", message, fix))
}

fn wasted_prefetch(Evidence { prefetched, .. }: &Evidence) -> Option<Finding> {
    let (metrics, _) = prefetched.as_ref()?;
    let share = percent(metrics.wasted_prefetch_bytes, metrics.received_bytes.max(metrics.prefetched_bytes));
    let message = format!(
        "{}, {share:.0}% of all bytes, was prefetched for views that never came",
        bytes(metrics.wasted_prefetch_bytes)
    );
    let fix = "The camera changes course within the look-ahead: shorten it (--look-ahead).";
    (share > WASTED_PERCENT).then(|| Finding::new("wasted-prefetch", message, fix))
}

fn count(tiles: usize) -> String {
    format!("{tiles} tile{}", if tiles == 1 { "" } else { "s" })
}

fn amount(size: Size) -> String {
    format!("{} in {}", bytes(size.bytes), count(size.tiles as usize))
}
