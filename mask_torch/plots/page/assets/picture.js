// The view as a PNG file, with the whole legend in as many columns as it needs.

const PICTURE_SCALE = 2;
const LEGEND_LINE = 20; // pixels
const LEGEND_FONT = "13px system-ui, sans-serif";

async function savePicture() {
  const { width, height } = map.layout;
  const image = new Image();
  image.src = await Plotly.toImage(map, { width, height, scale: PICTURE_SCALE });
  await image.decode();

  const groups = (state.coloring?.groups ?? []).filter((group) => !isHidden(group));
  const brief = shortener(
    groups.map(({ name }) => name),
    60,
  );
  const title = groups.length ? columnTitle(state.coloring, 60) : "";
  const canvas = make("canvas", {});
  const pen = canvas.getContext("2d");
  pen.font = LEGEND_FONT;
  const widths = [title, ...groups.map(({ name }) => brief(name))].map((t) => pen.measureText(t).width);
  const columnWidth = Math.ceil(Math.max(...widths)) + 2 * LEGEND_LINE;
  const rows = Math.max(Math.floor(height / LEGEND_LINE) - 3, 1);
  canvas.width = PICTURE_SCALE * (width + columnWidth * Math.ceil(groups.length / rows));
  canvas.height = PICTURE_SCALE * height;

  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.scale(PICTURE_SCALE, PICTURE_SCALE);
  pen.drawImage(image, 0, 0, width, height);
  Object.assign(pen, { font: LEGEND_FONT, textBaseline: "middle", fillStyle: INK });
  pen.fillText(title, width + 4, 1.5 * LEGEND_LINE);
  groups.forEach(({ name, color, symbol }, k) => {
    pen.save();
    pen.translate(width + 10 + columnWidth * Math.floor(k / rows), LEGEND_LINE * (2.5 + (k % rows)));
    pen.fillText(brief(name), 12, 0);
    pen.fillStyle = color;
    pen.fill(new Path2D(MARKERS[symbol]));
    pen.restore();
  });
  canvas.toBlob((file) => download(file, "map.png"));
}
