//! Readers and writers of meshes and tile content.

pub mod cityjson;
pub mod container;
pub mod content;
pub mod export;
pub mod feature_table;
mod sink;
pub mod source;

pub use sink::{ReadOptions, Sink};
