//! Binary PLY, with doubles only where floats would move a vertex.

use std::io::{self, Write};

use super::Indexed;

pub fn write(out: &mut impl Write, mesh: &Indexed) -> io::Result<()> {
    let fits_floats = mesh.positions.as_flattened().iter().all(|&c| f64::from(c as f32) == c);
    writeln!(out, "ply\nformat binary_little_endian 1.0\nelement vertex {}", mesh.positions.len())?;
    for axis in ["x", "y", "z"] {
        writeln!(out, "property {} {axis}", if fits_floats { "float" } else { "double" })?;
    }
    if !mesh.colours.is_empty() {
        for channel in ["red", "green", "blue", "alpha"] {
            writeln!(out, "property uchar {channel}")?;
        }
    }
    writeln!(out, "element face {}\nproperty list uchar int vertex_indices\nend_header", mesh.triangles.len())?;
    for (vertex, position) in mesh.positions.iter().enumerate() {
        if fits_floats {
            out.write_all(position.map(|c| (c as f32).to_le_bytes()).as_flattened())?;
        } else {
            out.write_all(position.map(f64::to_le_bytes).as_flattened())?;
        }
        if let Some(colour) = mesh.colours.get(vertex) {
            out.write_all(colour)?;
        }
    }
    for triangle in &mesh.triangles {
        out.write_all(&[3])?;
        out.write_all(triangle.map(u32::to_le_bytes).as_flattened())?;
    }
    Ok(())
}
