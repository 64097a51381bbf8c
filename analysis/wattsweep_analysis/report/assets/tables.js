// Sorting, and the table of a workload's settings.

const LONG_CELL_LETTERS = 36;
const PREFIXES = { G: 1e9, M: 1e6, k: 1e3, m: 1e-3, µ: 1e-6, n: 1e-9 };
const collator = new Intl.Collator("en", { numeric: true });

function amountIn(text) {
  const prefix = text.match(/^\S+ ([GMkmµn])[JsW]\b/)?.[1];
  const amount = parseFloat(text.replaceAll(",", "")) * (PREFIXES[prefix] ?? 1);
  return Number.isNaN(amount) ? -Number.MAX_VALUE : amount;
}

function makeSortable(table) {
  const [body] = table.tBodies;
  const headers = [...table.tHead.rows[0].cells];
  for (const cell of body.querySelectorAll("td:not(.n)")) {
    if (cell.textContent.length > LONG_CELL_LETTERS) cell.classList.add("long");
  }
  headers.forEach((header, position) => {
    const isNumeric = header.classList.contains("n");
    header.append(html("button", {}, [...header.childNodes])); // which takes Enter and Space
    header.onclick = () => {
      const descending = header.ariaSort ? header.ariaSort === "ascending" : isNumeric;
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = descending ? "descending" : "ascending";
      const text = (row) => row.cells[position].textContent;
      const order = (a, b) => (isNumeric ? amountIn(a) - amountIn(b) : collator.compare(a, b));
      const rows = [...body.rows].sort((a, b) => order(text(a), text(b)) * (descending ? -1 : 1));
      for (const row of rows) body.append(row);
    };
  });
}

function addSavingBars(table) {
  const headers = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  const cells = [...table.tBodies[0].rows].map((row) => row.cells[headers.indexOf("Energy saved")]);
  const savings = cells.map((cell) => Math.max(amountIn(cell?.textContent ?? ""), 0));
  const most = Math.max(...savings, 1);
  cells.forEach((cell, row) => {
    cell?.classList.add("bar");
    cell?.style.setProperty("--share", savings[row] / most);
  });
}

function settingsTable(frame) {
  const columns = Object.values(frame.columns).filter((c) => !c.label.startsWith("Requested"));
  const header = html(
    "tr",
    {},
    html("th", {}, "Requested"),
    columns.map((column) => html("th", { class: "n" }, axisLabel(column))),
    html("th", {}, "Flags"),
  );
  const rows = frame.names.map((_, row) =>
    html(
      "tr",
      row === frame.best ? { class: "best" } : {},
      html("td", {}, rowName(frame, row)),
      columns.map((column) => html("td", { class: "n" }, valueText(column, row))),
      html("td", {}, frame.warnings[row]),
    ),
  );
  const table = html("table", {}, html("thead", {}, header), html("tbody", {}, rows));
  makeSortable(table);
  return html("div", { class: "scroll", tabindex: 0 }, table);
}

// A row stays if it has every word, in any order and in any column of text.
function makeFilter(input, rows, noMatch) {
  const textOf = (row) => [...row.querySelectorAll("td:not(.n)")].map((cell) => cell.textContent);
  const texts = rows.map((row) => textOf(row).join("\n").toLowerCase());
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, own) => (row.hidden = !words.every((word) => texts[own].includes(word))));
    const isEmpty = rows.every((row) => row.hidden);
    noMatch.textContent = isEmpty ? `No workload matches “${input.value.trim()}”.` : "";
  });
}

function listingTable({ columns }) {
  const kind = (position) => (position ? { class: "n" } : {});
  const line = (tag, cells) => html("tr", {}, cells.map((cell, i) => html(tag, kind(i), cell)));
  const cells = Object.values(columns);
  const rows = cells[0].map((_, row) => line("td", cells.map((column) => column[row])));
  const head = html("thead", {}, line("th", Object.keys(columns)));
  return html("div", { class: "scroll", tabindex: 0 }, html("table", {}, head, html("tbody", {}, rows)));
}
