// Audio: an image of each sequence's frames against seconds.

function framePanels(rows) {
  const { channels } = data.curves;
  const images = rows.map(({ index }) => channels.map((_, channel) => valuesOf(index, channel)));
  // One colour scale for all, without the few extremes that would take most of it.
  const values = Float64Array.from(images.flat(2).filter((value) => value !== null)).sort();
  const [zmin, zmax] = [0.02, 0.998].map((part) => values[Math.floor(part * (values.length - 1))]);
  const names = channels.map((name) => forPlotly(name, 16));
  const ticks = [...new Set([0, channels.length >> 1, channels.length - 1])];
  return rows.map(({ index, color }, k) => {
    const { x, text } = placed(index);
    const image = {
      type: "heatmap",
      x,
      z: images[k],
      text: names.map((name) => text.map((time) => `${time}<br>${name}`)),
      colorscale: "Viridis",
      zmin,
      zmax,
      showscale: false,
      hovertemplate: hoverOf(index, "%{z:.4~g}"),
    };
    return {
      title: `<span style="color:${color}">▬</span> ${forPlotly(data.ids[index], 44)}`,
      traces: [image],
      yaxis: { tickvals: ticks, ticktext: ticks.map((channel) => names[channel]), showgrid: false },
    };
  });
}
