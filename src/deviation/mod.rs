//! Distance between surfaces.
