// Sortable slice tables. Only the rows on show are elements, and all text is set as text.
for (const card of document.querySelectorAll(".slices")) {
  const { columns, data, scorers } = JSON.parse(card.querySelector("script").textContent);
  const rows = data.map((row) => Object.fromEntries(columns.map((name, i) => [name, row[i]])));
  const [select, search, head, body, shown, more] = [
    "select", "input", "thead tr", "tbody", ".shown", ".more",
  ].map((selector) => card.querySelector(selector));
  const counts = columns.includes("clicks") ? { examples: "Rows", clicks: "Clicks" } : { examples: "Rows" };
  const collator = new Intl.Collator("en", { numeric: true });
  let limit = 8;

  const add = (parent, tag, textContent = "", className = "") =>
    parent.appendChild(Object.assign(document.createElement(tag), { textContent, className }));
  const format = (value, signed) =>
    value == null ? "–" : (signed && value >= 0 ? "+" : "") + value.toFixed(3).replace("-", "−");

  const drawRow = (row) => {
    const line = add(body, "tr", "", row.caveat && "muted");
    const name = add(line, "th");
    add(name, "span", row.slice, "name");
    if (row.caveat) add(name, "span", row.caveat, "badge plain");
    add(name, "small", row.dimension);
    add(name, "small", `${row.examples.toLocaleString("en")} rows`, "size");
    for (const key in counts) add(line, "td", row[key].toLocaleString("en"), "count");
    for (const key in scorers) {
      const [low, high, signed] = [row[key + "_low"], row[key + "_high"], key === "difference"];
      const tone = !signed || row.caveat ? "" : high < 0 ? "bad" : low > 0 ? "good" : "";
      const cell = add(line, "td", format(row[key], signed), tone);
      if (low != null) add(cell, "small", `${format(low, signed)} to ${format(high, signed)}`);
    }
  };

  const draw = () => {
    const wanted = search.value.toLowerCase();
    const found = rows.filter(
      (row) => ["", row.dimension].includes(select.value) && row.slice.toLowerCase().includes(wanted),
    );
    body.replaceChildren();
    found.slice(0, limit).forEach(drawRow);
    shown.textContent = `${body.children.length} of ${found.length.toLocaleString("en")} slices`;
    more.hidden = found.length <= limit;
  };

  const sort = (key, header) => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of head.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const doubt = (row) => (row[key] == null ? 2 : key in scorers && row.caveat ? 1 : 0);
    const compare = key === "slice" ? collator.compare : (a, b) => a - b;
    rows.sort((a, b) => doubt(a) - doubt(b) || sign * compare(a[key], b[key]));
    draw();
  };

  for (const [key, title] of Object.entries({ slice: "Slice", ...counts, ...scorers })) {
    const header = add(head, "th", "", key in counts ? "count" : "");
    add(header, "button", title).onclick = () => sort(key, header);
    if (key === ("difference" in scorers ? "difference" : "candidate")) header.ariaSort = "ascending";
  }
  for (const name of [...new Set(rows.map((row) => row.dimension))].sort()) select.add(new Option(name, name));
  select.onchange = search.oninput = draw;
  more.onclick = () => {
    limit = 2 * limit + 20;
    draw();
  };
  draw();
}
