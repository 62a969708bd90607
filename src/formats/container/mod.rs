//! What wraps tile content: b3dm and its kin, and the 3TZ archive.

pub mod archive;
pub mod b3dm;
