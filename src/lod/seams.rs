//! Vertices that tiles share.
