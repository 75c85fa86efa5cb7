// Builds elements, and words for numbers. Strings only ever become text nodes.

/**
 * @param {string} selector A tag and its classes, as in "span.faint.small".
 * @param {Record<string, unknown>} properties
 * @param {...any} children Nodes, strings and arrays of them. Null and false are left out.
 * @returns {HTMLElement}
 */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  fill(made, children);
  return made;
}

/**
 * @param {Element} parent
 * @param {...any} children As for `element`. They replace the parent's own.
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) parent.append(child);
  }
}

/** Control characters, and those that would reorder the text around them. */
const HIDDEN = /([\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069])/;

/**
 * @param {string} text From a dataset.
 * @returns {HTMLElement} The text, with its hidden characters spelled out.
 */
export function plain(text) {
  const spell = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const parts = text.split(HIDDEN);
  return element(
    "bdi",
    {},
    parts.map((part, at) => (at % 2 ? element("mark", {}, spell(part)) : part)),
  );
}

/** @type {(...children: any[]) => HTMLElement} */
export const faint = (...children) => element("span.faint", {}, children);

/** @type {(tone: "good" | "warning" | "bad", ...children: any[]) => HTMLElement} */
export const notice = (tone, ...children) => element(`div.notice.${tone}`, { role: "status" }, children);

/** @type {(words: string) => HTMLElement} */
export const waiting = (words) => element("p.empty.waiting", {}, words);

/** @type {(title: string, note: any, ...children: any[]) => HTMLElement} */
export const section = (title, note, ...children) =>
  element("section", {}, element("h2", {}, title, note && faint(note)), children);

/**
 * @param {any[]} headings
 * @param {any[][]} rows
 * @returns {HTMLElement}
 */
export function table(headings, rows) {
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  const head = element("thead", {}, line("th", headings));
  const body = element(
    "tbody",
    {},
    rows.map((row) => line("td", row)),
  );
  return element("div.panel", {}, element("table", {}, head, body));
}

/**
 * @param {string} name What a screen reader says.
 * @param {string} label
 * @param {string | false} href Without one, the link is disabled.
 * @returns {HTMLElement}
 */
export function pageLink(name, label, href) {
  return element("a.button", { ariaLabel: name, ...(href ? { href } : { ariaDisabled: "true" }) }, label);
}

/** @type {(value: number) => string} */
export const number = (value) => value.toLocaleString("en-US");

/** @type {(value: number, noun: string) => string} */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @type {(range: {start: number, end: number}) => string} */
export const span = ({ start, end }) =>
  end - start > 1 ? `${number(start)} – ${number(end - 1)}` : number(start);

/** @type {(bytes: number) => string} */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  const value = bytes / 1024 ** power;
  const digits = power && value < 100 ? 1 : 0;
  return `${value.toFixed(digits)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}
