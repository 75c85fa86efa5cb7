// The dialog that shows one record whole.

import { go, link, linkWith, place } from "./address.js";
import { ask } from "./api.js";
import { fieldList } from "./cells.js";
import { element, faint, fill, notice, number, pageLink, plain, size, waiting } from "./elements.js";

const dialog = document.getElementById("record");
let request = new AbortController();

dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  go({ record: null });
});
dialog.addEventListener("click", (event) => event.target === dialog && go({ record: null }));

/**
 * Shows the record that the address names, or closes the dialog if it names none.
 * @param {(index: number, step: number) => object | false} neighbour The place of the record beside one.
 */
export async function showRecord(neighbour) {
  request.abort();
  const { signal } = (request = new AbortController());
  if (place().record == null) {
    dialog.close();
    return fill(dialog);
  }
  const index = Number(place().record);
  const step = (name, label, by) => {
    const changes = neighbour(index, by);
    return pageLink(name, label, changes && linkWith(changes));
  };
  const [facts, body] = [faint(), element("div.dialog-body", { tabIndex: -1 }, waiting("Reading…"))];
  const head = element(
    "div.dialog-head",
    {},
    element("h2", {}, `Record ${number(index)}`, facts),
    step("Previous record", "←", -1),
    step("Next record", "→", 1),
    element("a.button.quiet", { href: linkWith({ record: null }) }, "Close ", element("kbd", {}, "Esc")),
  );
  fill(dialog, head, body);
  if (!dialog.open) dialog.showModal();
  body.focus();
  try {
    const row = await ask("record", { index }, { signal });
    fill(facts, !row.error && size(row.bytes));
    fill(
      body,
      row.error ? notice("bad", unreadable(row)) : fieldList(row.fields, row.field_count, index),
      origins(row),
    );
  } catch (error) {
    if (!signal.aborted) fill(body, notice("bad", plain(error.message)));
  }
}

/** @type {(row: object) => any} Why a record cannot be shown. */
export function unreadable(row) {
  const more = row.is_damaged && element("a", { href: link("shards") }, "Check the shards");
  return [element("strong", {}, row.is_damaged ? "Damaged" : "Unreadable"), " ", plain(row.error), " ", more];
}

/** @type {(row: object) => HTMLElement | undefined} */
function origins({ origins, origin_count }) {
  const more = origin_count > origins?.length && ` and ${number(origin_count - origins.length)} more`;
  return (
    origins &&
    element("p.caption.origins", {}, element("span", {}, "Stored as ", plain(origins.join(", ")), more))
  );
}
