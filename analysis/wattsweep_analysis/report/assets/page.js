// Shows one workload at a time, and ties the tables to the plots.

const chooser = document.getElementById("workload");
const overview = document.getElementById("overview");
const overviewRows = overview ? [...overview.tBodies[0].rows] : [];

function headlineOf({ headline, remarks }) {
  const tiles = headline.tiles.map(({ label, value, detail, is_gain }) =>
    html(
      "div",
      { class: is_gain ? "tile gain" : "tile" },
      [html("span", {}, label), html("b", {}, value), html("small", {}, detail)],
    ),
  );
  return [
    html("h3", {}, headline.title),
    html("p", { class: "lead" }, headline.explanation),
    tiles.length > 0 && html("div", { class: "tiles" }, tiles),
    remarks.length > 0 && html("ul", { class: "remarks" }, remarks.map((r) => html("li", {}, r))),
  ];
}

// Only our own commands, so that a name keeps its backticks.
function setCommandsAsCode(root) {
  for (const holder of root.querySelectorAll(".lead, .remarks li, .issue p")) {
    for (const node of [...holder.childNodes].filter((child) => child instanceof Text)) {
      const parts = node.data.split(/`(wattsweep [^`]*)`/);
      node.replaceWith(...parts.map((part, i) => (i % 2 ? html("code", {}, part) : part)));
    }
  }
}

function traceViewer({ traces, untraced }, frames) {
  const options = traces.map((trace) => html("option", {}, trace.label));
  const list = html("select", { id: "trace", "aria-label": "Trial" }, options);
  const holder = html("div");
  const note = html("p", { class: "small" });
  const full = `The page has no room for ${untraced} of these traces; samples.parquet has them all.`;
  list.onchange = () => {
    const { chart } = traces[list.selectedIndex];
    holder.replaceChildren(new Plot(chart, frames[chart.frame]).figure);
    note.textContent = untraced ? full : "";
  };
  const show = (setting) => {
    const position = traces.findIndex((trace) => trace.setting === setting);
    if (position >= 0) list.selectedIndex = position;
    list.onchange();
    if (setting && position < 0) note.prepend(`There is no trace of ${setting}. `);
  };
  return { show, element: html("div", { class: "viewer" }, holder, list, note) };
}

function foldedSettings(frame) {
  const details = html("details", { id: "settings" }, html("summary", {}, "Every setting, as a table"));
  details.addEventListener("toggle", () => details.append(settingsTable(frame)), { once: true });
  return details;
}

async function showWorkload(position) {
  chooser.selectedIndex = position;
  const { body: workload, frames } = await unpack(chooser.options[position].dataset.workload);
  if (chooser.selectedIndex !== position) return;
  overviewRows.forEach((row, own) => row.classList.toggle("chosen", own === position));
  const frame = frames[workload.frame];
  const viewer = workload.traces.length > 0 ? traceViewer(workload, frames) : null;
  const figures = workload.charts.map(
    (chart) => new Plot(chart, frame, (row) => viewer?.show(frame.names[row])).figure,
  );
  const hasBands = Boolean(frame?.columns.time.below);
  const hint =
    (hasBands ? "Bands are 95% intervals. " : "The data has no intervals. ") +
    `Point at a plot for its values, ${viewer ? "click for a power trace, " : ""}drag to zoom.`;
  const detail = document.getElementById("detail");
  detail.replaceChildren();
  fill(detail, { "data-shown": position }, [
    overview && headlineOf(workload),
    figures.length > 0 && html("p", { class: "small" }, hint),
    html("div", { class: "charts" }, figures, viewer?.element),
    frame && foldedSettings(frame),
    workload.script &&
      html("details", {}, html("summary", {}, "Apply this setting"), html("pre", {}, workload.script)),
  ]);
  setCommandsAsCode(detail);
  viewer?.show(frame?.names[frame.best ?? frame.default]);
  hideTip();
}

async function goToWorkload(position) {
  await showWorkload(position);
  document.getElementById("plots").scrollIntoView();
}

async function showCharts(holder) {
  const { body: charts, frames } = await unpack(holder.dataset.charts);
  const onPick = holder.id === "overview-charts" ? goToWorkload : null;
  holder.append(...charts.map((chart) => new Plot(chart, frames[chart.frame], onPick).figure));
}

setCommandsAsCode(document);
document.querySelectorAll("table.sortable").forEach(makeSortable);
if (overview) addSavingBars(overview);
overviewRows.forEach((row, position) => (row.onclick = () => goToWorkload(position)));
document.getElementById("filter")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const row of overviewRows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
});
chooser?.addEventListener("change", () => showWorkload(chooser.selectedIndex));
addEventListener("scroll", hideTip, { passive: true });
Promise.all([
  chooser && showWorkload(Number(chooser.dataset.first)),
  ...[...document.querySelectorAll("[data-charts]")].map(showCharts),
]).then(() => (document.body.dataset.ready = ""));
