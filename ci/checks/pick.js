// Picks features in CesiumJS, looking straight down, and prints what a user's click handler would get.
//
//   node pick.js URL VIEWS
//
// URL serves Cesium/ and the tilesets. VIEWS is JSON: a list of { tileset, coarse, targets }, where the targets
// are EPSG:4978 positions. A coarse view draws the root alone, any other the leaves.
/* global Cesium */
import { launch } from "./chromium.js";

/** @typedef {{ tileset: string, coarse: boolean, targets: number[][] }} View */

/**
 * Runs in the page. Gives one pick for each target, or null where there is no feature.
 * @param {View[]} views
 */
async function pickAll(views) {
  const widget = new Cesium.CesiumWidget(document.body, {
    globe: false, baseLayer: false, skyBox: false, skyAtmosphere: false, useDefaultRenderLoop: false, msaaSamples: 1,
  });
  const { scene, camera, canvas } = widget;
  scene.rethrowRenderErrors = true;
  /** @type {(target: import("cesium").Cartesian3, metres: number) => void} */
  const lookDown = (target, metres) => {
    camera.lookAt(target, new Cesium.HeadingPitchRange(0, -Math.PI / 2, metres));
    camera.lookAtTransform(Cesium.Matrix4.IDENTITY);
  };
  const results = [];
  for (const { tileset: name, coarse, targets } of views) {
    scene.primitives.removeAll();
    const tileset = await Cesium.Cesium3DTileset.fromUrl(`${name}/tileset.json`, { environmentMapOptions: { enabled: false } });
    scene.primitives.add(tileset);
    const { radius } = tileset.boundingSphere;
    lookDown(tileset.boundingSphere.center, 2.2 * radius);
    // A metre of error is then under height / radius pixels.
    tileset.maximumScreenSpaceError = coarse ? (tileset.root.geometricError * canvas.height) / radius : 0;
    for (let calm = 0; calm < 4; calm = tileset.tilesLoaded ? calm + 1 : 0) {
      widget.render();
      await new Promise((next) => setTimeout(next, 100));
    }
    // Keeps these tiles while the camera comes close enough to aim.
    tileset.debugFreezeFrame = true;
    results.push(targets.map((target) => {
      lookDown(Cesium.Cartesian3.fromArray(target), 60);
      const feature = scene.pick(new Cesium.Cartesian2(canvas.width / 2, canvas.height / 2), 1, 1);
      if (!(feature instanceof Cesium.Cesium3DTileFeature)) return null;
      const entries = feature.getPropertyIds().map((id) => [id, feature.getProperty(id)]);
      const { url } = /** @type {{ content: { url: string } }} */ (/** @type {unknown} */ (feature)).content;
      return { url, properties: Object.fromEntries(entries.filter(([, value]) => value !== undefined && value !== null)) };
    }));
  }
  return results;
}

const [url, views] = process.argv.slice(2);
const browser = await launch();
const watchdog = setTimeout(() => browser.close(), 600_000);
try {
  const page = await browser.newPage({ viewport: { width: 200, height: 200 } });
  await page.goto(url, { timeout: 180_000 });
  await page.addStyleTag({ content: "body { margin: 0 } canvas { width: 100vw; height: 100vh }" });
  await page.addScriptTag({ url: "Cesium/Cesium.js" });
  console.log(JSON.stringify(await page.evaluate(pickAll, JSON.parse(views))));
} finally {
  clearTimeout(watchdog);
  await browser.close();
}
