//! Turns a crowd of separate buildings into boxes, and neighbouring boxes of like height into larger ones.
//!
//! Collapses alone would leave shards, and dropping would leave empty land. Each step has a cost like a collapse's, so
//! a tower stays a tower. A block has the feature, materials and colours of its largest member.

use fearless_simd::{dispatch, prelude::*};

use super::{cuboid::Cuboid, draft::Draft, parts::Part};
use crate::geometry::{
    Aabb, LatticePoint, Mesh, Point,
    bvh::Bvh,
    triangle::{
        Triangle, distance_squared, distances_squared, gather, length, normal, point_at, simd_level, splat, sub,
    },
};

/// Parts become blocks only where a box each would take this share of the budget.
const CROWDED: f64 = 1.0 / 8.0;
const NEIGHBOURS: usize = 6;
/// The share of its diagonal that a merged block costs, which keeps blocks of even size and streets between them.
const SPRAWL: f64 = 0.05;

struct Building {
    part: Part,
    cuboid: Cuboid,
    /// The squared distance between the part and its box.
    cost: f32,
    /// The input triangles that lend their attributes to the roof and to the walls.
    lenders: [u32; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Still in the draft.
    Part,
    Block,
    MergedInto(u32),
    Dropped,
}

/// One for each building, with the same number.
struct Block {
    state: State,
    cuboid: Cuboid,
    members: Vec<u32>,
    neighbours: Vec<u32>,
    /// The cheapest merge and with whom, until a neighbour changes.
    merge: Option<(f32, u32)>,
}

pub struct Blocks<'a> {
    draft: &'a Draft<'a>,
    buildings: Vec<Building>,
    blocks: Vec<Block>,
}

impl<'a> Blocks<'a> {
    /// Takes over those of `parts` that could be buildings, if they are a crowd.
    pub fn new(draft: &'a Draft<'a>, parts: &mut Vec<Part>, budget: usize) -> Self {
        let is_crowd = |count: usize| count >= 8 && 12.0 * count as f64 >= CROWDED * budget as f64;
        let mut buildings = Vec::new();
        if is_crowd(parts.len()) {
            let extent = Aabb::around(draft.input.positions.iter().copied()).longest_side();
            let is_solid = |part: &Part| {
                let mut sides = part.bounds.size();
                sides.sort_by(f64::total_cmp);
                let is_small = part.bounds.size()[..2].iter().all(|&side| side < extent / 3.0);
                is_small && part.faces.len() >= 8 && sides[2] < (12.0 * sides[1]).min(200.0 * sides[0])
            };
            if is_crowd(parts.iter().filter(|part| is_solid(part)).count()) {
                buildings =
                    parts.extract_if(.., |part| is_solid(part)).map(|part| Building::new(draft.input, part)).collect();
                buildings.sort_by_key(|building: &Building| building.part.faces[0]);
            }
        }
        let block = |(index, (building, neighbours)): (u32, (&Building, _))| Block {
            state: State::Part,
            cuboid: building.cuboid,
            members: vec![index],
            neighbours,
            merge: None,
        };
        let blocks = (0..).zip(buildings.iter().zip(neighbours(&buildings))).map(block).collect();
        Self { draft, buildings, blocks }
    }

    pub fn offers(&mut self, offers: &mut Vec<(f32, f32)>) {
        let stride = self.blocks.len().div_ceil(256).max(1);
        for index in (0..self.blocks.len()).step_by(stride) {
            let (cost, saving) = match self.blocks[index].state {
                State::Part => {
                    let building = &self.buildings[index];
                    (building.cost, building.part.count(self.draft).saturating_sub(self.triangles(index) / 2))
                }
                State::Block => (self.cheapest_merge(index).0.min(self.drop_cost(index)), 6),
                _ => continue,
            };
            offers.push((cost, (saving * stride) as f32));
        }
    }

    /// Does what costs up to `limit` until `count` triangles have become `goal`, and returns the new count.
    pub fn advance(&mut self, limit: f32, mut count: usize, goal: usize) -> usize {
        let mut is_fresh = vec![false; self.blocks.len()];
        for (index, is_fresh) in is_fresh.iter_mut().enumerate() {
            if count > goal && self.blocks[index].state == State::Part && self.buildings[index].cost <= limit {
                count = count + self.triangles(index) - self.buildings[index].part.remove(self.draft);
                (self.blocks[index].state, *is_fresh) = (State::Block, true);
                self.unsettle(index);
            }
        }
        for index in 0..self.blocks.len() {
            if count <= goal || self.blocks[index].state != State::Block || is_fresh[index] {
                continue;
            }
            // Every merge hides walls, so none is cheaper than this.
            let (cost, other) = if buried(&self.blocks[index].cuboid).powi(2) > 4.0 * f64::from(limit) {
                (f32::INFINITY, 0)
            } else {
                self.cheapest_merge(index)
            };
            let other = other as usize;
            if cost <= limit && !is_fresh[other] {
                count = count + 12 - self.triangles(index) - self.triangles(other);
                self.merge(index, other);
                is_fresh[index] = true;
            } else if cost > limit && self.drop_cost(index) <= limit && self.triangles(index) < count {
                count -= self.triangles(index);
                self.blocks[index].state = State::Dropped;
            }
        }
        count
    }

    /// A building that is alone and no more than a box already stays as it is.
    fn original(&self, index: usize) -> Option<&[u32]> {
        let faces = &self.buildings[index].part.faces[..];
        (self.blocks[index].members.len() == 1 && faces.len() <= self.blocks[index].cuboid.triangles()).then_some(faces)
    }

    fn triangles(&self, index: usize) -> usize {
        self.original(index).map_or(self.blocks[index].cuboid.triangles(), <[u32]>::len)
    }

    fn drop_cost(&self, index: usize) -> f32 {
        let diagonal = self.blocks[index].cuboid.bounds.diagonal();
        (diagonal * diagonal) as f32
    }

    fn successor(&self, mut index: u32) -> u32 {
        while let State::MergedInto(other) = self.blocks[index as usize].state {
            index = other;
        }
        index
    }

    /// Makes a block and its neighbours look for merges again.
    fn unsettle(&mut self, index: usize) {
        self.blocks[index].merge = None;
        for slot in 0..self.blocks[index].neighbours.len() {
            let neighbour = self.successor(self.blocks[index].neighbours[slot]);
            self.blocks[neighbour as usize].merge = None;
        }
    }

    fn cheapest_merge(&mut self, index: usize) -> (f32, u32) {
        let is_block = |other: u32| self.blocks[other as usize].state == State::Block;
        if let Some(merge) = self.blocks[index].merge.filter(|&(_, other)| is_block(other)) {
            return merge;
        }
        let mut neighbours: Vec<u32> =
            self.blocks[index].neighbours.iter().map(|&other| self.successor(other)).collect();
        neighbours.sort_unstable();
        neighbours.dedup();
        neighbours.retain(|&other| other as usize != index);
        let mut best = (f32::INFINITY, index as u32);
        for &other in neighbours.iter().filter(|&&other| is_block(other)) {
            let cost = self.merged(index, other as usize, best.0).1;
            best = if cost < best.0 { (cost, other) } else { best };
        }
        (self.blocks[index].neighbours, self.blocks[index].merge) = (neighbours, Some(best));
        best
    }

    fn merge(&mut self, index: usize, other: usize) {
        self.blocks[index].cuboid = self.merged(index, other, 0.0).0;
        let absorbed = &mut self.blocks[other];
        absorbed.state = State::MergedInto(index as u32);
        let (members, neighbours) = (std::mem::take(&mut absorbed.members), std::mem::take(&mut absorbed.neighbours));
        self.blocks[index].members.extend(members);
        self.blocks[index].neighbours.extend(neighbours);
        self.unsettle(index);
    }

    /// The box for two blocks, and its cost. Measuring stops at `enough`.
    fn merged(&self, a: usize, b: usize, enough: f32) -> (Cuboid, f32) {
        let (a, b) = (&self.blocks[a], &self.blocks[b]);
        let members = || a.members.iter().chain(&b.members).map(|&member| &self.buildings[member as usize].cuboid);
        let [x, y, _] = sub(a.cuboid.at([0.5; 3]), b.cuboid.at([0.5; 3]));
        let corners = [a.cuboid.corners(), b.cuboid.corners()];
        let mut cuboid = Cuboid::around(corners.as_flattened(), [a.cuboid.heading, b.cuboid.heading, [x, y]]);
        let roofs = Aabb::around(members().map(|member| member.bounds.max));
        cuboid.bounds.max[2] = roofs.centre()[2];
        let sprawl = SPRAWL * cuboid.bounds.diagonal();
        let cost = |squared: f64| ((squared.sqrt() + sprawl) * (squared.sqrt() + sprawl)) as f32;
        let least = buried(&cuboid).max(roofs.size()[2] / 2.0);
        let mut worst = least * least;
        if cost(worst) < enough {
            const SHARES: [f64; 5] = [0.0, 1.0, 0.5, 0.25, 0.75];
            let roof = SHARES.into_iter().flat_map(|u| SHARES.map(|v| [u, v, 1.0]));
            for shares in [[0.0, 0.0, 0.0], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [1.0, 1.0, 0.0]].into_iter().chain(roof) {
                let point = cuboid.at(shares);
                worst = raised(worst, members().map(|member| member.outside_squared(point)));
                if cost(worst) >= enough {
                    break;
                }
            }
        }
        (cuboid, cost(worst))
    }

    pub fn append_to(&self, mesh: &mut Mesh<LatticePoint>) {
        let input = self.draft.input;
        let mut originals = Vec::new();
        for (index, block) in self.blocks.iter().enumerate().filter(|(_, block)| block.state == State::Block) {
            if let Some(faces) = self.original(index) {
                originals.extend_from_slice(faces);
                continue;
            }
            let members = block.members.iter().map(|&member| &self.buildings[member as usize]);
            let largest = members.max_by(|a, b| a.cuboid.footprint().total_cmp(&b.cuboid.footprint()));
            let [roof, wall] = largest.expect("a block has a member").lenders.map(|face| face as usize);
            let mut shape = block.cuboid.to_mesh();
            let lenders = || (0..block.cuboid.triangles()).map(|triangle| if triangle < 2 { roof } else { wall });
            shape.materials = lenders().filter_map(|face| input.materials.get(face).copied()).collect();
            shape.features = lenders().filter_map(|_| input.features.get(roof).copied()).collect();
            shape.colours = lenders().filter_map(|face| Some([input.colours.get(face)?[0]; 3])).collect();
            mesh.append(&shape);
        }
        if !originals.is_empty() {
            mesh.append(&Mesh { normals: Vec::new(), uvs: Vec::new(), ..input.select(&originals) });
        }
    }
}

/// How far a wall inside a box can be from its faces.
fn buried(cuboid: &Cuboid) -> f64 {
    cuboid.bounds.size().into_iter().fold(f64::MAX, f64::min) / 2.0
}

impl Building {
    fn new(mesh: &Mesh<LatticePoint>, part: Part) -> Self {
        let corners = |&face: &u32| mesh.corners(face as usize).map(|p| p.map(f64::from));
        let triangles: Vec<Triangle> = part.faces.iter().map(corners).collect();
        let normals: Vec<Point> = triangles.iter().map(|&triangle| normal(triangle)).collect();
        let level_area = |n: Point| length([n[0], n[1], 0.0]);
        let largest = |area: &dyn Fn(usize) -> f64| {
            (0..triangles.len()).max_by(|&a, &b| area(a).total_cmp(&area(b))).expect("a part has a triangle")
        };
        // Winding is not to be trusted, so roofs are told from floors by their height.
        let base = f64::from(part.bounds.min[2]);
        let height = |index: usize| point_at(triangles[index], [1.0 / 3.0; 3])[2] - base;
        let roof_weight = |index: usize| normals[index][2].abs() * height(index);
        let (roof, wall) =
            (largest(&roof_weight), largest(&|index| level_area(normals[index]) - normals[index][2].abs()));

        let points = triangles.as_flattened();
        let mut cuboid = Cuboid::around(points, [[normals[wall][0], normals[wall][1]], [1.0, 0.0]]);
        let sum = |term: &dyn Fn(usize) -> f64| (0..triangles.len()).map(term).sum::<f64>();
        let full_height = cuboid.bounds.size()[2];
        let floor_area =
            sum(&|index| if height(index) < 0.1 * full_height { normals[index][2].abs() / 2.0 } else { 0.0 });
        cuboid.has_floor = floor_area > 0.3 * cuboid.footprint();
        let mut lowered = cuboid;
        lowered.bounds.max[2] = base + sum(&|index| roof_weight(index) * height(index)) / sum(&roof_weight).max(1.0);
        let mut cost = mismatch(&cuboid, &triangles);
        if (0.3 * full_height..0.99 * full_height).contains(&lowered.bounds.size()[2]) {
            let lowered_cost = mismatch(&lowered, &triangles);
            (cuboid, cost) = if lowered_cost < cost { (lowered, lowered_cost) } else { (cuboid, cost) };
        }
        Self { lenders: [part.faces[roof], part.faces[wall]], part, cuboid, cost: cost as f32 }
    }
}

/// The squared distance between a box and some triangles, both ways, from a few points of each.
fn mismatch(cuboid: &Cuboid, triangles: &[Triangle]) -> f64 {
    let points = triangles.iter().flat_map(|&[a, b, c]| [a, b, c, point_at([a, b, c], [1.0 / 3.0; 3])]);
    let mut worst = points.map(|point| cuboid.distance_squared(point)).fold(0.0, f64::max);
    let roof = [0.0, 1.0, 0.5].into_iter().flat_map(|u| [0.0, 1.0, 0.5].map(|v| cuboid.at([u, v, 1.0])));
    for point in roof.chain(cuboid.corners().into_iter().take(4)) {
        let to_eight = |eight: &[Triangle]| {
            dispatch!(simd_level(), simd => {
                let corners = gather(simd, #[inline(always)] |lane| eight[lane.min(eight.len() - 1)]);
                distances_squared(simd, corners, splat(simd, point)).reduce_min()
            })
        };
        // Roofs tend to come last.
        worst = raised(worst, triangles.rchunks(8).map(to_eight));
    }
    worst
}

/// `worst`, or the least of `distances` if that is more. It takes no more of them than it needs.
#[inline]
fn raised(worst: f64, distances: impl Iterator<Item = f64>) -> f64 {
    let mut least = f64::MAX;
    for distance in distances {
        if distance <= worst {
            return worst;
        }
        least = if distance < least { distance } else { least };
    }
    least
}

/// For each building, the nearest few within about its own size.
fn neighbours(buildings: &[Building]) -> Vec<Vec<u32>> {
    if buildings.is_empty() {
        return Vec::new();
    }
    let centres: Vec<Point> = buildings.iter().map(|building| building.cuboid.at([0.5, 0.5, 0.0])).collect();
    let index = Bvh::over(centres.clone(), &(0..centres.len() as u32).map(|centre| [centre; 3]).collect::<Vec<_>>());
    let nearest = |(building, &centre): (&Building, &Point)| {
        let reach = 2.0 * building.cuboid.bounds.diagonal();
        let mut found = Vec::new();
        index.slots_in(&Aabb { min: centre.map(|c| c - reach), max: centre.map(|c| c + reach) }, |slot| {
            let other = index.original(slot);
            found.push((distance_squared(centre, centres[other as usize]).to_bits(), other));
        });
        if found.len() > NEIGHBOURS + 1 {
            found.select_nth_unstable(NEIGHBOURS + 1);
        }
        found.into_iter().take(NEIGHBOURS + 1).map(|(_, other)| other).collect()
    };
    buildings.iter().zip(&centres).map(nearest).collect()
}
