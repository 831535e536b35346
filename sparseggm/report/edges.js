// How an edge looks, in a panel and in the legend.

// Lines thin out as they grow many. Width and opacity follow the size, on one scale for all panels.
// As in `plot.network`, negative edges are dashed for the sake of grey print, and unsure ones dotted.
function edgeStyle(colours, greatest, nEdges) {
  const widest = clamp(70 / Math.sqrt(nEdges), 2.5, 6.5);
  return ({ value, isUnsure }) => {
    const share = Math.abs(value) / greatest,
      width = Math.max(0.4 + (widest - 0.4) * share, isUnsure ? 1.2 : 0);
    const opacity = Math.min(0.06 + share + 14 / (nEdges + 15), isUnsure ? 0.6 : 0.95);
    const dashes = isUnsure ? [0.01, 1.5 + 1.6 * width] : value < 0 ? [5 + 2 * width, 2 + 0.4 * width] : null;
    const style = {
      stroke: value < 0 ? colours.negative : colours.positive,
      "stroke-width": width,
      opacity,
      fill: "none",
    };
    return {
      ...style,
      ...(dashes && { "stroke-dasharray": dashes.map(rounded).join(" ") }),
      ...(isUnsure && { "stroke-linecap": "round" }),
    };
  };
}

const pathOf = (command, ...points) => command + points.map(({ x, y }) => `${rounded(x)} ${rounded(y)}`).join(" ");
const moved = ({ x, y }, angle, length) => ({ x: x + length * Math.cos(angle), y: y + length * Math.sin(angle) });
const bearing = (from, to) => Math.atan2(to.y - from.y, to.x - from.x);

const drawLine = (parent, from, to, style) => shape(parent, "path", { d: pathOf("M", from, to), ...style });

// Arrows bend, so that two opposite effects part. One from a variable to itself loops away from `centre`.
function drawArrow(parent, from, to, style, centre) {
  const head = 6 + 1.5 * style["stroke-width"],
    group = shape(parent, "g", { opacity: style.opacity });
  let bends;
  if (from === to) {
    const outwards = bearing(centre, from),
      reach = from.radius + 38;
    bends = [moved(from, outwards - 0.6, reach), moved(from, outwards + 0.6, reach)];
    from.loop = { ...moved(from, outwards, from.radius + 12), w: 12, h: 12 };
  } else {
    const third = Math.hypot(to.x - from.x, to.y - from.y) / 3,
      bend = centre ? 0.3 : 0;
    bends = [
      moved(from, bearing(from, to) - bend, Math.max(third, from.radius)),
      moved(to, bearing(to, from) + bend, Math.max(third, to.radius + head + 2)),
    ];
  }
  const back = bearing(to, bends[1]),
    tip = moved(to, back, to.radius + 1),
    neck = moved(tip, back, 0.8 * head);
  shape(group, "path", {
    d: pathOf("M", moved(from, bearing(from, bends[0]), from.radius)) + pathOf("C", ...bends, neck),
    ...style,
    opacity: 1,
  });
  shape(group, "path", {
    d: `${pathOf("M", tip, moved(tip, back - 0.42, head), moved(tip, back + 0.42, head))}z`,
    fill: style.stroke,
  });
  return group;
}
