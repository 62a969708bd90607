//! The stable codes of findings. `docs/findings.md` gives the cause and cure of each.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Fails the gate.
    Error,
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}

macro_rules! codes {
    ($($severity:ident $name:ident $summary:literal $cure:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        pub enum Code {
            $(#[doc = $summary] $name,)*
        }

        impl Code {
            /// Unless `--deny` raises it.
            pub fn severity(self) -> Severity {
                match self { $(Self::$name => Severity::$severity,)* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Self::$name => $summary,)* }
            }

            pub fn cure(self) -> &'static str {
                match self { $(Self::$name => $cure,)* }
            }
        }
    };
}

codes! {
    Error ErrorNotFalling "A tile's error ties with or exceeds that of the tile above it"
        "Run `truetile assign`.",
    Error InteriorZero "A tile with content beneath it has an error of 0"
        "Run `truetile assign`.",
    Error ErrorInvalid "A geometricError is absent or negative"
        "Run `truetile assign`.",
    Error ModelHidden "The top-level error hides the model while it would fill the screen"
        "Raise the top-level geometricError to about four times the model's size, or run `truetile assign`.",
    Error ErrorUnderstated "A tile strays further from the full detail than its error says"
        "Run `truetile assign`.",
    Error VolumeMalformed "A bounding volume is absent or impossible"
        "Correct the volume in the program that wrote it.",
    Error VolumeLeaks "Content reaches outside a bounding volume"
        "Fit each volume round its own content and all content beneath it; look for a wrong up axis or centre.",
    Error RefineMissing "The root of a tileset file has no refine"
        "Give the root \"refine\": \"REPLACE\" or \"ADD\".",
    Error TilesetMalformed "The JSON breaks the specification in another way"
        "Correct the JSON as the message says.",
    Error ContentMissing "A file that the tileset names does not exist"
        "Restore the file, or correct the URI and its letter case.",
    Error ContentCorrupt "A file that the tileset names cannot be read or decoded"
        "Write or copy the file again.",
    Error Cycle "An external tileset contains itself"
        "Remove the reference.",
    Error OverBytes "A tile is larger than --max-tile-bytes"
        "Build with smaller tiles, or with compression.",
    Error OverTriangles "A tile has more triangles than --max-triangles"
        "Build with a smaller --max-triangles.",
    Error OverTextureSize "A texture has a side longer than --max-texture-size"
        "Build with smaller textures.",
    Error ManifestMismatch "A file differs from what manifest.json records"
        "Copy the tileset again, or restore it with `truetile rebuild`.",
    Warning TopLevelLow "The top-level error makes the model appear late"
        "Raise the top-level geometricError to about four times the model's size, or run `truetile assign`.",
    Warning ErrorTooSmall "A tile's error is so small that its children hardly ever load"
        "Check the units of the errors, or run `truetile assign`.",
    Warning ErrorTooLarge "A tile's error is so large that its children load while it is under a pixel"
        "Check the units of the errors, or run `truetile assign`.",
    Warning ErrorOverstated "A tile's error is far above what its geometry and textures need"
        "Run `truetile assign`.",
    Warning LeafError "A leaf's error advertises detail that does not exist"
        "Give leaves an error of 0, or run `truetile assign`.",
    Warning EmptyTileHole "A client can stop at an empty tile, and draw a hole"
        "Give the empty tile content, or the error of the tile above it, as `truetile assign` does.",
    Warning VolumeSkewed "A box's half-axes are not square to each other"
        "Write boxes whose half-axes are at right angles.",
    Warning VolumeLoose "A bounding volume is far larger than what it holds"
        "Fit each volume round its content.",
    Warning RefineMisspelt "refine is not spelt \"REPLACE\" or \"ADD\""
        "Spell it in capitals.",
    Warning NotMeasured "Something could not be examined, so it has neither passed nor failed"
        "Check it by other means. `--deny not-measured` makes it fail the gate.",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        let manual = include_str!("../../docs/findings.md");
        for code in Code::value_variants() {
            assert!(manual.contains(&format!("| `{code}` | {} |", code.severity())), "{code}");
        }
    }
}
