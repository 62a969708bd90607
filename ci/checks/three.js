// Prints the tiles that 3d-tiles-renderer draws from each pose, in the form of `truetile stream --poses --json`.
//
//   node three.js TILESET.json POSES.json
//
// Its own code reads the tree, walks it and queues the requests. Only the parsing of meshes, which bears on no
// choice, is replaced.
import { readFile } from "node:fs/promises";
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { TilesRenderer } from "3d-tiles-renderer";
import { ImplicitTilingPlugin } from "3d-tiles-renderer/plugins";
import { Group, PerspectiveCamera, Vector3 } from "three";

/**
 * @typedef {{ position: number[], direction: number[], up: number[], fovy: number, width: number, height: number,
 *   maximumScreenSpaceError: number, keep: boolean }} Pose
 */

const CALM_FRAMES = 10;
const [entry, posesFile] = process.argv.slice(2).map((file) => path.resolve(file));
Object.assign(globalThis, {
  window: { location: pathToFileURL(entry) },
  requestAnimationFrame: (/** @type {() => void} */ callback) => setTimeout(callback),
  cancelAnimationFrame: clearTimeout,
});

class FilesWithoutMeshes {
  name = "FILES_WITHOUT_MESHES";

  /** @param {string} url */
  fetchData(url) {
    return readFile(fileURLToPath(url)).then((bytes) => new Response(bytes), () => new Response(null, { status: 404 }));
  }

  /** @type {(buffer: ArrayBuffer, tile: any, extension: string) => true | undefined} */
  parseTile(_, tile, extension) {
    if (extension === "subtree") return undefined;
    Object.assign(tile.engineData, { scene: new Group(), materials: [], geometry: [], textures: [] });
    return true;
  }
}

const camera = new PerspectiveCamera(60, 1, 0.1, 1e8);

function open() {
  const renderer = new TilesRenderer(pathToFileURL(entry).href);
  renderer.registerPlugin(new ImplicitTilingPlugin());
  renderer.registerPlugin(new FilesWithoutMeshes());
  renderer.setCamera(camera);
  return renderer;
}

/**
 * @param {TilesRenderer} renderer
 * @param {Pose} pose
 */
async function settle(renderer, pose) {
  Object.assign(camera, { fov: pose.fovy, aspect: pose.width / pose.height });
  camera.position.fromArray(pose.position);
  camera.up.fromArray(pose.up);
  camera.lookAt(new Vector3().fromArray(pose.direction).multiplyScalar(1e4).add(camera.position));
  camera.updateProjectionMatrix();
  camera.updateMatrixWorld();
  renderer.setResolution(camera, pose.width, pose.height);
  renderer.errorTarget = pose.maximumScreenSpaceError;
  const internals = /** @type {any} */ (renderer);
  const deadline = performance.now() + 60_000;
  for (let calm = 0; calm < CALM_FRAMES; ) {
    if (performance.now() > deadline) throw new Error("3d-tiles-renderer did not settle");
    renderer.update();
    calm = renderer.root && !internals.isLoading && !internals.processNodeQueue.running ? calm + 1 : 0;
    await setImmediate();
  }
  return [...internals.visibleTiles].map((tile) => ({
    uri: path.relative(path.dirname(entry), fileURLToPath(new URL(tile.content.uri, `${tile.internal.basePath}/`))),
    sse: tile.traversal.error,
    distance: tile.traversal.distanceFromCamera,
  }));
}

/** @type {Pose[]} */
const given = JSON.parse(await readFile(posesFile, "utf8"));
const poses = [];
/** @type {TilesRenderer | undefined} */
let renderer;
for (const pose of given) {
  if (!pose.keep || !renderer) {
    renderer?.dispose();
    renderer = open();
  }
  poses.push({ selected: await settle(renderer, pose) });
}
renderer?.dispose();
console.log(JSON.stringify({ poses }));
