// Join the controls to the picture, the table and the counts.

const MOST_PANELS_AT_FIRST = 6,
  MOST_OFFERED = 1000;
const byId = id => document.getElementById(id);
const report = JSON.parse(byId("data").textContent),
  { variables } = report;
const form = byId("filters"),
  controls = form.elements,
  svg = byId("network");

variables.forEach((variable, number) => Object.assign(variable, { number, key: folded(variable.name), strength: 0 }));
for (const part of report.parts) {
  const q = part.columns.findIndex(column => column.key === "q_value");
  for (const view of part.views) {
    view.edges = view.edges.map(([source, target, value, isUnsure, ...cells]) => {
      for (const end of [source, target]) variables[end].strength += Math.abs(value);
      return { source: variables[source], target: variables[target], value, isUnsure, cells, q: cells[q] };
    });
  }
}

let selection,
  isStale = false,
  isPrinting = false,
  lit;
const camera = new Camera(svg, redrawSoon, number => search(variables[number].name));
const table = new Table(byId("edges"), search, edge => {
  lit?.classList.remove("lit");
  (lit = edge?.line)?.classList.add("lit");
});
const variableTable = new Table(byId("variables"), name => {
  search(name);
  scrollTo({ top: 0 });
});

// Searching again for the same variable ends the search.
function search(name) {
  controls.query.value = controls.query.value === name ? "" : name;
  camera.reset();
  update();
}

// Offer only the filters that can tell this part's rows apart.
function offerFilters() {
  const part = report.parts[controls.part.value],
    lags = [...new Set(part.views.map(view => view.lag))];
  const offer = (control, options) => {
    control.replaceChildren(new Option("all", ""), ...options.map(([text, value]) => new Option(text, value)));
    control.parentNode.hidden = options.length < 2;
  };
  const blocks = new Set(part.views.flatMap(view => view.when));
  offer(
    controls.when,
    report.blocks.map((label, k) => [label, k]).filter(([, k]) => blocks.has(k)),
  );
  offer(
    controls.lag,
    lags.map(lag => [lag, lag]),
  );
  // Many networks open on the first, and their changes all together.
  if (part === report.parts[0] && part.views.length > MOST_PANELS_AT_FIRST && blocks.size > 1)
    controls.when.selectedIndex = 1;
  controls.q.parentNode.hidden = !part.columns.some(column => column.key === "q_value");
  document.body.style.setProperty("--table-share", `${clamp(14 + 4.5 * part.columns.length, 34, 44)}%`);
  controls.slider.max = Math.floor(100 * part.greatest) / 100;
}

function readFilters() {
  const number = ({ value, parentNode }) => (value === "" || parentNode.hidden ? null : +value);
  const [when, lag, q] = [controls.when, controls.lag, controls.q].map(number);
  return { query: controls.query.value, when, lag, q, sign: +controls.sign.value, strength: +controls.strength.value };
}

function update() {
  const filters = readFilters(),
    part = report.parts[controls.part.value];
  selection = select(variables, part, filters);
  table.show(part.columns, selection.edges);
  byId("count").textContent = describeSelection(filters);
  byId("found").replaceChildren(...describeSearch(filters.query));
  redrawSoon();
}

function describeSelection({ query, when, lag, sign, strength, q }) {
  const { part, edges } = selection,
    shown = edges.length < part.total ? `${edges.length.toLocaleString("en")} of ` : "";
  const clauses = [
    when !== null && `${report.axis} ${report.blocks[when]}`,
    lag !== null && `lag ${lag}`,
    sign && (sign > 0 ? "positive" : "negative"),
    strength > 0 && `size ≥ ${strength}`,
    q !== null && `q ≤ ${q}`,
    query.trim() && `search “${query}”`,
    part.held < part.total && `this page holds the strongest ${part.held.toLocaleString("en")}`,
  ].filter(Boolean);
  return shown + count(part.total, part.noun) + (clauses.length ? `: ${clauses.join(", ")}` : "");
}

function describeSearch(query) {
  const { part, found, neighbours, edges, hidden } = selection;
  const buttons = names =>
    [...names].map(({ name }) => element("button", { textContent: name, onclick: () => search(name) }));
  if (!found) return [];
  if (!found.size) {
    const similar = buttons(similarVariables(variables, query));
    return [`No variable is named “${query}”. `, ...(similar.length ? ["Did you mean ", ...similar] : [])];
  }
  if (found.size > 1)
    return [`${count(found.size, "variable")} match: `, ...buttons([...found].slice(0, MOST_OFFERED))];
  const [{ name }] = found,
    rest = hidden ? ` The filters hide ${count(hidden, part.noun)}.` : "";
  if (neighbours.size) return [`${name} has ${count(neighbours.size, "neighbour")}: `, ...buttons(neighbours), rest];
  if (edges.length) return [`${name} is joined only to itself at another time.${rest}`];
  if (hidden) return [`${name} has no ${part.noun}s here.${rest}`];
  return [
    `${name} was fitted, and has no ${part.noun}s${part.held < part.total ? " among those that this page holds" : ""}.`,
  ];
}

// However many events come, the picture is drawn once a frame.
function redrawSoon() {
  if (!isStale) requestAnimationFrame(redraw);
  isStale = true;
}

function pictureSize() {
  const { width, height } = svg.parentNode.getBoundingClientRect();
  return {
    width: Math.max(width, LEAST_PANEL_WIDTH),
    height: getComputedStyle(svg).position === "absolute" ? height : null,
  };
}

function redraw() {
  isStale = false;
  drawPicture(svg, report, selection, camera, isPrinting ? { width: 720 } : pictureSize());
  svg.classList.toggle("zoomed", camera.zoom > 1);
}

function pictureToSave() {
  const copy = shape(null, "svg"),
    { width, height } = pictureSize();
  drawPicture(
    copy,
    report,
    selection,
    { ...camera, isMoving: false },
    { width, height: height && height + 46, heading: [report.title, byId("count").textContent] },
  );
  redrawSoon(); // Each edge must point to its line on the page again.
  return copy;
}

function setPrinting(value) {
  isPrinting = value;
  for (const each of [table, variableTable]) value ? each.extend(Infinity) : each.render();
  redraw();
}

function start() {
  form.reset();
  offerFilters();
  camera.reset();
  update();
}

form.addEventListener("submit", event => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target === controls.part) offerFilters();
  if (target === controls.query) camera.reset();
  if (target === controls.slider) controls.strength.value = target.value;
  controls.slider.value = +controls.strength.value;
  update();
});
const actions = {
  clear: start,
  "zoom-in": () => camera.zoomBy(1.5),
  "zoom-out": () => camera.zoomBy(1 / 1.5),
  fit: () => camera.reset(),
  "save-svg": () => saveSvg(pictureToSave()),
  "save-png": () => savePng(pictureToSave()),
  "save-csv": () => saveCsv(table, `filtered-${selection.part.noun.replaceAll(" ", "-")}s`),
  "save-variables": () => saveCsv(variableTable, "variables"),
  print: () => print(),
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", event => setPrinting(event.matches));

byId("names").append(...variables.slice(0, MOST_OFFERED).map(({ name }) => new Option(name)));
variableTable.show(
  report.nodes.columns,
  report.nodes.rows.map(cells => ({ cells })),
);
start();
redraw();
new ResizeObserver(redrawSoon).observe(svg.parentNode);
