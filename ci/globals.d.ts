// The viewer loads CesiumJS with a script tag.
import type * as CesiumModule from "cesium";

declare global {
  const Cesium: typeof CesiumModule;
}
