//! Turns meshes into OGC 3D Tiles whose `geometricError` is proven.
//!
//! A module uses only those before it in this list.
//!
//! | Module | Holds |
//! |---|---|
//! | [`geometry`] | Meshes, materials, bounds, the lattice, welding, adjacency, BVH. No files. |
//! | [`deviation`] | Certified and sampled distance between surfaces. |
//! | [`lod`] | Partition, seams, simplification. |
//! | [`texture`] | Page cache, charts, packing, baking. |
//! | [`georef`] | Coordinate systems, heights, sidecars. |
//! | [`formats`] | Readers and writers of meshes and tile content. |
//! | [`tileset`] | The tile tree: reading, writing, error assignment, screen-space error. |
//! | [`check`] | Rules and findings. |
//! | [`stream`] | A client's traversal, queue and cache, simulated. |
//! | [`build`] | Options, jobs, scratch, manifest, publishing. |
//! | [`cli`] | One file per command: arguments in, report out. |

pub mod build;
pub mod check;
pub mod cli;
pub mod deviation;
pub mod formats;
pub mod geometry;
pub mod georef;
pub mod lod;
mod memory;
pub mod stream;
pub mod texture;
pub mod tileset;
mod warning;

pub use memory::Memory;
pub use warning::Warning;
