//! Writes features as batch tables and as structural metadata.
