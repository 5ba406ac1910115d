// The list of sentences: filters, order, pages and links. Only one page of it is ever in the document.

const PAGE_SIZE = 50;
const rows = [...document.querySelectorAll("script.rows")].flatMap((node, chunk) =>
  readJson(node).map((row, place) => Object.assign(row, { chunk, place, number: parseFloat(row.value) })),
);
const known = (number) => (Number.isNaN(number) ? Infinity : number); // rows without the figure come last
const SORT_KEYS = {
  given: () => 0,
  id: (row) => row.id,
  highest: (row) => known(-row.number),
  lowest: (row) => known(row.number),
  longest: (row) => -row.length,
  shortest: (row) => row.length || Infinity,
};
let matching = rows;
let page = 0;

function offer(select, values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  for (const [value, count] of [...counts].sort()) {
    select.append(element("option", { value }, `${value} (${grouped(count)})`));
  }
}

function queryTest(query) {
  if (!query) return () => true;
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu");
  const id = /^#\d+$/.test(query) ? Number(query.slice(1)) : null;
  return (row) => row.id === id || row.texts.some((text) => pattern.test(text));
}

function applyFilters() {
  const [kind, tag, key] = [byId("kind").value, byId("tag").value, SORT_KEYS[byId("order").value]];
  const hasQuery = queryTest(byId("query").value.trim());
  matching = rows.filter((row) => (!kind || row.kind === kind) && (!tag || row.tags.includes(tag)) && hasQuery(row));
  matching.sort((a, b) => key(a) - key(b) || 0);
  showPage(0);
}

function showPage(number) {
  page = number;
  const start = page * PAGE_SIZE;
  const shown = matching.slice(start, start + PAGE_SIZE);
  byId("rows").replaceChildren(...shown.map(rowView));
  byId("status").textContent = shown.length
    ? `${grouped(start + 1)} to ${grouped(start + shown.length)} of ${grouped(matching.length)}`
    : "No sentence matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE_SIZE >= matching.length;
}

function turnPage(step) {
  showPage(page + step);
  byId("status").focus();
}

function tickBox(row) {
  const box = element("input", { type: "checkbox", "aria-label": `Output ${row.id} is acceptable` });
  box.checked = isAccepted(row);
  box.addEventListener("change", () => {
    setTick(row, box.checked);
    showTickStatus(rows);
  });
  return element("label", {}, box, " acceptable");
}

function rowView(row) {
  const opener = element("button", { type: "button", "aria-expanded": "false" }, "Open");
  const head = element(
    "div",
    { class: "head" },
    opener,
    element("a", { href: `#s${row.id}` }, `#${row.id}`),
    row.badges.flatMap((name, index) => [index > 0 && "→", element("span", { class: `badge ${name}` }, name)]),
    row.value && element("span", {}, `${options.value_name} ${row.value}`),
    row.tags.map((tag) => element("span", { class: "tag" }, tag)),
    row.accepted !== null && tickBox(row),
  );
  const texts = row.texts.flatMap((text, index) => [
    element("dt", {}, options.columns[index]),
    sentenceCell(index === 0, text.trim() ? text : blank()),
  ]);
  const item = element("li", { id: `s${row.id}` }, head, element("dl", { class: "texts" }, texts), element("div"));
  opener.addEventListener("click", () => setOpen(item, row, opener.getAttribute("aria-expanded") === "false"));
  return item;
}

async function setOpen(item, row, open) {
  const [head, texts, panels] = item.children;
  panels.replaceChildren(...(open ? await sentenceViews(row) : []));
  texts.hidden = open;
  head.firstChild.setAttribute("aria-expanded", open);
  head.firstChild.textContent = open ? "Close" : "Open";
}

async function followLink() {
  const id = location.hash.match(/^#s(\d+)$/)?.[1];
  if (id === undefined) return;
  const row = rows.find((candidate) => candidate.id === Number(id));
  if (!row) {
    byId("status").textContent = `This page does not list id ${id}.`;
    byId("status").focus();
    return;
  }
  if (!matching.includes(row)) {
    byId("filters").reset();
    applyFilters();
  }
  if (!byId(`s${row.id}`)) showPage(Math.floor(matching.indexOf(row) / PAGE_SIZE));
  const item = byId(`s${row.id}`);
  await setOpen(item, row, true);
  item.scrollIntoView();
  item.querySelector("button").focus({ preventScroll: true });
}

offer(byId("kind"), rows.map((row) => row.kind));
offer(byId("tag"), rows.flatMap((row) => row.tags));
byId("query").addEventListener("input", applyFilters);
for (const id of ["kind", "tag", "order"]) byId(id).addEventListener("change", applyFilters);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
window.addEventListener("hashchange", followLink);
if (options.run) {
  byId("save").addEventListener("click", () => saveErrors(rows));
  byId("undo").addEventListener("click", () => {
    if (!confirm("Undo all your ticks on this page?")) return;
    ticks.clear();
    storeTicks();
    showTickStatus(rows);
    showPage(page);
  });
  showTickStatus(rows);
}
applyFilters();
followLink();
