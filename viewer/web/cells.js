// Shows the server's descriptions of values: briefly in a row, or at length in an open record.

import { url } from "./api.js";
import { count, element, faint, number, plain, size } from "./elements.js";

/** @typedef {{kind: string, [detail: string]: any}} Cell See cell.rs. */

/** A list in a row shows this many pictures or players. */
const MEDIA_IN_A_ROW = 4;
/** A picture with no longer side than this is enlarged with sharp pixels. */
const SHARP_SIDE = 128;

/** @type {(cell: Cell) => boolean} */
const isPicture = (cell) => Boolean(cell.is_picture || cell.media_type?.startsWith("image/"));

/** @type {(cell: Cell) => Cell[]} The pictures, sounds and videos in a cell, at any depth. */
export function mediaIn(cell) {
  if (cell.kind === "list") return cell.items.flatMap(mediaIn);
  if (cell.kind === "map") return cell.entries.flatMap(([, item]) => mediaIn(item));
  return cell.kind === "media" || cell.is_picture ? [cell] : [];
}

/** @type {(cell: Cell) => string} */
export function typeOf(cell) {
  if (cell.kind === "array") return `${cell.dtype}[${cell.shape.join(", ")}]`;
  if (cell.kind === "scalar") return cell.class == null ? cell.type : "class";
  return cell.media_type ?? cell.kind;
}

/** @type {(name: string, cell: Cell, record: number, large?: boolean) => string} */
const address = (name, cell, record, large) => url(name, { record, at: cell.at.join("."), large });

/** @type {(cell: Cell, record: number) => HTMLElement} */
const download = (cell, record) =>
  element("a", { href: address("file", cell, record), download: "" }, "Download");

/**
 * @param {Cell} cell
 * @param {number} record
 * @param {boolean} isWhole
 * @returns {HTMLElement} A picture or a player. If the file does not decode, it becomes the reason.
 */
export function media(cell, record, isWhole) {
  const src = address(isPicture(cell) ? "thumbnail" : "file", cell, record, isWhole);
  const shown = isPicture(cell)
    ? element("img.picture", { loading: isWhole ? "eager" : "lazy", alt: typeOf(cell), src })
    : element(cell.media_type.split("/")[0], { controls: true, preload: "metadata", src });
  shown.addEventListener("load", () => {
    shown.classList.toggle("sharp", Math.max(shown.naturalWidth, shown.naturalHeight) <= SHARP_SIDE);
  });
  shown.addEventListener("error", async () => {
    const answer = isPicture(cell) && (await fetch(src).catch(() => null));
    const reason = answer && !answer.ok ? await answer.text() : "the browser cannot decode it";
    shown.replaceWith(element("span.undecodable", {}, `${typeOf(cell)}: `, plain(reason)));
  });
  return shown;
}

/** @type {(parts: any[], length: number) => any[]} */
const withCommas = (parts, length) => [
  parts.map((part, at) => [at > 0 && ", ", part]),
  parts.length < length && ", …",
];

/** @type {(bytes: number[]) => string} */
const hex = (bytes) => bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");

/**
 * @param {Cell} cell
 * @param {number} record
 * @returns {any} The value in a few lines.
 */
export function brief(cell, record) {
  const files = mediaIn(cell);
  if (files.length) {
    const shown = files.slice(0, MEDIA_IN_A_ROW).map((file) => media(file, record, false));
    return element("div.strip", {}, shown, files.length > MEDIA_IN_A_ROW && faint("…"));
  }
  switch (cell.kind) {
    case "null":
      return faint("null");
    case "scalar":
      if (cell.class == null) return element("span.number", {}, plain(cell.text));
      return [element("span.chip", {}, plain(cell.class)), " ", faint(cell.text)];
    case "text":
      return cell.bytes ? [plain(cell.text), cell.is_cut && "…"] : faint("empty");
    case "bytes":
      return [
        element("code", {}, hex(cell.head), cell.head.length < cell.bytes && " …"),
        " ",
        faint(size(cell.bytes)),
      ];
    case "array":
      return [element("code", {}, "[", withCommas(cell.items.map(plain), cell.length), "]")];
    case "list":
      return [
        "[",
        withCommas(
          cell.items.map((item) => brief(item, record)),
          cell.length,
        ),
        "]",
      ];
    default: {
      const entries = cell.entries.map(([name, item]) => [faint(plain(name), ": "), brief(item, record)]);
      return ["{", withCommas(entries, cell.length), "}"];
    }
  }
}

/**
 * @param {[string, Cell][]} entries
 * @param {number} length How many there are in all.
 * @param {number} record
 * @returns {any} Each value at length, beside its name and its type.
 */
export function fieldList(entries, length, record) {
  const field = ([name, cell]) => [
    element("dt", {}, plain(name), faint(typeOf(cell))),
    element("dd", {}, whole(cell, record)),
  ];
  return [element("dl.fields", {}, entries.map(field)), rest(entries.length, length, "value")];
}

/** @type {(shown: number, all: number, noun: string) => HTMLElement | false} */
const rest = (shown, all, noun) =>
  shown < all && caption(`The first ${number(shown)} of ${count(all, noun)}`);

/** @type {(...parts: any[]) => HTMLElement} */
const caption = (...parts) =>
  element(
    "p.caption",
    {},
    parts.filter(Boolean).map((part) => element("span", {}, part)),
  );

/** @type {(cell: Cell, record: number) => any} */
function whole(cell, record) {
  switch (cell.kind) {
    case "media":
      return [media(cell, record, true), caption(size(cell.bytes), download(cell, record))];
    case "text": {
      const json = !cell.is_cut && indented(cell.text);
      const text = json ? element("pre", {}, plain(json)) : element("div.prose", {}, brief(cell, record));
      return [text, cell.is_cut && caption(`The start of ${size(cell.bytes)}`, download(cell, record))];
    }
    case "bytes": {
      const amount = `${cell.head.length < cell.bytes ? "The start of " : ""}${size(cell.bytes)}`;
      return [element("pre.wide", {}, hexDump(cell.head)), caption(amount, download(cell, record))];
    }
    case "array": {
      const values = [arrayValues(cell), rest(cell.items.length, cell.length, "value")];
      if (!cell.is_picture) return values;
      return [media(cell, record, true), element("details", {}, element("summary", {}, "Values"), values)];
    }
    case "list":
      if (cell.items.every((item) => item.kind === "scalar" || item.kind === "null")) {
        return [element("div.values", {}, brief(cell, record)), rest(cell.items.length, cell.length, "item")];
      }
      return fieldList(
        cell.items.map((item, at) => [String(at), item]),
        cell.length,
        record,
      );
    case "map":
      return cell.length ? fieldList(cell.entries, cell.length, record) : "{}";
    default:
      return brief(cell, record);
  }
}

/** @type {(cell: Cell) => HTMLElement} An array of several dimensions has a line for each row. */
function arrayValues({ shape, items }) {
  if (shape.length === 1 || !items.length) return element("div.values", {}, plain(`[${items.join(", ")}]`));
  const [columns, width] = [shape.at(-1), Math.max(...items.map((item) => item.length))];
  const cells = items.map((item, at) => item.padStart(width) + ((at + 1) % columns ? "  " : "\n"));
  return element("pre.wide", {}, plain(cells.join("")));
}

/** @type {(bytes: number[]) => string} */
function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const line = bytes.slice(at, at + 16);
    const letters = String.fromCharCode(...line.map((byte) => (byte >= 32 && byte < 127 ? byte : 46)));
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex(line).padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

/** Deeper levels of JSON are indented no further. */
const MAX_INDENT = 20;

/**
 * @param {string} text
 * @returns {string | false} A JSON object or array over several lines. Its tokens stay as they are
 * spelled, since parsing and printing would round large numbers.
 */
function indented(text) {
  try {
    if (!(JSON.parse(text) instanceof Object)) return false;
  } catch {
    return false;
  }
  let depth = 0;
  const newLine = (step) => `\n${"  ".repeat(Math.min((depth += step), MAX_INDENT))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    return token === ":" ? ": " : token.trim();
  });
}
