// Headless Chromium from PATH, drawing in software, and unable to reach any host but this one.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import { chromium } from "playwright-core";

const FLAGS = [
  "--disable-background-networking", "--disable-component-update", "--use-angle=swiftshader", "--enable-unsafe-swiftshader",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export function launch() {
  const executablePath = ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => (process.env.PATH ?? "").split(path.delimiter).map((place) => path.join(place, name)))
    .find((file) => existsSync(file));
  assert.ok(executablePath, "no Chromium on PATH");
  return chromium.launch({ executablePath, args: FLAGS });
}
