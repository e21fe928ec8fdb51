// Sorts the tree of scopes by a column, and leads from a rank's row to its section.

/** The rows as nested nodes, from their depths. */
function nest(rows) {
  const ancestors = [{ depth: -1, children: [] }];
  for (const row of rows) {
    const node = { row, depth: Number(row.dataset.depth), children: [] };
    while (ancestors.at(-1).depth >= node.depth) ancestors.pop();
    ancestors.at(-1).children.push(node);
    ancestors.push(node);
  }
  return ancestors[0].children;
}

/** Only siblings change places, so it stays a tree. */
function flatten(nodes, compare) {
  return [...nodes].sort(compare).flatMap((node) => [node.row, ...flatten(node.children, compare)]);
}

/** An absent figure is not 0: it comes last, in either direction. */
function byColumn(column, direction) {
  return (...nodes) => {
    const [a, b] = nodes.map((node) => node.row.cells[column].dataset.value);
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return direction === "ascending" ? a - b : b - a;
  };
}

for (const table of document.querySelectorAll("table.tree")) {
  const body = table.tBodies[0];
  const roots = nest(body.rows);
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    header.addEventListener("click", () => {
      const wasDescending = header.getAttribute("aria-sort") === "descending";
      const direction = wasDescending ? "ascending" : "descending";
      for (const other of headers) other.removeAttribute("aria-sort");
      // The first column brings back the order in which the scopes began.
      if (column > 0) header.setAttribute("aria-sort", direction);
      body.append(...flatten(roots, column > 0 ? byColumn(column, direction) : () => 0));
    });
  });
}

function openSection(id) {
  const section = document.getElementById(id);
  if (section?.matches("details")) section.open = true;
}

for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", () => openSection(link.hash.slice(1)));
}
openSection(location.hash.slice(1));

const leadRow = document.querySelector(".ranks .lead");
if (leadRow) leadRow.closest(".scroll").scrollTop = leadRow.offsetTop - 3 * leadRow.offsetHeight;

