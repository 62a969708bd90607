//! Writes a tile's content.
