// The place in the viewer lives in the address, as in #records?start=96&record=100.

/** @typedef {Record<string, string | number | null | undefined>} Changes */

/** @returns {Record<string, string>} The screen and its parameters. */
export function place() {
  const [screen, query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), screen: screen || "records" };
}

/**
 * @param {string} screen
 * @param {Changes} parameters Those that are null are left out.
 * @returns {string}
 */
export function link(screen, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `#${screen}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/**
 * @param {Changes} changes
 * @returns {string} A link to the current place with these parameters changed.
 */
export function linkWith(changes) {
  const { screen, ...parameters } = place();
  return link(screen, { ...parameters, ...changes });
}

/** @param {Changes} changes */
export function go(changes) {
  location.hash = linkWith(changes);
}
