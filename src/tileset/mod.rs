//! The tile tree: one model for tilesets that are read and for those that are built.
//!
//! | Module | Job |
//! |---|---|
//! | [`read`] | Any tileset into the model, whole. |
//! | [`store`] | The bytes behind a URI: in a folder, a 3TZ or on a server. |
//! | [`content`] | A tile's content, counted or decoded. |
//! | [`source`] | A tileset's full detail as the source of a build. |
//! | [`survey`] | Every tile decoded, and measured against the full detail beneath it. |
//! | [`errors`] | The one assignment of `geometricError`. |
//! | [`write`](mod@write) | A built tree as `tileset.json` and its external tilesets. |

pub mod content;
pub mod errors;
pub mod read;
mod region;
pub mod source;
mod sse;
pub mod store;
pub mod survey;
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
