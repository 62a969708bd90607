// Records each frame in the formats that `truetile stream` reads; docs/stream.md describes them.

import { poseOf } from "./controls.js";

/** @typedef {import("./viewer.js").Tile} Tile */
/** @typedef {import("./viewer.js").Tileset} Tileset */

/** A quarter of an hour at 60 frames a second. Recording stops there. */
const MAX_FRAMES = 54_000;

/**
 * The files behind a tile, relative to the tileset's folder.
 * @param {Tile} tile
 */
export function urisOf(tile) {
  const urls = tile.hasMultipleContents ? (tile.content?.innerContents ?? []).map(({ url }) => url) : [tile._contentResource?.url];
  return urls.flatMap((url) => (url ? [relative(url)] : []));
}

/** @param {string} url */
const relative = (url) => (url.startsWith("data:") ? "data:…" : url.split("?")[0].replace(/^(https?:\/\/[^/]+\/)?tiles\//, ""));

export class Recorder {
  /** @type {string[]} */
  #lines = [];
  /** @type {import("./controls.js").Key[]} */
  #poses = [];
  /** @type {Record<string, string[]>} */
  #events = {};
  /** @type {Tile[]} */
  #drawn = [];
  /** @type {Set<Tile>} */
  #fetching = new Set();
  /** What the last frame that gave each field gave. */
  #last = { camera: "", selected: "" };
  #began = performance.now();

  /**
   * @param {import("cesium").Scene} scene
   * @param {Tileset} tileset
   */
  constructor(scene, tileset) {
    this.scene = scene;
    this.tileset = tileset;
    tileset.tileVisible.addEventListener((/** @type {Tile} */ tile) => this.#drawn.push(tile));
    tileset.tileUnload.addEventListener((/** @type {Tile} */ tile) => this.#note("evicted", tile));
  }

  get seconds() {
    return this.#poses.at(-1)?.time ?? 0;
  }

  /** @type {(event: string, tile: Tile) => void} */
  #note(event, tile) {
    (this.#events[event] ??= []).push(...urisOf(tile).slice(0, 1));
  }

  /** Call after each frame. */
  endFrame() {
    this.#followRequests();
    const [drawn, events] = [[...new Set(this.#drawn)], this.#events];
    [this.#drawn, this.#events] = [[], {}];
    if (this.#lines.length >= MAX_FRAMES) return;

    const { scene, tileset } = this;
    const time = Math.max(Math.round(10 * (performance.now() - this.#began)) / 1e4, this.seconds + 1e-4);
    const pose = poseOf(scene.camera);
    const { fovy = 0 } = /** @type {import("cesium").PerspectiveFrustum} */ (scene.camera.frustum);
    const { clientWidth: width, clientHeight: height } = scene.canvas;
    const camera = { ...pose, fovy: (fovy * 180) / Math.PI, width, height, maximumScreenSpaceError: tileset.maximumScreenSpaceError };
    const selected = drawn.flatMap((tile) => urisOf(tile).map((uri) => ({ uri, sse: tile._screenSpaceError, distance: tile._distanceToCamera })));
    const now = { camera: JSON.stringify(camera), selected: selected.map(({ uri }) => uri).sort().join() };
    this.#lines.push(JSON.stringify({
      time,
      camera: now.camera === this.#last.camera ? undefined : camera,
      selected: now.selected === this.#last.selected ? undefined : selected,
      ...events,
      inFlight: tileset.statistics.numberOfPendingRequests,
      queued: tileset.statistics.numberOfAttemptedRequests,
      residentBytes: tileset.totalMemoryUsageInBytes,
    }));
    this.#poses.push({ time, ...pose });
    this.#last = now;
  }

  /** CesiumJS has no event for the start or the cancelling of a request, so its list of them is watched. */
  #followRequests() {
    for (const tile of this.tileset._requestedTilesInFlight) {
      if (tile.contentUnloaded || this.#fetching.has(tile)) continue;
      this.#fetching.add(tile);
      this.#note("requested", tile);
    }
    for (const tile of this.#fetching) {
      const end = (tile.contentReady && "loaded") || (tile.contentFailed && "failed") || (tile.contentUnloaded && "cancelled");
      if (!end) continue;
      this.#fetching.delete(tile);
      this.#note(end, tile);
    }
  }

  trace() {
    return [JSON.stringify({ format: "truetile-trace", version: 1, client: "cesiumjs" }), ...this.#lines, ""].join("\n");
  }

  /** Leaves out the rest before the first move and after the last, and all but the ends of each pause. */
  path() {
    const places = this.#poses.map(({ position, direction, up }) => [position, direction, up].join());
    /** @type {(index: number, other: number) => boolean} */
    const differs = (index, other) => other in places && places[index] !== places[other];
    const moves = this.#poses.filter((_, index) => differs(index, index - 1) || differs(index, index + 1));
    const poses = (moves.length > 0 ? moves : this.#poses.slice(-1)).map((pose) => JSON.stringify(pose));
    return `{"format":"truetile-path","version":1,"poses":[\n${poses.join(",\n")}\n]}\n`;
  }
}
