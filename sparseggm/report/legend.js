// The picture's legend. It flows into as many rows as the width needs.

// Returns the height that it takes.
function drawLegend(parent, report, { part, views }, edges, style, width) {
  const line = (value, isUnsure) => group => drawLine(group, { x: 0, y: 0 }, { x: 22, y: 0 }, style({ value, isUnsure }));
  const inGrey = draw => group => draw(group).setAttribute("stroke", MUTED);
  const large = +part.greatest.toPrecision(1) > part.greatest ? +(0.75 * part.greatest).toPrecision(1) : +part.greatest.toPrecision(1);
  const entries = !edges.length ? [] : [[line(large / 2), part.signs[0]], [line(-large / 2), part.signs[1]], ...[large / 5, large].map(size => [inGrey(line(size)), `size ${+size.toPrecision(2)}`])];
  if (edges.some(edge => edge.isUnsure)) entries.push([inGrey(line(large / 3, true)), `unsure: ${part.doubts.join(" or ")}`]);
  if (edges.length && views.some(view => view.kind === "effects")) {
    const ends = [0, 24].map(x => ({ x, y: 0, radius: 0 }));
    entries.push([group => drawArrow(group, ...ends, { ...style({ value: large / 5 }), stroke: MUTED, opacity: 1 }), "effect on a later time"]);
  }
  if (edges.length && views.some(view => view.kind === "slices")) entries.push([null, "In two columns: earlier on the left, later on the right"]);
  const swatches = colours => group => colours.forEach((fill, k) => shape(group, "circle", { cx: 16 - 5 * k, r: 5.5, fill, stroke: INK, "stroke-width": 0.6 }));
  entries.push(...report.legend.map(({ name, colours }) => [swatches(colours), name]));

  let x = 4, y = 12;
  for (const [draw, text] of entries) {
    const indent = draw ? 27 : 0, length = indent + textWidth(text, LABEL_SIZE);
    if (x > 4 && x + length > width) [x, y] = [4, y + 18];
    const group = shape(parent, "g", { transform: `translate(${rounded(x)} ${y})` });
    draw?.(group);
    shape(group, "text", { x: indent, y: 4, "font-size": LABEL_SIZE }, text);
    x += length + 14;
  }
  return y + 12;
}
