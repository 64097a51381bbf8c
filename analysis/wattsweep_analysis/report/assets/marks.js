// What is drawn inside a plot's axes.

const MOST_DOTS_ON_A_LINE = 80;
const SERIES_COLOURS = 8;

function colourOf(chart, series) {
  const position = chart.series.filter((other) => other.style !== "faint").indexOf(series);
  return position < 0 ? "#98a2ae" : `var(--series-${position % SERIES_COLOURS})`;
}

function placeOf({ x, y, xColumn, yColumn }, row, values = yColumn.values) {
  return [x(xColumn.values[row]), y(values[row])].map((pixel) => Math.round(pixel * 10) / 10);
}

function drawSeries(view, series, rows) {
  const { low, high } = view.yColumn;
  const at = (values) => rows.map((row) => placeOf(view, row, values).join(" "));
  const [middles, lows, highs] = [at(undefined), at(low), at(high)];
  const path = (kind, d, more) => svg("path", { class: kind, d, ...more });
  const { style } = series;
  const isDotted = style !== "line" && (style !== "curve" || rows.length <= MOST_DOTS_ON_A_LINE);
  const measured = view.frame.columns[view.chart.measured];
  const dots = (measured ? at(measured.values) : middles).map((place) => `M${place}h0`).join("");
  const dotSize = style === "dots" && rows.length < 100 ? 8 : 5;
  return svg(
    "g",
    { style: `color:${colourOf(view.chart, series)}` },
    style === "curve" && path("band", `M${[...highs, ...[...lows].reverse()].join("L")}Z`),
    style === "dots" && path("whisker", lows.map((end, i) => `M${end}L${highs[i]}`).join("")),
    (style === "curve" || style === "line") && path("line", `M${middles.join("L")}`),
    (isDotted || measured) && path(measured ? "dots measured" : "dots", dots, { "stroke-width": dotSize }),
  );
}

function drawGuide({ box, x, y }, { axis, value }) {
  const d =
    axis === "y" ? `M${box.left} ${y(value)}H${box.right}` : `M${x(value)} ${box.top}V${box.bottom}`;
  return svg("path", { class: "guide", d });
}

function drawRoles(view) {
  const { frame, rows } = view;
  const crosses = rows
    .filter((row) => row in frame.warnings)
    .map((row) => `M${placeOf(view, row).join(" ")}m-4 -4l8 8m0 -8l-8 8`);
  const shapes = [svg("path", { class: "warning", d: crosses.join("") })];
  if (rows.includes(frame.default)) {
    const d = `M${placeOf(view, frame.default).join(" ")}m0 -6l6 6l-6 6l-6 -6z`;
    shapes.push(svg("path", { class: "default", d }));
  }
  if (rows.includes(frame.best) && !view.chart.heat) {
    const [cx, cy] = placeOf(view, frame.best);
    shapes.unshift(svg("circle", { class: "best", cx, cy, r: 7.5 }));
  }
  return shapes;
}

// Green is good and brown is bad. Each side has its own depth, so that a huge loss at a
// very low clock does not wash out the savings.
function drawCells(view) {
  const { chart, frame, rows, x, y } = view;
  const column = frame.columns[chart.heat];
  const gain = (row) => (chart.heat === "saving" ? 1 : -1) * column.values[row];
  const most = (sign) => rows.reduce((found, row) => Math.max(found, sign * gain(row)), 5);
  const [best, worst] = [most(1), most(-1)];
  const isRoomy = x.size > 32 && y.size > 15;
  const cell = (row, attributes) => {
    const [cx, cy] = placeOf(view, row);
    const [width, height] = [x.size, y.size].map((size) => (size > 8 ? size - 1 : size + 0.3));
    return svg("rect", { x: cx - width / 2, y: cy - height / 2, width, height, ...attributes });
  };
  const shapes = rows.flatMap((row) => {
    const [end, depth] = gain(row) > 0 ? ["#2fb38b", gain(row) / best] : ["#d9964a", -gain(row) / worst];
    const [cx, cy] = placeOf(view, row);
    const hasRole = row in frame.warnings || row === frame.default;
    const label = { class: "cell-label", x: cx, y: cy + (hasRole ? 18 : 4), "text-anchor": "middle" };
    return [
      cell(row, { fill: `color-mix(in oklab, ${end} ${(depth * 100).toFixed(1)}%, #f3f4f2)` }),
      isRoomy && (!hasRole || y.size > 40) && svg("text", label, column.values[row].toFixed(1)),
    ];
  });
  return [...shapes, rows.includes(frame.best) && cell(frame.best, { class: "best-cell" })];
}

function heatKeys({ chart, frame, rows }) {
  const values = rows.map((row) => frame.columns[chart.heat].values[row]).sort((a, b) => a - b);
  const colours = chart.heat === "saving" ? ["#d9964a", "#2fb38b"] : ["#2fb38b", "#d9964a"];
  return [
    values[0] < 0 && ["■", colours[0], `down to ${values[0].toFixed(1)}%`],
    values.at(-1) > 0 && ["■", colours[1], `up to ${values.at(-1).toFixed(1)}%`],
  ];
}
