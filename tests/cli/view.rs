//! `view`.
