//! The tile tree: one model for tilesets that are read and for those that are built.
//!
//! | Module | Job |
//! |---|---|
//! | [`read`] | Any tileset into the model, whole. |
//! | [`store`] | The bytes behind a URI: in a folder, a 3TZ or on a server. |
//! | [`errors`] | The one assignment of `geometricError`. |
//! | [`write`](mod@write) | A built tree as `tileset.json` and its external tilesets. |

pub mod errors;
pub mod read;
mod region;
mod sse;
pub mod store;
mod tree;
pub mod uri;
mod volume;
pub mod write;

pub use region::Region;
pub use sse::{DEFAULT_THRESHOLD, Lens, screen_space_error};
pub use tree::{
    Content, Document, Handover, HandoverKind, Origin, ROOT, Recorded, Refine, Tile, TileId, Tileset, Transform,
    largest_scale,
};
pub use volume::{OrientedBox, PlacedVolume, Volume};
