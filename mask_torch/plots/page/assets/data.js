// The data that render.py packed, and how to read one point's part of it.

const TYPES = {
  int16: Int16Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
};

function unpack(value) {
  if (value === null || typeof value !== "object" || typeof value[0] === "string") return value;
  if (value.base64 === undefined) {
    for (const key of Object.keys(value)) value[key] = unpack(value[key]);
    return value;
  }
  const text = atob(value.base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return new TYPES[value.dtype](bytes.buffer);
}

const data = unpack(JSON.parse(document.getElementById("data").textContent));
const range = (count) => Array.from({ length: count }, (_, i) => i);
const everyone = range(data.ids.length);
const place = { x: data.dimensions[0], y: data.dimensions[1] ?? everyone.map((i) => i + 1) };

const columnNamed = (name) => data.columns.find((column) => column.name === name);
const groupOf = (column, i) => column.groupOfText[column.codes[i]];

/** A point's value: as the user wrote it, or to `digits` digits if it was computed here. */
function cell(column, i, digits = 3) {
  if (column.texts) return column.texts[column.codes[i]];
  const value = column.values[i];
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

/** The same with its unit, where it has one: "12 words". */
const spoken = (column, i) =>
  column.unit ? counted(Number(cell(column, i)), column.unit) : inUtc(column, cell(column, i));
const inUtc = ({ zoned }, text) => (zoned ? text.replace(/\+00:00$/, " UTC") : text);

function neighborsOf(i) {
  const { count, indices, distances, near } = data.neighbors ?? { count: 0 };
  return range(count).map((rank) => {
    const at = i * count + rank;
    return { index: indices[at], rank: rank + 1, distance: distances[at], near: near[at] > 0 };
  });
}

// For "i j", the row that holds the shares of i's steps in its kernel with j.
const shareRows = new Map();
data.shares.pairs.forEach((i, row, pairs) => shareRows.set(`${i} ${pairs[row ^ 1]}`, row));

/** What each step of i adds to its kernel with j, or null if the page lacks that pair. */
function sharesOf(i, j) {
  const row = shareRows.get(`${i} ${j}`);
  if (row === undefined) return null;
  const { levels, starts, units } = data.shares;
  return Array.from(levels.subarray(starts[row], starts[row + 1]), (level) => level * units[row]);
}

const rowsOf = (part, i) => part.starts[i + 1] - part.starts[i];

function valuesOf(i, channel) {
  const { starts, values, channels, scale, centre } = data.curves;
  return range(rowsOf(data.curves, i)).map((row) => {
    const stored = values[(starts[i] + row) * channels.length + channel];
    if (!Number.isFinite(stored)) return null;
    if (!scale) return stored;
    const offset = stored * scale[channel];
    if (offset === 0) return centre[channel];
    // Rounding off what float32 added gives back the user's own digits.
    const last = Math.ceil(Math.log10(Math.abs(offset) * 2 ** -23));
    return Number(`${BigInt(Math.round((offset + centre[channel]) / 10 ** last))}e${last}`);
  });
}

/** The times of `count` evenly spread steps of sequence i, from its first to its last. */
function timesOf(i, count = rowsOf(data.curves, i)) {
  const { times, starts } = data.curves;
  const length = data.lengths[i];
  return range(count).map((k) => {
    const part = Math.round((k * (length - 1)) / Math.max(count - 1, 1)) / Math.max(length - 1, 1);
    if (!times) return 1 + Math.round(part * (length - 1));
    if (times.ends) return times.ends[2 * i] + part * (times.ends[2 * i + 1] - times.ends[2 * i]);
    return times.all[starts[i] + Math.round(part * (rowsOf(data.curves, i) - 1))];
  });
}

function tokensOf(i) {
  const { codes, starts, vocabulary } = data.tokens;
  return Array.from(codes.subarray(starts[i], starts[i + 1]), (code) => vocabulary[code]);
}
