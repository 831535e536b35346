// A sortable table. Rows join the page as it is scrolled, and all at once for printing.

const ROWS_AT_ONCE = 300;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function cellText(value, { kind }) {
  if (value === null) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (kind === "label" || kind === "variable" || kind === "count") return String(value);
  if (value !== 0 && (Math.abs(value) < 0.001 || Math.abs(value) >= 1e5)) return value.toExponential(1);
  return value.toFixed(Math.abs(value) < 100 ? 3 : 0);
}

// A row is an object with `cells`. A column has a `key`, a `name`, its `help` and a `kind`.
class Table {
  columns = [];
  rows = [];
  order = null;

  constructor(frame, onPick, onHover = () => {}) {
    Object.assign(this, { frame, head: frame.querySelector("thead"), body: frame.querySelector("tbody") });
    frame.addEventListener(
      "scroll",
      () => frame.scrollHeight - frame.scrollTop < 3 * frame.clientHeight && this.extend(ROWS_AT_ONCE),
    );
    this.body.addEventListener("click", event => event.target.matches(".variable") && onPick(event.target.textContent));
    this.body.addEventListener("pointerover", event =>
      onHover(this.sorted[event.target.closest("tr")?.sectionRowIndex]),
    );
    this.body.addEventListener("pointerleave", () => onHover());
  }

  show(columns, rows) {
    if (columns !== this.columns) {
      this.head.replaceChildren(element("tr"));
      this.head.rows[0].append(
        ...columns.map((column, k) => {
          const heading = element("th", {
            className: column.kind + (column.name.includes(" ") ? "" : " word"),
            scope: "col",
            title: column.help,
          });
          heading.append(element("button", { textContent: column.name, onclick: () => this.sortBy(k) }));
          return heading;
        }),
      );
      const first = columns.findIndex(column =>
        ["partial_correlation", "from_time", "difference"].includes(column.key),
      );
      this.order = first < 0 ? null : { column: first, direction: columns[first].kind === "size" ? -1 : 1 };
    }
    Object.assign(this, { columns, rows }).render();
  }

  // Strengths sort by their size, the largest first.
  sortBy(column) {
    const first = ["size", "count"].includes(this.columns[column].kind) && this.columns[column].key !== "lag" ? -1 : 1;
    this.order = { column, direction: this.order?.column === column ? -this.order.direction : first };
    this.render();
  }

  render() {
    const { column, direction } = this.order ?? {},
      { kind, levels } = this.columns[column] ?? {};
    const places = new Map(levels?.map((level, k) => [level, k]));
    const key = row =>
      levels ? places.get(row.cells[column]) : kind === "size" ? Math.abs(row.cells[column]) : row.cells[column];
    const compare = (a, b) => (typeof a === "string" ? byName(a, b) : a - b),
      isEmpty = row => row.cells[column] === null;
    this.sorted = this.order
      ? this.rows.toSorted((a, b) => isEmpty(a) - isEmpty(b) || direction * compare(key(a), key(b)))
      : this.rows;
    [...this.head.rows[0].cells].forEach(
      (cell, k) => (cell.ariaSort = k !== column ? null : direction > 0 ? "ascending" : "descending"),
    );
    this.body.replaceChildren();
    this.frame.scrollTop = 0;
    this.extend(ROWS_AT_ONCE);
  }

  extend(number) {
    const start = this.body.rows.length;
    for (const { cells, isUnsure } of this.sorted.slice(start, start + number)) {
      const row = this.body.appendChild(element("tr", { className: isUnsure ? "unsure" : "" }));
      this.columns.forEach((column, k) => {
        const textContent = cellText(cells[k], column);
        row.append(element("td", { textContent, className: column.kind + (textContent.length > 14 ? " long" : "") }));
      });
    }
  }
}
