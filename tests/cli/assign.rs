//! `assign`.
