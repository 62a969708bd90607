//! Disjoint sets of numbered things.

pub struct Sets(Vec<u32>);

impl Sets {
    pub fn new(count: usize) -> Self {
        Self((0..count as u32).collect())
    }

    /// The member that stands for the set.
    #[inline]
    pub fn find(&mut self, mut member: u32) -> u32 {
        while self.0[member as usize] != member {
            let grandparent = self.0[self.0[member as usize] as usize];
            self.0[member as usize] = grandparent;
            member = grandparent;
        }
        member
    }

    /// Joins two sets; whichever member stood for `kept` stands for both.
    #[inline]
    pub fn join(&mut self, kept: u32, other: u32) {
        let (kept, other) = (self.find(kept), self.find(other));
        self.0[other as usize] = kept;
    }
}
