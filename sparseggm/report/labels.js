// Name the nodes of a panel, with no label on top of another.

const LABEL_SIZE = 12,
  MOST_LABELS = 90,
  MOST_OVER_NODES = 30;
const SIDES = [
  [0, -1],
  [0, 1],
  [1, 0],
  [-1, 0],
  [0.8, -0.8],
  [-0.8, -0.8],
  [0.8, 0.8],
  [-0.8, 0.8],
];
const HALO = { stroke: "white", "stroke-width": 3, "stroke-linejoin": "round", "paint-order": "stroke" };

// Boxes are a centre, and half a width and height.
const overlap = (a, b) => Math.abs(a.x - b.x) < a.w + b.w && Math.abs(a.y - b.y) < a.h + b.h;

const linesOf = variable => (variable.lines ??= wrapped(variable.short, 125, LABEL_SIZE));
const labelWidth = variable => Math.max(0, ...linesOf(variable).map(line => textWidth(line, LABEL_SIZE)));

function writeLabel(parent, { variable, isFound, isFaded }, x, y, size, attributes = {}) {
  const style = {
    "font-size": size,
    "text-anchor": "middle",
    "font-weight": isFound ? "bold" : "normal",
    opacity: isFaded ? 0.3 : 1,
  };
  const label = shape(parent, "g", { class: "name", "data-variable": variable.number, ...style, ...attributes }),
    lines = linesOf(variable);
  lines.forEach((line, k) =>
    shape(label, "text", { x, y: y + size * (0.35 + 1.1 * (k - (lines.length - 1) / 2)) }, line),
  );
}

const drawLeader = (parent, from, to) =>
  parent.prepend(drawLine(null, from, to, { stroke: MUTED, "stroke-width": 0.4 }));

// For each node, the sides in the order of how little its own edges crowd them.
function clearestSides(nodes, edges) {
  const byVariable = new Map(nodes.map(node => [node.variable, node])),
    crowding = new Map(nodes.map(node => [node, SIDES.map(() => 0)]));
  for (const { source, target } of edges) {
    const ends = [byVariable.get(source), byVariable.get(target)];
    for (const [from, to] of ends.includes(undefined) || source === target ? [] : [ends, ends.toReversed()]) {
      SIDES.forEach(
        ([dx, dy], k) => (crowding.get(from)[k] += Math.exp(2 * Math.cos(bearing(from, to) - Math.atan2(dy, dx)))),
      );
    }
  }
  return node => [...SIDES.keys()].sort((a, b) => crowding.get(node)[a] - crowding.get(node)[b]).map(k => SIDES[k]);
}

// The most important come first. Those that a search names go as far out as they must, on a leader line.
function labelBeside(parent, nodes, edges, width, height) {
  const named = nodes
    .filter(node => !node.isFaded)
    .sort((a, b) => b.isFound - a.isFound || b.variable.strength - a.variable.strength);
  const discs = named.map(({ x, y, radius }) => ({ x, y, w: radius, h: radius })),
    taken = [];
  const loops = nodes.flatMap(node => node.loop ?? []),
    sidesOf = clearestSides(nodes, edges),
    hasRoom = named.length <= MOST_LABELS;
  for (const node of named.slice(0, 4 * MOST_LABELS)) {
    const w = labelWidth(node.variable) * (node.isFound ? 0.55 : 0.5) + 2,
      h = 0.55 * LABEL_SIZE * linesOf(node.variable).length + 1;
    const sides = sidesOf(node),
      gaps = node.isSought ? [1, 14, 30, 50, 80, 120] : hasRoom ? [1, 12, 24] : [1];
    const boxes = gaps
      .flatMap(gap =>
        sides.map(([dx, dy]) => {
          const x = node.x + dx * (node.radius + gap) + Math.sign(dx) * w,
            y = node.y + dy * (node.radius + gap) + Math.sign(dy) * h;
          return { x: clamp(x, w, width - w), y: clamp(y, h, height - h), w, h, gap };
        }),
      )
      .filter(box => !taken.some(other => overlap(box, other)));
    const clearOf = others => boxes.find(box => !others.some(other => overlap(box, other)));
    const box =
      clearOf([...discs, ...loops]) ??
      clearOf(discs) ??
      (node.isSought || hasRoom || taken.length < MOST_OVER_NODES ? boxes[0] : null);
    if (!box || (taken.length >= MOST_LABELS && !node.isSought)) continue;
    taken.push(box);
    if (box.gap > 1)
      drawLeader(parent, node, { x: clamp(node.x, box.x - w, box.x + w), y: clamp(node.y, box.y - h, box.y + h) });
    writeLabel(parent, node, box.x, box.y, LABEL_SIZE, HALO);
  }
}

// Outside the two columns of a panel across times. Close rows take turns between two lanes, and then only some are named.
function labelColumns(parent, nodes, step, laneWidth) {
  const nLines = Math.max(1, ...nodes.map(node => linesOf(node.variable).length)),
    nLanes = laneWidth ? 2 : 1;
  const size = clamp((nLanes * step) / nLines / 1.15, 9, laneWidth ? 10.5 : LABEL_SIZE),
    every = Math.ceil((size * nLines) / step / nLanes);
  for (const node of nodes.filter(each => each.row % every === 0)) {
    const lane = (node.row / every) % nLanes,
      x = node.x + node.side * (node.radius + 4 + lane * laneWidth);
    if (lane) drawLeader(parent, node, { x: x - 2 * node.side, y: node.y });
    writeLabel(parent, node, x, node.y, size, { "text-anchor": node.side < 0 ? "end" : "start" });
  }
}
