//! Screen-space error, as CesiumJS, 3d-tiles-renderer and cesium-native compute it.

/// The `maximumScreenSpaceError` of all three clients unless the application sets another, in pixels.
pub const DEFAULT_THRESHOLD: f64 = 16.0;

/// CesiumJS takes no distance to be smaller than this, in metres.
const NEAREST: f64 = 1e-7;

/// A perspective projection, as far as it bears on screen-space error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    /// The size on screen of one metre seen from one metre, in CSS pixels.
    pub focal_pixels: f64,
}

impl Lens {
    pub fn new(height_pixels: f64, vertical_fov_radians: f64) -> Self {
        Self { focal_pixels: height_pixels / (2.0 * libm::tan(vertical_fov_radians / 2.0)) }
    }

    /// The distance within which `geometric_error` exceeds `threshold_pixels`, so that a tile refines.
    pub fn refine_distance(&self, geometric_error: f64, threshold_pixels: f64) -> f64 {
        screen_space_error(geometric_error, 1.0, self) / threshold_pixels
    }
}

/// The pixels that an error of `geometric_error` metres covers, `distance` metres from a tile's volume.
#[inline]
pub fn screen_space_error(geometric_error: f64, distance: f64, lens: &Lens) -> f64 {
    geometric_error * lens.focal_pixels / distance.max(NEAREST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crosses_the_threshold_where_cesium_does() {
        let lens = Lens::new(600.0, 60f64.to_radians());
        assert!((screen_space_error(10.0, 325.0, &lens) - 15.988).abs() < 1e-3);
        assert!(screen_space_error(10.0, 324.0, &lens) > DEFAULT_THRESHOLD);
        assert!((324.0..325.0).contains(&lens.refine_distance(10.0, DEFAULT_THRESHOLD)));
        assert_eq!(screen_space_error(0.0, 0.0, &lens), 0.0);
    }
}
