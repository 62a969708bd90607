//! Levels of detail: how a mesh is divided into tiles, and how tiles are simplified.

pub mod partition;
pub mod seams;
pub mod simplify;
