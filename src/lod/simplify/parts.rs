//! Small separate parts, which no collapse can finish off: they are dropped, or become blocks that can merge.

use super::{blocks::Blocks, draft::Draft, reduce::Plan};
use crate::geometry::{Aabb, LatticePoint, Mesh, connected::leaders};

/// A connected part that has no locked vertex.
pub struct Part {
    pub faces: Vec<u32>,
    pub bounds: Aabb<i32>,
}

impl Part {
    /// The square of the error that losing it makes.
    fn cost(&self) -> f32 {
        self.bounds.size().iter().map(|side| side * side).sum::<f64>() as f32
    }

    /// The number of its triangles that the draft still has.
    pub fn count(&self, draft: &Draft) -> usize {
        self.faces.iter().filter(|&&face| draft.triangle(face).is_some()).count()
    }

    /// Takes it out of the draft, and returns the number of triangles that went.
    pub fn remove(&self, draft: &Draft) -> usize {
        let count = self.count(draft);
        self.faces.iter().for_each(|&face| draft.remove(face));
        count
    }
}

pub struct Parts<'a> {
    draft: &'a Draft<'a>,
    /// Largest first.
    droppable: Vec<Part>,
    blocks: Blocks<'a>,
}

impl<'a> Parts<'a> {
    pub fn new(draft: &'a Draft<'a>, plan: &Plan) -> Self {
        let mut parts = free_parts(draft.input, draft.locked);
        // Parts of one size go in a scattered order, so that foliage thins evenly.
        let scatter = |part: &Part| part.faces[0].wrapping_mul(0x9E37_79B9);
        parts.sort_by_cached_key(|part| std::cmp::Reverse((part.cost().to_bits() >> 19, scatter(part))));
        let blocks = Blocks::new(draft, &mut parts, plan.triangles);
        if !plan.drops_freely {
            // A lost part may be far from all the rest, so parts go only when they crowd the count.
            let spared = if plan.error < f64::MAX { usize::MAX } else { plan.triangles / 4 };
            parts.drain(..parts.len().min(spared));
        }
        Self { draft, droppable: parts, blocks }
    }

    /// Adds what can be saved: costs, each with a number of triangles.
    pub fn offers(&mut self, offers: &mut Vec<(f32, f32)>) {
        let stride = self.droppable.len().div_ceil(256).max(1);
        let offer = |among: &[Part]| (among[0].cost(), (among[0].count(self.draft) * among.len()) as f32);
        offers.extend(self.droppable.chunks(stride).map(offer));
        self.blocks.offers(offers);
    }

    /// Does what costs up to `limit` until `count` triangles have become `goal`, and returns the new count.
    pub fn advance(&mut self, limit: f32, count: usize, goal: usize) -> usize {
        let mut count = self.blocks.advance(limit, count, goal);
        while count > goal
            && let Some(part) = self.droppable.pop_if(|part| part.cost() <= limit && part.count(self.draft) < count)
        {
            count -= part.remove(self.draft);
        }
        count
    }

    pub fn append_blocks(&self, mesh: &mut Mesh<LatticePoint>) {
        self.blocks.append_to(mesh);
    }
}

/// The connected parts that have no locked vertex, unless the mesh is all one.
fn free_parts(mesh: &Mesh<LatticePoint>, locked: &[bool]) -> Vec<Part> {
    const HELD: u32 = u32::MAX;
    const UNSEEN: u32 = u32::MAX - 1;
    let leaders = leaders(mesh.positions.len(), &mesh.triangles);
    let mut ids = vec![UNSEEN; leaders.len()];
    leaders.iter().zip(locked).filter(|(_, locked)| **locked).for_each(|(&leader, _)| ids[leader as usize] = HELD);
    if leaders.iter().all(|&leader| leader == 0) || leaders.iter().all(|&leader| ids[leader as usize] == HELD) {
        return Vec::new();
    }
    let mut parts = Vec::new();
    for (face, triangle) in mesh.triangles.iter().enumerate() {
        let id = &mut ids[leaders[triangle[0] as usize] as usize];
        if *id == UNSEEN {
            *id = parts.len() as u32;
            parts.push(Part { faces: Vec::new(), bounds: Aabb::EMPTY });
        }
        if let Some(part) = parts.get_mut(*id as usize) {
            part.faces.push(face as u32);
            part.bounds = part.bounds.union(Aabb::around(mesh.corners(face)));
        }
    }
    parts
}
