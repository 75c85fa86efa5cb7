// The map of shards and chunks, and the validation that marks damage on it.

import { link, linkWith, place } from "./address.js";
import { ask } from "./api.js";
import {
  count,
  element,
  faint,
  fill,
  notice,
  number,
  pageLink,
  plain,
  section,
  size,
  span,
  table,
  waiting,
} from "./elements.js";

const POLL_MILLISECONDS = 200;

/**
 * @param {HTMLElement} screen
 * @param {object} summary
 * @param {AbortSignal} signal
 */
export async function showShards(screen, summary, signal) {
  const start = Number(place().start ?? 0);
  fill(screen, waiting("Reading…"));
  const { shards, parity, page_size } = await ask("shards", { index: start }, { signal });
  const maps = shards.map((shard) => ({
    shard,
    strip: element("div.chunks"),
    verdict: element("span"),
    problems: [],
  }));
  const check = element("div.check");
  const pageOf = (shard) => linkWith({ start: shard - (shard % page_size) || null });

  let timer;
  const update = async (method) => {
    clearTimeout(timer);
    try {
      const status = await ask("validation", {}, { method, signal });
      fill(check, validation(status, update, pageOf, summary));
      markDamage(maps, status);
      if (status.state === "running") timer = setTimeout(() => update("GET"), POLL_MILLISECONDS);
    } catch (error) {
      if (!signal.aborted) fill(check, notice("bad", plain(error.message)));
    }
  };

  const turn = (name, label, at) => pageLink(name, label, at >= 0 && at < summary.shards && pageOf(at));
  const pager = element(
    "div.pager",
    {},
    faint(
      `${span({ start: start + 1, end: start + shards.length + 1 })} of ${count(summary.shards, "shard")}`,
    ),
    element(
      "div.segments",
      {},
      turn("Previous page", "‹", start - page_size),
      turn("Next page", "›", start + page_size),
    ),
  );
  const row = ({ shard, strip, verdict }) => [
    [element("code", {}, plain(shard.name)), summary.view && element("div.faint", {}, plain(shard.source))],
    shard.records.end > shard.records.start ? span(shard.records) : faint("none"),
    size(shard.bytes),
    strip,
    shard.parity === "nothing" ? faint("nothing") : shard.parity,
    verdict,
  ];
  const list = table(["Shard", "Records", "Size", "Chunks", "Parity covers", "State"], maps.map(row));
  list.classList.add("shards");
  fill(
    screen,
    check,
    shards.length > 0 &&
      section(
        "Shards",
        parityNote(parity),
        summary.shards > page_size && element("div.toolbar", {}, pager),
        list,
      ),
  );
  await update("GET");
  // One shard is opened at a time, which leaves the browser's connections free for the rest.
  for (const map of maps) {
    map.blocks = await ask("chunks", { index: map.shard.number }, { signal }).catch((error) => {
      if (signal.aborted) throw error;
      map.strip.title = error.message;
      return [];
    });
    drawChunks(map, summary);
  }
}

/** @type {(parity: (object | null)[]) => string} */
function parityNote(parity) {
  const sets = parity.filter(Boolean);
  if (!sets.length) return "no parity; recshard protect adds it";
  const sum = (key) => size(sets.reduce((total, set) => total + set[key], 0));
  return `${sum("bytes")} of parity, which can rebuild up to ${sum("max_loss")}`;
}

/** @type {(map: object, summary: object) => void} */
function drawChunks(map, summary) {
  const draw = (block) => {
    const title = `${count(block.chunks, `${block.layout} chunk`)}, ${block.codec}, ${size(block.bytes.end - block.bytes.start)}: records ${span(block.records)}`;
    // The records of a view have other indices than those of its sources.
    const made = summary.view
      ? element("span", { title })
      : element("a", { title, tabIndex: -1, href: link("records", { start: block.records.start }) });
    made.style.flexGrow = block.bytes.end - block.bytes.start;
    return made;
  };
  fill(
    map.strip,
    map.blocks.length
      ? map.blocks.map(draw)
      : map.shard.records.end > map.shard.records.start && element("em", {}, "missing or unreadable"),
  );
  colourChunks(map);
}

/** @type {(maps: object[], status: object) => void} */
function markDamage(maps, { state, reports = [] }) {
  for (const map of maps) {
    const report = reports.find(({ damaged_shards }) => damaged_shards.includes(map.shard.number));
    map.problems = reports
      .flatMap(({ problems }) => problems)
      .filter(({ shard }) => shard === map.shard.number);
    const [tone, words] = !report
      ? ["good", "Sound"]
      : report.restorable
        ? ["warning", "Restorable"]
        : ["bad", report.command ? "Damaged" : "Unreadable"];
    fill(map.verdict, state === "finished" ? element(`span.badge.${tone}`, {}, words) : faint("not checked"));
    map.strip.classList.toggle("checked", state === "finished");
    colourChunks(map);
  }
}

/** @type {(map: object) => void} */
function colourChunks({ strip, blocks = [], problems }) {
  const isHit = ({ bytes, records }) =>
    problems.some((problem) =>
      problem.records?.end > problem.records?.start
        ? problem.records.start < records.end && records.start < problem.records.end
        : problem.offset != null && bytes.start <= problem.offset && problem.offset < bytes.end,
    );
  blocks.forEach((block, at) => strip.children[at].classList.toggle("hit", isHit(block)));
}

/** @type {(status: object, update: (method: string) => void, pageOf: (shard: number) => string, summary: object) => any} */
function validation(status, update, pageOf, summary) {
  const button = (selector, label, method) =>
    element(selector, { type: "button", onclick: () => update(method) }, label);
  const bar = (title, words, ...rest) =>
    element(
      "div.check-head",
      {},
      element("div", {}, element("strong", {}, title), element("div.faint", {}, words)),
      rest,
    );
  const again = button("button", "Validate again", "POST");
  switch (status.state) {
    case "idle":
      return bar(
        "Not checked yet",
        `Validating reads all ${size(summary.bytes)} and changes nothing.`,
        button("button.primary", "Validate", "POST"),
      );
    case "running": {
      const progress = element("progress", { max: status.total || 1, value: status.done });
      return bar(
        "Validating…",
        `${size(status.done)} of ${size(status.total || summary.bytes)}`,
        progress,
        button("button", "Stop", "DELETE"),
      );
    }
    case "failed":
      return [bar("The check did not finish", plain(status.error), again)];
  }
  const sum = (key) => status.reports.reduce((total, report) => total + report[key], 0);
  const damaged = status.reports.filter((report) => report.problem_count);
  const warnings = status.reports
    .flatMap((report) => report.warnings)
    .map((warning) => notice("warning", plain(warning)));
  if (!damaged.length)
    return [
      bar(
        `Every byte ${summary.view ? "of its sources " : ""}is as it was written`,
        `${count(sum("records"), "record")} checked.`,
        again,
      ),
      warnings,
    ];
  const more = damaged.some((report) => report.open_ended) ? ", and an unknown number more" : "";
  const lost = `${count(sum("lost_records"), "record")} affected${more}.`;
  return [
    bar(`Found ${count(sum("problem_count"), "problem")}`, lost, again),
    damaged.map((report) => findings(report, pageOf, summary)),
    warnings,
  ];
}

/** @type {(report: object, pageOf: (shard: number) => string, summary: object) => any} */
function findings({ restorable, command, problems, problem_count }, pageOf, summary) {
  const remedy = restorable
    ? "Parity covers all of this damage. This command puts the files back, byte for byte:"
    : "Parity does not cover all of this damage. Put the files back from a copy, or save the intact records with this command:";
  const copy = element("button", { type: "button" }, "Copy");
  copy.onclick = () => navigator.clipboard.writeText(command).then(() => fill(copy, "Copied"));
  const problem = ({ message, shard, records }) =>
    element(
      "li",
      {},
      plain(message),
      shard != null &&
        summary.shards > 1 &&
        pageOf(shard) !== linkWith({}) &&
        element("a", { href: pageOf(shard) }, "Show the shard"),
      records &&
        !summary.view &&
        !summary.error &&
        element(
          "a",
          { href: link("records", { start: Math.max(records.start - 2, 0) }) },
          "Show the records",
        ),
    );
  return [
    command &&
      notice(
        restorable ? "warning" : "bad",
        remedy,
        element("div.command", {}, element("code", {}, plain(command)), copy),
      ),
    element(
      "ul.problems",
      {},
      problems.map(problem),
      problem_count > problems.length &&
        element("li", {}, faint(`and ${number(problem_count - problems.length)} more`)),
    ),
  ];
}
