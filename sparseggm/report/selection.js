// Which edges the filters and the search leave. The picture, the table and the counts all read this one result.

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const folded = text => text.normalize("NFKD").replace(/\p{M}/gu, "").trim().toLowerCase();

// A whole name finds that variable alone; anything else finds the names that contain it.
function findVariables(variables, query) {
  const key = folded(query);
  const tests = [each => each.name === query, each => each.key === key, each => each.key.includes(key)];
  return tests.map(test => variables.filter(test)).find(found => found.length) ?? [];
}

// For a typo: the few names that share the most pairs of letters with it.
function similarVariables(variables, query) {
  const pairs = text => new Set([...text, " "].map((letter, k, letters) => (letters[k - 1] ?? " ") + letter));
  const wanted = pairs(folded(query));
  const likeness = own => (2 * [...own].filter(pair => wanted.has(pair)).length) / (own.size + wanted.size);
  return variables
    .map(each => [likeness(pairs(each.key)), each])
    .filter(([score]) => score > 0.3)
    .sort((a, b) => b[0] - a[0])
    .slice(0, 3)
    .map(([, each]) => each);
}

function select(variables, part, { query, when, lag, sign, strength, q }) {
  const found = query.trim() ? new Set(findVariables(variables, query)) : null;
  const touches = edge => !found || found.has(edge.source) || found.has(edge.target);
  const passes = edge =>
    Math.abs(edge.value) >= strength && edge.value * sign >= 0 && (q === null || (edge.q ?? Infinity) <= q);
  const views = part.views
    .filter(
      view => (lag === null || view.lag === lag) && (when === null || !view.when.length || view.when.includes(when)),
    )
    .map(view => ({ ...view, edges: view.edges.filter(edge => touches(edge) && passes(edge)) }));
  const edges = views.flatMap(view => view.edges);
  // Each neighbour of what was found, the most strongly joined first.
  const ends = found ? edges.toSorted(strongestFirst).flatMap(edge => [edge.source, edge.target]) : [];
  const neighbours = new Set(ends.filter(each => !found.has(each)));
  const hidden = part.views.flatMap(view => view.edges).filter(touches).length - edges.length;
  return { part, views, edges, found, neighbours, hidden };
}

const strongestFirst = (a, b) => Math.abs(b.value) - Math.abs(a.value);
