//! Measures of one triangle.
