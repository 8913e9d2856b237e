"use strict";
(() => {
  const element = (id) => document.getElementById(id);
  const data = JSON.parse(element("data").textContent);
  const map = element("map");
  const everyone = data.ids.map((_, i) => i);
  const pick = (values, members) => members.map((i) => values[i]);
  const INK = "#111111";

  // plotly reads its texts as HTML. Everything else goes through textContent.
  const asText = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
  const short = (text, most) =>
    asText(text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text);

  // SVG is crisper, but slow with many points.
  const fast = everyone.length > 2000 && document.createElement("canvas").getContext("webgl");
  const hovers = everyone.map((i) => {
    const lines = data.colorings.map(({ name, texts }) => `${name}: ${short(texts[i], 80)}`);
    return [`<b>${short(data.ids[i], 80)}</b>`, ...lines].join("<br>");
  });
  const baseLayout = () => ({ font: { family: "system-ui, sans-serif", color: "#444" } });
  const axis = (more) => ({ zeroline: false, gridcolor: "#eee", automargin: true, ...more });

  function dots(members, marker, name) {
    return {
      type: fast ? "scattergl" : "scatter",
      mode: "markers",
      x: pick(data.x, members),
      y: pick(data.y, members),
      customdata: members,
      text: pick(hovers, members),
      hoverinfo: "text",
      name: name && short(name, 28),
      showlegend: name !== undefined,
      marker: { size: data.markerSize, opacity: 0.85, ...marker },
    };
  }

  function coloredDots(coloring) {
    if (!coloring) return [dots(everyone, { color: data.palette[0] })];
    if (coloring.groups) {
      const traces = coloring.groups.map(({ members, color, symbol, name }, rank) => ({
        ...dots(members, { color, symbol }, name),
        legendrank: rank + 1,
      }));
      const isGrey = (trace) => trace.marker.color === data.grey;
      return traces.sort((a, b) => isGrey(b) - isGrey(a)); // grey goes underneath
    }
    const known = everyone.filter((i) => coloring.values[i] !== null);
    const unknown = everyone.filter((i) => coloring.values[i] === null);
    const colorbar = { title: { text: coloring.name }, thickness: 14, outlinewidth: 0, len: 0.9 };
    return [
      dots(unknown, { color: data.grey }),
      dots(known, { color: pick(coloring.values, known), colorscale: "Viridis", colorbar }),
    ];
  }

  let shown = []; // the chosen point, then its neighbours
  const lineColor = (rank) => (rank === 0 ? INK : data.palette[rank - 1]);

  // Shapes, unlike a trace, can change without redrawing every point.
  function rings() {
    const ring = (i, rank, color, halo) => {
      const radius = rank === 0 ? 10 : 7;
      return {
        type: "circle",
        xsizemode: "pixel",
        ysizemode: "pixel",
        xanchor: data.x[i],
        yanchor: data.y[i],
        x0: -radius,
        x1: radius,
        y0: -radius,
        y1: radius,
        line: { color, width: halo + (rank === 0 ? 2.5 : 1) },
      };
    };
    const halos = shown.map((i, rank) => ring(i, rank, "#fff", 2)); // for crowds of dark points
    return [...halos, ...shown.map((i, rank) => ring(i, rank, INK, 0))];
  }

  function drawMap() {
    const coloring = data.colorings[element("coloring").selectedIndex];
    const layout = {
      ...baseLayout(),
      margin: { l: 55, r: 10, t: 30, b: 45 },
      xaxis: axis({ title: { text: data.axes[0] } }),
      yaxis: axis({ title: { text: data.axes[1] } }),
      legend: { title: { text: coloring?.name }, itemsizing: "constant", uirevision: coloring?.name },
      hovermode: "closest",
      dragmode: "pan",
      shapes: rings(),
      uirevision: "map", // keeps the zoom when the colours change
    };
    return Plotly.react(map, coloredDots(coloring), layout, {
      responsive: true,
      scrollZoom: true,
      displaylogo: false,
      displayModeBar: true,
      doubleClick: "autosize",
      modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d", "toImage"]],
    });
  }

  const sequences = data.sequences;
  let table; // (all steps, channels), decoded on first use

  function curve(i, channel) {
    if (!table) {
      const text = atob(sequences.values);
      const bytes = new Uint8Array(text.length);
      for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
      table = new Float32Array(bytes.buffer);
    }
    const start = sequences.starts[i];
    const size = sequences.starts[i + 1] - start;
    const stride = (sequences.lengths[i] - 1) / Math.max(size - 1, 1);
    const steps = Array.from({ length: size }, (_, t) => t);
    const y = steps.map((t) => {
      const stored = table[(start + t) * sequences.channels.length + channel];
      const value = stored * sequences.scale[channel] + sequences.centre[channel];
      return Number.isFinite(value) ? value : null;
    });
    return { x: steps.map((t) => 1 + Math.round(t * stride)), y };
  }

  function drawCurves() {
    const rows = sequences.channels.length;
    const room = element("curves").parentNode.clientHeight - element("chosen").offsetHeight - 80;
    const layout = {
      ...baseLayout(),
      height: 60 + rows * Math.min(360, Math.max(105, room / rows)),
      margin: { l: 60, r: 8, t: 14, b: 42 },
      grid: { rows, columns: 1, pattern: "coupled", ygap: 0.16 },
      xaxis: axis({ title: { text: "step" } }),
      showlegend: false,
      hovermode: "closest",
    };
    const traces = sequences.channels.flatMap((name, channel) => {
      const suffix = channel ? channel + 1 : "";
      const title = { text: short(name, 16), font: { size: 12 } };
      layout[`yaxis${suffix}`] = axis({ title, nticks: 5, hoverformat: ".6~g" });
      const lines = shown.map((i, rank) => {
        const { x, y } = curve(i, channel);
        // A value with no neighbour in time makes no line.
        const alone = y.map((_, t) => (y[t - 1] ?? null) === null && (y[t + 1] ?? null) === null);
        return {
          x,
          y,
          yaxis: `y${suffix}`,
          mode: y.some((value, t) => value !== null && alone[t]) ? "lines+markers" : "lines",
          marker: { size: alone.map((yes) => (yes ? 6 : 0)), opacity: 1 },
          line: { color: lineColor(rank), width: rank === 0 ? 2.5 : 1.2 },
          text: short(data.ids[i], 60),
          hoverinfo: "x+y+text",
        };
      });
      return lines.reverse(); // the chosen one on top
    });
    const remarks = [];
    if (rows < sequences.allChannels) {
      remarks.push(`The first ${rows} of ${sequences.allChannels} channels.`);
    }
    if (shown.some((i) => sequences.starts[i + 1] - sequences.starts[i] < sequences.lengths[i])) {
      remarks.push("Long sequences are drawn through the extremes of each stretch.");
    }
    element("remark").textContent = remarks.join(" ");
    return Plotly.react("curves", traces, layout, { responsive: true, displayModeBar: false });
  }

  function make(tag, ...children) {
    const node = document.createElement(tag);
    node.append(...children);
    return node;
  }

  function listChosen() {
    const titles = ["", "id", ...data.colorings.map(({ name }) => name), sequences ? "steps" : ""];
    const rows = shown.map((i, rank) => {
      const swatch = make("i");
      swatch.style.background = lineColor(rank);
      const button = make("button", data.ids[i]);
      button.onclick = () => choose(i);
      const cells = [button, ...data.colorings.map(({ texts }) => texts[i])];
      cells.push(sequences ? sequences.lengths[i] : "");
      const role = make("td", swatch, rank === 0 ? "chosen" : `neighbour ${rank}`);
      return make("tr", role, ...cells.map((cell) => make("td", cell)));
    });
    const chosen = element("chosen");
    chosen.tHead.replaceChildren(make("tr", ...titles.map((title) => make("th", title))));
    chosen.tBodies[0].replaceChildren(...rows);
    chosen.hidden = false;
    element("hint").hidden = true;
  }

  function choose(i) {
    shown = [i, ...(data.neighbors ? data.neighbors[i] : [])];
    listChosen();
    if (sequences) drawCurves();
    const update = { shapes: rings() };
    for (const name of ["x", "y"]) {
      const [low, high] = map.layout[`${name}axis`].range;
      const [at, half] = [data[name][i], (high - low) / 2];
      update[`${name}axis.range`] = at < low || at > high ? [at - half, at + half] : [low, high];
    }
    Plotly.relayout(map, update);
  }

  // Enter steps through the ids that hold the text, an exact match first.
  let search = { text: null, at: 0 };
  element("search").onsubmit = (event) => {
    event.preventDefault();
    const text = element("query").value;
    const matches = everyone.filter((i) => data.ids[i].toLowerCase().includes(text.toLowerCase()));
    matches.sort((a, b) => (data.ids[b] === text) - (data.ids[a] === text));
    search = { text, at: text === search.text ? (search.at + 1) % matches.length : 0 };
    element("found").textContent = matches.length ? `${search.at + 1} of ${matches.length}` : "none";
    if (matches.length) choose(matches[search.at]);
  };

  const size = everyone.length;
  element("size").textContent = `${size.toLocaleString("en")} sequence${size === 1 ? "" : "s"}`;
  element("coloring").append(...data.colorings.map(({ name }) => make("option", name)));
  element("coloring").onchange = drawMap;
  element("coloring-field").hidden = data.colorings.length < 2;
  drawMap().then(() => {
    map.on("plotly_click", ({ points }) => choose(points[0].customdata));
    document.body.dataset.ready = "true";
  });
})();
