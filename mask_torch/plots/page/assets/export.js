// The selection as CSV, written by the rules of io/results.py.

const FORMULA = /^([\t\r]|\s*[=+\-@])/;
const HARMLESS = /^ *([+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]) *$/;

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function csvCell(text) {
  const safe = FORMULA.test(text) && !HARMLESS.test(text) ? `'${text}` : text;
  // Some spreadsheets also split at a semicolon or tab, which could start a formula mid-cell.
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** The shortest text that gives the same number back. */
function exactly(values, i) {
  if (values instanceof Float64Array) return String(values[i]);
  const isEnough = (digits) => Math.fround(rounded(values[i], digits)) === values[i];
  return rounded(values[i], [6, 7, 8].find(isEnough) ?? 9);
}

function saveSelection() {
  const field = (column) => [column.name, (i) => cell(column, i, 6)];
  const fields = [
    ["id", (i) => data.ids[i]],
    ...data.columns.filter(({ name }) => name === "label").map(field),
    ...data.dimensions.map((values, k) => [`dim${k + 1}`, (i) => exactly(values, i)]),
    ...data.columns.filter(({ name }) => name !== "label").map(field),
  ];
  const line = (texts) => `${texts.map(csvCell).join(",")}\n`;
  const lines = state.selected.map((i) => line(fields.map(([, read]) => read(i))));
  const file = new Blob([line(fields.map(([name]) => name)), lines.join("")], { type: "text/csv" });
  download(file, "selection.csv");
}
