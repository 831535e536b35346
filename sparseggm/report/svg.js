// Elements, and text that stays text. The picture is styled by attributes alone, so that a saved one looks the same.

const FONT = "Arial, Helvetica, sans-serif";
const INK = "#222222",
  MUTED = "#595959",
  FAINT = "#DDDDDD";
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const rounded = number => Math.round(number * 100) / 100;

function shape(parent, tag, attributes = {}, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes))
    element.setAttribute(name, typeof value === "number" ? rounded(value) : value);
  // XML has no way to write most control characters.
  if (text !== undefined) element.textContent = text.replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, "\ufffd");
  parent?.append(element);
  return element;
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

const ruler = Object.assign(element("canvas").getContext("2d"), { font: `100px ${FONT}` }),
  widths = new Map();

function textWidth(text, size) {
  if (!widths.has(text)) widths.set(text, ruler.measureText(text).width / 100);
  return widths.get(text) * size;
}

function wrapped(text, width, size) {
  const lines = [];
  for (const word of text.match(/\S{1,32}/gu) ?? []) {
    if (lines.length && textWidth(`${lines.at(-1)} ${word}`, size) <= width) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

// Write text from the top at y, leaving room for bold. Returns the height that it takes.
function paragraph(parent, text, x, y, width, size, attributes = {}) {
  const lines = wrapped(text, width / 1.08, size);
  lines.forEach((line, k) =>
    shape(parent, "text", { x, y: y + size * (1 + 1.3 * k), "font-size": size, ...attributes }, line),
  );
  return 1.3 * size * lines.length;
}
