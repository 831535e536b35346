// The whole picture: a titled panel for each network that the filters leave, and the legend.

const MOST_PANELS = 12,
  MOST_DRAWN = 3000,
  MOST_WHILE_MOVING = 600,
  LEAST_PANEL_WIDTH = 230;
// A weak edge should look weak, even if it is the strongest.
const LEAST_FULL_WIDTH = 0.3;

// With no `height`, it is as tall as its panels need. Any `heading` goes on top, for a picture that leaves the page.
function drawPicture(svg, report, selection, camera, { width, height, heading = [] }) {
  const peak = view => Math.abs(view.edges[0]?.value ?? 0);
  const strongest = selection.views.toSorted((a, b) => peak(b) - peak(a)).slice(0, MOST_PANELS);
  const views = selection.views.filter(view => strongest.includes(view));
  const edges = views
    .flatMap(view => view.edges)
    .sort(strongestFirst)
    .slice(0, MOST_DRAWN);
  const kept = new Set(camera.isMoving ? edges.slice(0, MOST_WHILE_MOVING) : edges);
  const style = edgeStyle(report.colours, Math.max(selection.part.greatest, LEAST_FULL_WIDTH), edges.length),
    scene = sceneOf(report.variables, selection, edges);
  svg.replaceChildren();
  const paper = shape(svg, "rect", { width, fill: "white" }),
    page = shape(svg, "g", { "font-family": FONT, fill: INK });
  let top = 4;
  heading.forEach(
    (text, k) =>
      (top +=
        4 + paragraph(page, text, 8, top, width - 16, k ? 12 : 17, k ? { fill: MUTED } : { "font-weight": "bold" })),
  );

  const legend = shape(page, "g", { class: "legend" });
  let foot = drawLegend(legend, report, { ...selection, views }, edges, style, width);
  const cuts = [];
  if (views.length < selection.views.length)
    cuts.push(`the ${views.length} of ${selection.views.length} networks that have the strongest edges`);
  if (edges.length < selection.edges.length && edges.length === MOST_DRAWN)
    cuts.push(
      `the strongest ${edges.length.toLocaleString("en")} of ${count(selection.edges.length, selection.part.noun)}`,
    );
  if (!scene.isRing && scene.drawn.length < report.variables.length)
    cuts.push(`${scene.drawn.length.toLocaleString("en")} of ${count(report.variables.length, "variable")}`);
  if (cuts.length)
    foot += 4 + paragraph(legend, `Drawn: ${cuts.join("; ")}.`, 4, foot - 2, width - 8, 12, { fill: MUTED });

  const columns = columnsFor(views.length, width, height && height - top - foot),
    rows = Math.ceil(views.length / columns) || 1;
  const cellWidth = width / columns,
    cellHeight = height ? (height - top - foot) / rows : clamp(cellWidth + 30, 260, 560);
  views.forEach((view, k) => {
    const x = cellWidth * (k % columns),
      y = top + cellHeight * Math.floor(k / columns),
      title = `${view.title} (${view.edges.length.toLocaleString("en")})`;
    if (views.length > 1)
      shape(page, "rect", {
        x: x + 2,
        y,
        width: cellWidth - 4,
        height: cellHeight - 4,
        rx: 4,
        fill: "none",
        stroke: FAINT,
      });
    const used =
      6 +
      paragraph(shape(page, "g", { class: "title" }), title, x + 9, y + 4, cellWidth - 18, 12.5, {
        "font-weight": "bold",
      });
    const box = { x: x + 3, y: y + used, width: cellWidth - 6, height: Math.max(cellHeight - used - 5, 1) };
    drawPanel(page, scene, { ...view, edges: view.edges.filter(edge => kept.has(edge)) }, box, camera, style);
  });
  if (!views.length)
    paragraph(page, "No network is left to draw.", width / 2, top + cellHeight / 2, width, 14, {
      "text-anchor": "middle",
      fill: MUTED,
    });

  const bottom = top + rows * cellHeight;
  legend.setAttribute("transform", `translate(0 ${rounded(bottom)})`);
  paper.setAttribute("height", rounded(bottom + foot));
  svg.setAttribute("viewBox", `0 0 ${rounded(width)} ${rounded(bottom + foot)}`);
}

// The number of columns that makes the panels largest.
function columnsFor(nPanels, width, height) {
  if (!height) return clamp(Math.floor(width / LEAST_PANEL_WIDTH), 1, clamp(nPanels, 1, nPanels === 4 ? 2 : 3));
  const side = columns => Math.min(width / columns, (1.15 * height) / Math.ceil(nPanels / columns));
  return [1, 2, 3, 4]
    .filter(columns => columns <= Math.max(nPanels, 1))
    .reduce((best, columns) => (side(columns) > side(best) ? columns : best));
}
