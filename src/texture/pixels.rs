//! A decoded image, and its filtering.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use crate::geometry::{Map, Rgba, colour};

/// Rows of RGBA, top first. Never empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pixels {
    pub width: usize,
    pub height: usize,
    #[serde(with = "crate::geometry::raw")]
    pub texels: Vec<Rgba>,
}

impl Pixels {
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, texels: bytemuck::zeroed_vec(width * height) }
    }

    pub fn is_opaque(&self) -> bool {
        self.texels.iter().fold(255, |all, texel| all & texel[3]) == 255
    }

    /// What a GPU reads at a place in texels: the stored values, interpolated, and clamped at the edges.
    #[inline(always)]
    pub fn sample(&self, [x, y]: [f32; 2]) -> Rgba {
        let fixed = |at: f32, size: usize| ((at * 256.0 - 127.5) as i32).clamp(0, (size as i32 - 1) << 8) as usize;
        let (x, y) = (fixed(x, self.width), fixed(y, self.height));
        let mix =
            |a: u64, b: u64, share: usize| (a * (256 - share as u64) + b * share as u64 + 128 * ONES) >> 8 & LANES;
        let (across, down) = (x & 255, y & 255);
        let first = (y >> 8) * self.width + (x >> 8);
        let (right, below) = (usize::from(across > 0), if down > 0 { self.width } else { 0 });
        let row = |start: usize| mix(spread(self.texels[start]), spread(self.texels[start + right]), across);
        gather(mix(row(first), row(first + below), down))
    }

    /// The next mipmap level, averaged in linear light.
    pub fn halved(&self, encoding: Encoding) -> Self {
        let (width, height) = (self.width.div_ceil(2), self.height.div_ceil(2));
        let table = encoding.table();
        let at = |x: usize, y: usize| self.texels[y.min(self.height - 1) * self.width + x.min(self.width - 1)];
        let mean = |x: usize, y: usize| {
            let four = [at(x, y), at(x + 1, y), at(x, y + 1), at(x + 1, y + 1)].map(|texel| to_light(texel, table));
            encoding.store(from_fn(|channel| four.iter().map(|light| light[channel]).sum::<f32>() / 4.0))
        };
        let texels = (0..height).flat_map(|y| (0..width).map(move |x| mean(2 * x, 2 * y))).collect();
        Self { width, height, texels }
    }
}

/// One in each channel of a [`spread`] texel.
pub const ONES: u64 = 0x0001_0001_0001_0001;
const LANES: u64 = 255 * ONES;

/// Red, blue, green and alpha, each in 16 bits of one word, so that all four are worked on at once.
#[inline(always)]
pub fn spread(texel: Rgba) -> u64 {
    let texel = u64::from(u32::from_le_bytes(texel));
    (texel | texel << 24) & LANES
}

/// Undoes [`spread`], taking the low byte of each channel.
#[inline(always)]
pub fn gather(lanes: u64) -> Rgba {
    let lanes = lanes & LANES;
    ((lanes | lanes >> 24) as u32).to_le_bytes()
}

/// Values in 0..=1 that may be averaged, and alpha.
pub type Light = [f32; 4];

/// How a map's bytes stand for its values.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Srgb,
    Linear,
}

impl Encoding {
    pub fn of(map: Map) -> Self {
        if matches!(map, Map::BaseColour | Map::Emissive) { Self::Srgb } else { Self::Linear }
    }

    /// The value of each byte.
    pub fn table(self) -> &'static [f32; 256] {
        if self == Self::Srgb { &colour::LINEAR } else { &FRACTIONS }
    }

    #[inline]
    pub fn store(self, [r, g, b, a]: Light) -> Rgba {
        let byte = |value: f32| (value * 255.0 + 0.5) as u8;
        let channel = |value: f32| if self == Self::Srgb { colour::to_srgb(value) } else { byte(value) };
        [channel(r), channel(g), channel(b), byte(a)]
    }
}

const FRACTIONS: [f32; 256] = {
    let (mut table, mut byte) = ([0.0; 256], 0);
    while byte < 256 {
        table[byte] = byte as f32 / 255.0;
        byte += 1;
    }
    table
};

#[inline(always)]
pub fn to_light([r, g, b, a]: Rgba, table: &[f32; 256]) -> Light {
    [table[usize::from(r)], table[usize::from(g)], table[usize::from(b)], FRACTIONS[usize::from(a)]]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn black_and_white() -> Pixels {
        Pixels { width: 2, height: 1, texels: vec![[0, 0, 0, 255], [255; 4]] }
    }

    #[test]
    fn sampling_interpolates_between_centres_and_clamps_beyond_them() {
        let red_at = |x| black_and_white().sample([x, 7.0])[0];
        assert_eq!([-9.0, 0.5, 0.75, 1.0, 1.5, 9.0].map(red_at), [0, 0, 64, 128, 255, 255]);
    }

    #[test]
    fn colours_are_averaged_as_light_and_data_as_numbers() {
        assert_eq!(black_and_white().halved(Encoding::Srgb).texels, [[188, 188, 188, 255]]);
        assert_eq!(black_and_white().halved(Encoding::Linear).texels, [[128, 128, 128, 255]]);
    }
}
