//! `texture`.
