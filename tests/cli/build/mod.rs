//! `build`, on plain meshes.

mod publishing;
mod seams;
mod tree;
