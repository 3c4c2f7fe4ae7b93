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
export const remember = (address) => history.replaceState(history.state, "", address);

/** What this entry of the browser's history holds, such as its scroll position or a form's draft. */
export const kept = () => history.state ?? {};
export const keep = (state) => history.replaceState({ ...kept(), ...state }, "");

const lists = new Map();

/** Notes where the user is, for the browser's Back and for `backToList`. */
export function keepPlace() {
  const { section, id } = currentAddress();
  if (kept().scroll !== scrollY) keep({ scroll: scrollY });
  if (!id) lists.set(section, { address: location.hash || href(section), scroll: scrollY });
}

/** Leaves the page of something that is gone, for its list as the user last saw it. */
export function backToList(section) {
  const { address = href(section), scroll } = lists.get(section) ?? {};
  history.replaceState({ scroll }, "", address);
  refresh();
}
