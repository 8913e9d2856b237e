// Search: part of an id or of a sequence's text, or a condition on a column.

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
  const closeness = (i) => (data.ids[i] === text) + (lowered[0][i] === wanted);
  return [2, 1, 0].flatMap((level) => matches.filter((i) => closeness(i) === level));
}

function matching(text) {
  const met = data.ids.includes(text) ? null : meeting(text);
  const matches = met ?? containing(text);
  const [, name] = text.match(/^(.+?)\s*(!=|[<>=≤≥≠])/) ?? [];
  if (met || matches.length || !name) return matches;
  const names = data.columns.map((column) => columnTitle(column, 30));
  throw new Unclear(`No column is named ${quoted(name)}. There are ${short(names.join(", "), 300)}.`);
}

function startSearch() {
  const [query, tally, problem, selectAll] = ["query", "found", "unclear", "select-found"].map(element);
  let [matches, at] = [[], -1];
  query.oninput = () => {
    const text = query.value.trim();
    [matches, at, problem.textContent] = [[], -1, ""];
    try {
      if (text) matches = matching(text);
    } catch (error) {
      if (!(error instanceof Unclear)) throw error;
      problem.textContent = error.message;
    }
    query.ariaInvalid = !!problem.textContent;
    const count = matches.length ? `${whole(matches.length)} found` : "none";
    tally.textContent = problem.textContent ? "unclear" : text && count;
    selectAll.disabled = !matches.length;
  };
  query.onkeydown = ({ key, shiftKey, isComposing }) => {
    if (key !== "Enter" || isComposing || !matches.length) return;
    if (shiftKey) return select(matches);
    at = (at + 1) % matches.length;
    tally.textContent = `${whole(at + 1)} of ${whole(matches.length)}`;
    choose(matches[at]);
  };
  selectAll.onclick = ({ shiftKey }) => select(shiftKey ? [...state.selected, ...matches] : matches);
}
