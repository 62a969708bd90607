//! Gives tiles their textures.
