//! `emit`.
