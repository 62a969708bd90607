//! Flights fitted to a tileset's size, so that no path file is needed.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::{Route, aimed};
use crate::{
    geometry::Aabb,
    stream::{
        camera::{Pose, Vector},
        scene::Site,
    },
    tileset::{DEFAULT_THRESHOLD, Lens},
};

const SECONDS: f64 = 30.0;
const RUN_UP_SECONDS: f64 = 1.5;
const RUN_UP_KEYS: u32 = 46;
/// Enough that the corners between straight pieces do not show as jolts.
const KEYS: u32 = 720;
/// The ground under a street flight is looked up at this many places.
const STREET_STOPS: u32 = 24;
/// A straight flight crosses at most this many of the finest tiles. Faster, and no client would keep up.
const TILES_CROSSED: f64 = 15.0;
const EYE_METRES: f64 = 2.0;
const DOWNWARD: f64 = -35.0 * TAU / 360.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Flight {
    /// Once round it, with the whole in view
    Orbit,
    /// Along its length at a steady speed, low, looking ahead and down
    #[default]
    Flyover,
    /// From far away down to just above its middle
    Dive,
    /// Along its length at eye level
    Street,
    /// One view of the whole
    Still,
}

impl Flight {
    pub fn name(self) -> &'static str {
        match self {
            Self::Orbit => "orbit",
            Self::Flyover => "flyover",
            Self::Dive => "dive",
            Self::Street => "street",
            Self::Still => "still",
        }
    }

    pub fn over(self, site: &Site) -> Route {
        let intervals = match self {
            Self::Orbit | Self::Dive => KEYS,
            Self::Street => STREET_STOPS,
            Self::Flyover => 1,
            Self::Still => 0,
        };
        let shares = (0..=intervals).map(|key| f64::from(key) / f64::from(intervals.max(1)));
        let route = Route { keys: shares.map(|share| (share * SECONDS, self.pose(site, share))).collect() };
        if self == Self::Still { route } else { from_rest(&route) }
    }

    fn pose(self, site: &Site, share: f64) -> Pose {
        let (centre, [wide, deep, _]) = (Vector::from(site.bounds.centre()), site.bounds.size());
        let (size, radius) = (site.bounds.longest_side(), site.radius());
        let (heading, axis) = if wide > deep { (FRAC_PI_2, Vector::x()) } else { (0.0, Vector::y()) };
        let along = axis * wide.max(deep).min(TILES_CROSSED * site.finest_diameter.max(size / 1000.0));
        let at_height = |point: Vector, z| Vector::new(point.x, point.y, z);
        let looking_at = |target: Vector, heading, pitch, range: f64| {
            let pose = aimed(site.to_world(target), site.frame.axes.map(Vector::from), [heading, pitch, 0.0]);
            pose.moved(pose.direction * -range, Vector::zeros())
        };
        match self {
            Self::Orbit | Self::Still => looking_at(centre, heading + share * TAU, DOWNWARD, 2.0 * radius),
            Self::Dive => {
                let target = at_height(centre, heights_at(site, centre)[1]);
                looking_at(target, heading, -TAU / 6.0, radius * 16.0 * libm::pow(1.0 / 512.0, share))
            }
            Self::Flyover => {
                let track = Aabb::around([-0.5, 0.5].map(|end| (centre + along * end).into()));
                let is_beneath =
                    |tile: &&Aabb| (0..2).all(|i| tile.min[i] <= track.max[i] && track.min[i] <= tile.max[i]);
                let ceiling = site.finest.iter().filter(is_beneath).map(|tile| tile.max[2]).reduce(f64::max);
                // Low enough to call for the finest level on an ordinary screen, yet not skimming it.
                let sharp = Lens::new(1080.0, TAU / 6.0).refine_distance(site.last_error, DEFAULT_THRESHOLD);
                let range = (0.8 * sharp).max(site.finest_diameter / 8.0).min(size * 0.15);
                let target = at_height(centre + along * (share - 0.5), ceiling.unwrap_or(site.bounds.max[2]));
                looking_at(target, heading, DOWNWARD, range)
            }
            Self::Street => {
                let place = centre + along * (share - 0.5) * 0.9;
                let eye = heights_at(site, place)[0] + EYE_METRES.min(size / 10.0);
                looking_at(at_height(place, eye), heading, 0.0, 0.0)
            }
        }
    }
}

/// The same way in the same time, gathering speed evenly at first. The camera has been waiting for its first view,
/// and no real one leaps from rest to full speed.
fn from_rest(steady: &Route) -> Route {
    let pace = SECONDS / (SECONDS - RUN_UP_SECONDS / 2.0);
    let run_up = (0..RUN_UP_KEYS).map(|key| RUN_UP_SECONDS * f64::from(key) / f64::from(RUN_UP_KEYS - 1));
    let early = run_up.map(|time| (time, steady.pose_at(pace * time * time / (2.0 * RUN_UP_SECONDS))));
    let later = steady.keys.iter().map(|&(time, pose)| (SECONDS - (SECONDS - time) / pace, pose));
    Route { keys: early.chain(later.filter(|&(time, _)| time > RUN_UP_SECONDS)).collect() }
}

/// The floor and ceiling of the finest tile that is nearest to a place on the map.
fn heights_at(site: &Site, place: Vector) -> [f64; 2] {
    let apart = |tile: &&Aabb| (Vector::from(tile.centre()) - place).xy().norm_squared();
    let nearest = site.finest.iter().min_by(|a, b| apart(a).total_cmp(&apart(b))).unwrap_or(&site.bounds);
    [nearest.min[2], nearest.max[2]]
}
