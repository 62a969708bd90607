//! Writes a mesh as PLY, OBJ or GLB.
