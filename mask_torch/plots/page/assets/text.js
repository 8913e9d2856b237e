// Text and elements. Users' text enters the page as text nodes, or through `forPlotly`.

const INK = "#111111";
const element = (id) => document.getElementById(id);

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const link = (text, onclick) => make("button", { className: "link", onclick }, text);

function swatch(className, color) {
  const node = make("i", { className });
  node.style.background = color;
  return node;
}

function short(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  return [...letters.slice(0, most / 2), "…", ...letters.slice(1 - most / 2)].join("");
}

/** The letters with which all the lists of letters start. */
function commonStart([first, ...others]) {
  const at = first.findIndex((letter, k) => others.some((own) => own[k] !== letter));
  return at < 0 ? first : first.slice(0, at);
}

/** How many letters that texts share can be cut, so that up to six of a differing word stay. */
const cuttable = (letters) => [...letters.join("").replace(/[\p{L}\p{N}]{0,6}$/u, "")].length;

/**
 * A function that shortens any of `texts` to about `most` letters, and never two to the same.
 * Where `short` would, the texts keep their start and the part in which they differ.
 */
function shortener(texts, most) {
  const [half, families, apart] = [most / 2, new Map(), new Map()];
  for (const text of new Set(texts)) {
    const letters = [...text];
    if (letters.length <= most) continue;
    const head = letters.slice(0, half).join("");
    if (!families.has(head)) families.set(head, []);
    families.get(head).push(text);
  }
  for (const [head, family] of families) {
    if (new Set(family.map((text) => short(text, most))).size === family.length) continue;
    const rests = family.map((text) => [...text].slice(half));
    const start = cuttable(commonStart(rests));
    const end = cuttable(commonStart(rests.map((rest) => rest.slice(start).reverse())));
    const middles = rests.map((rest) => rest.slice(start, rest.length - end).join(""));
    const brief = shortener(middles, most);
    const [before, after] = [start, end].map((cut) => (cut ? "…" : ""));
    family.forEach((text, k) => apart.set(text, head + before + brief(middles[k]) + after));
  }
  return (text) => apart.get(text) ?? short(text, most);
}

const shorteners = new WeakMap();

/** One of the page's lasting lists of `texts`, shortened so that it differs from the others. */
function shortAmong(texts, text, most) {
  if (text.length <= most) return text;
  if (!shorteners.has(texts)) shorteners.set(texts, {});
  return (shorteners.get(texts)[most] ??= shortener(texts, most))(text);
}

const columnNames = data.columns.map(({ name }) => name);
const columnTitle = (column, most) => shortAmong(columnNames, column.name, most);
const shortCell = (column, i, most) =>
  column.texts ? shortAmong(column.texts, cell(column, i), most) : cell(column, i);

/** Fill a list of buttons, which is one stop of the Tab key. The arrow keys move within it. */
function fillList(list, buttons) {
  const enter = (current) =>
    buttons.forEach((button) => (button.tabIndex = button === current ? 0 : -1));
  list.replaceChildren(...buttons);
  enter(buttons[0]);
  for (const button of buttons) button.onfocus = () => enter(button);
  list.onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const moves = {
      ArrowUp: -1,
      ArrowLeft: -1,
      ArrowDown: 1,
      ArrowRight: 1,
      Home: -at,
      End: buttons.length - 1 - at,
    };
    if (!(event.key in moves) || event.altKey) return;
    buttons[at + moves[event.key]]?.focus();
    event.preventDefault();
  };
}

function download(file, name) {
  const href = URL.createObjectURL(file);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** plotly reads its texts as HTML, and some of them as templates. */
const forPlotly = (text) => text.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const rounded = (number, digits = 3) => String(Number(number.toPrecision(digits)));

function percent(share) {
  const text = (100 * share).toFixed(0);
  return text === "0" && share > 0 ? "<1%" : text === "100" && share < 1 ? ">99%" : `${text}%`;
}

const baseLayout = () => ({ font: { family: "system-ui, sans-serif", color: "#444" } });
const axis = (more) => ({ zeroline: false, gridcolor: "#eee", automargin: true, ...more });
