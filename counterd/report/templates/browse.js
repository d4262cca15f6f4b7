// Sorts every table, and fills the .browser from the data of `Page.browser`. Text stays text.
"use strict";
{
  const STEP = 25;
  const element = (tag, text = "") => Object.assign(document.createElement(tag), {textContent: text});
  const isMissing = value => value === null || Number.isNaN(value);

  // Numbers begin with the largest, and what is not known always comes last.
  function sortOnClick(headings, sort) {
    headings.forEach((heading, column) => {
      const button = element("button", heading.textContent);
      heading.replaceChildren(button);
      button.addEventListener("click", () => {
        const before = heading.getAttribute("aria-sort"), isNumeric = heading.classList.contains("n");
        const sign = (before ? before === "ascending" : isNumeric) ? -1 : 1;
        for (const other of headings) other.removeAttribute("aria-sort");
        heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
        sort(column, isNumeric, (one, other) =>
          isMissing(one) || isMissing(other) ? isMissing(one) - isMissing(other)
            : sign * (isNumeric ? one - other : one.localeCompare(other, "en", {numeric: true})));
      });
    });
  }

  for (const table of document.querySelectorAll(".scroll > table")) {
    sortOnClick([...table.tHead.rows[0].cells], (column, isNumeric, compare) => {
      const value = ({cells}) => {
        const text = cells[column].textContent.trim();
        return isNumeric ? parseFloat(text.replace(/[,<]/g, "")) : text;
      };
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => compare(value(a), value(b))));
    });
  }

  const browser = document.querySelector(".browser");
  const {columns, entries} = JSON.parse(browser.querySelector("script").textContent);
  const [search, more, count, body, head] = [".search", ".more", ".matched", "tbody", "thead tr"]
    .map(selector => browser.querySelector(selector));
  const filters = [...browser.querySelectorAll("select")];
  let shown = STEP;

  function details(entry) {
    const [row, cell, list] = [element("tr"), element("td"), element("dl")];
    [row.className, list.className, cell.colSpan] = ["opened", "fields", columns.length];
    for (const [name, lines] of entry.details) {
      const item = element("div");
      item.append(element("dt", name));
      for (const line of lines) {
        item.appendChild(element("dd")).append(...line.map((part, at) => at % 2 ? element("code", part) : part));
      }
      list.append(item);
    }
    row.appendChild(cell).append(list);
    return row;
  }

  function rowOf(entry) {
    const row = element("tr"), button = element("button", entry.texts[0]);
    row.appendChild(element("td")).append(button);
    entry.texts.slice(1).forEach((text, at) => {
      row.appendChild(element("td", text)).className = head.cells[at + 1].className;
    });
    button.ariaExpanded = "false";
    row.addEventListener("click", () => {
      const wasOpen = button.ariaExpanded === "true";
      button.ariaExpanded = String(!wasOpen);
      if (wasOpen) row.nextSibling.remove(); else row.after(details(entry));
    });
    return row;
  }

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = entries.filter(entry =>
      filters.every(({name, value}) => !value || entry.keys[name].includes(value))
      && entry.texts.some(text => text.toLowerCase().includes(wanted)));
    body.replaceChildren(...found.slice(0, shown).map(rowOf));
    count.textContent = `${found.length.toLocaleString("en")} of ${entries.length.toLocaleString("en")}`;
    more.hidden = found.length <= shown;
  }

  for (const filter of filters) {
    const values = [...new Set(entries.flatMap(entry => entry.keys[filter.name]))].sort();
    filter.append(...values.map(value => new Option(value, value)));
    filter.hidden = !values.length;
  }
  for (const control of [search, ...filters]) control.addEventListener("input", () => { shown = STEP; draw(); });
  more.addEventListener("click", () => { shown *= 4; draw(); });
  sortOnClick([...head.cells], (column, _, compare) => {
    entries.sort((one, other) => compare(one.values[column], other.values[column]));
    draw();
  });
  for (const pick of document.querySelectorAll("button.pick")) {
    const own = filters.find(({name}) => name === pick.name);
    pick.disabled = ![...own.options].some(option => option.value === pick.value);
    pick.addEventListener("click", () => {
      for (const control of [search, ...filters]) control.value = control === own ? pick.value : "";
      shown = STEP;
      draw();
      browser.scrollIntoView();
    });
  }
  draw();
}
