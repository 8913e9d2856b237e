// Letters, words and events: each sequence written out, and shaded by its steps' shares.

function tokenRow({ index, color, shares }) {
  const { gap, unit, times, starts } = data.tokens;
  const largest = shares?.reduce((most, share) => Math.max(most, Math.abs(share)), 0) || 1;
  const tokens = tokensOf(index);
  const parts = tokens.flatMap((token, step) => {
    const word = token.trimStart() || token; // the space before a word is not shaded
    const node = make("span", { title: `${unit} ${step + 1}` }, word);
    if (times) node.title += `, ${timeText(times[starts[index] + step])}`;
    if (shares) {
      const strength = (0.85 * Math.abs(shares[step])) / largest;
      node.style.background = `rgb(${shares[step] > 0 ? "245 176 0" : "110 160 235"} / ${strength})`;
      node.title += `, share ${rounded(shares[step])}`;
    }
    return [(step ? gap : "") + token.slice(0, -word.length), node];
  });
  const rest = data.lengths[index] - tokens.length;
  if (rest) parts.push(make("em", {}, ` … and ${whole(rest)} more`));
  const label = columnNamed("label");
  const name =
    listedId(index, 60) + (label && cell(label, index) ? ` (${shortCell(label, index, 40)})` : "");
  return [
    make("h3", { className: "quiet" }, swatch("line", color), name, ...sharesNote(index)),
    make("p", { className: unit === "letter" ? "letters" : "" }, ...parts),
  ];
}

const drawTokens = (rows) => element("tokens").replaceChildren(...rows.flatMap(tokenRow));
