// One network: its variables at their shared places, or in two columns for an earlier and a later time.

const MOST_WITH_LONERS = 500,
  MOST_UNFRAMED = 60;

const extent = values =>
  values.reduce(([least, most], value) => [Math.min(least, value), Math.max(most, value)], [Infinity, -Infinity]);
const widestLabel = variables => extent(variables.map(labelWidth))[1];

// What all panels share. In a large network, a search sets one variable amid its neighbours, or frames several.
function sceneOf(variables, { part, found, neighbours }, edges) {
  const sought = new Set([...(found ?? []), ...neighbours]),
    joined = new Set(edges.flatMap(edge => [edge.source, edge.target]));
  const isFramed = sought.size > 0 && variables.length > MOST_UNFRAMED,
    isRing = isFramed && found.size === 1;
  const isShown = (each, k) =>
    variables.length <= MOST_WITH_LONERS || joined.has(each) || (!edges.length && k < MOST_WITH_LONERS);
  const drawn = variables.filter((each, k) => sought.has(each) || (!isRing && isShown(each, k)));
  const ring = isRing ? placesOnRing(drawn.filter(each => neighbours.has(each))) : null;
  const node = variable => ({
    variable,
    isFound: !!found?.has(variable),
    isSought: sought.has(variable),
    isFaded: !!found && !sought.has(variable),
  });
  return {
    drawn,
    node,
    framed: isFramed ? drawn.filter(each => sought.has(each)) : drawn,
    place: variable => (ring ? (ring.get(variable) ?? { x: 0, y: 0 }) : variable),
    isSearch: !!found,
    isRing,
    hasLoops: part.views.some(view => view.kind === "effects"),
  };
}

// Many neighbours take turns among several rings, so that each has room for its name.
function placesOnRing(neighbours) {
  const n = neighbours.length,
    nRings = Math.ceil(n / 36),
    radius = Math.max(1.6, n / nRings / 5);
  return new Map(
    neighbours.map((each, k) => [
      each,
      moved({ x: 0, y: 0 }, (2 * Math.PI * k) / n, radius * (1 - (0.5 * (k % nRings)) / nRings)),
    ]),
  );
}

function placeFreely(scene, view, width, height, camera) {
  const [[left, right], [top, bottom]] = ["x", "y"].map(axis =>
    extent(scene.framed.map(each => scene.place(each)[axis])),
  );
  const label = widestLabel(scene.framed),
    rim = scene.hasLoops ? 48 : 22;
  const room = [
    width - 2 * clamp(label / 2, rim, Math.max(rim, width / 6)),
    height - 2 * rim - (label > 90 ? Math.min(60, height / 6) : 0),
  ];
  const fits = [room[0] / (right - left), room[1] / (bottom - top)].map(scale => clamp(scale || 130, 0.1, 130));
  // A little stretching fills the panel.
  const [scaleX, scaleY] = fits.map(scale => camera.zoom * Math.min(scale, 1.4 * Math.min(...fits)));
  const scale = Math.min(scaleX, scaleY),
    widest = Math.min(0.39 * scale, 22),
    size = Math.min((LABEL_SIZE * (2 * widest - 4)) / label, 13);
  const isInside =
    size >= 9 && scene.drawn.every(each => linesOf(each).length < 2) && scene.framed.length === scene.drawn.length;
  const radius = isInside ? Math.min(widest, Math.max(15, label / 2 + 4)) : clamp(0.25 * scale, 2.5, 8);
  const nodes = new Map(
    scene.drawn.map(variable => [
      variable,
      {
        ...scene.node(variable),
        radius,
        x: width * (0.5 + camera.x) + scaleX * (scene.place(variable).x - (left + right) / 2),
        y: height * (0.5 + camera.y) + scaleY * (scene.place(variable).y - (top + bottom) / 2),
      },
    ]),
  );
  const name = (parent, shown) =>
    isInside
      ? shown.forEach(node => writeLabel(parent, node, node.x, node.y, size))
      : labelBeside(parent, shown, view.edges, width, height);
  return { sources: nodes, targets: nodes, name };
}

function placeInColumns(scene, view, width, height, camera) {
  const joined = new Set(view.edges.flatMap(edge => [edge.source, edge.target]));
  const listed = scene.drawn.filter(each => joined.has(each) || (!scene.isSearch && scene.drawn.length <= 25));
  const step = camera.zoom * Math.min((height - 8) / listed.length, 44),
    radius = clamp(0.4 * step, 1.5, 7);
  const label = widestLabel(listed),
    laneWidth = step < 10 && 2 * label < width / 2.6 ? label + 2 : 0;
  const half = clamp(width / 2 - label - laneWidth - radius - 10, Math.min(width / 8, 40), 170);
  const [sources, targets] = [-1, 1].map(
    side =>
      new Map(
        listed.map((variable, row) => [
          variable,
          {
            ...scene.node(variable),
            radius,
            row,
            side,
            x: width / 2 + side * half,
            y: height * (0.5 + camera.y) + step * (row - (listed.length - 1) / 2),
          },
        ]),
      ),
  );
  return { sources, targets, name: (parent, shown) => labelColumns(parent, shown, step, laneWidth) };
}

function drawPanel(parent, scene, view, box, camera, style) {
  const { width, height } = box,
    panel = shape(parent, "svg", { ...box, class: "panel" });
  const { sources, targets, name } = (view.kind === "slices" ? placeInColumns : placeFreely)(
    scene,
    view,
    width,
    height,
    camera,
  );
  const [lines, discs, labels] = [0, 1, 2].map(() => shape(panel, "g")),
    centre = { x: width / 2, y: height / 2 };
  for (const edge of view.edges.toReversed()) {
    const line = (view.kind === "effects" ? drawArrow : drawLine)(
      lines,
      sources.get(edge.source),
      targets.get(edge.target),
      style(edge),
      centre,
    );
    line.setAttribute("class", "edge");
    shape(
      line,
      "title",
      {},
      `${edge.source.name} ${view.kind === "effects" ? "→" : "–"} ${edge.target.name}: ${edge.value.toFixed(3)}`,
    );
    edge.line = line;
  }
  const shown = [...new Set([...sources.values(), ...targets.values()])].filter(
    ({ x, y }) => x > 0 && x < width && y > 0 && y < height,
  );
  for (const { variable, x, y, radius, isFound, isFaded } of shown) {
    const look = {
      fill: variable.colour,
      stroke: INK,
      "stroke-width": isFound ? 2.5 : clamp(radius / 12, 0.4, 1),
      opacity: isFaded ? 0.25 : 1,
    };
    const disc = shape(discs, "circle", {
      cx: x,
      cy: y,
      r: isFound ? Math.max(radius, 5) : radius,
      class: "node",
      "data-variable": variable.number,
      ...look,
    });
    shape(disc, "title", {}, variable.name + (variable.group ? ` (${variable.group})` : ""));
  }
  name(labels, shown);
}
