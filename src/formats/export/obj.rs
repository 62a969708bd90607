//! OBJ, with the digits that read back as the same doubles, and colours after each position.

use std::io::{self, Write};

use super::Indexed;

pub fn write(out: &mut impl Write, mesh: &Indexed) -> io::Result<()> {
    for (vertex, [x, y, z]) in mesh.positions.iter().enumerate() {
        write!(out, "v {x} {y} {z}")?;
        if let Some(colour) = mesh.colours.get(vertex) {
            let [r, g, b, _] = colour.map(|channel| f32::from(channel) / 255.0);
            write!(out, " {r:.4} {g:.4} {b:.4}")?;
        }
        writeln!(out)?;
    }
    mesh.triangles.iter().try_for_each(|[a, b, c]| writeln!(out, "f {} {} {}", a + 1, b + 1, c + 1))
}
