//! What wraps tile content: b3dm and its kin, and the 3TZ archive.

pub mod archive;
pub mod b3dm;
mod batch_table;
mod instances;
mod pieces;
mod table;

pub use batch_table::{BatchTable, Columns};
pub use pieces::{Gltf, Kind, Piece, identify, pieces, references};
pub use table::FeatureTable;
