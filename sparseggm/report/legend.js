// The picture's legend. It flows into as many rows as the width needs.

// Returns the height that it takes.
function drawLegend(parent, report, { part, views }, edges, style, width) {
  const line =
    (value, look = {}, isUnsure = false) =>
    group =>
      drawLine(group, { x: 0, y: 0 }, { x: 22, y: 0 }, { ...style({ value, isUnsure }), ...look });
  const unit = 10 ** Math.floor(Math.log10(part.greatest)),
    large = unit * Math.floor(part.greatest / unit),
    grey = { stroke: INK };
  const entries = !edges.length
    ? []
    : [
        ...[large, -large].map((value, k) => [line(value / 2, { opacity: 1 }), part.signs[k]]),
        ...[large > unit ? unit : unit / 2, large].map(size => [line(size, grey), `size ${+size.toPrecision(3)}`]),
      ];
  if (edges.some(edge => edge.isUnsure))
    entries.push([line(large / 2, grey, true), `unsure: ${part.doubts.join(" or ")}`]);
  if (edges.length && views.some(view => view.kind === "effects")) {
    const ends = [0, 24].map(x => ({ x, y: 0, radius: 0 }));
    entries.push([
      group => drawArrow(group, ...ends, { ...style({ value: large / 5 }), stroke: MUTED, opacity: 1 }),
      "effect on a later time",
    ]);
  }
  if (edges.length && views.some(view => view.kind === "slices"))
    entries.push([null, "In two columns: earlier on the left, later on the right"]);
  const swatches = colours => group =>
    colours.forEach((fill, k) =>
      shape(group, "circle", { cx: 16 - 5 * k, r: 5.5, fill, stroke: INK, "stroke-width": 0.6 }),
    );
  const fills = report.legend.map(({ name, colours }) => [swatches(colours), name]);

  let x = 4,
    y = 12;
  for (const entry of [...entries, ...fills]) {
    const [draw, text] = entry,
      indent = draw ? 27 : 0,
      length = indent + textWidth(text, LABEL_SIZE);
    if (x > 4 && (x + length > width || (entry === fills[0] && fills.length > 1))) [x, y] = [4, y + 18];
    const group = shape(parent, "g", { transform: `translate(${rounded(x)} ${y})` });
    draw?.(group);
    shape(group, "text", { x: indent, y: 4, "font-size": LABEL_SIZE }, text);
    x += length + 14;
  }
  return y + 12;
}
