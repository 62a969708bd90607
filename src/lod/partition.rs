//! Divides weighted points in two at a lattice-aligned plane.
//!
//! The plane is the roundest one near the middle of the points, not their median, so an edit in
//! one place moves no boundary elsewhere. One rule divides bins among jobs and triangles among leaves.

use std::ops::Range;

use crate::geometry::{Aabb, LatticePoint, Mesh};

/// Something with a place and a cost.
pub trait Item: Copy {
    fn position(&self) -> LatticePoint;
    fn load(&self) -> Load;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Load {
    pub triangles: u64,
    pub texels: u64,
}

impl Load {
    /// The larger of the two shares of `budget` that this takes.
    pub fn share_of(self, budget: Self) -> f64 {
        (self.triangles as f64 / budget.triangles as f64).max(self.texels as f64 / budget.texels as f64)
    }
}

impl std::iter::Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), |sum, load| Self {
            triangles: sum.triangles + load.triangles,
            texels: sum.texels.saturating_add(load.texels),
        })
    }
}

/// A side with less than this share of the budget is not worth a tile: it stays with its neighbour.
const SLIVER: f64 = 0.125;

#[derive(Clone, Copy)]
struct Plane {
    axis: usize,
    at: i32,
}

impl Plane {
    /// Across the longest side of `range`, or `None` for a single point.
    fn through(range: &Aabb<i32>) -> Option<Self> {
        // The first side that is nearly the longest, so that a small change to a square does not turn its plane.
        let length = |axis: usize| range.max[axis].abs_diff(range.min[axis]);
        let axis = (0..3).find(|&axis| f64::from(length(axis)) >= 0.75 * range.longest_side())?;
        let quarter = (length(axis) / 4) as i32;
        let (low, high) = (range.min[axis] + quarter, range.max[axis] - quarter);
        // The roundest number in (low, high] is `high` cut off below the first bit in which they differ.
        let first_difference = ((low ^ high) as u32).checked_ilog2()?;
        let at = if first_difference == 31 { 0 } else { high >> first_difference << first_difference };
        Some(Self { axis, at })
    }

    fn has_below(self, item: &impl Item) -> bool {
        item.position()[self.axis] < self.at
    }

    fn divide<T: Item>(self, items: &[T]) -> [Vec<T>; 2] {
        let mut sides = [Vec::with_capacity(items.len()), Vec::with_capacity(items.len())];
        for item in items {
            sides[usize::from(!self.has_below(item))].push(*item);
        }
        sides
    }
}

pub fn extent(items: &[impl Item]) -> Aabb<i32> {
    Aabb::around(items.iter().map(Item::position))
}

pub fn load(items: &[impl Item]) -> Load {
    items.iter().map(Item::load).sum()
}

/// Two sides, neither empty, each in the order given; `None` when all the items are at one point.
///
/// With a `budget`, a plane that would cut off a sliver gives way to one through the rest.
pub fn split<T: Item>(items: &[T], budget: Option<Load>) -> Option<[Vec<T>; 2]> {
    let mut core = extent(items);
    let mut best: Option<(f64, [Vec<T>; 2])> = None;
    while let Some(plane) = Plane::through(&core) {
        let sides = plane.divide(items);
        let Some(budget) = budget else { return Some(sides) };
        let shares = [0, 1].map(|side| load(&sides[side]).share_of(budget));
        let lighter = shares[0].min(shares[1]);
        if lighter >= SLIVER {
            return Some(sides);
        }
        let heavier_side = &sides[usize::from(shares[1] > shares[0])];
        core = Aabb::around(heavier_side.iter().map(Item::position).filter(|&position| core.contains(position)));
        if best.as_ref().is_none_or(|(share, _)| lighter > *share) {
            best = Some((lighter, sides));
        }
    }
    best.map(|(_, sides)| sides)
}

/// Two sides for items that no plane divides; `None` for a single one.
pub fn halve<T: Item>(items: &[T]) -> Option<[Vec<T>; 2]> {
    let (low, high) = items.split_at(items.len() / 2);
    (!low.is_empty()).then(|| [low.to_vec(), high.to_vec()])
}

/// For each triangle, the point that decides which cell it belongs to.
///
/// That is its centroid, unless its group is small: then it is the group's centre, so that a building
/// stays in one tile, where it has no seam and can be simplified as a whole. `groups` is empty or has
/// one number for each triangle; `u32::MAX` is no group.
pub fn anchors(mesh: &Mesh<LatticePoint>, groups: &[u32], most_triangles: usize, widest: f64) -> Vec<LatticePoint> {
    let mut anchors: Vec<_> = (0..mesh.triangles.len()).map(|triangle| centroid(mesh.corners(triangle))).collect();
    let mut runs: Vec<(u32, Range<usize>)> = Vec::new();
    let mut start = 0;
    for run in groups.chunk_by(|a, b| a == b) {
        runs.extend((run[0] != u32::MAX).then_some((run[0], start..start + run.len())));
        start += run.len();
    }
    runs.sort_by_key(|(group, _)| *group);
    let is_small =
        |runs: &&[(u32, Range<usize>)]| runs.iter().map(|(_, run)| run.len()).sum::<usize>() <= most_triangles;
    for runs in runs.chunk_by(|a, b| a.0 == b.0).filter(is_small) {
        let triangles = || runs.iter().flat_map(|(_, run)| run.clone());
        let bounds = Aabb::around(triangles().flat_map(|triangle| mesh.corners(triangle)));
        if bounds.longest_side() <= widest {
            let centre = bounds.centre().map(|steps| steps as i32);
            triangles().for_each(|triangle| anchors[triangle] = centre);
        }
    }
    anchors
}

#[inline]
fn centroid([a, b, c]: [LatticePoint; 3]) -> LatticePoint {
    std::array::from_fn(|axis| (a[axis] + b[axis] + c[axis]).div_euclid(3))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Item for LatticePoint {
        fn position(&self) -> LatticePoint {
            *self
        }

        fn load(&self) -> Load {
            Load { triangles: 1, texels: 0 }
        }
    }

    const BUDGET: Option<Load> = Some(Load { triangles: 800, texels: 1 });

    fn row(xs: impl IntoIterator<Item = i32>) -> Vec<LatticePoint> {
        xs.into_iter().map(|x| [x, 0, 0]).collect()
    }

    #[test]
    fn the_plane_stays_put_when_the_extent_changes_a_little() {
        for range in [0..1000, 40..1100, -30..900] {
            assert_eq!(split(&row(range), BUDGET).unwrap()[1][0], [512, 0, 0]);
        }
    }

    #[test]
    fn a_stray_point_stays_with_its_neighbours() {
        let [low, high] = split(&row((0..1000).chain([1 << 20])), BUDGET).unwrap();
        assert_eq!((low.len(), high.len()), (512, 489));
    }

    #[test]
    fn only_a_small_group_shares_one_anchor() {
        let mesh = Mesh::new(vec![[0, 0, 0], [30, 0, 0], [0, 30, 0], [30, 30, 0]], vec![[0, 1, 2], [1, 3, 2]]);
        assert_eq!(anchors(&mesh, &[7, 7], 2, 30.0), [[15, 15, 0]; 2]);
        for (groups, most_triangles, widest) in [(&[7, 7][..], 1, 30.0), (&[7, 7], 2, 29.0), (&[], 2, 30.0)] {
            assert_eq!(anchors(&mesh, groups, most_triangles, widest), [[10, 10, 0], [20, 20, 0]]);
        }
    }

    #[test]
    fn no_side_is_empty_and_nothing_is_lost() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let reach = 1 << random.u32(0..29);
            let points: Vec<LatticePoint> =
                (0..random.usize(2..40)).map(|_| [(); 3].map(|()| random.i32(-reach..=reach))).collect();
            match split(&points, BUDGET) {
                Some([low, high]) => {
                    assert!(!low.is_empty() && !high.is_empty() && low.len() + high.len() == points.len())
                }
                None => assert!(points.iter().all(|point| *point == points[0])),
            }
        }
    }
}
