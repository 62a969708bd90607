//! Triangulation of polygons in space.
