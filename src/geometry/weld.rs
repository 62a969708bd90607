//! Joins vertices that have the same position.

use bytemuck::Pod;

use super::Mesh;

/// Keeps the first of each set of equal positions, and drops triangles left with a repeated vertex.
///
/// Positions are compared by their bits.
pub fn weld<P: Pod + Default>(mut mesh: Mesh<P>) -> Mesh<P> {
    let slots = (2 * mesh.positions.len()).next_power_of_two().max(2);
    let mut table = vec![u32::MAX; slots];
    let mut distinct: Vec<P> = Vec::with_capacity(mesh.positions.len());
    let mut find_or_add = |position: &P| {
        let bytes = bytemuck::bytes_of(position);
        let mut slot = (hash(bytes) >> (64 - slots.ilog2())) as usize;
        loop {
            match table[slot] {
                u32::MAX => {
                    table[slot] = distinct.len() as u32;
                    distinct.push(*position);
                    return table[slot];
                }
                found if bytemuck::bytes_of(&distinct[found as usize]) == bytes => return found,
                _ => slot = (slot + 1) & (slots - 1),
            }
        }
    };
    let renumbered: Vec<u32> = mesh.positions.iter().map(&mut find_or_add).collect();
    if distinct.len() < mesh.positions.len() {
        mesh.positions = distinct;
        for vertex in mesh.triangles.as_flattened_mut() {
            *vertex = renumbered[*vertex as usize];
        }
    }
    let is_proper = |[a, b, c]: &[u32; 3]| a != b && b != c && c != a;
    if mesh.triangles.iter().all(is_proper) {
        return mesh;
    }
    let proper = (0..).zip(&mesh.triangles).filter(|(_, triangle)| is_proper(triangle));
    mesh.select(&proper.map(|(index, _)| index).collect::<Vec<u32>>())
}

/// Multiplicative hashing: the high bits are the well-mixed ones.
#[inline]
fn hash(bytes: &[u8]) -> u64 {
    bytes.as_chunks().0.iter().fold(0, |hash: u64, word| {
        (hash.rotate_left(26) ^ u64::from(u32::from_ne_bytes(*word))).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    })
}
