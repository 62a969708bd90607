//! Divides triangles among lattice-aligned cells.
