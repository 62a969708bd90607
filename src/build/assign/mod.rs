//! Gives an existing tileset true errors.
