// Tints tiles by level or by error.

/** @typedef {import("./viewer.js").Setup} Setup */
/** @typedef {import("./viewer.js").Tile} Tile */

/** From 0 to 1. They rise in warmth and stay light, since they multiply the model's own colours. */
const STOPS = ["#5b8ff9", "#4fd0d8", "#6fdc7a", "#f2e04f", "#f7943e", "#ef4f5f"];

/** @param {number} value */
export const short = (value) => String(Number(value.toPrecision(3)));

/**
 * How many tiles with content lie above this one.
 * @param {Tile} tile
 * @returns {number}
 */
export const levelOf = ({ parent }) => (parent ? levelOf(parent) + Number(parent.hasRenderableContent) : 0);

/**
 * Where a tile lies on a scale, and what the scale's ends are called; undefined for no tint.
 * @param {string} name
 * @param {Setup} setup
 * @param {number} threshold
 * @returns {{ share: (tile: Tile) => number, ends: string[] } | undefined}
 */
export function scale(name, { levels, errors: [least, most] }, threshold) {
  // Errors of 0 take the first stop, so the others start above it.
  const floor = least / 2;
  return {
    level: { share: (/** @type {Tile} */ tile) => levelOf(tile) / Math.max(levels - 1, 1), ends: ["root", `level ${levels - 1}`] },
    error: {
      share: (/** @type {Tile} */ tile) => Math.log(tile.geometricError / floor) / Math.log(most / floor),
      ends: ["0 m", `${short(most)} m`],
    },
    sse: { share: (/** @type {Tile} */ tile) => tile._screenSpaceError / (2 * threshold), ends: ["0 px", `${short(2 * threshold)} px`] },
  }[name];
}

export const RAMP = `linear-gradient(to right, ${STOPS.join()})`;

/** @param {number} share */
export function tint(share) {
  const place = Cesium.Math.clamp(share, 0, 1) * (STOPS.length - 1);
  const [from, to] = [Math.floor(place), Math.ceil(place)].map((stop) => Cesium.Color.fromCssColorString(STOPS[stop]));
  return Cesium.Color.lerp(from, to, place % 1, new Cesium.Color());
}
