//! Meshes and the structures that search them. Nothing here touches a file.

pub mod adjacency;
mod bounds;
pub mod bvh;
pub mod colour;
pub mod connected;
mod lattice;
mod material;
mod mesh;
mod model;
pub mod normals;
pub mod polygon;
pub mod raw;
pub mod triangle;
mod weld;

pub use bounds::Aabb;
pub use lattice::{Lattice, LatticePoint};
pub use material::{AlphaMode, Image, ImageId, Map, Material, TextureRef, Wrap};
pub use mesh::{Mesh, NO_NORMAL, Normal, Point, Rgba, Uv, WHITE, pack_normal, unpack_normal};
pub use model::{Feature, Model, NO_FEATURE};
pub use weld::{VertexIndex, weld};
