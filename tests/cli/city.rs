//! `city`.
