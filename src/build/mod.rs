//! The pipelines that write tilesets.

pub mod assign;
pub mod emit;
pub mod paint;
