//! Trees and trips for tests.

use std::sync::Arc;

use super::{
    camera::{Pose, Vector},
    client::{Client, Settings},
    route::Route,
    scene::{Payload, Scene},
    trip::Trip,
    tune::Device,
};
use crate::{
    geometry::Aabb,
    tileset::{ROOT, Refine, Tile, TileId, Tileset, Volume},
};

/// A square kilometre, 20 m high, split evenly. The default is healthy.
#[derive(Clone, Copy)]
pub struct Town {
    pub levels: u32,
    /// Children along each side of a tile.
    pub split: u32,
    pub root_error: f64,
    pub refine: Refine,
    pub file_bytes: u64,
    pub decoded_bytes: u64,
}

impl Default for Town {
    fn default() -> Self {
        Self {
            levels: 5,
            split: 2,
            root_error: 16.0,
            refine: Refine::Replace,
            file_bytes: 60_000,
            decoded_bytes: 400_000,
        }
    }
}

impl Town {
    pub fn tileset(&self) -> Tileset {
        let mut tileset = Tileset::new(self.tile(0, [0, 0]));
        tileset.set_top_level_error(1e4);
        self.grow(&mut tileset, ROOT, 0, [0, 0]);
        tileset
    }

    fn tile(&self, level: u32, [x, y]: [u32; 2]) -> Tile {
        let share = 1.0 / f64::from(self.split.pow(level));
        let corner = |x: u32, y: u32, z| [1000.0 * share * f64::from(x), 1000.0 * share * f64::from(y), z];
        let volume = Volume::around(&Aabb { min: corner(x, y, 0.0), max: corner(x + 1, y + 1, 20.0) });
        let error = if level + 1 < self.levels { self.root_error * share } else { 0.0 };
        Tile {
            refine: self.refine,
            ..Tile::new(volume).with_error(error).with_content(&format!("{level}-{x}-{y}.glb"))
        }
    }

    fn grow(&self, tileset: &mut Tileset, parent: TileId, level: u32, [x, y]: [u32; 2]) {
        for child in (0..self.split.pow(2)).filter(|_| level + 1 < self.levels) {
            let cell = [x * self.split + child % self.split, y * self.split + child / self.split];
            let id = tileset.push(parent, self.tile(level + 1, cell));
            self.grow(tileset, id, level + 1, cell);
        }
    }

    pub fn payload(&self) -> Payload {
        Payload { file_bytes: self.file_bytes, decoded_bytes: self.decoded_bytes, triangles: 5000, failure: None }
    }

    pub fn scene(&self, client: Client) -> Scene {
        self.scene_of(self.tileset(), client)
    }

    pub fn scene_of(&self, tileset: Tileset, client: Client) -> Scene {
        Scene::new(Arc::new(tileset), client).unwrap().assuming(|_| self.payload())
    }
}

pub const CLIENTS: [Client; 3] = [Client::Cesiumjs, Client::Three, Client::Basic];

/// A laptop with the client's defaults, at half the usual frame rate to save time.
pub fn trip<'a>(scene: &'a Scene, route: &'a Route) -> Trip<'a> {
    let link = Device::Laptop.tier().link;
    let settings = Settings { profile: scene.client.profile(), link, prefetch: None, fade_frames: 0 };
    Trip {
        scene,
        route,
        settings,
        viewport: scene.client.viewport(1920, 1080),
        threshold: 16.0,
        frames_per_second: 30.0,
    }
}

pub fn looking_down(x: f64, y: f64, z: f64) -> Pose {
    Pose::new(Vector::new(x, y, z), -Vector::z(), Vector::y()).unwrap()
}

/// Looks down from 150 m at each of the places along the town's middle, `seconds` apart.
pub fn shuttle(xs: impl IntoIterator<Item = f64>, seconds: f64) -> Route {
    Route::new((0..).zip(xs).map(|(stop, x)| (f64::from(stop) * seconds, looking_down(x, 500.0, 150.0))).collect())
        .unwrap()
}
