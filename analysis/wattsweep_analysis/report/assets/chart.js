// One figure: point at it for the values, click to pick a row, drag to zoom.

const REACH_PX = 40;
const LEAST_DRAG_PX = 10;

class Plot {
  constructor(chart, frame, onPick) {
    Object.assign(this, { chart, frame, onPick, hidden: new Set(), zoom: null, row: null });
    this.xColumn = frame.columns[chart.x];
    this.yColumn = frame.columns[chart.y];
    this.picture = svg("svg", { tabindex: 0, role: "img", "aria-label": chart.title });
    this.legend = html("div", { class: "legend" });
    this.reset = html("button", { hidden: "" }, "Zoom out");
    this.reset.onclick = () => this.zoomTo(null);
    const credit = document.getElementById("credit")?.textContent ?? "";
    const caption = `${chart.caption} ${credit}`.trim();
    this.figure = html(
      "figure",
      { "data-name": chart.name },
      [html("h4", {}, chart.title), this.reset, this.picture, this.legend],
      caption && html("figcaption", {}, caption),
    );
    this.picture.style.height = `${290 + 13 * originsOf(chart).length}px`;
    frame.followers.add((row) => this.point(row));
    new ResizeObserver(() => this.draw()).observe(this.picture);
    this.listen();
    this.rows = chart.series.flatMap((series) => this.rowsOf(series));
    this.drawLegend();
  }

  rowsOf(series) {
    const columns = [this.xColumn, this.yColumn, this.frame.columns[this.chart.heat ?? this.chart.y]];
    if (this.hidden.has(series)) return [];
    return series.rows.filter((row) => columns.every((column) => column.values[row] !== null));
  }

  layOut() {
    const { chart, xColumn, yColumn } = this;
    const { width, height } = this.picture.getBoundingClientRect();
    const top = 8 + 13 * originsOf(chart).length;
    const box = (this.box = { left: 60, right: width - 16, top, bottom: height - 44 });
    const rows = (this.rows = chart.series.flatMap((series) => this.rowsOf(series)));
    const [across, up] = [[box.left, box.right], [box.bottom, box.top]];
    const of = (values) => rows.map((row) => values[row]);
    if (chart.heat) {
      this.x = cellScale(of(xColumn.values), across, 42);
      this.y = cellScale(of(yColumn.values), up, 18);
      return;
    }
    const guides = (axis) => chart.guides.filter((g) => g.axis === axis).map((g) => g.value);
    const xs = this.zoom?.x ?? extent([...of(xColumn.values), ...guides("x")], chart.log_x);
    const measured = chart.measured ? of(this.frame.columns[chart.measured].values) : [];
    const spanned = [...of(yColumn.low), ...of(yColumn.high), ...measured, ...guides("y")];
    const ys = this.zoom?.y ?? extent(spanned);
    const isWhole = of(xColumn.values).every(Number.isInteger);
    this.x = continuousScale(xs, across, 56, { isLog: chart.log_x, isWhole });
    this.y = continuousScale(ys, up, 32);
  }

  draw() {
    if (this.picture.getBoundingClientRect().width < 100) return;
    this.layOut();
    const { chart, box } = this;
    const lines = () => [
      ...chart.guides.map((guide) => drawGuide(this, guide)),
      ...chart.series.map((s) => this.rowsOf(s).length > 0 && drawSeries(this, s, this.rowsOf(s))),
    ];
    this.ring = svg("circle", { class: "pointer", r: 7, visibility: "hidden" });
    this.brush = svg("rect", { class: "brush" });
    const [x, y, width, height] = [box.left, box.top, box.right - box.left, box.bottom - box.top];
    const inside = svg(
      "svg",
      { x, y, width, height, viewBox: `${x} ${y} ${width} ${height}` },
      chart.heat ? drawCells(this) : lines(),
      [...drawRoles(this), this.ring, this.brush],
    );
    this.picture.replaceChildren(svg("g", {}, drawAxes(this)), inside);
  }

  drawLegend() {
    const { chart, frame, rows } = this;
    const key = (tag, [sign, colour, label]) =>
      html(tag, {}, html("i", { style: `color:${colour}` }, sign), label);
    const switches = chart.series.filter((s) => s.label && s.rows.length);
    const buttons = switches.map((series) => {
      const button = key("button", ["●", colourOf(chart, series), series.label]);
      button.ariaPressed = true;
      button.onclick = () => {
        if (!this.hidden.delete(series)) this.hidden.add(series);
        button.ariaPressed = !this.hidden.has(series);
        this.draw();
      };
      return button;
    });
    const keys = [
      ...(chart.heat ? heatKeys(this) : []),
      ...(chart.measured ? [["•", "var(--soft)", "as measured"], ["—", "var(--soft)", "fitted"]] : []),
      ...chart.guides
        .filter((guide) => guide.label !== "default" || !rows.includes(frame.default))
        .map((guide) => ["- -", "var(--soft)", guide.label]),
      rows.includes(frame.best) && [chart.heat ? "□" : "⬤", `var(--${chart.heat ? "ink" : "best"})`, "recommended"],
      rows.includes(frame.default) && ["◆", "var(--ink)", "default"],
      rows.some((row) => row in frame.warnings) && ["✕", "var(--warning)", "flagged"],
    ];
    this.legend.append(...buttons, ...keys.filter(Boolean).map((entry) => key("span", entry)));
  }

  listen() {
    const { picture } = this;
    const where = (event) => {
      const { left, top } = picture.getBoundingClientRect();
      return [event.clientX - left, event.clientY - top];
    };
    let start = null;
    const dragged = (end) => start && !this.chart.heat && [0, 1].every((i) => Math.abs(end[i] - start[i]) > LEAST_DRAG_PX);
    picture.onpointerdown = (event) => (start = event.pointerType === "mouse" ? where(event) : null);
    picture.onpointermove = (event) => {
      const end = where(event);
      if (!dragged(end)) return this.tell(this.nearest(end));
      const [x, y] = [0, 1].map((i) => Math.min(start[i], end[i]));
      const [width, height] = [0, 1].map((i) => Math.abs(start[i] - end[i]));
      fill(this.brush, { x, y, width, height }, []);
      this.tell(null);
    };
    picture.onclick = (event) => {
      const end = where(event);
      const span = (scale, i) => [start[i], end[i]].map(scale.invert).sort((a, b) => a - b);
      if (dragged(end)) this.zoomTo({ x: span(this.x, 0), y: span(this.y, 1) });
      else this.pick(this.nearest(end));
      start = null;
    };
    picture.onpointerleave = picture.onblur = (event) => {
      if (event.type !== "blur") start = null;
      this.brush?.setAttribute("width", 0);
      if (event.pointerType !== "touch") this.tell(null);
    };
    picture.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) this.tell(this.rows.at((this.rows.indexOf(this.row) + step) % this.rows.length) ?? null);
      if (event.key === "Escape") this.tell(null);
      if (event.key !== "Enter") return;
      event.preventDefault(); // or it would open the list that the pick gives the focus to
      this.pick(this.row);
    };
  }

  zoomTo(zoom) {
    this.zoom = zoom;
    this.reset.hidden = !zoom;
    this.draw();
  }

  nearest([px, py]) {
    if (!this.box) return null;
    let [found, least] = [null, Math.max(REACH_PX, this.x.size ?? 0, this.y.size ?? 0)];
    for (const row of this.rows) {
      const [x, y] = placeOf(this, row);
      const distance = Math.hypot(x - px, y - py);
      if (distance < least) [found, least] = [row, distance];
    }
    return found;
  }

  pick(row) {
    this.tell(row);
    if (row !== null) this.onPick?.(row);
  }

  point(row) {
    this.row = row;
    if (!this.ring) return;
    const isHere = this.rows.includes(row);
    const [cx, cy] = isHere ? placeOf(this, row) : [0, 0];
    fill(this.ring, { cx, cy, visibility: isHere ? "visible" : "hidden" }, []);
  }

  tell(row) {
    for (const follower of this.frame.followers) follower(row);
    if (row === null) return hideTip();
    const { left, top } = this.picture.getBoundingClientRect();
    const [x, y] = placeOf(this, row);
    showTip(this.frame, row, left + x, top + y);
  }
}

const tip = document.getElementById("tip");
const hideTip = () => void (tip.hidden = true);

function showTip(frame, row, x, y) {
  const lines = Object.values(frame.columns)
    .filter((column) => column.values[row] !== null)
    .map((c) => html("div", {}, html("span", {}, c.label), html("span", {}, `${valueText(c, row)} ${c.unit}`)));
  tip.replaceChildren(html("b", {}, rowName(frame, row)), ...lines);
  if (row in frame.warnings) tip.append(html("p", {}, frame.warnings[row]));
  Object.assign(tip.style, { left: 0, top: 0 });
  tip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tip;
  const beside = (at, size, room) => Math.max(at + 16 + size < room ? at + 16 : at - 16 - size, 4);
  tip.style.left = `${beside(x, width, document.documentElement.clientWidth)}px`;
  tip.style.top = `${beside(y, height, innerHeight)}px`;
}
