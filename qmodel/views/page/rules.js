// The rules, as a table that sorts and filters. A cell is its text and its sort key.

function showRules(rules, count) {
  const table = byId("rules"), headings = [...table.tHead.rows[0].cells];
  const rows = rules.map((rule, place) => {
    const cells = [[`${place + 1}`, place], ...rule];
    return { cells, element: make("tr", {}, cells.map(([text]) => make("td", {}, text))) };
  });
  const sort = (column, sign) => {
    const order = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b);
    const sorted = rows.toSorted((a, b) => sign * order(a.cells[column][1], b.cells[column][1]));
    table.tBodies[0].replaceChildren(...sorted.map(row => row.element));
    headings.forEach(heading => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  };
  headings.forEach((heading, column) => {
    heading.onclick = () => sort(column, heading.getAttribute("aria-sort") === "ascending" ? -1 : 1);
  });
  byId("filter").oninput = ({ target }) => rows.forEach(({ element }) => {
    element.hidden = !element.textContent.toLowerCase().includes(target.value.toLowerCase());
  });
  sort(0, 1);
  const cut = count > rules.length ? `The best ${grouped(rules.length)} of ${grouped(count)}. ` : "";
  byId("rule-note").textContent = count ? `${cut}Click a heading to sort.` : "No rule was found.";
  table.hidden = byId("filter").hidden = !count;
}
