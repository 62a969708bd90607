//! Paints a parent's charts with what the finer level looks like.
//!
//! The finer triangles are drawn into each chart at two samples a texel both ways, and each sample
//! keeps the one nearest the parent's surface. The samples are averaged in linear light.

mod relief;
mod shade;
mod sight;

use std::array::from_fn;

pub use shade::Finer;
use sight::{SAMPLES, Sight};

use super::{
    Pixels,
    canvas::Canvas,
    charts::{Projection, Surface},
    pack::{Chart, Sheet},
    pixels::{Encoding, Light, ONES, spread},
};
use crate::geometry::{AlphaMode, LatticePoint, Map, Model};

/// A parent's surface, laid flat.
pub struct Coarse<'a> {
    pub model: &'a Model<LatticePoint>,
    pub surface: &'a Surface<'a>,
    pub charts: &'a [Chart],
    pub projections: &'a [Projection],
}

/// One image for each of `maps`.
pub fn bake(coarse: &Coarse, finer: &Finer, sheet: &Sheet, maps: &[Map]) -> Vec<Pixels> {
    let mut canvases: Vec<Canvas> = maps.iter().map(|_| Canvas::new(sheet)).collect();
    let mut sight = Sight::new(finer);
    for placement in &sheet.placements {
        let (chart, projection) = (&coarse.charts[placement.chart], &coarse.projections[placement.chart]);
        let material = coarse.model.material(chart.triangles[0] as usize);
        sight.look(coarse.surface, chart, projection);
        for (&map, canvas) in maps.iter().zip(&mut canvases) {
            let (texels, shown) = if map == Map::Normal {
                relief::bake(coarse, chart, finer, &sight)
            } else {
                let shaders = finer.shaders(&sight, map, material);
                let encoding = Encoding::of(map);
                let table = encoding.table();
                let has_alpha = map == Map::BaseColour && material.alpha != AlphaMode::Opaque;
                let (texels, shown) =
                    resolve(&sight, encoding, has_alpha, |_, seen, spot| shaders[seen].light(spot, table));
                (sharpened(&texels, &shown), shown)
            };
            canvas.paint(placement, &texels, &shown);
        }
    }
    canvases.into_iter().map(Canvas::finish).collect()
}

/// Averages each texel's samples. `shade` takes a sample's index, what it sees and where it is.
#[inline(always)]
fn resolve(
    sight: &Sight,
    encoding: Encoding,
    has_alpha: bool,
    shade: impl Fn(usize, usize, [f32; 2]) -> Light,
) -> (Pixels, Vec<u8>) {
    let [width, height] = sight.size.map(|samples| samples / SAMPLES);
    let (mut pixels, mut shown) = (Pixels::new(width, height), vec![0; width * height]);
    // Colours count by their alpha, but a wholly clear texel still gets one for filtering to read.
    const LEAST_WEIGHT: f32 = 1e-3;
    let mut sums: Vec<(Light, f32)> = Vec::new();
    for (y, (texels, shown)) in pixels.texels.chunks_mut(width).zip(shown.chunks_mut(width)).enumerate() {
        sums.clear();
        sums.resize(width, ([0.0; 4], 0.0));
        for row in y * SAMPLES..(y + 1) * SAMPLES {
            let start = row * sight.size[0];
            for (x, &seen) in (0i32..).zip(&sight.samples[start..][..sight.size[0]]) {
                if seen == Sight::NOTHING {
                    continue;
                }
                let mut light = shade(start + x as usize, seen as usize, [x as f32 + 0.5, row as f32 + 0.5]);
                let weight = if has_alpha { light[3].max(LEAST_WEIGHT) } else { 1.0 };
                light[3] = 1.0;
                let (sum, count) = &mut sums[x as usize / SAMPLES];
                (*sum, *count) = (from_fn(|channel| sum[channel] + weight * light[channel]), *count + 1.0);
            }
        }
        for ((texel, shown), &([r, g, b, weight], count)) in texels.iter_mut().zip(shown).zip(&sums) {
            if count > 0.0 {
                let share = 1.0 / weight;
                (*texel, *shown) = (encoding.store([r * share, g * share, b * share, weight / count]), 1);
            }
        }
    }
    (pixels, shown)
}

/// Gives back the contrast that averaging and the GPU's interpolation take away.
fn sharpened(pixels: &Pixels, shown: &[u8]) -> Pixels {
    // In 64ths. More would keep coarse patterns at full strength, but costs more bytes than it is worth.
    const AMOUNT: u64 = 5;
    // Keeps every channel's sum positive.
    const BIAS: u64 = 128;
    let (mut sharp, width) = (pixels.clone(), pixels.width);
    // The margin keeps every shown texel off the edge.
    for index in (width..shown.len() - width).filter(|&index| shown[index] == 1) {
        let near = |other: usize| spread(pixels.texels[if shown[other] == 1 { other } else { index }]);
        let around = near(index - 1) + near(index + 1) + near(index - width) + near(index + width);
        let lanes = near(index) * (64 + 4 * AMOUNT) + (64 * BIAS + 32) * ONES - around * AMOUNT;
        let channel = |shift: u32| (i32::from((lanes >> shift) as u16 / 64) - BIAS as i32).clamp(0, 255) as u8;
        sharp.texels[index] = [channel(0), channel(32), channel(16), pixels.texels[index][3]];
    }
    sharp
}
