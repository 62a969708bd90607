//! A built tileset as a client sees it.

use std::path::Path;

use truetile::{
    formats::{ReadOptions, source},
    geometry::Mesh,
    tileset::{TileId, Tileset},
};

pub struct Decoded {
    pub tree: Tileset,
    /// One per tile, in the tile's frame: Z up, before the root's transform.
    pub meshes: Vec<Mesh>,
}

impl Decoded {
    pub fn open(folder: &Path) -> Self {
        let tree = Tileset::open(folder).unwrap();
        let decode = |uri: &str| {
            let bytes = std::fs::read(folder.join(uri)).unwrap();
            let glb = &bytes[memchr::memmem::find(&bytes, b"glTF").unwrap()..];
            let no_files = |uri: &str| anyhow::bail!("content refers to {uri}");
            let loaded = source::Collector::gather(|sink| {
                source::gltf::read_bytes(glb, uri, &no_files, &ReadOptions::default(), sink)
            });
            // Adding 0 turns -0 into 0, so that equal positions have equal bits.
            loaded.unwrap().model.mesh.map_positions(|[x, y, z]| [x, -z, y].map(|c| c + 0.0))
        };
        let meshes =
            tree.tiles.iter().map(|tile| tile.contents.first().map(|c| decode(&c.uri)).unwrap_or_default()).collect();
        Self { tree, meshes }
    }

    pub fn joined(&self, tiles: impl IntoIterator<Item = TileId>) -> Mesh {
        let mut mesh = Mesh::default();
        tiles.into_iter().for_each(|tile| mesh.append(&self.meshes[tile]));
        mesh
    }

    /// The leaves, in the source's coordinates.
    pub fn full_detail(&self) -> Mesh {
        let transform = &self.tree.root().transform;
        self.joined(self.tree.full_detail()).map_positions(|p| transform.transform_point(&p.into()).into())
    }

    /// Tiles that together cover the model once, as a client might draw them.
    pub fn random_cut(&self, random: &mut fastrand::Rng) -> Vec<TileId> {
        let (mut cut, mut pending) = (Vec::new(), self.tree.root().children.clone());
        while let Some(id) = pending.pop() {
            let tile = &self.tree.tiles[id];
            if tile.children.is_empty() || tile.has_content() && random.bool() {
                cut.push(id);
            } else {
                pending.extend(&tile.children);
            }
        }
        cut
    }
}
