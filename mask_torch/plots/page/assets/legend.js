// The legend, whose buttons hide classes or show one alone.

// plotly's markers as SVG paths, in a square from -7 to 7.
const MARKERS = {
  circle: "M5,0A5,5 0 1,1 -5,0A5,5 0 1,1 5,0Z",
  "triangle-up": "M-6,4H6L0,-6Z",
  square: "M-5,-5H5V5H-5Z",
  diamond: "M0,-6.5L6.5,0L0,6.5L-6.5,0Z",
  x: "M0,3L3,6L6,3L3,0L6,-3L3,-6L0,-3L-3,-6L-6,-3L-3,0L-6,3L-3,6Z",
  "triangle-down": "M-6,-4H6L0,6Z",
};

function marker({ color, symbol }) {
  const node = make("i", { className: "marker" });
  node.innerHTML = `<svg viewBox="-7 -7 14 14"><path fill="${color}" d="${MARKERS[symbol]}"/></svg>`;
  return node;
}

const isHidden = (group) => state.hidden.includes(group);

function toggle(group) {
  const others = state.hidden.filter((own) => own !== group);
  update({ hidden: isHidden(group) ? others : [...others, group] });
}

/** Show a class alone, or all its column's classes if it is alone already. */
function showAlone(group) {
  const { groups } = state.coloring;
  const isAlone = groups.every((own) => isHidden(own) === (own !== group));
  const elsewhere = state.hidden.filter((own) => !groups.includes(own));
  update({ hidden: [...elsewhere, ...groups.filter((own) => !isAlone && own !== group)] });
}

function drawLegend() {
  const groups = state.coloring?.groups ?? [];
  const brief = shortener(
    groups.map(({ name }) => name),
    24,
  );
  const entry = (group) => {
    const text = make("span", {}, brief(group.name));
    const button = make("button", { title: group.name }, marker(group), text);
    button.onclick = ({ shiftKey, detail }) => {
      if (!shiftKey || detail === 2) toggle(group); // a second click undoes the first
      if (shiftKey || detail === 2) showAlone(group);
    };
    // Firefox does not tell a click that came from a key whether Shift was down.
    button.onkeydown = (event) => {
      if (event.key !== "Enter" || !event.shiftKey) return;
      event.preventDefault();
      showAlone(group);
    };
    return button;
  };
  element("legend").hidden = !groups.length;
  element("legend-title").textContent = state.coloring ? columnTitle(state.coloring, 16) : "";
  fillList(element("classes"), groups.map(entry));
  markHidden();
}

function markHidden() {
  state.coloring?.groups?.forEach((group, k) => {
    element("classes").children[k].ariaPressed = !isHidden(group);
  });
  const names = hidingColumns().map((column) => columnTitle(column, 20));
  const count = everyone.length - unhidden(everyone).length;
  const text = `${counted(count, "point")} hidden by ${names.join(" and ")}.`;
  element("hidden-count").textContent = count ? text : "";
  element("hiding").hidden = !count;
}

/** This runs before the map is drawn, since the legend and the footer take room from it. */
function startLegend() {
  element("show-all").onclick = () => update({ hidden: [] });
  watch(["coloring"], drawLegend);
  watch(["hidden"], markHidden);
  drawLegend();
}
