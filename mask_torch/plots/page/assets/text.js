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

/** plotly reads its texts as HTML, and some of them as templates. */
const forPlotly = (text, most) =>
  short(text, most).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const rounded = (number, digits = 3) => String(Number(number.toPrecision(digits)));

function percent(share) {
  const text = (100 * share).toFixed(0);
  return text === "0" && share > 0 ? "<1%" : text === "100" && share < 1 ? ">99%" : `${text}%`;
}

const baseLayout = () => ({ font: { family: "system-ui, sans-serif", color: "#444" } });
const axis = (more) => ({ zeroline: false, gridcolor: "#eee", automargin: true, ...more });
