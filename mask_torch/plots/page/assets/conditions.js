// A search's condition on a column, such as "length>100 steps" or "start=2024-02".

/** Its message tells the user what was not understood. */
class Unclear extends Error {}

const SIGN = /^\s*(<=|>=|=<|=>|!=|<>|==|[<>=≤≥≠])\s*(.*)$/;
const SPELLINGS = { "==": "=", "<>": "!=", "≠": "!=", "=<": "<=", "≤": "<=", "=>": ">=", "≥": ">=" };
// Each takes -1, 0 or 1 for a value below, at or above the wanted one, and NaN for a missing value.
const PASSES = {
  "=": (side) => side === 0,
  "!=": (side) => side !== 0,
  "<": (side) => side < 0,
  "<=": (side) => side <= 0,
  ">": (side) => side > 0,
  ">=": (side) => side >= 0,
};
const NUMBER = /^([$€£¥₹]?)\s*([-+]?(?:\d[\d,]*\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(.*)$/i;
const DATE =
  /^(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[ T](\d\d?)(?::(\d\d)(?::(\d\d)(\.\d+)?)?)?)?)?)?$/i;
const ZONE = /(:\d\d(?:\.\d+)?) ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)$/i;

const folded = (text) => text.toLowerCase();
const quoted = (text) => `“${short(text, 40)}”`;

/** How many milliseconds the zone at the end of `text` is ahead of UTC, or null if it has none. */
function offsetOf(text) {
  const [zone, , sign, hours = 0, minutes = 0] = text.match(ZONE) ?? [];
  return zone ? (sign === "-" ? -1 : 1) * (60 * hours + Number(minutes)) * 60_000 : null;
}

/** A date stands for its whole period, so "2024-02" is all of that February. */
function dateSide(column, wanted) {
  const parts = (wanted.replace(ZONE, "$1").match(DATE) ?? []).slice(1).filter(Boolean).map(Number);
  const moment = ([year, month = 1, day = 1, hour = 0, minute = 0, second = 0, fraction = 0]) =>
    Date.UTC(year, month - 1, day, hour, minute, second) + 1000 * fraction;
  const start = moment(parts);
  // Date.UTC would turn 30 February into a day of March.
  const exists = () =>
    dateText(start)
      .split(/\D/)
      .every((own, k) => k > 5 || (parts[k] ?? +own) === +own);
  if (!parts.length || !exists()) {
    throw new Unclear(
      `${quoted(wanted)} was not understood as a date. Write 2024-02 or 2024-02-29 13:30.`,
    );
  }
  const end = moment([...parts.slice(0, -1), parts.at(-1) + (parts.length < 7 ? 1 : 0.001)]);
  // Without a zone of its own, the date is compared with each time as that is written.
  const offset = offsetOf(wanted);
  return (i) => {
    const time = column.values[i] + (offset ?? (column.zoned ? offsetOf(cell(column, i)) : 0));
    return time < start ? -1 : time >= end ? 1 : time >= start ? 0 : NaN;
  };
}

/** The units that may follow a number that is compared with `column`. */
function unitsOf({ name, unit, texts, values }) {
  const written = texts?.find((text) => /[%$€£¥₹]/.test(text))?.match(/[%$€£¥₹]/)[0];
  const isShare = values.every((value) => !(value < 0 || value > 1));
  const named = unit ? [`${unit}s`, unit] : [name.match(/[([](.+)[)\]]$/)?.[1]];
  const seconds = unit === "second" ? ["s", "sec"] : [];
  return { written, units: [written, ...named, ...seconds, isShare && "%"].filter(Boolean).map(folded) };
}

function numberSide(column, wanted) {
  const [, before, digits = "", after] = wanted.replace("−", "-").match(NUMBER) ?? [];
  // "1,500" has thousands beside whole numbers, and could be either thing beside others.
  const isGrouped = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(digits);
  if (isGrouped && /^[^,.]*,\d+$/.test(digits) && column.values.some((value) => value % 1)) {
    throw new Unclear(
      `The comma in ${quoted(digits)} may mark decimals or thousands. Write a point, or no mark.`,
    );
  }
  const bare = Number(isGrouped ? digits.replaceAll(",", "") : digits.replace(",", "."));
  if (!digits || Number.isNaN(bare))
    throw new Unclear(`${quoted(wanted)} was not understood as a number.`);
  const { written, units } = unitsOf(column);
  const unit = folded(before + after);
  if (unit && !units.includes(unit)) {
    const right = units.length ? `Give it in ${units[0]}, or with no unit.` : "Give only a number.";
    throw new Unclear(
      `${quoted(before + after)} was not understood as a unit of ${quoted(column.name)}. ${right}`,
    );
  }
  // A column "rain (%)" holds 80 for 80%, but shares and values written as "80%" hold 0.8.
  const isPercent = written === "%" || (unit === "%" && !column.name.includes("%"));
  const number = isPercent ? bare / 100 : bare;
  const limit = column.measured ? Math.fround(number) : number;
  return (i) => (column.values[i] === limit ? 0 : Math.sign(column.values[i] - limit));
}

/** The column whose name starts `text` and has a sign after it, with that sign and the rest. */
function splitCondition(text) {
  const columns = [...data.columns, { name: "id", texts: data.ids, codes: everyone }];
  columns.sort((a, b) => b.name.length - a.name.length);
  for (const spell of [(name) => name, (name) => folded(name).replaceAll("_", " ")]) {
    for (const column of columns) {
      const { length } = column.name;
      const [, sign, wanted] = text.slice(length).match(SIGN) ?? [];
      if (sign && spell(text.slice(0, length)) === spell(column.name)) {
        return [column, SPELLINGS[sign] ?? sign, wanted.replace(/^(["'])(.*)\1$/, "$2")];
      }
    }
  }
  return [];
}

/** The rows that meet the condition in `text`, or null if it names no column. */
function meeting(text) {
  const [column, sign, wanted] = splitCondition(text);
  if (!column) return null;
  const rows = (side) => everyone.filter((i) => PASSES[sign](side(i)));
  const isOrder = /[<>]/.test(sign);
  if (isOrder && !column.values) {
    throw new Unclear(`${quoted(column.name)} holds no numbers or dates, so it takes only = and !=.`);
  }
  if (isOrder && !wanted) throw new Unclear(`A value must follow ${sign}.`);
  // What the page shows is always equal to itself: a class's name, no value, or three digits.
  const shown = folded(wanted);
  const isShown = (i) => folded(cell(column, i)) === shown;
  if (!isOrder && (!wanted || (column.groups && !column.dates) || !column.values)) {
    if (!wanted || everyone.some(isShown)) return rows((i) => (isShown(i) ? 0 : NaN));
    if (!column.values)
      throw new Unclear(`No sequence has the ${short(column.name, 40)} ${quoted(wanted)}.`);
  }
  const side = (column.dates ? dateSide : numberSide)(column, wanted);
  return rows(isOrder || !column.measured ? side : (i) => (isShown(i) ? 0 : side(i)));
}
