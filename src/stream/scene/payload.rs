//! What a tile costs to fetch and to hold.

use anyhow::Result;

use crate::tileset::{Recorded, Tile, TileId, Tileset};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Payload {
    /// As stored, and so as sent.
    pub file_bytes: u64,
    pub decoded_bytes: u64,
    pub triangles: u64,
    /// Why a client cannot load it.
    pub failure: Option<Box<str>>,
}

/// Far above any real tile. It keeps sums from overflowing whatever a file claims.
const LARGEST_COUNT: u64 = 1 << 40;

impl Payload {
    pub fn of(tileset: &Tileset, id: TileId) -> Self {
        let tile = &tileset.tiles[id];
        let measured = match tile.has_content() {
            true => Self::of_contents(tileset, tile).map_err(|error| format!("{error:#}")),
            false => Self::of_index(tileset, id),
        };
        measured.unwrap_or_else(|reason| Self { failure: Some(reason.into()), ..Self::default() })
    }

    fn of_index(tileset: &Tileset, id: TileId) -> Result<Self, String> {
        let tile = &tileset.tiles[id];
        let mut faults = tileset.faults.iter().filter(|(at, fault)| *at == id && fault.kind.loses_tiles());
        match tile.children.is_empty().then(|| faults.next()).flatten() {
            Some((_, fault)) => Err(fault.message.clone()),
            None => Ok(Self { file_bytes: tile.handovers.iter().map(|file| file.bytes).sum(), ..Self::default() }),
        }
    }

    /// Counts that a build has recorded spare reading the files.
    fn of_contents(tileset: &Tileset, tile: &Tile) -> Result<Self> {
        let Recorded { decoded_bytes, triangles, .. } = tile.recorded();
        let (mut file_bytes, mut own_decoded, mut own_triangles) = (0, 0, 0);
        for content in &tile.contents {
            if decoded_bytes.is_some() && triangles.is_some() {
                file_bytes += tileset.store.size(&content.uri)?.min(LARGEST_COUNT);
            } else {
                let summary = tileset.summary(content)?;
                file_bytes += summary.stored_bytes;
                own_decoded += summary.decoded_bytes.min(LARGEST_COUNT);
                own_triangles += summary.triangles.min(LARGEST_COUNT);
            }
        }
        Ok(Self {
            file_bytes,
            decoded_bytes: decoded_bytes.unwrap_or(own_decoded).min(LARGEST_COUNT),
            triangles: triangles.unwrap_or(own_triangles).min(LARGEST_COUNT),
            failure: None,
        })
    }
}
