// Shows one workload at a time, and ties the tables to the plots.

const chooser = document.getElementById("workload");
const overview = document.getElementById("overview");
const overviewRows = overview ? [...overview.tBodies[0].rows] : [];
// What stands for each workload in the address. Two may have one name, if their sources differ.
const workloadKeys = [...(chooser?.options ?? [])]
  .map((option) => option.text)
  .map((name, position, names) => (names.indexOf(name) < position ? `${name} ${position}` : name));
let wanted = null; // the position of the workload that is shown, or soon will be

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
    headline.phases && listingTable(headline.phases),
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
  const element = html("div", { class: "viewer" }, holder, list, note);
  const show = (setting) => {
    const position = traces.findIndex((trace) => trace.setting === setting);
    list.selectedIndex = setting ? position : 0;
    if (list.selectedIndex >= 0) return list.onchange();
    holder.replaceChildren();
    note.textContent = `There is no trace of a usable trial at ${setting}. ${untraced ? full : ""}`;
  };
  const goTo = (setting) => {
    show(setting);
    list.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest" });
  };
  return { show, goTo, element };
}

function foldedSettings(frame) {
  const details = html("details", { id: "settings" }, html("summary", {}, "Every setting, as a table"));
  details.addEventListener("toggle", () => details.append(settingsTable(frame)), { once: true });
  return details;
}

async function showWorkload(position) {
  chooser.selectedIndex = wanted = position;
  const { body: workload, frames } = await unpack(chooser.options[position].dataset.workload);
  if (wanted !== position) return;
  overviewRows.forEach((row, own) => row.classList.toggle("chosen", own === position));
  const frame = frames[workload.frame];
  const viewer = workload.traces.length > 0 ? traceViewer(workload, frames) : null;
  const figures = workload.charts.map(
    (chart) => new Plot(chart, frame, (row) => viewer?.goTo(frame.names[row])).figure,
  );
  const hint =
    `${workload.explanation} ` +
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

const addressOf = (position) => `#${new URLSearchParams({ workload: workloadKeys[position] })}`;

// The address names a workload. After a link to a section it does not, but its entry remembers.
function followHistory() {
  const key = new URLSearchParams(location.hash.slice(1)).get("workload") ?? history.state;
  const named = workloadKeys.indexOf(key);
  const position = named >= 0 ? named : (wanted ?? Number(chooser.dataset.first));
  history.replaceState(workloadKeys[position], "");
  return position === wanted ? null : showWorkload(position);
}

async function goToWorkload(position) {
  history.pushState(null, "", addressOf(position));
  await followHistory();
  chooser.focus({ preventScroll: true });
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
overviewRows.forEach((row, position) => {
  const [name] = row.cells;
  name.append(html("a", { href: addressOf(position) }, [...name.childNodes]));
  row.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    goToWorkload(position);
  });
});
const filter = document.getElementById("filter");
if (filter) makeFilter(filter, overviewRows, document.getElementById("no-match"));
chooser?.addEventListener("change", () => {
  history.replaceState(null, "", addressOf(chooser.selectedIndex));
  followHistory();
});
if (chooser) addEventListener("popstate", followHistory);
addEventListener("scroll", hideTip, { passive: true });
Promise.all([
  chooser && followHistory(),
  ...[...document.querySelectorAll("[data-charts]")].map(showCharts),
]).then(() => (document.body.dataset.ready = ""));
