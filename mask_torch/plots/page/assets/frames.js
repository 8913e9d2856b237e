// Audio: an image of each sequence's frames, in decibels, against seconds.

function framePanels(rows) {
  const { channels } = data.curves;
  const images = rows.map(({ index }) => channels.map((_, channel) => valuesOf(index, channel)));
  // One colour scale for all, without the few extremes that would take most of it.
  const values = Float64Array.from(images.flat(2).filter((value) => value !== null)).sort();
  const [zmin, zmax] = [0.02, 0.998].map((part) => values[Math.floor(part * (values.length - 1))]);
  const names = channels.map((_, channel) => channelTitle(channel, 16));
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
      showscale: k === 0,
      colorbar: { thickness: 8, outlinewidth: 0, x: 1, xpad: 4, nticks: 5, ticksuffix: " dB" },
      hovertemplate: hoverOf(index, "%{z:.1~f} dB"),
    };
    return {
      title: `<span style="color:${color}">▬</span> ${forPlotly(listedId(index, 44))}`,
      traces: [image],
      yaxis: { tickvals: ticks, ticktext: ticks.map((channel) => names[channel]), showgrid: false },
    };
  });
}
