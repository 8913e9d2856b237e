// The map: its points, their colours, the marks on the chosen ones, and the mouse.

const map = element("map");
const MOST_AS_SVG = 2000; // SVG is crisper, but slow with many points
const MOST_WITHOUT_WEBGL = 10000;
const webgl = everyone.length > MOST_AS_SVG && !!document.createElement("canvas").getContext("webgl");
const thinning = webgl ? 1 : Math.ceil(everyone.length / MOST_WITHOUT_WEBGL);
if (thinning > 1) {
  data.notices.push(
    `This browser has no WebGL, so one point in ${thinning} is drawn, and can be caught by the ` +
      "lasso or box. Search covers them all.",
  );
}
const plotted = everyone.filter((i) => i % thinning === 0);

let members = []; // for each trace, the rows of its points
let dragmode = "pan";

function dots(rows, marker) {
  const pick = (values) => Float64Array.from(rows, (i) => values[i]);
  const trace = {
    type: webgl ? "scattergl" : "scatter",
    mode: "markers",
    x: pick(place.x),
    y: pick(place.y),
    hoverinfo: "none", // one label is made on hover, not one a point in advance
    showlegend: false,
    marker: { size: data.markerSize, opacity: 0.85, ...marker },
    unselected: { marker: { opacity: plotted.length > 20000 ? 0.03 : 0.14 } },
  };
  return { rows, trace };
}

function classDots(column, shown) {
  const rows = column.groups.map(() => []);
  for (const i of shown) rows[groupOf(column, i)].push(i);
  const layers = column.groups.map(({ color, symbol }, rank) => dots(rows[rank], { color, symbol }));
  const isGrey = ({ trace }) => trace.marker.color === data.grey;
  return layers.sort((a, b) => isGrey(b) - isGrey(a)); // grey goes underneath
}

function amountDots(column, shown) {
  const { values, scale, unit, zoned } = column;
  const title = columnTitle(column, 40) + (unit ? ` in ${unit}s` : zoned ? " in UTC" : "");
  const level = scale.log ? Math.log10 : (value) => value;
  const known = shown.filter((i) => !Number.isNaN(values[i]));
  const unknown = shown.filter((i) => Number.isNaN(values[i]));
  const marker = {
    color: known.map((i) => level(values[i])),
    colorscale: scale.colors,
    cmin: level(scale.low),
    cmax: level(scale.high),
    colorbar: {
      title: { text: forPlotly(title), side: "right" },
      tickvals: scale.ticks.map(level),
      ticktext: scale.tickTexts,
      thickness: 12,
      outlinewidth: 0,
      len: 0.9,
    },
  };
  return [dots(unknown, { color: data.grey }), dots(known, marker)];
}

/** For each trace, the positions of its selected points; null if nothing is selected. */
function selectedPoints() {
  const isSelected = new Uint8Array(everyone.length);
  for (const i of state.selected) isSelected[i] = 1;
  const among = (rows) => range(rows.length).filter((k) => isSelected[rows[k]]);
  return members.map((rows) => (state.selected.length ? among(rows) : null));
}

const pixelsApart = (i, j) =>
  Math.hypot(
    ((place.x[i] - place.x[j]) / span("x")) * map.clientWidth,
    ((place.y[i] - place.y[j]) / span("y")) * map.clientHeight,
  );

// Shapes, unlike a trace, can change without redrawing every point.
function marks() {
  const [chosen, ...others] = drawn().map(({ index }) => index);
  if (chosen === undefined) return [];
  const ring = (i, color, halo) => {
    const radius = i === chosen ? 10 : 7;
    return {
      type: "circle",
      xsizemode: "pixel",
      ysizemode: "pixel",
      xanchor: place.x[i],
      yanchor: place.y[i],
      x0: -radius,
      x1: radius,
      y0: -radius,
      y1: radius,
      line: { color, width: halo + (i === chosen ? 2.5 : 1.2) },
    };
  };
  const spoke = (i) => ({
    type: "line",
    x0: place.x[chosen],
    y0: place.y[chosen],
    x1: place.x[i],
    y1: place.y[i],
    line: { color: INK, width: 1 },
    opacity: 0.6,
  });
  // An unseen ring carries the number that the neighbour has in the list, where there is room.
  const number = ({ index, rank }) => ({
    ...ring(index, INK, 0),
    line: { width: 0 },
    label: { text: String(rank), textposition: "top center", yanchor: "bottom", padding: 0 },
  });
  const all = [...others, chosen];
  const halos = all.map((i) => ring(i, "#fff", 2)); // for crowds of dark points
  const isClear = (i) => all.every((j) => j === i || pixelsApart(i, j) > 24);
  const numbers = drawn()
    .filter(({ index, rank }) => rank && isClear(index))
    .map(number);
  return [...halos, ...others.map(spoke), ...all.map((i) => ring(i, INK, 0)), ...numbers];
}

/** Fixed ranges, so that the marks never move the view. */
function wholeRange(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  const margin = 0.05 * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}
const everything = { x: wholeRange(place.x), y: wholeRange(place.y) };
const view = (name) => [...(map.layout?.[`${name}axis`].range ?? everything[name])];
const span = (name) => view(name)[1] - view(name)[0];
const setView = (ranges) =>
  Plotly.relayout(map, { "xaxis.range": [...ranges("x")], "yaxis.range": [...ranges("y")] });
const showEverything = () => setView((name) => everything[name]);

const mapSize = () => ({ width: map.clientWidth, height: map.clientHeight });

function fitMap() {
  const size = mapSize();
  if (size.width !== map.layout.width || size.height !== map.layout.height) Plotly.relayout(map, size);
}

function drawMap() {
  const column = state.coloring;
  const colored = column?.groups ? classDots : amountDots;
  const shown = unhidden(plotted);
  const layers = column ? colored(column, shown) : [dots(shown, { color: data.palette[0] })];
  members = layers.map(({ rows }) => rows);
  const selected = selectedPoints();
  const traces = layers.map(({ trace }, k) => ({ ...trace, selectedpoints: selected[k] }));
  const side = (name, k) => axis({ title: { text: data.axes[k], standoff: 4 }, range: view(name) });
  const layout = {
    ...baseLayout(),
    ...mapSize(),
    margin: { l: 10, r: 10, t: 26, b: 10 },
    xaxis: side("x", 0),
    yaxis: side("y", 1),
    selectdirection: "d", // or plotly stretches a thin box across the map
    hovermode: "closest",
    dragmode,
    shapes: marks(),
  };
  const everythingButton = {
    name: "everything",
    title: "Show everything",
    icon: Plotly.Icons.autoscale,
    click: showEverything,
  };
  const pictureButton = {
    name: "picture",
    title: "Save the view as a picture",
    icon: Plotly.Icons.camera,
    click: savePicture,
  };
  return Plotly.react(map, traces, layout, {
    scrollZoom: true,
    displaylogo: false,
    displayModeBar: true,
    doubleClick: false,
    showTips: false,
    modeBarButtons: [["zoom2d", "zoomIn2d", "zoomOut2d", everythingButton, pictureButton]],
  });
}

/** The rows that are drawn. */
const visible = () => members.flat();

function within(rows, ranges) {
  const [[left, right], [bottom, top]] = [ranges("x"), ranges("y")];
  const { x, y } = place;
  return rows.filter((i) => x[i] >= left && x[i] <= right && y[i] >= bottom && y[i] <= top);
}

const inView = (rows) => within(rows, view);

/** plotly flattens a box of a few pixels into a line, which catches the points that it crosses. */
function inBox(box) {
  return within(visible(), (name) => {
    const [low, high] = box[name];
    const pixels = name === "x" ? map.clientWidth : map.clientHeight;
    const reach = low === high ? (0.6 * data.markerSize * span(name)) / pixels : 0;
    return [low - reach, high + reach];
  });
}

function drawMarks(changed) {
  Plotly.relayout(map, { shapes: marks() });
  if (!changed.includes("chosen") || state.chosen === null || inView([state.chosen]).length) return;
  setView((name) => {
    const [low, high] = view(name);
    return [-0.5, 0.5].map((side) => place[name][state.chosen] + side * (high - low));
  });
}

function showTip(i, { clientX, clientY }) {
  const columns = new Set([state.coloring, columnNamed("label"), columnNamed("cluster")]);
  const lines = [...columns].filter(Boolean).map((column) => `${column.name}: ${spoken(column, i)}`);
  if (data.tokens) lines.push(short(tokensOf(i).join(data.tokens.gap), 120));
  const tip = element("tip");
  tip.replaceChildren(...[data.ids[i], ...lines].map((line) => make("div", {}, short(line, 200))));
  const box = element("plane").getBoundingClientRect();
  const [x, y] = [clientX - box.left, clientY - box.top];
  const beside = (at, size) => (at < size / 2 ? [`${at + 14}px`, ""] : ["", `${size - at + 14}px`]);
  [tip.style.left, tip.style.right] = beside(x, box.width);
  [tip.style.top, tip.style.bottom] = beside(y, box.height);
  tip.hidden = false;
}

function showDragmode() {
  dragmode = map.layout.dragmode;
  for (const button of document.querySelectorAll("[data-drag]")) {
    button.ariaPressed = button.dataset.drag === dragmode;
  }
}

const showSelected = () => Plotly.update(map, { selectedpoints: selectedPoints() }, { selections: [] });

async function startMap() {
  await drawMap();
  const rowOf = ({ curveNumber, pointIndex }) => members[curveNumber][pointIndex];
  const hideTip = () => (element("tip").hidden = true);
  map.on("plotly_hover", ({ points, event }) => showTip(rowOf(points[0]), event));
  map.on("plotly_unhover", hideTip);
  map.on("plotly_click", ({ points, event }) => {
    hideTip();
    choose(rowOf(points[0]), state.comparing || event.shiftKey);
  });
  map.on("plotly_selecting", hideTip);
  map.on("plotly_relayouting", hideTip);
  map.on("plotly_doubleclick", showEverything);
  map.on("plotly_relayout", (changes) => {
    showDragmode();
    const zoomed = Object.keys(changes).some((key) => key.includes("range"));
    if (zoomed && state.chosen !== null) drawMarks([]);
  });

  // plotly also reports its old outlines when it redraws, so only a drag counts as a selection.
  let drag = null;
  map.addEventListener("pointerdown", ({ shiftKey }) => (drag = { adds: shiftKey }), true);
  map.on("plotly_selected", (outline) => {
    if (!drag || !(outline?.range || outline?.lassoPoints)) return;
    const kept = drag.adds ? state.selected : [];
    drag = null;
    hideTip();
    select([...kept, ...(outline.range ? inBox(outline.range) : outline.points.map(rowOf))]);
  });
  // With the lasso or the box, plotly takes a double-click to mean that nothing is selected.
  map.on("plotly_deselect", () => {
    if (!drag) return;
    drag = null;
    // plotly is still at work on its outlines.
    queueMicrotask(() => showSelected().then(showEverything));
  });

  for (const button of document.querySelectorAll("[data-drag]")) {
    button.onclick = () => Plotly.relayout(map, { dragmode: button.dataset.drag });
  }
  element("select-view").onclick = () => select(inView(visible()));
  showDragmode();
  watch(["coloring", "hidden"], drawMap);
  watch(["selected"], showSelected);
  watch(["chosen", "compared", "count"], drawMarks);
}
