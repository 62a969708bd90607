//! Makes a tileset from the user's own tree and meshes.
