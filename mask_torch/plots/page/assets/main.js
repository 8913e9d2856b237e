// The header and the footer, and the start of the page.

function startColoring() {
  const menu = element("coloring");
  const choices = [...data.columns, null];
  const option = (column) => make("option", {}, column ? columnTitle(column, 60) : "nothing");
  const show = () => (menu.selectedIndex = choices.indexOf(state.coloring));
  menu.append(...choices.map(option));
  menu.onchange = () => update({ coloring: choices[menu.selectedIndex] });
  watch(["coloring"], show);
  show();
}

function showTrust() {
  const trust = columnNamed("trust");
  const { judged } = data.neighbors;
  const mean = trust.values.reduce((sum, value) => sum + value, 0) / everyone.length;
  const [button, meaning] = element("trust").children;
  button.textContent = `Trust ${percent(mean)}:`;
  button.title = "Colour by trust";
  button.onclick = () => update({ coloring: trust });
  meaning.textContent =
    `the share of each point's ${counted(judged, "kernel neighbour")} that the map keeps near it ` +
    `(by chance, ${percent(judged / (everyone.length - 1))}).`;
  element("trust").hidden = false;
}

/** plotly follows the window's size only, and a notebook's frame or the footer can change too. */
function onResize(node, redraw) {
  let size = null;
  new ResizeObserver(([{ contentRect }]) => {
    if (size && contentRect.width) redraw(contentRect.width !== size.width);
    size = contentRect;
  }).observe(node);
}

element("size").textContent = counted(everyone.length, "sequence");
element("notices").append(...data.notices.map((text) => make("li", {}, text)));
if (data.neighbors) showTrust();
startColoring();
startLegend();
startMap().then(() => {
  startKeys();
  startDetail();
  startSearch();
  startSelection();
  startRanking();
  onResize(map, fitMap);
  fitMap();
  onResize(document.querySelector("aside"), (widthChanged) => widthChanged && drawDetail());
  document.body.dataset.ready = "true";
});
