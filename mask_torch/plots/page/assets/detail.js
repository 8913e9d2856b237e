// The chosen sequence: its facts, its neighbours under the kernel, and the comparison of two.

/** The column whose classes the lists show: the one that colours the map, or else the label. */
const classColumn = () => (state.coloring?.groups ? state.coloring : columnNamed("label"));

function classCell(column, i) {
  const dot = column.groups ? [swatch("dot", column.groups[groupOf(column, i)].color)] : [];
  return [...dot, shortCell(column, i, 20)];
}

function listFacts() {
  const facts = data.columns.map((column) => [columnTitle(column, 40), spoken(column, state.chosen)]);
  const entry = ([name, text]) =>
    make("div", {}, make("dt", {}, name), make("dd", {}, short(text, 200)));
  element("name").textContent = short(data.ids[state.chosen], 200);
  element("facts").replaceChildren(...facts.filter(([, text]) => text).map(entry));
}

/** Without this note, a neighbour that is not marked would seem to have nothing in common. */
function sharesNote(i) {
  if (i === state.chosen || shareRows.has(`${state.chosen} ${i}`)) return [];
  return [" ", make("em", { className: "quiet" }, "shares not computed")];
}

function neighborRow({ index, color, rank, distance, near }, column) {
  const isCompared = index === state.compared;
  const compare = make("button", { ariaPressed: isCompared }, "Compare");
  compare.ariaLabel = `Compare with ${data.ids[index]}`;
  compare.onclick = () => update({ compared: isCompared ? null : index });
  const tight = (...children) => make("td", { className: "tight" }, ...children);
  return make(
    "tr",
    {},
    tight(swatch("line", color), rank ?? ""),
    make(
      "td",
      {},
      link(listedId(index, 60), () => choose(index, false)),
      ...sharesNote(index),
    ),
    ...(column ? [make("td", { className: "class" }, ...classCell(column, index))] : []),
    tight(distance === undefined ? "" : distance.toPrecision(3)),
    tight(near === undefined ? "" : near ? "near" : "far"),
    tight(compare),
  );
}

function listNeighbors() {
  const table = element("chosen");
  const buttons = () => [...table.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  const column = classColumn();
  const rows = listed().slice(1);
  const wide = ["neighbour", ...(column ? [columnTitle(column, 12)] : [])];
  const titles = [
    make("td", {}),
    ...wide.map((title) => make("th", { className: "wide" }, title)),
    ...["distance", "on map"].map((title) => make("th", {}, title)),
    make("td", {}),
  ];
  table.tHead.replaceChildren(make("tr", {}, ...titles));
  table.tBodies[0].replaceChildren(...rows.map((row) => neighborRow(row, column)));
  table.hidden = !rows.length;
  buttons()[focused]?.focus();
  if (!data.neighbors) return;
  const { judged, usualDistance } = data.neighbors;
  const kept = neighborsOf(state.chosen).filter(({ rank, near }) => near && rank <= judged).length;
  element("verdict").textContent =
    `The map keeps ${kept} of its ${counted(judged, "nearest neighbour")} near it. ` +
    `A nearest neighbour is usually ${usualDistance.toPrecision(3)} away.`;
}

/** The drawn rows with their shares. Beside several others, the chosen one has the mean. */
function withShares([chosen, ...others]) {
  const own = others.map(({ index }) => sharesOf(chosen.index, index)).filter(Boolean);
  const mean = own[0]?.map((_, t) => own.reduce((sum, shares) => sum + shares[t], 0) / own.length);
  const rest = others.map((row) => ({ ...row, shares: sharesOf(row.index, chosen.index) }));
  return [{ ...chosen, shares: mean }, ...rest];
}

function remarkOn(rows) {
  if (state.comparing) return "Now click or find the point to compare it with.";
  if (!rows[0].shares) {
    if (state.compared === null) return "";
    return "This pair's shares were not computed. In Python, explore(pairs=…) adds them.";
  }
  if (data.tokens)
    return `Yellow ${data.tokens.unit}s make the sequences alike, and blue ones set them apart.`;
  return data.curves.frames ? "" : "Yellow marks the quarter of the steps that make them most alike.";
}

function drawSteps() {
  const pair = state.compared !== null;
  const rows = pair || data.tokens ? withShares(drawn()) : drawn();
  element("remark").textContent = remarkOn(rows);
  if (data.tokens) drawTokens(rows);
  if (!data.curves) return;
  const panels = (data.curves.frames ? framePanels : channelPanels)(pair ? rows : drawn());
  drawPanels(pair && rows[0].shares ? [sharesPanel(rows), ...panels] : panels);
}

function drawDetail(changed = []) {
  element("detail").hidden = state.chosen === null;
  element("hint").hidden = state.chosen !== null;
  if (state.chosen === null) return;
  element("compare-any").ariaPressed = state.comparing;
  listFacts();
  listNeighbors();
  if (changed.join() !== "coloring") drawSteps();
}

function startDetail() {
  const most = data.neighbors?.count ?? 0;
  const counts = new Set([0, 1, 3, 5, 10].map((count) => Math.min(count, most)));
  element("count").append(...[...counts].map((count) => make("option", {}, count)));
  element("count").value = state.count;
  element("count").onchange = ({ target }) => update({ count: Number(target.value) });
  element("count-field").hidden = element("compare-any").hidden = !most;
  element("align").onchange = ({ target }) => update({ align: target.value });
  element("align-field").hidden = !data.curves || !most;
  if (!columnNamed("start")) element("align").lastElementChild.remove();
  element("compare-any").onclick = () => update({ comparing: !state.comparing });
  watch(["chosen", "compared", "comparing", "count", "align", "coloring"], drawDetail);
}
