//! `georef`.
