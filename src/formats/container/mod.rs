//! The files that wrap glTF: b3dm, i3dm, cmpt, pnts and 3TZ.
