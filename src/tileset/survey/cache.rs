//! The most recently used surfaces, within a budget of bytes.

use std::{
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use lru::LruCache;

use crate::deviation::Surface;

/// With the adjacency and the parts that a surface grows as it is used.
const BYTES_PER_TRIANGLE: u64 = 80;

pub struct SurfaceCache<K> {
    budget: u64,
    held: Mutex<Held<K>>,
}

struct Held<K> {
    surfaces: LruCache<K, Arc<Surface>>,
    bytes: u64,
}

fn bytes(surface: &Surface) -> u64 {
    surface.triangles() as u64 * BYTES_PER_TRIANGLE + size_of::<Surface>() as u64
}

impl<K: Hash + Eq> SurfaceCache<K> {
    pub fn new(budget_bytes: u64) -> Self {
        Self { budget: budget_bytes, held: Mutex::new(Held { surfaces: LruCache::unbounded(), bytes: 0 }) }
    }

    fn held(&self) -> MutexGuard<'_, Held<K>> {
        self.held.lock().expect("nothing panics under this lock")
    }

    pub fn hold(&self, key: K, surface: Surface) -> Arc<Surface> {
        let (surface, mut held) = (Arc::new(surface), self.held());
        if held.surfaces.put(key, surface.clone()).is_none() {
            held.bytes += bytes(&surface);
        }
        while held.bytes > self.budget && held.surfaces.len() > 1 {
            held.bytes -= held.surfaces.pop_lru().map_or(0, |(_, oldest)| bytes(&oldest));
        }
        surface
    }

    /// Two threads may both make it. Waiting for the other could deadlock, as making may use the thread pool.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<Surface>) -> Result<Arc<Surface>> {
        let found = self.held().surfaces.get(&key).cloned();
        found.map_or_else(|| Ok(self.hold(key, make()?)), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::geometry::Mesh;

    #[test]
    fn the_least_recently_used_is_made_again() {
        let surface =
            || Surface::new(&Mesh::new(vec![[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], vec![[0, 1, 2]]));
        let (cache, mut made) = (SurfaceCache::new(2 * bytes(&surface())), Vec::new());
        for key in [1, 2, 1, 3, 1, 2] {
            let make = || {
                made.push(key);
                Ok(surface())
            };
            cache.get_or_make(key, make).unwrap();
        }
        assert_eq!(made, [1, 2, 3, 2]);
    }
}
