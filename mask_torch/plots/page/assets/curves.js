// Sequences of numbers against time: a panel for each channel, under one for the steps' shares.

const ALIKE = "#f5b000";
const PANEL_GAP = 50; // pixels for one panel's ticks and the next one's title

const isDates = data.clock?.dates ?? false;
const zone = data.clock?.utc ? " UTC" : "";
const timeName = data.clock?.name ?? "step";
const timeTitle = isDates ? zone && "time in UTC" : timeName;
// As text, a date is drawn as it stands, whatever the reader's time zone.
const dateText = (ms) => new Date(Math.round(ms)).toISOString().slice(0, -1).replace("T", " ");

function timeText(time) {
  if (timeName === "seconds") return `${rounded(time, 12)} s`;
  if (!isDates) return `${timeName} ${rounded(time, 14)}`;
  return dateText(time).replace(/( 00:00:00\.000|:00\.000|\.000)$/, "") + zone;
}

/** Where `count` steps of sequence i lie on the chosen sequence's axis, and their own times. */
function placed(i, count) {
  const times = timesOf(i, count);
  const [[first, last], [start, end]] = [timesOf(i, 2), timesOf(state.chosen, 2)];
  const stretch = state.align === "ends" && last !== first ? (end - start) / (last - first) : 1;
  const x = state.align === "time" ? times : times.map((time) => start + (time - first) * stretch);
  const about = times.length < data.lengths[i] ? "near " : "";
  return { x: isDates ? x.map(dateText) : x, text: times.map((time) => about + timeText(time)) };
}

const channelTitle = (channel, most) =>
  forPlotly(shortAmong(data.curves.channels, data.curves.channels[channel], most));
const hoverOf = (i, value) => `${forPlotly(listedId(i, 40))}<br>%{text}<br>${value}<extra></extra>`;

function curve({ index, color }, channel) {
  const y = valuesOf(index, channel);
  // A value with no neighbour in time makes no line.
  const alone = y.map((value, t) => value !== null && (y[t - 1] ?? y[t + 1] ?? null) === null);
  return {
    ...placed(index),
    y,
    mode: alone.includes(true) ? "lines+markers" : "lines",
    marker: { size: alone.map((yes) => (yes ? 6 : 0)), opacity: 1 },
    line: { color, width: index === state.chosen ? 2.2 : 1.3 },
    hovertemplate: hoverOf(index, `${channelTitle(channel, 40)}: %{y:.15~g}`),
  };
}

/** A band along `line` over the quarter of the steps with the largest shares. */
function band(line, shares) {
  const ordered = [...shares].sort((a, b) => b - a);
  const least = Math.max(ordered[Math.floor((shares.length - 1) / 4)], Number.MIN_VALUE);
  const stride = (shares.length - 1) / Math.max(line.y.length - 1, 1);
  const y = line.y.map((value, row) => (shares[Math.round(row * stride)] >= least ? value : null));
  const look = { line: { color: ALIKE, width: 9 }, marker: { color: ALIKE, size: 9 }, opacity: 0.4 };
  return { x: line.x, y, mode: "lines+markers", hoverinfo: "skip", ...look };
}

function sharesPanel(rows) {
  const traces = rows.map(({ index, color, shares }) => ({
    ...placed(index, shares.length),
    y: shares,
    mode: shares.length > 1 ? "lines" : "markers",
    fill: "tozeroy",
    fillcolor: `${color}22`,
    line: { color, width: 1.3 },
    hovertemplate: hoverOf(index, "share: %{y:.3~g}"),
  }));
  return { title: "each step's share of the likeness", traces: traces.reverse(), height: 64 };
}

function channelPanels(rows) {
  return data.curves.channels.map((_, channel) => {
    const lines = rows.map((row) => curve(row, channel));
    const bands = rows.flatMap(({ shares }, k) => (shares ? [band(lines[k], shares)] : []));
    return { title: channelTitle(channel, 50), traces: [...bands, ...lines.reverse()] };
  });
}

/** Stack panels {title, traces, height?, yaxis?} that zoom along time together. */
function drawPanels(panels) {
  const free = panels.filter(({ height }) => !height).length;
  const taken = panels.reduce((sum, { height }) => sum + (height ?? 0) + PANEL_GAP, 0);
  const above = element("curves").offsetTop - element("detail").offsetTop;
  const room = element("plane").offsetHeight - above - taken - 50;
  const heights = panels.map(({ height }) => height ?? Math.min(280, Math.max(70, room / free)));
  const total = heights.reduce((sum, height) => sum + height + PANEL_GAP, -PANEL_GAP);
  const margin = { l: 54, r: 8, t: 26, b: zone ? 60 : 44 };
  const layout = {
    ...baseLayout(),
    width: element("curves").clientWidth,
    height: total + margin.t + margin.b,
    margin,
    showlegend: false,
    hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
    annotations: [],
  };
  let top = total;
  const traces = panels.flatMap((panel, k) => {
    const n = k ? k + 1 : "";
    const domain = [Math.max(top - heights[k], 0) / total, top / total];
    top -= heights[k] + PANEL_GAP;
    const tickfont = { size: 11 };
    const isLast = k === panels.length - 1;
    layout[`xaxis${n}`] = axis({
      anchor: `y${n}`,
      type: isDates ? "date" : "linear",
      matches: k ? "x" : undefined,
      title: { text: isLast ? timeTitle : "", standoff: 4 },
      tickangle: 0,
      tickfont,
      automargin: false,
    });
    // plotly rounds the gap between ticks up by as much as 2.5 times, so five leave at least two.
    const nticks = Math.max(5, Math.round(heights[k] / 35));
    layout[`yaxis${n}`] = axis({ anchor: `x${n}`, domain, nticks, tickfont, ...panel.yaxis });
    const corner = { xref: "paper", x: 0, xanchor: "left", yref: "paper", y: domain[1] };
    layout.annotations.push({ ...corner, yanchor: "bottom", text: panel.title, showarrow: false });
    const beside = { y: domain[0], yanchor: "bottom", len: domain[1] - domain[0], ypad: 0 };
    return panel.traces.map((trace) => ({
      ...trace,
      ...(trace.colorbar && { colorbar: { ...trace.colorbar, ...beside, tickfont } }),
      xaxis: `x${n}`,
      yaxis: `y${n}`,
    }));
  });
  return Plotly.react("curves", traces, layout, { displayModeBar: false, showTips: false });
}
