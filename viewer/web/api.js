// Requests to the server. Addresses are relative, so they carry the page's token.

/**
 * @param {string} name
 * @param {Record<string, unknown>} parameters Those that are null are left out.
 * @returns {string}
 */
export function url(name, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `api/${name}?${new URLSearchParams(given)}`;
}

/**
 * @param {string} name
 * @param {Record<string, unknown>} parameters
 * @param {RequestInit} options
 * @returns {Promise<any>} The answer's JSON. A failure has the server's message.
 */
export async function ask(name, parameters = {}, options = {}) {
  const response = await fetch(url(name, parameters), options).catch((cause) => {
    throw options.signal?.aborted ? cause : new Error("The viewer has stopped. Run recshard view again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
