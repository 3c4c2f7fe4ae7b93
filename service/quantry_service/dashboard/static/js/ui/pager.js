import { href } from "../address.js";
import { h } from "../dom.js";
import { linkButton } from "./buttons.js";

export const PAGE_SIZE = 25;

// The API's cursors only lead on, so the address has those of all pages up to this one.
const trail = ({ cursor }) => cursor?.split(".") ?? [];

/** An address's query as the API takes it. */
export const pageQuery = (query) => ({ ...query, cursor: trail(query).at(-1) });

/** Links to the first, the previous and the next page of the list at `path`. */
export function pager(path, query, next) {
  const cursors = trail(query);
  const link = (label, to) => linkButton(label, href(path, { ...query, cursor: to.join(".") }));
  return (
    Boolean(cursors.length || next) &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      cursors.length > 1 && link("Newest", []),
      cursors.length > 0 && link("Newer", cursors.slice(0, -1)),
      next && link("Older", [...cursors, next]),
    )
  );
}
