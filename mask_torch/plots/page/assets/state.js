// What the user has picked. Each view redraws when a part that it watches changes.

const state = {
  coloring: data.columns[0].measured ? null : data.columns[0], // a column, or null
  chosen: null, // the point in the detail view
  compared: null, // the point that it is compared with
  comparing: false, // the next point picked becomes `compared`
  selected: [], // rows, in order
  hidden: [], // the classes that the legend hides, of any column
  count: Math.min(5, data.neighbors?.count ?? 0), // how many neighbours are shown
  align: "start",
};
const watchers = [];
const watch = (parts, redraw) => watchers.push({ parts, redraw });

function update(changes) {
  const changed = Object.keys(changes).filter((part) => state[part] !== changes[part]);
  const focused = document.activeElement;
  Object.assign(state, changes);
  for (const { parts, redraw } of watchers) {
    if (parts.some((part) => changed.includes(part))) redraw(changed);
  }
  // A control that has just gone would take the keyboard's place on the page with it.
  const isGone = (node) => node === document.body || !node?.getClientRects().length;
  if (focused !== document.body && isGone(document.activeElement)) {
    element("map").focus({ preventScroll: true });
  }
}

const hidingColumns = () =>
  data.columns.filter(({ groups }) => groups?.some((group) => state.hidden.includes(group)));

/** Those of `rows` that are in no hidden class, whatever colours the map. */
function unhidden(rows) {
  return hidingColumns().reduce((kept, column) => {
    const isShown = column.groups.map((group) => !state.hidden.includes(group));
    return kept.filter((i) => isShown[groupOf(column, i)]);
  }, rows);
}

function choose(i, comparing = state.comparing) {
  const compared = comparing && state.chosen !== null && i !== state.chosen;
  update({ comparing: false, ...(compared ? { compared: i } : { chosen: i, compared: null }) });
}

const select = (rows) => update({ selected: [...new Set(rows)].sort((a, b) => a - b) });

/** The rows of the detail view: the chosen point, its neighbours, and any other compared one. */
function listed() {
  if (state.chosen === null) return [];
  const all = neighborsOf(state.chosen);
  const others = all.slice(0, state.count);
  if (state.compared !== null && !others.some(({ index }) => index === state.compared)) {
    const isCompared = ({ index }) => index === state.compared;
    const back = neighborsOf(state.compared).find(({ index }) => index === state.chosen);
    others.push(all.find(isCompared) ?? { index: state.compared, distance: back?.distance });
  }
  const colored = others.map((row, k) => ({ ...row, color: data.palette[k % 9] }));
  return [{ index: state.chosen, color: INK }, ...colored];
}

/** The id of one of them, shortened so that it differs from the others'. */
const listedId = (i, most) =>
  shortener(
    listed().map(({ index }) => data.ids[index]),
    most,
  )(data.ids[i]);

/** Those of them that are drawn. */
const drawn = () =>
  listed().filter(({ index }, k) => !k || state.compared === null || index === state.compared);
