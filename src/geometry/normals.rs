//! Shading normals that keep creases.
