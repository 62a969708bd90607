// Moves the camera. CesiumJS's own controller assumes a globe; this one suits a model of any size, anywhere.

/** @typedef {{ position: number[], direction: number[], up: number[] }} Pose */
/** @typedef {Pose & { time: number }} Key */
/** @typedef {import("cesium").Cartesian3} Vector */

const RADIANS_PER_PIXEL = 0.005;

/** @param {number[]} numbers */
const vector = (numbers) => Cesium.Cartesian3.fromArray(numbers);
/** @param {Vector} v */
const unit = (v) => Cesium.Cartesian3.normalize(v, new Cesium.Cartesian3());
/** @type {(a: Vector, b: Vector) => Vector} */
const cross = (a, b) => unit(Cesium.Cartesian3.cross(a, b, new Cesium.Cartesian3()));
/** @type {(a: Vector, b: Vector) => Vector} */
const minus = (a, b) => Cesium.Cartesian3.subtract(a, b, new Cesium.Cartesian3());

/**
 * @param {import("cesium").Camera} camera
 * @returns {Pose}
 */
export function poseOf({ positionWC, directionWC, upWC }) {
  const [position, direction, up] = [positionWC, directionWC, upWC].map(({ x, y, z }) => [x, y, z]);
  return { position, direction, up };
}

export class Controls {
  /**
   * The flight under way: its keys, when it began, and what to tell when it ends.
   * @type {{ keys: Key[], began: number, done: () => void } | undefined}
   */
  #flight;

  /**
   * @param {import("cesium").Scene} scene
   * @param {import("./viewer.js").Setup} setup
   * @param {(at: import("cesium").Cartesian2) => void} onClick
   */
  constructor(scene, setup, onClick) {
    this.scene = scene;
    this.up = vector(setup.up);
    this.pivot = vector(setup.centre);
    scene.screenSpaceCameraController.enableInputs = false;
    scene.screenSpaceCameraController.enableCollisionDetection = false;

    const { canvas } = scene;
    /** @param {MouseEvent} event */
    const at = (event) => new Cesium.Cartesian2(event.offsetX, event.offsetY);
    let travelled = 0;
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => {
      travelled = 0;
      this.#takeOver(at(event));
    });
    canvas.addEventListener("pointermove", ({ buttons, shiftKey, movementX, movementY }) => {
      travelled += buttons && Math.hypot(movementX, movementY);
      if (buttons === 1 && !shiftKey) this.#orbit(movementX, movementY);
      else if (buttons) this.#pan(movementX, movementY);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (event.button === 0 && travelled < 4) onClick(at(event));
    });
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#takeOver(at(event));
      const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
      scene.camera.move(minus(this.pivot, scene.camera.position), 1 - Math.exp(Cesium.Math.clamp(pixels / 600, -1, 1)));
    }, { passive: false });
  }

  /** @param {Pose} pose */
  place({ position, direction, up }) {
    const { camera } = this.scene;
    camera.position = vector(position);
    camera.direction = unit(vector(direction));
    camera.right = cross(camera.direction, vector(up));
    camera.up = cross(camera.right, camera.direction);
  }

  /**
   * Resolves when the last key is reached or the user takes over.
   * @param {Key[]} keys
   * @returns {Promise<void>}
   */
  fly(keys) {
    this.#land();
    return new Promise((done) => (this.#flight = { keys, began: performance.now(), done }));
  }

  /**
   * Eases from where the camera is to `pose`.
   * @param {Pose} pose
   */
  glide(pose, seconds = 1.2) {
    const from = poseOf(this.scene.camera);
    const shares = Array.from({ length: 31 }, (_, step) => step / 30);
    return this.fly(shares.map((share) => ({ ...between(from, pose, share * share * (3 - 2 * share)), time: share * seconds })));
  }

  /** Call before each frame. */
  advance() {
    if (!this.#flight) return;
    const { keys, began } = this.#flight;
    const time = (performance.now() - began) / 1000;
    const next = keys.findIndex((key) => key.time > time);
    if (next < 0) {
      this.place(keys[keys.length - 1]);
      this.#land();
    } else {
      const [from, to] = [keys[next - 1], keys[next]];
      this.place(between(from, to, (time - from.time) / (to.time - from.time)));
    }
  }

  #land() {
    this.#flight?.done();
    this.#flight = undefined;
  }

  /**
   * Turns and zooms about the point under the pointer, or about the last such point.
   * @param {import("cesium").Cartesian2} at
   */
  #takeOver(at) {
    this.#land();
    this.pivot = (this.scene.pickPositionSupported && this.scene.pickPosition(at)) || this.pivot;
  }

  /** @type {(right: number, down: number) => void} */
  #orbit(right, down) {
    const { camera } = this.scene;
    const pitch = Math.asin(Cesium.Math.clamp(Cesium.Cartesian3.dot(camera.direction, this.up), -1, 1));
    const tilt = Cesium.Math.clamp(pitch - down * RADIANS_PER_PIXEL, -Math.PI / 2, Math.PI / 2) - pitch;
    // `rotate` turns about the origin, clockwise.
    camera.position = minus(camera.position, this.pivot);
    camera.rotate(camera.right.clone(), -tilt);
    camera.rotate(this.up, right * RADIANS_PER_PIXEL);
    camera.move(this.pivot, 1);
  }

  /** @type {(right: number, down: number) => void} */
  #pan(right, down) {
    const { camera, canvas } = this.scene;
    const { fovy = 1 } = /** @type {import("cesium").PerspectiveFrustum} */ (camera.frustum);
    const depth = Math.abs(Cesium.Cartesian3.dot(minus(this.pivot, camera.position), camera.direction));
    const metresPerPixel = (2 * depth * Math.tan(fovy / 2)) / canvas.clientHeight;
    camera.moveLeft(right * metresPerPixel);
    camera.moveUp(down * metresPerPixel);
  }
}

/** @type {(from: Pose, to: Pose, share: number) => Pose} */
function between(from, to, share) {
  /** @param {keyof Pose} part */
  const mix = (part) => from[part].map((value, axis) => value + share * (to[part][axis] - value));
  return { position: mix("position"), direction: mix("direction"), up: mix("up") };
}
