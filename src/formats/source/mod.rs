//! Reads the meshes that users bring.
