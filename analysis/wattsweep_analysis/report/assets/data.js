// Unpacks what packing.py wrote, and builds elements. Text only ever goes in as text nodes.

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const { body, frames } = await new Response(stream).json();
  for (const frame of frames) {
    Object.values(frame.columns).forEach(expandColumn);
    frame.warnings ??= {};
    frame.followers = new Set(); // told of the row that the reader points at
  }
  return { body, frames };
}

function expandColumn(column) {
  const { values: steps, below, skew, exponent } = column;
  const real = (step) => (exponent < 0 ? step / 10 ** -exponent : step * 10 ** exponent);
  const moved = (gap) => steps.map((step, row) => (step === null ? null : real(step + gap(row))));
  column.values = moved(() => 0);
  column.low = moved((row) => -(below?.[row] ?? 0));
  column.high = moved((row) => (below?.[row] ?? 0) + (skew?.[row] ?? 0));
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const PLAIN = new Intl.NumberFormat("en", { maximumSignificantDigits: 6, useGrouping: false });
const axisLabel = (column) => (column.unit ? `${column.label} (${column.unit})` : column.label);

function valueText(column, row) {
  const value = column.values[row];
  if (value === null) return "";
  const gap = (column.high[row] - column.low[row]) / 2;
  const decimals = column.unit === "%" ? 1 : Math.min(Math.max(-column.exponent, 0), 20);
  const spread = Number(gap.toFixed(decimals)) ? ` ±${gap.toFixed(decimals)}` : "";
  return value.toFixed(decimals) + spread;
}

function rowName(frame, row) {
  const name = frame.names[row] ?? "";
  if (row === frame.best) return `${name} (recommended)`;
  return row === frame.default && name !== "default" ? `${name} (default)` : name;
}
