// The selected points: how many, of which classes, and the typical one.

const MOST_CLASSES = 8;

/**
 * Among the quarter of the members that lie nearest their middle on the map, the one that the
 * others most often have as a neighbour under the kernel. A nearer rank counts for more.
 */
function typical(rows) {
  const votes = new Float64Array(everyone.length);
  const { count, indices } = data.neighbors ?? { count: 0 };
  for (const i of rows) {
    for (let rank = 0; rank < count; rank++) votes[indices[i * count + rank]] += count - rank;
  }
  const ordered = (value) => Float64Array.from(rows, value).sort();
  const [x, y] = [place.x, place.y].map((values) => ordered((i) => values[i])[rows.length >> 1]);
  const gap = (i) => Math.hypot(place.x[i] - x, place.y[i] - y);
  const reach = ordered(gap)[Math.max(rows.length >> 2, Math.min(rows.length, 10) - 1)];
  const central = rows.filter((i) => gap(i) <= reach);
  const most = central.reduce((best, i) => Math.max(best, votes[i]), 0);
  return cheapest(central, (i) => (votes[i] === most ? gap(i) : Infinity));
}

function mixRows(column) {
  const classes = new Map();
  for (const i of state.selected) {
    if (!classes.has(column.codes[i])) classes.set(column.codes[i], []);
    classes.get(column.codes[i]).push(i);
  }
  const ordered = [...classes.values()].sort((a, b) => b.length - a.length);
  const row = (name, rows, color) => {
    const share = rows.length / state.selected.length;
    const bar = swatch("share", color);
    bar.style.width = `${100 * share}%`;
    const only = link(name, () => select(rows));
    only.title = "Keep only these";
    const figures = [whole(rows.length), percent(share)];
    const cells = figures.map((text) => make("td", { className: "tight" }, text));
    return make("tr", {}, make("td", {}, only), ...cells, make("td", {}, bar));
  };
  const lines = ordered.slice(0, MOST_CLASSES).map((rows) => {
    const name = `${columnTitle(column, 20)} ${shortCell(column, rows[0], 40) || "(none)"}`;
    return row(name, rows, column.groups[groupOf(column, rows[0])].color);
  });
  const rest = ordered.slice(MOST_CLASSES);
  return rest.length ? [...lines, row(`${whole(rest.length)} more`, rest.flat(), data.grey)] : lines;
}

function spreadRow(column) {
  const { values } = column;
  const known = state.selected.filter((i) => !Number.isNaN(values[i]));
  if (!known.length) return [];
  known.sort((a, b) => values[a] - values[b]);
  const [low, median, high] = [0, (known.length - 1) >> 1, known.length - 1].map((at) =>
    cell(column, known[at]),
  );
  const text = `${columnTitle(column, 40)}: from ${low} to ${high}, median ${median}`;
  return [make("tr", {}, make("td", { colSpan: 4 }, text))];
}

function drawSelection(changed) {
  const rows = state.selected;
  element("selection").hidden = element("selection-bar").hidden = !rows.length;
  if (!rows.length) return;
  element("selected").textContent = `${whole(rows.length)} selected`;
  const columns = [...new Set([columnNamed("label"), state.coloring])].filter(Boolean);
  const summary = (column) => (column.groups ? mixRows : spreadRow)(column);
  element("mix").replaceChildren(...columns.flatMap(summary));
  if (!changed.includes("selected")) return;
  const best = typical(rows);
  const show = () => choose(best, false);
  element("typical").replaceChildren("Typical: ", link(short(data.ids[best], 100), show));
  show();
  document.querySelector("aside").scrollTop = 0;
}

function startSelection() {
  element("export").onclick = saveSelection;
  element("clear").onclick = () => select([]);
  watch(["selected", "coloring"], drawSelection);
}
