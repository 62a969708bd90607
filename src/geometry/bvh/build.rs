//! Sorts triangles along a Morton curve, and splits them where their codes differ, eight ways at a node.

use std::array::from_fn;

use super::{Node, WIDTH};
use crate::geometry::{Aabb, triangle::sub};

/// Bits per axis of a Morton code.
const GRID_BITS: u32 = 10;

/// A key is a Morton code above a triangle's index.
pub(super) struct Builder<'a> {
    pub local: &'a [[f32; 4]],
    pub triangles: &'a [[u32; 3]],
    pub nodes: Vec<Node>,
    pub largest_leaf: f32,
}

impl Builder<'_> {
    #[inline]
    fn corners(&self, key: u64) -> [[f32; 4]; 3] {
        let [a, b, c] = self.triangles[key as u32 as usize];
        [self.local[a as usize], self.local[b as usize], self.local[c as usize]]
    }

    #[inline]
    fn centre(&self, key: u64) -> [f32; 3] {
        let [a, b, c] = self.corners(key);
        from_fn(|axis| (a[axis] + b[axis] + c[axis]) * (1.0 / 3.0))
    }

    /// Gives each key the code of its triangle's centre on a grid over `bounds`, and sorts.
    pub fn sort(&self, keys: &mut [u64], bounds: Aabb<f32>) {
        const CELLS: usize = 1 << GRID_BITS;
        const SPREAD: [u32; CELLS] = {
            let mut table = [0; CELLS];
            let mut cell = 1;
            while cell < CELLS {
                table[cell] = table[cell >> 1] << 3 | (cell & 1) as u32;
                cell += 1;
            }
            table
        };
        let per_cell = ((CELLS - 1) as f64 / bounds.longest_side()) as f32;
        for key in keys.iter_mut() {
            let offset = sub(self.centre(*key), bounds.min);
            let [x, y, z] = offset.map(|c| SPREAD[(c * per_cell) as usize % CELLS]);
            *key = u64::from(x << 2 | y << 1 | z) << 32 | u64::from(*key as u32);
        }
        if keys.len() < CELLS / 4 {
            return keys.sort_unstable();
        }
        let mut spare = vec![0; keys.len()];
        sort_by_digit::<CELLS>(keys, &mut spare, 32);
        sort_by_digit::<CELLS>(&spare, keys, 32 + GRID_BITS);
        sort_by_digit::<CELLS>(keys, &mut spare, 32 + 2 * GRID_BITS);
        keys.copy_from_slice(&spare);
    }

    /// Where to divide sorted keys. Triangles that crowd one cell get a finer grid of their own.
    fn split(&self, keys: &mut [u64]) -> usize {
        let differing = |keys: &[u64]| (keys[0] ^ keys[keys.len() - 1]) >> 32;
        if differing(keys) == 0 && keys.len() > 2 * WIDTH {
            self.sort(keys, Aabb::around(keys.iter().map(|&key| self.centre(key))));
        }
        match differing(keys).checked_ilog2() {
            Some(bit) => keys.partition_point(|key| key >> (32 + bit) & 1 == 0),
            None => keys.len() / 2,
        }
    }

    /// Adds the node over `keys`, the first of which is in slot `first`, and returns its box.
    pub fn node(&mut self, keys: &mut [u64], first: usize) -> Aabb<f32> {
        let mut ends = [0; WIDTH + 1];
        ends[1] = keys.len();
        let mut children = 1;
        while children < WIDTH {
            let largest = (0..children).max_by_key(|&lane| ends[lane + 1] - ends[lane]).unwrap_or(0);
            let (start, end) = (ends[largest], ends[largest + 1]);
            if end - start <= WIDTH {
                break;
            }
            ends.copy_within(largest + 1..=children, largest + 2);
            ends[largest + 1] = start + self.split(&mut keys[start..end]);
            children += 1;
        }
        let (min, max) = ([[0.0; WIDTH]; 3], [[0.0; WIDTH]; 3]);
        let mut node = Node { min, max, child: [0; WIDTH], count: [0; WIDTH], children: children as u32 };
        let mut whole = Aabb::EMPTY;
        for lane in 0..children {
            let (keys, first) = (&mut keys[ends[lane]..ends[lane + 1]], first + ends[lane]);
            let bounds;
            if keys.len() <= WIDTH {
                bounds = self.leaf(keys);
                (node.child[lane], node.count[lane]) = (first as u32, keys.len() as u8);
            } else {
                bounds = self.node(keys, first);
                node.child[lane] = self.nodes.len() as u32 - 1;
            }
            for axis in 0..3 {
                (node.min[axis][lane], node.max[axis][lane]) = (bounds.min[axis], bounds.max[axis]);
            }
            whole = whole.union(bounds);
        }
        self.nodes.push(node);
        whole
    }

    fn leaf(&mut self, keys: &[u64]) -> Aabb<f32> {
        let (mut min, mut max) = ([f32::MAX; 4], [f32::MIN; 4]);
        for corner in keys.iter().flat_map(|&key| self.corners(key)) {
            min = from_fn(|axis| if corner[axis] < min[axis] { corner[axis] } else { min[axis] });
            max = from_fn(|axis| if corner[axis] > max[axis] { corner[axis] } else { max[axis] });
        }
        let bounds = Aabb { min: from_fn(|axis| min[axis]), max: from_fn(|axis| max[axis]) };
        self.largest_leaf = sub(bounds.max, bounds.min).into_iter().fold(self.largest_leaf, f32::max);
        bounds
    }
}

/// One stable pass of a radix sort.
fn sort_by_digit<const DIGITS: usize>(keys: &[u64], sorted: &mut [u64], shift: u32) {
    let digit = |key: u64| (key >> shift) as usize % DIGITS;
    let mut next = [0u32; DIGITS];
    keys.iter().for_each(|&key| next[digit(key)] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for &key in keys {
        let place = &mut next[digit(key)];
        sorted[*place as usize] = key;
        *place += 1;
    }
}
