// Uses the report or the viewer as a person would, in headless Chromium, and leaves screenshots and saved files.
//
//   node pages.js report URL FOLDER
//   node pages.js viewer URL FOLDER
//   node pages.js flight URL FOLDER LATENCY_MS MBIT    saves the trace of a flyover on a throttled network
import assert from "node:assert/strict";
import path from "node:path";
import { launch } from "./chromium.js";

/** @typedef {import("playwright-core").Page} Page */

const HOSTILE = "<img src=x onerror=alert(1)>";
const [task, url, folder, ...numbers] = process.argv.slice(2);

/** @type {(page: Page, name: string) => Promise<Buffer>} */
const photograph = (page, name) => page.screenshot({ path: path.join(folder, `${name}.png`), fullPage: true });

/** @type {(page: Page, button: string) => Promise<void>} */
async function save(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.click(button)]);
  await download.saveAs(path.join(folder, download.suggestedFilename()));
}

/** @param {Page} page */
async function report(page) {
  await page.setViewportSize({ width: 1280, height: 900 });
  await page.goto(url);
  assert.ok((await page.innerText("#findings")).includes(`</script>${HOSTILE}`), "the failed tile is not named");
  assert.match(await page.innerText("#figures"), /Over-fetch\s+\d/);
  assert.match(await page.innerText("#tables"), /maximumScreenSpaceError: \d+/);
  assert.equal(await page.locator("#charts canvas").count(), 6);
  assert.ok(Number(await page.getAttribute("#map", "data-drawn")) > 0, "the map is empty");
  await photograph(page, "report");
  await page.hover("#map");
  assert.match(await page.innerText("#tile"), /level \d/);
  await page.fill("#time", "0");
  assert.equal(await page.getAttribute("#map", "data-drawn"), "0");
  await page.getByLabel("prefetch", { exact: true }).check();
  await page.click("#play");
  await page.waitForFunction(() => document.getElementById("map")?.dataset.drawn !== "0");
}

/**
 * Waits for the camera to stop and the tiles to load, and returns how many are drawn.
 * @param {Page} page
 */
function settle(page) {
  return page.evaluate(async () => {
    const state = document.body.dataset;
    for (let calm = 0; calm < 5; calm = state.flying === "no" && state.loaded === "yes" ? calm + 1 : 0) {
      await new Promise((next) => setTimeout(() => requestAnimationFrame(next), 60));
    }
    return Number(state.tiles);
  });
}

/** @param {Page} page */
async function viewer(page) {
  await page.setViewportSize({ width: 760, height: 440 });
  await page.goto(url);
  await page.waitForSelector("body[data-flying=no]", { state: "attached" });
  assert.equal(await page.innerText("#title"), HOSTILE);
  await page.fill("#threshold", "7");
  const coarse = await settle(page);
  await page.fill("#threshold", "0");
  assert.ok(coarse > 0 && (await settle(page)) > coarse, "a lower threshold draws no more tiles");

  const middle = { x: 330, y: 190, width: 100, height: 60 };
  const plain = await page.screenshot({ clip: middle });
  await page.selectOption("#colour", "level");
  await page.mouse.click(380, 225);
  await page.waitForSelector("#picked");
  assert.match(await page.innerText("#picked"), /<img src=x onerror=alert\(1\)>[^]*Geometric error/);
  assert.notDeepEqual(await page.screenshot({ clip: middle }), plain, "colouring by level changes nothing");

  await page.fill("#threshold", "3");
  await page.mouse.down();
  await page.mouse.move(440, 235, { steps: 3 });
  await page.mouse.up();
  await page.mouse.wheel(0, -300);
  await settle(page);
  await photograph(page, "viewer");
  await save(page, "#save-path");
  await save(page, "#save-trace");
  assert.ok(await page.isHidden("#problem"), (await page.textContent("#problem")) ?? "");
}

/** @param {Page} page */
async function flight(page) {
  // Drawing in software would set the frame rate, and no choice of tile depends on pixels.
  await page.addInitScript(() => {
    for (const name of ["drawElements", "drawArrays", "clear", "blitFramebuffer"]) {
      Object.assign(WebGL2RenderingContext.prototype, { [name]() {} });
    }
  });
  await page.setViewportSize({ width: 480, height: 360 });
  await page.goto(url);
  await page.waitForSelector("body[data-flying=no]", { state: "attached" });
  // This many pixels here are 16 on a screen 1,920 wide.
  await page.fill("#threshold", "2");
  await settle(page);
  const [latency, megabits] = numbers.map(Number);
  const network = await page.context().newCDPSession(page);
  await network.send("Network.enable");
  await network.send("Network.emulateNetworkConditions", { offline: false, latency, downloadThroughput: megabits * 125_000, uploadThroughput: -1 });
  await page.click("#fly");
  await settle(page);
  await save(page, "#save-trace");
}

const browser = await launch();
// A page that never settles must fail the check, not hang it.
const watchdog = setTimeout(() => browser.close(), 600_000);
/** @type {string[]} */
const problems = [];
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(180_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => /^(blob|data):/.test(request.url()) || request.url().startsWith(url) || problems.push(request.url()));
  const perform = [report, viewer, flight].find(({ name }) => name === task);
  assert.ok(perform, `no task is called ${task}`);
  await perform(page);
  assert.equal(await page.locator("img[src=x]").count(), 0, "a name became markup");
} finally {
  problems.forEach((problem) => console.error(problem));
  clearTimeout(watchdog);
  await browser.close();
}
assert.deepEqual(problems, []);
