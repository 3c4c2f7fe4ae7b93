import { send } from "../api/client.js";
import { storedKey } from "../api/key.js";
import { h } from "../dom.js";
import { whileBusy } from "./buttons.js";

const KEEP_BLOB_MS = 60_000;

/** A link cannot send a key, so with one the file is fetched first and then saved. */
export function downloadLink(url, filename, content, attributes = {}) {
  const onclick = (event) => {
    if (!storedKey()) return;
    event.preventDefault();
    whileBusy(event.currentTarget, () => fetchAndSave(url, filename));
  };
  return h("a", { href: url, download: filename, onclick, ...attributes }, content);
}

async function fetchAndSave(url, filename) {
  const href = URL.createObjectURL(await (await send(url)).blob());
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_BLOB_MS);
}
