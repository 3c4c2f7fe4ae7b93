// The part of the address after `#` says what is shown, so the server needs no routes of its own.

export function queryString(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const href = (path, query = {}) => `#/${path}${queryString(query)}`;

export function currentAddress() {
  const [, section, id, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/);
  return { section: section || "jobs", id, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** Draws the current address again, from fresh data. */
export const refresh = () => dispatchEvent(new Event("refresh"));

export function go(address) {
  if (location.hash === address) refresh();
  else location.hash = address;
}

/** Keeps a view's state in the address, without drawing it again. */
export const remember = (address) => history.replaceState(null, "", address);
