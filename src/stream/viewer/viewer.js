// The viewer's page: one tileset in CesiumJS, with no globe and no token. Text goes in only through textContent.

import { RAMP, levelOf, scale, short, tint } from "./colours.js";
import { Controls } from "./controls.js";
import { Recorder, urisOf } from "./recorder.js";

/**
 * @typedef {{ title: string, entry: string, centre: number[], up: number[], radius: number, place: number[] | null,
 *   levels: number, errors: number[], flights: Record<string, import("./controls.js").Key[]> }} Setup
 */
/**
 * These add the members that CesiumJS does not document. Check them when its version moves.
 * @typedef {Omit<import("cesium").Cesium3DTile, "parent"> & { parent?: Tile, color?: import("cesium").Color,
 *   hasRenderableContent: boolean, hasMultipleContents: boolean, contentReady: boolean, contentFailed: boolean,
 *   contentUnloaded: boolean, _contentResource?: { url: string }, _screenSpaceError: number,
 *   _distanceToCamera: number }} Tile
 * @typedef {import("cesium").Cesium3DTileset & { _requestedTilesInFlight: Tile[],
 *   statistics: Record<string, number> }} Tileset
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} message */
function complain(message) {
  Object.assign(byId("problem"), { textContent: message, hidden: false });
}

/** @type {(name: string, text: string) => void} */
function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const threshold = () => Number((2 ** byId("threshold").valueAsNumber).toPrecision(2));

/** @param {Setup} setup */
function createWidget(setup) {
  const widget = new Cesium.CesiumWidget("view", {
    globe: false, baseLayer: false, skyBox: false, skyAtmosphere: false, scene3DOnly: true,
    showRenderLoopErrors: false, creditContainer: "credits",
  });
  const { scene, camera } = widget;
  scene.backgroundColor = Cesium.Color.fromCssColorString("#1d2633");
  scene.renderError.addEventListener((_, error) => complain(`Drawing has stopped: ${error.message ?? error}`));
  camera.frustum.near = Math.min(camera.frustum.near, setup.radius / 200);
  // A lamp above the viewer's left shoulder lights the model whatever the time and place.
  const lamp = new Cesium.DirectionalLight({ direction: camera.direction, intensity: 2.4 });
  scene.light = lamp;
  scene.preRender.addEventListener(() => {
    Cesium.Matrix4.multiplyByPointAsVector(camera.inverseViewMatrix, new Cesium.Cartesian3(0.36, -0.48, -0.8), lamp.direction);
  });
  return widget;
}

class Viewer {
  /** @type {{ tileset: Tileset, recorder: Recorder } | undefined} */
  #open;
  /** @type {ReturnType<typeof scale>} */
  #scale;
  /** Counts the times that the tileset was opened, so that an older opening can tell it is stale. */
  #openings = 0;

  /** @param {Setup} setup */
  constructor(setup) {
    this.setup = setup;
    this.scene = createWidget(setup).scene;
    this.controls = new Controls(this.scene, setup, (at) => this.#inspect(at));
    this.scene.preUpdate.addEventListener(() => this.controls.advance());
    this.scene.postRender.addEventListener(() => this.#endFrame());

    document.title = byId("title").textContent = setup.title;
    const where = setup.place ? `longitude ${setup.place[0].toFixed(4)}, latitude ${setup.place[1].toFixed(4)}` : "in a local frame";
    byId("place").textContent = `${short(2 * setup.radius)} m across, ${where}`;
    byId("ramp").style.background = RAMP;
    byId("flight").append(...Object.keys(setup.flights).map((name) => new Option(name, name, false, name === "flyover")));
    byId("panel").oninput = () => this.#applySettings();
    byId("home").onclick = () => this.controls.glide(setup.flights.still[0]);
    byId("fly").onclick = () => this.#fly(setup.flights[byId("flight").value]);
    byId("record").onclick = () => this.#reopen();
    byId("save-path").onclick = () => this.#open && download("path.json", this.#open.recorder.path());
    byId("save-trace").onclick = () => this.#open && download("trace.jsonl", this.#open.recorder.trace());
  }

  async start() {
    const home = this.setup.flights.still[0];
    const away = home.position.map((value, axis) => value - 4 * this.setup.radius * home.direction[axis]);
    this.controls.place({ ...home, position: away });
    if (await this.#reopen()) await this.controls.glide(home);
    document.body.dataset.flying = "no";
  }

  /** Starts again with an empty cache and an empty recording. */
  async #reopen() {
    const opening = ++this.#openings;
    this.#open = undefined;
    this.scene.primitives.removeAll();
    const options = { environmentMapOptions: { enabled: false } };
    const tileset = /** @type {Tileset} */ (await Cesium.Cesium3DTileset.fromUrl(this.setup.entry, options));
    if (opening !== this.#openings) return undefined;
    tileset.tileFailed.addEventListener(({ url, message }) => complain(`${url} did not load: ${message}`));
    tileset.tileVisible.addEventListener((/** @type {Tile} */ tile) => {
      const colour = this.#scale ? tint(this.#scale.share(tile)) : Cesium.Color.WHITE;
      if (!colour.equals(tile.color)) tile.color = colour;
    });
    this.scene.primitives.add(tileset);
    this.#open = { tileset, recorder: new Recorder(this.scene, tileset) };
    this.#applySettings();
    return tileset;
  }

  /**
   * As `truetile stream` does: from cold, and only once the first view has loaded.
   * @param {import("./controls.js").Key[]} keys
   */
  async #fly(keys) {
    document.body.dataset.flying = "yes";
    await this.controls.fly(keys.slice(0, 1));
    const tileset = await this.#reopen();
    const isCurrent = () => tileset !== undefined && tileset === this.#open?.tileset;
    // `tilesLoaded` is also true for a moment between levels, and while requests are held back after a move.
    for (let calm = 0; isCurrent() && calm < 4; calm = tileset?.tilesLoaded ? calm + 1 : 0) {
      await new Promise((next) => setTimeout(() => requestAnimationFrame(next), 80));
    }
    if (!isCurrent()) return;
    await this.controls.fly(keys);
    document.body.dataset.flying = "no";
  }

  #applySettings() {
    byId("pixels").textContent = `${threshold()} px`;
    this.#scale = scale(byId("colour").value, this.setup, threshold());
    byId("legend").hidden = !this.#scale;
    [byId("low").textContent, byId("high").textContent] = this.#scale?.ends ?? ["", ""];
    Object.assign(this.#open?.tileset ?? {}, {
      maximumScreenSpaceError: threshold(),
      debugShowBoundingVolume: byId("volumes").checked,
      debugFreezeFrame: byId("freeze").checked,
    });
  }

  #endFrame() {
    if (!this.#open) return;
    const { tileset, recorder } = this.#open;
    recorder.endFrame();
    const { selected, numberOfTrianglesSelected, numberOfPendingRequests, numberOfTilesProcessing } = tileset.statistics;
    const loading = numberOfPendingRequests + numberOfTilesProcessing;
    byId("status").textContent = [
      `${selected} tiles, ${numberOfTrianglesSelected.toLocaleString("en")} triangles`,
      `${short(tileset.totalMemoryUsageInBytes / 1e6)} MB in memory${loading ? `, ${loading} loading` : ""}`,
      `${recorder.seconds.toFixed(0)} s recorded`,
    ].join("\n");
    Object.assign(document.body.dataset, { tiles: selected, loaded: tileset.tilesLoaded ? "yes" : "no" });
  }

  /**
   * Lists the attributes of the feature under the pointer, then its tile.
   * @param {import("cesium").Cartesian2} at
   */
  #inspect(at) {
    const picked = this.scene.pick(at);
    /** @type {Tile | undefined} */
    const tile = picked?.content?.tile;
    byId("picked").hidden = !tile;
    if (!tile) return;
    /** @type {string[]} */
    const names = picked.getPropertyIds?.() ?? [];
    const rows = [
      ...names.map((name) => [name, picked.getProperty(name)]).filter(([, value]) => value !== undefined && value !== null),
      ["Tile", urisOf(tile).join(", ")],
      ["Level", levelOf(tile)],
      ["Geometric error", `${short(tile.geometricError)} m`],
      ["Error on screen", `${short(tile._screenSpaceError)} px`],
    ];
    const table = document.createElement("table");
    for (const [name, value] of rows) {
      const row = table.insertRow();
      row.append(Object.assign(document.createElement("th"), { textContent: name }));
      row.insertCell().textContent = typeof value === "object" ? JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part)) : String(value);
    }
    byId("picked").replaceChildren(table);
  }
}

window.addEventListener("unhandledrejection", ({ reason }) => complain(String(reason?.message ?? reason)));
if ("Cesium" in window) {
  void fetch("setup.json").then(async (response) => new Viewer(await response.json()).start());
} else {
  complain("CesiumJS did not load from its CDN. To work offline, name a copy: truetile view --cesium DIR");
}
