// Search: part of an id or of a sequence's text, or a test on a column such as "length>100".

const TESTS = {
  "=": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

/** The rows that pass "column sign value", or null if the text is no such test. */
function passing(text) {
  const [, name, sign, wanted] = text.match(/^(.+?)\s*([<>!]=|[<>=])\s*(.*)$/) ?? [];
  const column = columnNamed(name) ?? data.columns.find((c) => c.name.toLowerCase() === name);
  if (!column) return null;
  const test = TESTS[sign];
  const isOrder = /[<>]/.test(sign);
  const number = wanted && !column.dates ? Number(wanted) : NaN;
  if (Number.isNaN(number) || !(column.values || isOrder)) {
    const has = (i) => !isOrder || cell(column, i) !== "";
    return everyone.filter((i) => has(i) && test(cell(column, i).toLowerCase(), wanted.toLowerCase()));
  }
  const limit = column.measured ? Math.fround(number) : number;
  const amount = (i) => (column.values ? column.values[i] : Number(cell(column, i) || NaN));
  return everyone.filter((i) => test(amount(i), limit));
}

let lowered; // each point's searchable texts, made on first use

function containing(text) {
  lowered ??= [
    data.ids.map((id) => id.toLowerCase()),
    data.tokens && everyone.map((i) => tokensOf(i).join(data.tokens.gap).toLowerCase()),
  ].filter(Boolean);
  const wanted = text.toLowerCase();
  const inColumns = data.columns
    .filter((column) => column.groups)
    .map(({ texts, codes }) => ({ codes, hits: texts.map((t) => t.toLowerCase() === wanted) }));
  const matches = everyone.filter(
    (i) =>
      lowered.some((texts) => texts[i].includes(wanted)) ||
      inColumns.some(({ codes, hits }) => hits[codes[i]]),
  );
  const isExact = (i) => data.ids[i] === text;
  return [...matches.filter(isExact), ...matches.filter((i) => !isExact(i))];
}

function startSearch() {
  const [query, found, selectAll] = ["query", "found", "select-found"].map(element);
  let [matches, at] = [[], -1];
  query.oninput = () => {
    const text = query.value.trim();
    const tested = text && !data.ids.includes(text) ? passing(text) : null;
    [matches, at] = [text ? (tested ?? containing(text)) : [], -1];
    found.textContent = !text ? "" : matches.length ? `${whole(matches.length)} found` : "none";
    selectAll.disabled = !matches.length;
  };
  query.onkeydown = ({ key, shiftKey, isComposing }) => {
    if (key !== "Enter" || isComposing || !matches.length) return;
    if (shiftKey) return select(matches);
    at = (at + 1) % matches.length;
    found.textContent = `${whole(at + 1)} of ${whole(matches.length)}`;
    choose(matches[at]);
  };
  selectAll.onclick = ({ shiftKey }) => select(shiftKey ? [...state.selected, ...matches] : matches);
}
