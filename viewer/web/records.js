// The screen of records: a table or a grid, with paging, a random sample and a search.

import { go, link, linkWith, place } from "./address.js";
import { ask } from "./api.js";
import { brief, media, mediaIn, typeOf } from "./cells.js";
import { count, element, faint, fill, notice, number, pageLink, plain, span, waiting } from "./elements.js";
import { showRecord, unreadable } from "./record.js";

const MAX_COLUMNS = 100;
const FIELDS_ON_A_CARD = 4;

/**
 * @param {HTMLElement} screen
 * @param {object} summary
 * @param {AbortSignal} signal
 * @returns {Promise<() => void>} What to call when only the open record has changed.
 */
export async function showRecords(screen, summary, signal) {
  const { seed, field, value = "" } = place();
  const start = Number(place().start ?? 0);
  const isInOrder = seed == null && field == null;
  const [tools, content] = [element("div.toolbar"), element("div")];
  fill(tools, toolbar(summary, [], place().layout));
  fill(
    content,
    waiting(field == null ? "Reading…" : "Searching. Without a key index, this reads every record…"),
  );
  fill(screen, tools, content);

  let page;
  try {
    page = await ask("records", { start, seed, field, value }, { signal });
  } catch (error) {
    if (signal.aborted) throw error;
    fill(content, notice("bad", plain(error.message)));
    return () => showRecord(() => false);
  }
  const { rows, total, rebuilt } = page;
  const names = [...new Set(rows.flatMap((row) => row.fields.map(([name]) => name)))];
  const layout = place().layout ?? (suitsGrid(rows, names) ? "grid" : "table");
  const pages = pager(start, rows.length, total, summary.page_size);
  fill(tools, toolbar(summary, names, layout), pages);
  fill(
    content,
    rebuilt.length > 0 && rebuiltNotice(rebuilt),
    !isInOrder && listingNote(total),
    rows.length ? (layout === "grid" ? grid(rows) : recordTable(rows, names)) : emptyNote(total),
  );

  const neighbour = (index, step) => {
    const at = rows.findIndex((row) => row.index === index);
    if (at >= 0 && rows[at + step]) return { record: rows[at + step].index };
    if (!isInOrder || index + step < 0 || index + step >= total) return false;
    return { record: index + step, start: step > 0 ? index + 1 : Math.max(index - summary.page_size, 0) };
  };
  let opened = null;
  return () => {
    showRecord(neighbour);
    if (place().record == null) content.querySelector(`[data-index="${opened}"] .open`)?.focus();
    opened = Number(place().record);
  };
}

/** @type {(row: object) => object | undefined} The first picture, sound or video of a record. */
const cover = (row) => row.fields.flatMap(([, cell]) => mediaIn(cell))[0];

/** @type {(rows: object[], names: string[]) => boolean} True for pictures or videos with few other fields. */
const suitsGrid = (rows, names) =>
  names.length <= FIELDS_ON_A_CARD + 1 &&
  rows.map(cover).some((cell) => cell && !cell.media_type?.startsWith("audio/"));

/** @type {(cell: object) => boolean} Whether a value needs a wide column. */
const isLong = (cell) =>
  !mediaIn(cell).length &&
  (cell.kind === "text" ? cell.text.length > 30 : !["null", "scalar"].includes(cell.kind));

/** @type {(summary: object, names: string[], layout?: string) => any[]} */
function toolbar(summary, names, layout) {
  const { field, value = "" } = place();
  const inLayout = (parameters) => link("records", { ...parameters, layout: place().layout });
  const form = (action, ...children) => {
    const onsubmit = (event) => {
      event.preventDefault();
      action();
    };
    return element("form", { onsubmit }, children);
  };

  const index = element("input", {
    id: "index",
    placeholder: "Go to index",
    ariaLabel: "Go to index",
    inputMode: "numeric",
    autocomplete: "off",
  });
  index.oninput = () => index.setCustomValidity("");
  const jump = () => {
    const digits = index.value.replace(/[\s,_]/g, "");
    if (/^\d+$/.test(digits) && Number(digits) < summary.records) {
      location.hash = inLayout({ start: Number(digits) });
    } else {
      index.setCustomValidity(`The dataset has ${count(summary.records, "record")}, numbered from 0.`);
      index.reportValidity();
    }
  };

  const choices = [
    ...new Set([...summary.keys, ...(summary.keys.length ? [] : names), ...(field == null ? [] : [field])]),
  ];
  const option = (name) => element("option", { value: name, selected: name === field }, name);
  const key = element("select", { ariaLabel: "Field" }, choices.map(option));
  const wanted = element("input", {
    id: "find",
    type: "search",
    placeholder: "Find a value",
    ariaLabel: "Find a value",
    value,
    autocomplete: "off",
  });
  const find = () =>
    (location.hash = inLayout(wanted.value ? { field: key.value, value: wanted.value } : {}));

  const draw = () => (location.hash = inLayout({ seed: Math.floor(Math.random() * 1e9) }));
  const choice = (name, label) =>
    element(
      "a.button",
      { href: linkWith({ layout: name, record: null }), ariaCurrent: String(name === layout) },
      label,
    );
  return [
    element("div.segments", { id: "layouts" }, choice("table", "Table"), choice("grid", "Grid")),
    ["fields", "json", "tf.example"].includes(summary.encoding) &&
      element("div.segments", {}, form(find, key, wanted)),
    form(jump, index),
    element("button", { id: "random", type: "button", onclick: draw }, "Random sample"),
  ];
}

/** @type {(start: number, shown: number, total: number, pageSize: number) => HTMLElement} */
function pager(start, shown, total, pageSize) {
  const to = (name, label, at) =>
    pageLink(name, label, at !== false && linkWith({ start: at || null, record: null }));
  const [hasEarlier, hasLater] = [start > 0, start + shown < total];
  const isInOrder = place().seed == null && place().field == null;
  const first = start + (isInOrder ? 0 : 1);
  return element(
    "div.pager",
    {},
    shown > 0 && faint(`${span({ start: first, end: first + shown })} of ${number(total)}`),
    element(
      "div.segments",
      {},
      to("First page", "«", hasEarlier && 0),
      to("Previous page", "‹", hasEarlier && Math.max(Math.min(start, total) - pageSize, 0)),
      to("Next page", "›", hasLater && start + shown),
      to("Last page", "»", hasLater && Math.floor((total - 1) / pageSize) * pageSize),
    ),
  );
}

/** @type {(total: number) => HTMLElement} */
function listingNote(total) {
  const { seed, field, value = "", layout } = place();
  const words =
    field == null
      ? `A random sample, drawn with the seed ${seed}.`
      : [`${count(total, "record")} with `, element("code", {}, plain(field), " = ", plain(value)), "."];
  return element(
    "p.listing",
    {},
    words,
    " ",
    element("a", { href: link("records", { layout }) }, "Show all in order"),
  );
}

/** @type {(total: number) => HTMLElement} */
const emptyNote = (total) =>
  element("p.empty", {}, total ? "This page lies past the last record." : "There are no records.");

/** @type {(faults: string[]) => HTMLElement} */
function rebuiltNotice(faults) {
  const words = `Parity stands in for ${count(faults.length, "damaged file")}. Rebuilt records are checked like any others. `;
  return notice("warning", words, element("a", { href: link("shards") }, "Check the shards"));
}

/** @type {(row: object) => HTMLElement} */
const openLink = (row) => element("a.open", { href: linkWith({ record: row.index }) }, number(row.index));

/** @type {(selector: string, row: object, ...children: any[]) => HTMLElement} A row or a card that opens its record. */
function opening(selector, row, ...children) {
  const onclick = (event) => {
    if (!event.target.closest("a, audio, video") && getSelection().isCollapsed) go({ record: row.index });
  };
  const made = element(row.error ? `${selector}.damaged` : selector, { onclick }, children);
  made.dataset.index = row.index;
  return made;
}

/** @type {(rows: object[], allNames: string[]) => any} */
function recordTable(rows, allNames) {
  const names = allNames.slice(0, MAX_COLUMNS);
  const cells = rows.map((row) => new Map(row.fields));
  const heading = (name) => {
    const present = cells.map((row) => row.get(name)).filter((cell) => cell && cell.kind !== "null");
    const types = new Set(present.map(typeOf));
    const kinds = new Set(
      present.map((cell) => (cell.kind === "array" ? `${cell.dtype} array` : typeOf(cell))),
    );
    return element(
      "th",
      { scope: "col" },
      plain(name),
      faint([...(types.size > 1 ? kinds : types)].slice(0, 3).join(", ") || "null"),
    );
  };
  const value = (cell, index) =>
    element("td", {}, cell && element(isLong(cell) ? "div.brief.long" : "div.brief", {}, brief(cell, index)));
  const line = (row, at) =>
    opening(
      "tr",
      row,
      element("th", { scope: "row" }, openLink(row)),
      row.error
        ? element("td", { colSpan: names.length || 1 }, unreadable(row))
        : names.map((name) => value(cells[at].get(name), row.index)),
    );
  const head = element(
    "thead",
    {},
    element("tr", {}, element("th", {}, "#"), names.map(heading), !names.length && element("th")),
  );
  const isCut = allNames.length > names.length || rows.some((row) => row.field_count > row.fields.length);
  return [
    isCut &&
      element(
        "p.listing",
        {},
        `The table has the first ${names.length} fields. Open a record to see them all.`,
      ),
    element("div.panel.records", {}, element("table", {}, head, element("tbody", {}, rows.map(line)))),
  ];
}

/** @type {(rows: object[]) => HTMLElement} */
function grid(rows) {
  const card = (row) => {
    const others = row.fields.filter(([, cell]) => !mediaIn(cell).length);
    // A class is shown once, though a folder of classes gives both its name and its label.
    const classes = new Set(others.map(([, cell]) => cell.class));
    const shown = others.filter(([, cell]) => cell.kind !== "text" || !classes.has(cell.text));
    const line = ([name, cell]) => element("div.brief", {}, faint(plain(name)), " ", brief(cell, row.index));
    return opening(
      "article.card",
      row,
      row.error && element("div.cover", {}, element("strong", {}, row.is_damaged ? "Damaged" : "Unreadable")),
      cover(row) && element("div.cover", {}, media(cover(row), row.index, false)),
      element(
        "div.lines",
        {},
        openLink(row),
        row.error ? element("div.brief", {}, plain(row.error)) : shown.slice(0, FIELDS_ON_A_CARD).map(line),
      ),
    );
  };
  return element(rows.some(cover) ? "div.grid.covered" : "div.grid", {}, rows.map(card));
}
