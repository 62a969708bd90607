//! `rebuild`.
