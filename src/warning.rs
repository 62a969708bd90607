//! Warnings are data, so that text and JSON render the same ones.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something the user should know that does not stop the work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// Stable, in kebab case.
    pub code: String,
    pub message: String,
}

impl Warning {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}
