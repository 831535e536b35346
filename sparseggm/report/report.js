"use strict";
const MOST_LABELS = 60;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const svg = document.getElementById("network");
const search = document.getElementById("search");
const nodes = all(".node");
const links = all(".link");
const names = all("tbody td:nth-child(-n+2)").concat(nodes).map(cell => cell.textContent.toLowerCase());

// Show the labels of the best-connected nodes that have room, at one size on the screen whatever the zoom.
function placeLabels() {
  const scale = svg.getScreenCTM().a;
  svg.style.setProperty("--label", `${12 / scale}px`);
  const rank = node => 1e6 * node.classList.contains("match") - 1e5 * node.classList.contains("faded") + +node.dataset.degree;
  const taken = [];
  let shown = 0;
  for (const node of [...nodes].sort((a, b) => rank(b) - rank(a))) {
    const { e, f } = node.transform.baseVal[0].matrix;
    const box = { x: e * scale, y: f * scale, half: 3.8 * node.textContent.length + 5 };
    const view = svg.viewBox.baseVal;
    const inView = e >= view.x && e <= view.x + view.width && f >= view.y && f <= view.y + view.height;
    const crowded = shown >= MOST_LABELS || taken.some(other => Math.abs(other.y - box.y) < 20 && Math.abs(other.x - box.x) < other.half + box.half);
    node.classList.toggle("crowded", crowded);
    if (!crowded) taken.push(box);
    if (!crowded && inView) shown++;
  }
}

// A whole name finds that variable alone; anything else finds the names that contain it.
function find() {
  const query = search.value.trim().toLowerCase();
  const exact = names.includes(query);
  const matches = element => exact ? element.textContent.toLowerCase() === query : element.textContent.toLowerCase().includes(query);
  for (const row of all("tbody tr")) row.hidden = !(matches(row.cells[0]) || matches(row.cells[1]));
  if (!svg) return;
  const found = nodes.map(matches);
  const near = [...found];
  for (const link of links) {
    const [a, b] = link.dataset.ends.split(" ");
    link.classList.toggle("faded", !(found[a] || found[b]));
    if (found[a] || found[b]) near[a] = near[b] = true;
  }
  nodes.forEach((node, k) => {
    node.classList.toggle("match", query !== "" && found[k]);
    node.classList.toggle("faded", !near[k]);
  });
  document.getElementById("found").textContent = query ? `${found.filter(Boolean).length} found` : "";
  placeLabels();
}

function enableZoom() {
  const home = svg.getAttribute("viewBox");
  const box = svg.viewBox.baseVal;
  const zoom = (factor, x = box.x + box.width / 2, y = box.y + box.height / 2) => {
    svg.setAttribute("viewBox", [x + (box.x - x) * factor, y + (box.y - y) * factor, box.width * factor, box.height * factor].join(" "));
    placeLabels();
  };
  svg.addEventListener("wheel", event => {
    event.preventDefault();
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    zoom(event.deltaY > 0 ? 1.2 : 1 / 1.2, point.x, point.y);
  }, { passive: false });
  svg.addEventListener("pointermove", event => {
    if (!event.buttons) return;
    const scale = svg.getScreenCTM().a;
    box.x -= event.movementX / scale;
    box.y -= event.movementY / scale;
  });
  svg.addEventListener("pointerup", placeLabels);
  document.getElementById("zoom-in").onclick = () => zoom(1 / 1.5);
  document.getElementById("zoom-out").onclick = () => zoom(1.5);
  document.getElementById("reset").onclick = () => {
    svg.setAttribute("viewBox", home);
    search.value = "";
    find();
  };
  for (const node of nodes) node.onclick = () => {
    search.value = search.value === node.textContent ? "" : node.textContent;
    find();
  };
  addEventListener("resize", placeLabels);
  placeLabels();
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const compare = heading.classList.contains("number") ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  const text = row => row.cells[heading.cellIndex].textContent;
  const rows = [...body.rows].sort((a, b) => direction * compare(text(a), text(b)));
  body.replaceChildren();
  body.append(...rows);
}

search.addEventListener("input", find);
for (const heading of all("th")) heading.onclick = () => sortBy(heading);
if (svg) enableZoom();
