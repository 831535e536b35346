// Save the picture as SVG or PNG, and a table as CSV.

const PNG_SCALE = 3;

function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function svgText(svg) {
  const { width, height } = svg.viewBox.baseVal;
  svg.setAttribute("width", rounded(width));
  svg.setAttribute("height", rounded(height));
  return new XMLSerializer().serializeToString(svg);
}

const saveSvg = svg => download(new Blob([svgText(svg)], { type: "image/svg+xml" }), "network.svg");

async function savePng(svg) {
  const image = element("img", { src: `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svgText(svg))}` });
  await image.decode();
  const canvas = element("canvas", { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob(blob => download(blob, "network.png"));
}

// As in `sparseggm.io.to_csv`, text that a spreadsheet would run as a formula gets a leading apostrophe.
function csvField(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^(\s*[=+\-@]|[\t\r])/.test(value) && !/^-\d+(\.\d+)?$/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveCsv({ columns, sorted }, name) {
  const text = [columns.map(column => column.key), ...sorted.map(row => row.cells)]
    .map(cells => `${cells.map(csvField).join(",")}\n`)
    .join("");
  // Excel needs the byte-order mark to read anything but ASCII.
  download(new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" }), `${name}.csv`);
}
