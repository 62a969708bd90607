//! The flags of `truetile stream`, and what they resolve to.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use crate::{
    georef::Heights,
    stream::{
        camera::Viewport,
        client::{Client, Link, Prefetch, Profile, Settings, WhenFull},
        route::{Flight, MAX_SECONDS},
        tune::Device,
    },
};

const EXAMPLES: &str = "Examples:
  truetile stream out --report stream.html
  truetile stream out --flight street --device phone --max-over-fetch 2.5
  truetile stream out --path flight.csv --path-crs EPSG:28992
  truetile stream out --tune";

/// Simulate how a client streams a tileset, and name the fix for each symptom
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A tileset.json, its folder, a .3tz or a URL
    pub tileset: PathBuf,
    /// Also sweep thresholds, viewports and devices, and recommend settings for each
    #[arg(long, conflicts_with_all = ["poses", "read_trace"])]
    pub tune: bool,
    /// Write a self-contained page with charts and a map
    #[arg(long, value_name = "FILE.html", conflicts_with = "poses")]
    pub report: Option<PathBuf>,
    /// Write each frame of the judged run, as JSON Lines
    #[arg(long, value_name = "FILE", conflicts_with_all = ["poses", "read_trace"])]
    pub write_trace: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub camera: CameraArgs,
    #[command(flatten)]
    pub client: ClientArgs,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Camera")]
pub struct CameraArgs {
    /// A flight fitted to the tileset [default: flyover]
    #[arg(long, ignore_case = true, group = "route")]
    pub flight: Option<Flight>,
    /// A camera path, as CSV or JSON
    #[arg(long, value_name = "FILE", group = "route")]
    pub path: Option<PathBuf>,
    /// List the tiles that are drawn from each pose in a JSON file, once all has loaded
    #[arg(long, value_name = "FILE", group = "route", conflicts_with_all = ["Limits", "duration", "fade", "look_ahead"])]
    pub poses: Option<PathBuf>,
    /// Diagnose a trace from a real client, and compare it with the simulation
    #[arg(long, value_name = "FILE", group = "route", conflicts_with_all = ["duration", "viewport", "fovy", "threshold", "fps"])]
    pub read_trace: Option<PathBuf>,
    /// The CRS of the path's positions [default: the tileset's frame, which on Earth is EPSG:4978]
    #[arg(long, value_name = "CRS", requires = "path")]
    pub path_crs: Option<String>,
    /// What the path's heights are measured from: ellipsoid, egm96 or a geoid grid file
    #[arg(long, value_name = "SURFACE", requires = "path")]
    pub heights: Option<Heights>,
    /// Fly the route in this time [default: 30 for a flight, a path's own]
    #[arg(long, value_name = "SECONDS", value_parser = within(0.001, MAX_SECONDS))]
    pub duration: Option<f64>,
    /// In CSS pixels [default: the device's; 800x600 with --poses]
    #[arg(long, value_name = "WxH", value_parser = pixels)]
    pub viewport: Option<[u32; 2]>,
    /// The vertical field of view [default: 60, which CesiumJS lays across the longer side]
    #[arg(long, value_name = "DEGREES", value_parser = within(0.01, 179.0))]
    pub fovy: Option<f64>,
    /// Frames a second
    #[arg(long, value_name = "N", default_value_t = 60.0, value_parser = within(1.0, 500.0))]
    pub fps: f64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum PrefetchMode {
    /// Fly without and with, and judge the flight without, as clients have none of their own
    Compare,
    On,
    Off,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Client")]
pub struct ClientArgs {
    /// Whose rules to follow [default: cesiumjs, or a trace's own]
    #[arg(long, ignore_case = true)]
    pub client: Option<Client>,
    /// Sets the viewport, network, decoding speed and memory [default: laptop]
    #[arg(long, ignore_case = true)]
    pub device: Option<Device>,
    /// The screen-space error above which a tile refines
    #[arg(long, value_name = "PIXELS", default_value_t = crate::tileset::DEFAULT_THRESHOLD, value_parser = within(0.01, 1e6))]
    pub threshold: f64,
    /// From a request to its first byte
    #[arg(long, value_name = "MS", value_parser = within(0.0, 1e5), conflicts_with = "tune")]
    latency: Option<f64>,
    /// In megabits a second
    #[arg(long, value_name = "MBIT", value_parser = within(0.001, 1e9), conflicts_with = "tune")]
    bandwidth: Option<f64>,
    /// The time to decode any tile
    #[arg(long, value_name = "MS", value_parser = within(0.0, 1e5), conflicts_with = "tune")]
    decode: Option<f64>,
    /// Adds time by size: decoded megabytes a second
    #[arg(long, value_name = "MB", value_parser = within(0.001, 1e9), conflicts_with = "tune")]
    decode_rate: Option<f64>,
    /// Requests in flight [default: the client's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    requests: Option<u16>,
    /// As CesiumJS with cullRequestsWhileMoving: false
    #[arg(long)]
    request_while_moving: bool,
    /// Decoded bytes to cache, such as 256MiB [default: the client's]
    #[arg(long, value_name = "SIZE")]
    cache: Option<ByteSize>,
    /// How far the tiles in view may exceed the cache [default: the client's]
    #[arg(long, value_name = "SIZE", conflicts_with = "hard_budget")]
    cache_overflow: Option<ByteSize>,
    /// Tiles to cache [default: the client's]
    #[arg(long, value_name = "N")]
    cache_tiles: Option<u64>,
    /// Never exceed the cache, even if the view cannot sharpen
    #[arg(long)]
    hard_budget: bool,
    /// Request the tiles of the view that the camera is heading for
    #[arg(long, value_name = "MODE", default_value = "compare", ignore_case = true)]
    pub prefetch: PrefetchMode,
    /// How far ahead prefetch looks
    #[arg(long, value_name = "SECONDS", default_value_t = Prefetch::default().look_ahead_seconds, value_parser = within(0.001, 60.0))]
    look_ahead: f64,
    /// The weight of the past in prefetch's estimate of velocity
    #[arg(long, value_name = "SHARE", default_value_t = Prefetch::default().smoothing, value_parser = within(0.0, 0.999))]
    smoothing: f64,
    /// Crossfade children in over their parent, in 8 frames unless given as --fade=N
    #[arg(long, value_name = "FRAMES", num_args = 0..=1, require_equals = true, default_missing_value = "8")]
    fade: Option<u16>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits (exit 1 if the judged run exceeds one)")]
pub struct Limits {
    /// Tiles that are late by more than 2 frames, after the first view
    #[arg(long, value_name = "N")]
    pub max_pops: Option<u32>,
    /// Bytes fetched over bytes drawn
    #[arg(long, value_name = "RATIO", value_parser = within(0.0, 1e9))]
    pub max_over_fetch: Option<f64>,
    /// Until the first view is complete
    #[arg(long, value_name = "SECONDS", value_parser = within(0.0, 1e9))]
    pub max_full_detail: Option<f64>,
    /// Peak decoded bytes
    #[arg(long, value_name = "SIZE")]
    pub max_memory: Option<ByteSize>,
    /// Fail on any finding
    #[arg(long)]
    pub strict: bool,
}

impl ClientArgs {
    pub fn profile(&self, client: Client) -> Profile {
        let mut profile = client.profile();
        profile.requests_in_flight = self.requests.map_or(profile.requests_in_flight, usize::from);
        profile.culls_while_moving &= !self.request_while_moving;
        let budget = &mut profile.budget;
        budget.size.bytes = self.cache.map_or(budget.size.bytes, |size| size.0);
        budget.size.tiles = self.cache_tiles.unwrap_or(budget.size.tiles);
        budget.overflow.bytes = self.cache_overflow.map_or(budget.overflow.bytes, |size| size.0);
        if self.hard_budget {
            budget.when_full = WhenFull::Hard;
        }
        profile
    }

    pub fn settings(&self, client: Client, prefetches: bool) -> Settings {
        let link = self.device.unwrap_or_default().tier().link;
        Settings {
            profile: self.profile(client),
            link: Link {
                latency_seconds: self.latency.map_or(link.latency_seconds, |ms| ms / 1e3),
                bytes_per_second: self.bandwidth.map_or(link.bytes_per_second, |megabits| megabits * 1e6 / 8.0),
                decode_seconds_per_tile: self.decode.map_or(link.decode_seconds_per_tile, |ms| ms / 1e3),
                decoded_bytes_per_second: self.decode_rate.map_or(link.decoded_bytes_per_second, |mb| mb * 1e6),
            },
            prefetch: prefetches.then_some(Prefetch { look_ahead_seconds: self.look_ahead, smoothing: self.smoothing }),
            fade_frames: self.fade.unwrap_or(0).into(),
        }
    }
}

impl Args {
    pub fn viewport(&self, client: Client) -> Viewport {
        let [width, height] =
            self.camera.viewport.unwrap_or(self.client.device.unwrap_or_default().tier().viewports[0]);
        let usual = client.viewport(width, height);
        Viewport { fovy: self.camera.fovy.map_or(usual.fovy, f64::to_radians), ..usual }
    }
}

fn within(least: f64, most: f64) -> impl Fn(&str) -> Result<f64> + Clone {
    move |text| {
        let value = text.parse().ok().filter(|value| (least..=most).contains(value));
        value.with_context(|| format!("expected a number from {least} to {most}"))
    }
}

fn pixels(text: &str) -> Result<[u32; 2]> {
    let sides =
        text.split_once(['x', 'X', '×', ',']).and_then(|(w, h)| Some([w.trim().parse().ok()?, h.trim().parse().ok()?]));
    let sides: [u32; 2] = sides.context("expected a size such as 1920x1080")?;
    ensure!(sides.iter().all(|side| (1..=100_000).contains(side)), "each side must be from 1 to 100000 pixels");
    Ok(sides)
}
