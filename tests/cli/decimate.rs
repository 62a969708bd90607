//! `decimate`.
