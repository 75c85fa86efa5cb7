// The overview: counts and sizes, how a view was made, the fields, and histograms.

import { link } from "./address.js";
import { ask } from "./api.js";
import { count, element, faint, fill, number, plain, section, size, table, waiting } from "./elements.js";

const LABELS_SHOWN = 10;
const CLASSES_SHOWN = 40;
const FIELDS_SHOWN = 1000;

/**
 * @param {HTMLElement} screen
 * @param {object} summary
 * @param {AbortSignal} signal
 */
export async function showOverview(screen, summary, signal) {
  const known = [figures(summary), summary.view && viewSteps(summary.view)];
  fill(screen, known, waiting("Reading a sample…"));
  const overview = await ask("overview", {}, { signal });
  const notes = [...(summary.digest ? [["Content digest", summary.digest]] : []), ...overview.notes];
  fill(
    screen,
    known,
    overview.fields.length > 0 && fields(overview, summary),
    overview.classes.map(classes),
    overview.histograms.length > 0 &&
      section(
        "Distributions",
        sampleNote(overview, summary),
        element("div.charts", {}, overview.histograms.map(chart)),
      ),
    notes.length > 0 &&
      section(
        "Notes",
        null,
        table(
          ["Name", "Value"],
          notes.map(([name, note]) => [plain(name), element("div.values", {}, plain(note))]),
        ),
      ),
  );
}

/** @type {(summary: object) => HTMLElement} */
function figures({ records, bytes, record_bytes, shards, encoding, view }) {
  const figure = (label, value) => element("div.figure", {}, faint(label), element("strong", {}, value));
  return element(
    "div.figures",
    {},
    figure("Records", number(records)),
    figure(view ? "Stored in its sources" : "Stored", size(bytes)),
    figure("Decoded", `${view ? "about " : ""}${size(record_bytes)}`),
    figure(view ? "Shards of its sources" : "Shards", number(shards)),
    figure("Encoding", encoding),
  );
}

/** @type {(steps: object[]) => HTMLElement} */
function viewSteps(steps) {
  const rows = steps.map(({ kind, of, detail }, at) => [
    faint(`#${at}`),
    kind,
    element("code", {}, of.join(", ")),
    plain(detail),
  ]);
  return section("How this view was made", null, table(["", "Step", "Of", "Detail"], rows));
}

/** @type {(overview: object, summary: object) => HTMLElement} */
function fields({ fields, counted }, { records }) {
  const amount = (value) => (value ? number(value) : faint("0"));
  const rows = fields
    .slice(0, FIELDS_SHOWN)
    .map(({ name, type, media, nulls, absent }) => [
      element("strong", {}, plain(name)),
      [element("code", {}, plain(type)), " ", faint(Object.keys(media ?? {}).join(", "))],
      amount(nulls),
      amount(absent),
    ]);
  const notes = [
    fields.length > FIELDS_SHOWN && `the first ${number(FIELDS_SHOWN)} of ${number(fields.length)}`,
    counted < records && `in a sample of ${count(counted, "record")}`,
  ];
  return section("Fields", notes.filter(Boolean).join(", "), table(["Name", "Type", "Null", "Absent"], rows));
}

/** @type {(feature: {field: string, names: [number, string][]}) => HTMLElement} */
function classes({ field, names }) {
  const chip = ([label, name]) =>
    element(
      "a.chip",
      { href: link("records", { field, value: label }) },
      faint(String(label)),
      " ",
      plain(name),
    );
  const chips = element("div.chips");
  const showAll = () => fill(chips, names.map(chip));
  const more = names.length - CLASSES_SHOWN;
  fill(
    chips,
    names.slice(0, CLASSES_SHOWN).map(chip),
    more > 0 && element("button", { onclick: showAll }, `${number(more)} more`),
  );
  return section("Classes", [`${number(names.length)} in `, plain(field)], chips);
}

/** @type {(overview: object, summary: object) => string} */
function sampleNote({ sampled, unreadable, runs }, { records }) {
  const without = unreadable ? `, without ${number(unreadable)} that cannot be read` : "";
  if (sampled + unreadable === records) return `from all ${count(records, "record")}${without}`;
  const method = runs ? `in ${runs} evenly spaced runs` : "drawn at random";
  return `from a sample of ${count(sampled, "record")}, ${method}${without}`;
}

/** @type {(histogram: object) => HTMLElement} */
function chart(histogram) {
  const isLabels = histogram.kind === "labels";
  const about = isLabels ? count(histogram.counts.length, "value") : histogram.unit;
  return element(
    "figure.chart",
    {},
    element("figcaption", {}, plain(histogram.name), faint(about)),
    isLabels ? labelBars(histogram) : bins(histogram),
  );
}

/** @type {(side: "width" | "height", share: number) => HTMLElement} */
function bar(side, share) {
  const made = element("i");
  made.style[side] = `${share * 100}%`;
  return made;
}

/** @type {(histogram: object) => any} */
function labelBars({ counts }) {
  const total = counts.reduce((sum, [, records]) => sum + records, 0);
  const line = ([label, records]) => [
    plain(label),
    element("div.track", { title: count(records, "record") }, bar("width", records / counts[0][1])),
    faint(`${((records / total) * 100).toFixed(1)}%`),
  ];
  const more = counts.length - LABELS_SHOWN;
  return [
    element("div.labels", {}, counts.slice(0, LABELS_SHOWN).map(line)),
    more > 0 && faint(`and ${number(more)} rarer`),
  ];
}

/** @type {(histogram: object) => any} */
function bins({ unit, min, median, max, width, counts }) {
  const spell = (value) => {
    if (unit === "bytes") return size(value);
    if (value && (Math.abs(value) >= 1e15 || Math.abs(value) < 1e-4)) return value.toExponential(2);
    return Number.isInteger(value)
      ? number(value)
      : value.toLocaleString("en-US", { maximumSignificantDigits: 5 });
  };
  if (min === max) return element("p.constant", {}, faint("always "), spell(min));
  const most = Math.max(...counts);
  const bin = (records, at) =>
    element(
      "div",
      { title: `From ${spell(min + at * width)}: ${count(records, "record")}` },
      records > 0 && bar("height", records / most),
    );
  return [
    element("div.bins", {}, counts.map(bin)),
    element("div.axis", {}, faint(spell(min)), faint(`median ${spell(median)}`), faint(spell(max))),
  ];
}
