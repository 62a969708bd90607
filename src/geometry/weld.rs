//! Joins vertices that have the same position. Positions are compared by their bits.

use bytemuck::Pod;

use super::Mesh;

/// Numbers distinct positions in the order they arrive.
pub struct VertexIndex<P> {
    slots: Vec<u32>,
    positions: Vec<P>,
}

const VACANT: u32 = u32::MAX;

impl<P: Pod> VertexIndex<P> {
    /// It does not grow: insert at most `capacity` distinct positions.
    pub fn with_capacity(capacity: usize) -> Self {
        let slots = vec![VACANT; (2 * capacity).next_power_of_two().max(2)];
        Self { slots, positions: Vec::with_capacity(capacity) }
    }

    #[inline]
    pub fn insert(&mut self, position: P) -> u32 {
        let slot = self.slot(&position);
        if self.slots[slot] == VACANT {
            self.slots[slot] = self.positions.len() as u32;
            self.positions.push(position);
        }
        self.slots[slot]
    }

    #[inline]
    pub fn find(&self, position: P) -> Option<u32> {
        Some(self.slots[self.slot(&position)]).filter(|&vertex| vertex != VACANT)
    }

    #[inline]
    fn slot(&self, position: &P) -> usize {
        let bytes = bytemuck::bytes_of(position);
        // Multiplicative hashing: the high bits are the well-mixed ones.
        let hash = bytes.as_chunks().0.iter().fold(0, |hash: u64, word| {
            (hash.rotate_left(26) ^ u64::from(u32::from_ne_bytes(*word))).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        });
        let mut slot = (hash >> (64 - self.slots.len().ilog2())) as usize;
        while self.slots[slot] != VACANT && bytemuck::bytes_of(&self.positions[self.slots[slot] as usize]) != bytes {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    /// Renumbers `mesh` so that each position stands once, and returns the index of them.
    pub fn join_vertices(mesh: &mut Mesh<P>) -> Self {
        let mut index = Self::with_capacity(mesh.positions.len());
        let renumbered: Vec<u32> = mesh.positions.iter().map(|&position| index.insert(position)).collect();
        if index.positions.len() < mesh.positions.len() {
            mesh.positions.clone_from(&index.positions);
            for vertex in mesh.triangles.as_flattened_mut() {
                *vertex = renumbered[*vertex as usize];
            }
        }
        index
    }
}

/// Keeps the first of each set of equal positions, and drops triangles left with a repeated vertex.
pub fn weld<P: Pod + Default>(mut mesh: Mesh<P>) -> Mesh<P> {
    VertexIndex::join_vertices(&mut mesh);
    let is_proper = |[a, b, c]: &[u32; 3]| a != b && b != c && c != a;
    if mesh.triangles.iter().all(is_proper) {
        return mesh;
    }
    let proper = (0..).zip(&mesh.triangles).filter(|(_, triangle)| is_proper(triangle));
    mesh.select(&proper.map(|(index, _)| index).collect::<Vec<u32>>())
}
