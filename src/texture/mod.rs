//! Texture atlases for tiles.
