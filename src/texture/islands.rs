//! A leaf's charts: the pieces of its source's UV layout, copied texel for texel.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{
    Pages, Pixels,
    canvas::Canvas,
    frame::{Frame, Place, sharpest},
    pack::{Chart, MARGIN, Sheet},
    raster::{Spot, blank_mask, mark, spans},
    sets::Sets,
};
use crate::geometry::{LatticePoint, Map, Material, Model, TextureRef, Uv, Wrap};

pub struct Islands<'a> {
    model: &'a Model<LatticePoint>,
    pub charts: Vec<Chart>,
    /// Where each chart's (0, 0) is among the texels of its material's sharpest map.
    origins: Vec<[i64; 2]>,
}

impl<'a> Islands<'a> {
    /// Divides textured `triangles` into charts that each fit `max_size`.
    pub fn find(model: &'a Model<LatticePoint>, triangles: &[u32], max_size: u32) -> Self {
        let mut islands = Self { model, charts: Vec::new(), origins: Vec::new() };
        for island in connected(model, triangles) {
            let frame = Frame::of(layout_map(model.material(island[0] as usize)));
            let places = |triangle: u32| frame.places(model.mesh.uvs[triangle as usize]);
            let (chart, origin) = lay_out(island, places);
            let pieces = if chart.size.iter().all(|&side| side <= max_size as usize) {
                vec![(chart, origin)]
            } else {
                // No triangle is longer than a third of the limit, so each window's triangles fit.
                let window =
                    |triangle: u32| places(triangle)[0].map(|at| (at / f64::from(max_size / 5)).floor() as i64);
                let mut triangles = chart.triangles;
                triangles.sort_by_cached_key(|&triangle| window(triangle));
                triangles.chunk_by(|&a, &b| window(a) == window(b)).map(|part| lay_out(part.into(), places)).collect()
            };
            for (chart, origin) in pieces {
                islands.charts.push(chart);
                islands.origins.push(origin);
            }
        }
        islands
    }

    /// One map of the charts on a sheet, and whether any texel that lies on the surface is see-through.
    pub fn copy(&self, pages: &Pages, sheet: &Sheet, map: Map) -> Result<(Pixels, bool)> {
        let (mut canvas, mut see_through) = (Canvas::new(sheet), false);
        for placement in &sheet.placements {
            let (chart, origin) = (&self.charts[placement.chart], self.origins[placement.chart]);
            let material = self.model.material(chart.triangles[0] as usize);
            let (layout, size) = (layout_map(material), chart.size);
            let texture = material.texture(map).expect("a sheet's materials have the same maps");
            let texels = if Frame::of(texture) == Frame::of(layout) {
                pages.region(&texture.image, texture.wrap, origin, size)?
            } else {
                resample(pages, texture, Frame::of(layout), origin, size)?
            };
            let mut shown = blank_mask(size);
            for &corners in &chart.corners {
                mark(corners, 1.0, size, &mut shown);
            }
            canvas.paint(placement, &texels, &shown);
            see_through = see_through || texture.image.has_alpha && is_see_through(chart, &texels);
        }
        Ok((canvas.finish(), see_through))
    }
}

fn layout_map(material: &Material) -> &TextureRef {
    sharpest(material).expect("only textured triangles are charted")
}

/// Groups triangles of one material that meet in UV space, whether or not they meet on the surface.
fn connected(model: &Model<LatticePoint>, triangles: &[u32]) -> Vec<Vec<u32>> {
    let mesh = &model.mesh;
    let mut sets = Sets::new(triangles.len());
    let mut first_user: FxHashMap<(u32, u64), u32> = FxHashMap::default();
    first_user.reserve(triangles.len());
    // Most corners repeat the last UV seen at their vertex, which saves hashing it.
    let mut last_seen = vec![((u32::MAX, 0), 0); mesh.positions.len()];
    for (member, &triangle) in (0..).zip(triangles) {
        let triangle = triangle as usize;
        for (vertex, uv) in mesh.triangles[triangle].into_iter().zip(mesh.uvs[triangle]) {
            let key = (mesh.material(triangle), bytemuck::cast::<Uv, u64>(uv));
            let last = &mut last_seen[vertex as usize];
            if last.0 != key {
                *last = (key, *first_user.entry(key).or_insert(member));
            }
            sets.join(last.1, member);
        }
    }
    let (mut islands, mut island_of) = (Vec::new(), vec![usize::MAX; triangles.len()]);
    for (member, &triangle) in (0..).zip(triangles) {
        let island = &mut island_of[sets.find(member) as usize];
        if *island == usize::MAX {
            *island = islands.len();
            islands.push(Vec::new());
        }
        islands[*island].push(triangle);
    }
    islands
}

/// Moves the triangles toward the axes by whole texels.
fn lay_out(triangles: Vec<u32>, places: impl Fn(u32) -> [Place; 3]) -> (Chart, [i64; 2]) {
    let places: Vec<[Place; 3]> = triangles.iter().map(|&triangle| places(triangle)).collect();
    let mut lowest = [f64::MAX; 2];
    for place in places.as_flattened() {
        lowest = [0, 1].map(|axis| if place[axis] < lowest[axis] { place[axis] } else { lowest[axis] });
    }
    let origin = lowest.map(|at| (at - f64::from(MARGIN)).floor());
    let local = |[x, y]: Place| [(x - origin[0]) as f32, (y - origin[1]) as f32];
    let corners = places.iter().map(|&[a, b, c]| [local(a), local(b), local(c)]).collect();
    (Chart::new(triangles, corners), origin.map(|at| at as i64))
}

/// Texels beside a chart do not count: pages often leave the space between islands clear.
fn is_see_through(chart: &Chart, texels: &Pixels) -> bool {
    let is_clear = |[x, y]: Spot| texels.texels[y as usize * texels.width + x as usize][3] < 255;
    chart.corners.iter().any(|&corners| {
        let mut found = is_clear([0, 1].map(|axis| corners.iter().map(|corner| corner[axis]).sum::<f32>() / 3.0));
        spans(corners, 0.0, [texels.width, texels.height], |y, xs| {
            found |= texels.texels[y * texels.width..][xs].iter().any(|texel| texel[3] < 255);
        });
        found
    })
}

/// A map as it appears in a rectangle of another map's texels.
fn resample(pages: &Pages, texture: &TextureRef, layout: Frame, origin: [i64; 2], size: [usize; 2]) -> Result<Pixels> {
    let to_texture = Frame::of(texture).after_undoing(&layout);
    let place =
        |x: usize, y: usize| to_texture.apply([origin[0] as f64 + x as f64 + 0.5, origin[1] as f64 + y as f64 + 0.5]);
    let corners = [place(0, 0), place(size[0], 0), place(0, size[1]), place(size[0], size[1])];
    let sides = [texture.image.width, texture.image.height].map(f64::from);
    // Along an axis where the rectangle spans more than the page, the page is read once and wrapped.
    let windows = [0, 1].map(|axis| {
        let (low, high) = corners.iter().fold((f64::MAX, f64::MIN), |(a, b), c| (a.min(c[axis]), b.max(c[axis])));
        let (start, length) = (low.floor() - 1.0, high - low + 4.0);
        if length < 2.0 * sides[axis] { (start, length, None) } else { (0.0, sides[axis], Some(texture.wrap[axis])) }
    });
    let source =
        pages.region(&texture.image, texture.wrap, windows.map(|w| w.0 as i64), windows.map(|w| w.1 as usize))?;
    let sample = |x: usize, y: usize| {
        let at = place(x, y);
        source.sample([0, 1].map(|axis| {
            let (start, length, wrap) = windows[axis];
            wrapped((at[axis] - start) as f32, length as f32, wrap.unwrap_or(Wrap::Clamp))
        }))
    };
    let texels = (0..size[1]).flat_map(|y| (0..size[0]).map(move |x| sample(x, y))).collect();
    Ok(Pixels { width: size[0], height: size[1], texels })
}

/// Brings a coordinate into an image `side` texels long, or leaves it for sampling to clamp.
#[inline]
pub fn wrapped(at: f32, side: f32, wrap: Wrap) -> f32 {
    match wrap {
        Wrap::Clamp => at,
        Wrap::Repeat => at - (at / side).floor() * side,
        Wrap::Mirror => side - (at - (at / (2.0 * side)).floor() * 2.0 * side - side).abs(),
    }
}
