//! Refuses cameras that are plainly in another frame than the tileset, and says which frame that seems to be.

use anyhow::{Result, bail};

use crate::{
    georef::ellipsoid,
    stream::{camera::Vector, scene::Site},
};

/// No useful path stays this many of the tileset's radii away from it.
const FAR_RADII: f64 = 200.0;

/// Fails if the positions are on Earth and the tileset is not, or the reverse.
pub fn check_frame(site: &Site, positions: &[Vector]) -> Result<()> {
    let all = |holds: fn(&Vector) -> bool| !positions.is_empty() && positions.iter().all(holds);
    let is_underground = |position: &Vector| ellipsoid::to_geodetic((*position).into())[2] < -20_000.0;
    let looks_like_degrees = all(|position| position.x.abs() <= 360.0 && position.y.abs() <= 90.0);
    match site.frame.place() {
        Some([longitude, latitude, _]) if all(is_underground) => {
            let guess = match looks_like_degrees {
                true => "they look like longitude and latitude, or like local metres",
                false => "they look like projected or local coordinates",
            };
            bail!(
                "the camera is in another frame than the tileset, which is on Earth at longitude {longitude:.4}, \
                 latitude {latitude:.4}. Read as EPSG:4978, every position is deep underground: {guess}"
            )
        }
        None if all(|position| ellipsoid::is_near_surface((*position).into())) && is_far(site, positions) => {
            bail!("the camera is in another frame than the tileset: it is on Earth, and the tileset is in local metres")
        }
        _ => Ok(()),
    }
}

/// As [`check_frame`], and also fails if the camera never comes near.
pub fn check_reach(site: &Site, positions: &[Vector]) -> Result<()> {
    check_frame(site, positions)?;
    if !is_far(site, positions) {
        return Ok(());
    }
    let swapped = |position: &Vector| {
        let [longitude, latitude, height] = ellipsoid::to_geodetic((*position).into());
        Vector::from(ellipsoid::to_ecef([latitude, longitude, height]))
    };
    let guess = match site.frame.on_earth {
        true if !is_far(site, &positions.iter().map(swapped).collect::<Vec<_>>()) => {
            "longitude and latitude are swapped"
        }
        true => "check the CRS, and that angles are in degrees",
        false => "check its units and offset",
    };
    bail!(
        "the camera is in another frame than the tileset: it never comes within {:.0} m of a model {:.3} m across; {guess}",
        nearest(site, positions),
        2.0 * site.radius()
    )
}

fn is_far(site: &Site, positions: &[Vector]) -> bool {
    // On Earth a mistake of frame is a mistake of many kilometres.
    let limit = (FAR_RADII * site.radius()).max(if site.frame.on_earth { 20_000.0 } else { 0.0 });
    nearest(site, positions) > limit.min(3.0 * site.radius() + 200_000.0)
}

/// The closest approach of the line through the positions. On Earth it is taken over the ground, so that a view
/// from space is near.
fn nearest(site: &Site, positions: &[Vector]) -> f64 {
    let centre = site.centre();
    let offset = |position: &Vector| match site.frame.on_earth {
        true => position.normalize() * centre.norm() - centre,
        false => position - centre,
    };
    let ends = positions.iter().map(offset).zip(positions.iter().skip(1).chain(positions.last()).map(offset));
    let closest = |(from, to): (Vector, Vector)| {
        let share = from.dot(&(from - to)) / (from - to).norm_squared().max(f64::MIN_POSITIVE);
        from.lerp(&to, share.clamp(0.0, 1.0)).norm()
    };
    ends.map(closest).fold(f64::INFINITY, f64::min)
}
