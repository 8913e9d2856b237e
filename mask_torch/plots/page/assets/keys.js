// The keyboard.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": 0.5, "=": 0.5, "-": 2 };

/** The row with the least finite cost, or null. */
function cheapest(rows, cost) {
  let [best, least] = [null, Infinity];
  for (const i of rows) {
    const value = cost(i);
    if (value < least) [best, least] = [i, value];
  }
  return best;
}

const middle = (name) => (view(name)[0] + view(name)[1]) / 2;
const focus = (name) => (state.chosen === null ? middle(name) : place[name][state.chosen]);

/** Go to the nearest point in a direction, or at first to the one in the middle of the view. */
function walk([right, up]) {
  const [x, y, width, height] = [focus("x"), focus("y"), span("x"), span("y")];
  const next = cheapest(visible(), (i) => {
    const [dx, dy] = [(place.x[i] - x) / width, (place.y[i] - y) / height];
    if (state.chosen === null) return Math.hypot(dx, dy);
    const [ahead, aside] = [dx * right + dy * up, Math.abs(dx * up - dy * right)];
    return ahead > 0 ? ahead + 2 * aside : Infinity;
  });
  if (next !== null) choose(next);
}

const zoom = (factor) =>
  setView((name) => [-0.5, 0.5].map((side) => focus(name) + side * factor * span(name)));

function startKeys() {
  // plotly keeps the click to itself, so the map would never get the keys.
  map.addEventListener(
    "pointerdown",
    () => map.focus({ preventScroll: true, focusVisible: false }),
    true,
  );
  map.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) walk(ARROWS[event.key]);
    else if (event.key in ZOOMS) zoom(ZOOMS[event.key]);
    else if (event.key === "0") showEverything();
    else return;
    event.preventDefault();
  };
  document.onkeydown = ({ key, target }) => {
    if (key !== "Escape" || (target === element("query") && target.value)) return;
    if (state.comparing || state.compared !== null) update({ comparing: false, compared: null });
    else if (state.selected.length) select([]);
    else update({ chosen: null });
  };
}
