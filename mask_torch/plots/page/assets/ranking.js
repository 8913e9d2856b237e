// The sequences in the order of a column: the selected ones, or else all that are not hidden.

const RANKS_AT_ONCE = 50;
const rankable = data.columns.filter(({ values }) => values);

function drawRanking(count = RANKS_AT_ONCE) {
  if (!element("ranking").open) return;
  const column = rankable[element("rank-by").selectedIndex];
  const { values } = column;
  const among = state.selected.length ? state.selected : unhidden(everyone);
  const known = among.filter((i) => !Number.isNaN(values[i]));
  const sign = Number(element("rank-order").value);
  const rows = known.sort((a, b) => sign * (values[a] - values[b])).slice(0, count);
  const classes = classColumn();
  const brief = shortener(
    rows.map((i) => data.ids[i]),
    60,
  );
  const entry = (i, k) => {
    const parts = [
      make("span", { className: "quiet" }, whole(k + 1)),
      make("span", { className: "id" }, brief(data.ids[i])),
      make("span", {}, ...(classes && classes !== column ? classCell(classes, i) : [])),
      make("span", {}, spoken(column, i)),
    ];
    return make("button", { value: i, onclick: () => choose(i) }, ...parts);
  };
  fillList(element("ranks"), rows.map(entry));
  const scope = state.selected.length ? " selected" : state.hidden.length ? " not hidden" : "";
  const lacking = among.length - known.length;
  element("rank-count").textContent =
    `${whole(rows.length)} of ${whole(among.length)}${scope}` +
    (lacking ? `; ${whole(lacking)} without a value` : "");
  element("rank-more").hidden = rows.length === known.length;
  element("rank-more").onclick = () => {
    drawRanking(count + RANKS_AT_ONCE);
    element("ranks").children[count].focus();
  };
  if (count === RANKS_AT_ONCE) element("ranks").scrollTop = 0;
  markRanked();
}

function markRanked() {
  for (const button of element("ranks").children) {
    button.ariaCurrent = Number(button.value) === state.chosen;
  }
}

function startRanking() {
  const menu = element("rank-by");
  const redraw = () => drawRanking();
  menu.append(...rankable.map((column) => make("option", {}, columnTitle(column, 60))));
  menu.selectedIndex = rankable.indexOf(columnNamed("outlier score") ?? columnNamed("length"));
  menu.onchange = element("rank-order").onchange = element("ranking").ontoggle = redraw;
  watch(["selected", "hidden", "coloring"], redraw);
  watch(["chosen"], markRanked);
}
