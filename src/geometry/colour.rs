//! The sRGB transfer function.

use std::sync::LazyLock;

/// Linear light for each sRGB byte.
pub static LINEAR: LazyLock<[f32; 256]> = LazyLock::new(|| std::array::from_fn(|byte| to_linear(byte as f32 / 255.0)));

pub fn to_linear(encoded: f32) -> f32 {
    if encoded <= 0.04045 { encoded / 12.92 } else { libm::powf((encoded + 0.055) / 1.055, 2.4) }
}

/// Fine enough that every sRGB byte survives a round trip.
const LINEAR_STEPS: usize = 4096;

static SRGB: LazyLock<[u8; LINEAR_STEPS]> = LazyLock::new(|| {
    std::array::from_fn(|step| {
        let linear = step as f32 / (LINEAR_STEPS - 1) as f32;
        let encoded =
            if linear <= 0.003_130_8 { linear * 12.92 } else { 1.055 * libm::powf(linear, 1.0 / 2.4) - 0.055 };
        (encoded * 255.0 + 0.5) as u8
    })
});

/// The sRGB byte for linear light, which is clamped to 0..=1.
#[inline]
pub fn to_srgb(linear: f32) -> u8 {
    SRGB[((linear * (LINEAR_STEPS - 1) as f32 + 0.5) as usize).min(LINEAR_STEPS - 1)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_round_trip() {
        assert!((LINEAR[128] - 0.215_860_5).abs() < 1e-6);
        assert!((0..=255).all(|byte| to_srgb(LINEAR[usize::from(byte)]) == byte));
    }
}
