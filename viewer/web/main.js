// Shows the screen that the address names, and handles the keys and the theme.

import { linkWith, place } from "./address.js";
import { ask } from "./api.js";
import { count, element, fill, notice, plain, size } from "./elements.js";
import { showOverview } from "./overview.js";
import { showRecord } from "./record.js";
import { showRecords } from "./records.js";
import { showShards } from "./shards.js";

const SCREENS = new Map([
  ["records", showRecords],
  ["overview", showOverview],
  ["shards", showShards],
]);
const screen = document.getElementById("screen");
const tabs = [...document.querySelectorAll("nav a")];

/** The screen that is shown: its link without any open record, and how to stop or update it. */
let current = { link: "", request: new AbortController(), update: undefined };

/** @param {object} summary */
async function show(summary) {
  const withoutRecord = linkWith({ record: null });
  if (withoutRecord === current.link) return current.update?.();
  current.request.abort();
  const shown = (current = { link: withoutRecord, request: new AbortController(), update: undefined });
  const name = summary.error ? "shards" : SCREENS.has(place().screen) ? place().screen : "records";
  for (const [at, tab] of tabs.entries()) {
    const isCurrent = [...SCREENS.keys()][at] === name;
    tab.ariaCurrent = String(isCurrent);
    // A tab leads back to where its screen was left.
    if (isCurrent && place().screen === name) tab.href = withoutRecord;
  }
  if (place().record == null) showRecord(() => false);
  const content = element("div");
  fill(
    screen,
    summary.error &&
      notice("bad", element("strong", {}, "The dataset does not open"), " ", plain(summary.error)),
    content,
  );
  scrollTo(0, 0);
  try {
    shown.update = await SCREENS.get(name)(content, summary, shown.request.signal);
    if (current === shown) shown.update?.();
  } catch (error) {
    if (current === shown) fill(content, notice("bad", plain(error.message)));
  }
}

/** @param {number} step */
function moveFocus(step) {
  const links = [...screen.querySelectorAll(".open")];
  const next = links[Math.max(links.indexOf(document.activeElement) + step, 0)];
  next?.focus({ preventScroll: true });
  next?.closest("[data-index]").scrollIntoView({ block: "nearest" });
}

/** @type {(selector: string) => () => void} */
const click = (selector) => () => document.querySelector(selector)?.click();
/** @type {(id: string) => () => void} */
const focus = (id) => () => document.getElementById(id)?.select();

const KEYS = {
  ArrowLeft: click('[aria-label="Previous page"]'),
  ArrowRight: click('[aria-label="Next page"]'),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  g: focus("index"),
  "/": focus("find"),
  r: click("#random"),
  v: click('#layouts [aria-current="false"]'),
  1: () => tabs[0].click(),
  2: () => tabs[1].click(),
  3: () => tabs[2].click(),
  "?": click("#show-keys"),
};
const KEYS_IN_A_RECORD = {
  ArrowLeft: click('[aria-label="Previous record"]'),
  ArrowRight: click('[aria-label="Next record"]'),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select, audio, video")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const action = (document.querySelector("dialog[open]") ? KEYS_IN_A_RECORD : KEYS)[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

document.getElementById("show-keys").onclick = () => document.getElementById("keys").showModal();

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").onclick = () => {
  const isDark = root.style.colorScheme
    ? root.style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.style.colorScheme = isDark ? "light" : "dark"));
};

try {
  const summary = await ask("summary");
  document.title = `${summary.name} · recshard`;
  fill(document.getElementById("name"), plain(summary.name));
  const facts = [count(summary.records ?? 0, "record"), summary.view ? "saved view" : size(summary.bytes)];
  fill(
    document.getElementById("facts"),
    !summary.error && facts.map((fact) => element("span.badge", {}, fact)),
  );
  addEventListener("hashchange", () => show(summary));
  show(summary);
} catch (error) {
  fill(screen, notice("bad", plain(error.message)));
}
