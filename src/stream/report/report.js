// Draws the report from the page's block of JSON. Text goes in only through textContent.

/** @typedef {"absent" | "loading" | "prefetching" | "cached" | "drawn" | "late"} State */
/** @typedef {"error" | "late" | "drawn" | "inFlight" | "resident" | "received"} Measure */
/** @typedef {Record<Measure | "time" | "heading" | "fov", number> & { eye: number[], changes: [number, State][] }} Sample */
/** @typedef {{ name: string, samples: Sample[] }} Run */
/** @typedef {{ caption: string, rows: string[][] }} Table */
/** @typedef {{ code: string, message: string, fix: string }} Finding */
/**
 * @typedef {{ id: number, name: string, level: number, error: number, bytes: number, centre: number[],
 *   radius: number, halfAxes: number[][] | null }} Tile
 */
/**
 * @typedef {{ title: string, subtitle: string, threshold: number, findings: Finding[], figures: Table,
 *   sweep: Table, tables: Table[], runs: Run[] }} Page
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{ page: Page, tiles: Tile[], bounds: { min: number[], max: number[] } }} */
const { page, tiles, bounds } = JSON.parse(byId("data").textContent ?? "");
const slider = /** @type {HTMLInputElement} */ (byId("time"));
const map = /** @type {HTMLCanvasElement} */ (byId("map"));
const duration = Math.max(0.1, ...page.runs.map((run) => run.samples[run.samples.length - 1].time));
const deepest = tiles.reduce((level, tile) => Math.max(level, tile.level), 1);
const AXIS_WIDTH = 56;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 */
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
/** @param {number} level */
const levelColour = (level) => `hsl(${150 + (65 * level) / deepest} 55% ${82 - (42 * level) / deepest}%)`;
/** @param {number} value */
const short = (value) => String(Number(value.toPrecision(3)));
/** @param {number} count */
function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${short(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/**
 * The least of 1, 2 or 5 times a power of ten that is at least `value`.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/**
 * Clears a canvas, and makes one unit one CSS pixel.
 * @param {HTMLCanvasElement} canvas
 */
function begin(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  return { pen, width, height };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number[][]} points
 * @param {string} style
 * @param {number[]} dashes
 */
function line(pen, points, style, dashes = []) {
  pen.beginPath();
  points.forEach(([x, y]) => pen.lineTo(x, y));
  pen.setLineDash(dashes);
  pen.strokeStyle = style;
  pen.stroke();
}

/**
 * The samples up to the slider's time; always at least one.
 * @param {Run} run
 */
const samplesSoFar = (run) => run.samples.filter((sample, index) => index === 0 || sample.time <= slider.valueAsNumber + 1e-4);

/**
 * @param {Element} section
 * @param {Table} table
 */
function addTable(section, { caption, rows }) {
  add(section, "h2", caption);
  const table = add(section, "table");
  rows.forEach((cells, index) => {
    const row = add(table, "tr");
    cells.forEach((cell) => add(row, index === 0 ? "th" : "td", cell, cell.startsWith("{") ? "options" : ""));
  });
}

/** @type {[Measure, string, (value: number) => string][]} */
const CHARTS = [
  ["error", "Largest error on screen (dashed: the threshold)", (pixels) => `${short(pixels)} px`],
  ["late", "Tiles needed and not drawn", short],
  ["drawn", "Tiles drawn", short],
  ["inFlight", "Requests in flight", short],
  ["resident", "Memory", bytes],
  ["received", "Downloaded", bytes],
];

/**
 * Adds a chart, and returns what draws it.
 * @param {(typeof CHARTS)[number]} chart
 * @param {number} place
 */
function addChart([measure, title, format], place) {
  const figure = add(byId("charts"), "figure");
  const caption = add(figure, "figcaption");
  add(caption, "span", title);
  const readings = page.runs.map(() => add(caption, "span"));
  const canvas = add(figure, "canvas");
  const hasClock = place === CHARTS.length - 1;
  const values = page.runs.flatMap((run) => run.samples.map((sample) => sample[measure])).sort((a, b) => a - b);
  // The empty screen at the start would flatten the rest of these two.
  const rank = measure === "error" || measure === "late" ? 0.95 : 1;
  const top = roundUp(Math.max(values[Math.floor((values.length - 1) * rank)], measure === "error" ? 2 * page.threshold : 5));

  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (event.buttons) seek((duration * (event.offsetX - AXIS_WIDTH)) / (canvas.clientWidth - AXIS_WIDTH - 1));
  };
  return () => {
    const { pen, width, height } = begin(canvas);
    const floor = height - (hasClock ? 21 : 5);
    /** @param {number} time */
    const x = (time) => AXIS_WIDTH + ((width - AXIS_WIDTH - 1) * time) / duration;
    /** @param {number} value */
    const y = (value) => floor - ((floor - 6) * Math.min(value, top)) / top;
    Object.assign(pen, { fillStyle: colour("quiet"), textAlign: "right", textBaseline: "middle" });
    for (const value of [0, top]) {
      line(pen, [[x(0), y(value)], [width, y(value)]], colour("rule"));
      pen.fillText(format(value), AXIS_WIDTH - 6, y(value));
    }
    pen.textAlign = "center";
    for (let time = 0; hasClock && time < duration * 0.97; time += roundUp(duration / 8)) {
      pen.fillText(`${short(time)} s`, x(time), height - 8);
    }
    if (measure === "error") line(pen, [[x(0), y(page.threshold)], [width, y(page.threshold)]], colour("quiet"), [4, 3]);
    page.runs.forEach((run, index) => {
      pen.lineWidth = 1.4;
      line(pen, run.samples.map((sample) => [x(sample.time), y(sample[measure])]), colour(`run-${index}`));
      readings[index].textContent = format(samplesSoFar(run).slice(-1)[0][measure]);
      readings[index].style.color = `var(--run-${index})`;
    });
    pen.lineWidth = 1;
    line(pen, [[x(slider.valueAsNumber), 0], [x(slider.valueAsNumber), floor]], colour("ink"));
  };
}

/**
 * A volume seen from above. A box's outline is walked by adding its edges in order of angle.
 * @param {Tile} tile
 * @param {(point: number[]) => number[]} toScreen
 */
function outline({ centre, radius, halfAxes }, toScreen) {
  const path = new Path2D();
  const [x, y] = toScreen(centre);
  if (!halfAxes) {
    path.arc(x, y, toScreen([centre[0] + radius, centre[1]])[0] - x, 0, 2 * Math.PI);
    return path;
  }
  const northward = halfAxes.map(([east, north]) => (north < 0 || (north === 0 && east < 0) ? [-east, -north] : [east, north]));
  northward.sort((a, b) => Math.atan2(Math.abs(a[1]), a[0]) - Math.atan2(Math.abs(b[1]), b[0]));
  let corner = northward.reduce(([east, north], axis) => [east - axis[0], north - axis[1]], centre);
  for (const [sign, axis] of [2, -2].flatMap((sign) => northward.map((axis) => /** @type {const} */ ([sign, axis])))) {
    corner = [corner[0] + sign * axis[0], corner[1] + sign * axis[1]];
    const [cornerX, cornerY] = toScreen(corner);
    path.lineTo(cornerX, cornerY);
  }
  path.closePath();
  return path;
}

/**
 * Fits the model, and as much of the camera's track as is near it.
 * @param {number} width
 * @param {number} height
 */
function fitMap(width, height) {
  const size = Math.max(bounds.max[0] - bounds.min[0], bounds.max[1] - bounds.min[1], 1e-9);
  const [low, high] = [[...bounds.min], [...bounds.max]];
  for (const { eye } of page.runs[0].samples) {
    for (const axis of [0, 1]) {
      low[axis] = Math.min(low[axis], Math.max(eye[axis], bounds.min[axis] - size));
      high[axis] = Math.max(high[axis], Math.min(eye[axis], bounds.max[axis] + size));
    }
  }
  const scale = 0.9 * Math.min(width / (high[0] - low[0]), height / (high[1] - low[1]));
  /** @param {number[]} point */
  const toScreen = ([east, north]) => [
    width / 2 + scale * (east - (low[0] + high[0]) / 2),
    height / 2 - scale * (north - (low[1] + high[1]) / 2),
  ];
  return { scale, toScreen };
}

/**
 * The tiles on the map, the topmost last.
 * @type {{ tile: Tile, state: State, path: Path2D }[]}
 */
let mapped = [];
let shownRun = 0;

function drawMap() {
  const { pen, width, height } = begin(map);
  const { scale, toScreen } = fitMap(width, height);
  const samples = samplesSoFar(page.runs[shownRun]);
  const states = new Map(samples.flatMap((sample) => sample.changes));
  /** @type {State[]} */
  const layers = ["cached", "drawn", "prefetching", "loading", "late"];
  mapped = layers.flatMap((state) =>
    tiles.filter((tile) => states.get(tile.id) === state).map((tile) => ({ tile, state, path: outline(tile, toScreen) })));
  const colours = Object.fromEntries(["card", ...layers].map((name) => [name, colour(name)]));
  for (const { tile, state, path } of mapped) {
    pen.fillStyle = state === "drawn" ? levelColour(tile.level) : colours[state];
    pen.globalAlpha = state === "cached" ? 0.07 : state === "drawn" ? 0.9 : 0.55;
    pen.fill(path);
    pen.strokeStyle = state === "drawn" ? colours.card : colours[state];
    pen.globalAlpha = state === "cached" ? 0.3 : 0.8;
    pen.stroke(path);
  }
  pen.globalAlpha = 1;
  line(pen, page.runs[shownRun].samples.map((sample) => toScreen(sample.eye)), colour("quiet"), [2, 4]);

  const { eye, heading, fov } = samples[samples.length - 1];
  const [x, y] = toScreen(eye);
  const [left, right] = [heading - fov / 2, heading + fov / 2].map((angle) => [x + 44 * Math.sin(angle), y - 44 * Math.cos(angle)]);
  pen.lineWidth = 1.5;
  line(pen, [left, [x, y], right], colour("ink"));
  pen.fillStyle = colour("ink");
  pen.beginPath();
  pen.arc(x, y, 4, 0, 2 * Math.PI);
  pen.fill();

  const metres = roundUp(50 / scale);
  line(pen, [[12, height - 12], [12 + metres * scale, height - 12]], colour("ink"));
  pen.fillText(`${short(metres)} m`, 12, height - 18);
  map.dataset.drawn = String(mapped.filter(({ state }) => state === "drawn").length);
}

/** @param {PointerEvent} event */
function nameTile({ offsetX, offsetY }) {
  const pen = /** @type {CanvasRenderingContext2D} */ (map.getContext("2d"));
  const hit = mapped.findLast(({ path }) => pen.isPointInPath(path, offsetX * devicePixelRatio, offsetY * devicePixelRatio));
  byId("tile").textContent = hit
    ? `${hit.tile.name}: ${hit.state}, level ${hit.tile.level}, error ${short(hit.tile.error)} m, ${bytes(hit.tile.bytes)}`
    : "";
}

function addText() {
  document.title = `${page.title}: streaming report`;
  byId("title").textContent = page.title;
  byId("subtitle").textContent = page.subtitle;
  for (const { code, message, fix } of page.findings) {
    const item = add(byId("findings"), "li");
    add(item, "code", code);
    add(item, "p", message[0].toUpperCase() + message.slice(1) + ".");
    const advice = add(item, "p", "", "quiet");
    fix.split("`").forEach((part, index) => add(advice, index % 2 ? "code" : "span", part));
  }
  if (page.findings.length === 0) add(byId("findings"), "li", "None: this flight streams well.", "none");
  addTable(byId("figures"), page.figures);
  addTable(byId("sweep"), page.sweep);
  page.tables.forEach((table) => addTable(add(byId("tables"), "section"), table));
  const others = ["late", "loading", "prefetching", "cached"].map((state) => [state, `var(--${state})`]);
  for (const [name, fill] of [["drawn, coarse", levelColour(0)], ["drawn, fine", levelColour(deepest)], ...others]) {
    const entry = add(byId("legend"), "span");
    add(entry, "i").style.background = fill;
    entry.append(name);
  }
}

function addControls() {
  page.runs.forEach((run, index) => {
    const label = add(byId("runs"), "label");
    label.style.color = label.style.accentColor = `var(--run-${index})`;
    const choice = Object.assign(add(label, "input"), { type: "radio", name: "run", checked: index === 0 });
    choice.onchange = () => {
      shownRun = index;
      draw();
    };
    label.append(` ${run.name}`);
  });
  const play = byId("play");
  let frame = 0;
  const pause = () => {
    cancelAnimationFrame(frame);
    play.textContent = "Play";
  };
  /** @param {number} then */
  const advance = (then) => {
    frame = requestAnimationFrame((now) => {
      seek(slider.valueAsNumber + Math.max(0, now - then) / 1000);
      if (slider.valueAsNumber < duration - 1e-6) advance(now);
      else pause();
    });
  };
  play.onclick = () => {
    if (play.textContent !== "Play") return pause();
    if (slider.valueAsNumber >= duration - 1e-6) seek(0);
    play.textContent = "Pause";
    advance(performance.now());
  };
  slider.max = String(duration);
  slider.oninput = window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  map.onpointermove = nameTile;
}

function draw() {
  byId("clock").textContent = `${slider.valueAsNumber.toFixed(1)} s`;
  drawMap();
  chartPainters.forEach((paint) => paint());
}

/** @param {number} time */
function seek(time) {
  slider.value = String(time);
  draw();
}

addText();
const chartPainters = CHARTS.map(addChart);
addControls();
seek(duration / 3);
