// Name the nodes of a panel, with no label on top of another.

const LABEL_SIZE = 12, MOST_LABELS = 90, MOST_OVER_NODES = 30;
const SIDES = [[0, -1], [0, 1], [1, 0], [-1, 0], [0.8, -0.8], [-0.8, -0.8], [0.8, 0.8], [-0.8, 0.8]];
const HALO = { stroke: "white", "stroke-width": 3, "stroke-linejoin": "round", "paint-order": "stroke" };

// Boxes are a centre, and half a width and height.
const overlap = (a, b) => Math.abs(a.x - b.x) < a.w + b.w && Math.abs(a.y - b.y) < a.h + b.h;

function writeLabel(parent, node, x, y, size, attributes = {}) {
  const style = { "font-size": size, "text-anchor": "middle", "font-weight": node.isFound ? "bold" : "normal" };
  const place = { x, y: y + 0.35 * size, class: "label", "data-variable": node.variable.number };
  shape(parent, "text", { ...place, ...style, opacity: node.isFaded ? 0.3 : 1, ...attributes }, node.variable.short);
}

// The most important come first. Those that a search names go as far out as they must, on a leader line.
function labelBeside(parent, nodes, width, height) {
  const named = nodes.filter(node => !node.isFaded).sort((a, b) => b.isFound - a.isFound || b.variable.strength - a.variable.strength);
  const discs = named.map(({ x, y, radius }) => ({ x, y, w: radius, h: radius })), taken = [];
  const loops = nodes.flatMap(node => node.loop ?? []);
  for (const node of named.slice(0, 3 * MOST_LABELS)) {
    const w = textWidth(node.variable.short, LABEL_SIZE) * (node.isFound ? 0.55 : 0.5) + 2, h = LABEL_SIZE / 2 + 1;
    const boxes = (node.isSought ? [1, 14, 30, 50, 80, 120] : [1]).flatMap(gap => SIDES.map(([dx, dy]) => {
      const x = node.x + dx * (node.radius + gap) + Math.sign(dx) * w, y = node.y + dy * (node.radius + gap) + Math.sign(dy) * h;
      return { x: clamp(x, w, width - w), y: clamp(y, h, height - h), w, h, gap };
    })).filter(box => !taken.some(other => overlap(box, other)));
    const clearOf = others => boxes.find(box => !others.some(other => overlap(box, other)));
    const box = clearOf([...discs, ...loops]) ?? clearOf(discs) ?? (node.isSought || taken.length < MOST_OVER_NODES ? boxes[0] : null);
    if (!box || (taken.length >= MOST_LABELS && !node.isSought)) continue;
    taken.push(box);
    const end = { x2: clamp(node.x, box.x - w, box.x + w), y2: clamp(node.y, box.y - h, box.y + h) };
    if (box.gap > 1) parent.prepend(shape(null, "line", { x1: node.x, y1: node.y, ...end, stroke: MUTED, "stroke-width": 0.5 }));
    writeLabel(parent, node, box.x, box.y, LABEL_SIZE, HALO);
  }
}

// Outside the two columns of a panel across times. Where rows are too close, only some are named.
function labelColumns(parent, nodes, step) {
  const size = clamp(step, 9, LABEL_SIZE), every = Math.ceil(0.93 * size / step);
  for (const node of nodes.filter(each => each.row % every === 0)) {
    writeLabel(parent, node, node.x + node.side * (node.radius + 4), node.y, size, { "text-anchor": node.side < 0 ? "end" : "start" });
  }
}
