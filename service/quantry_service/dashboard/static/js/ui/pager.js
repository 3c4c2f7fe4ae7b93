import { href } from "../address.js";
import { h } from "../dom.js";
import { linkButton } from "./buttons.js";

export const PAGE_SIZE = 25;

/** Links to the first and the next page of the list at `path`. */
export const pager = (path, query, next) =>
  Boolean(query.cursor || next) &&
  h(
    "nav.pager",
    { "aria-label": "Pages" },
    query.cursor && linkButton("Newest", href(path, { ...query, cursor: null })),
    next && linkButton("Older", href(path, { ...query, cursor: next })),
  );
