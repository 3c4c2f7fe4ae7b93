// The API key, kept until the tab closes or, if the user asks, on this device.

// Services behind different prefixes of one host share the browser's storage.
const NAME = `quantry.key:${location.pathname}`;

// A tab stays with its own key when another tab remembers a new one, so that the project that it
// shows is the one that it writes to.
let key = sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export const storedKey = () => key;

export function storeKey(given, { lasting }) {
  key = given;
  (lasting ? sessionStorage : localStorage).removeItem(NAME);
  (lasting ? localStorage : sessionStorage).setItem(NAME, key);
}

export function forgetKey() {
  key = null;
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
}

/** Calls `then` when another tab makes this device forget the key that this tab uses. */
export function whenForgottenElsewhere(then) {
  addEventListener("storage", (event) => {
    if (event.key !== NAME || event.newValue !== null || event.oldValue !== key) return;
    key = sessionStorage.getItem(NAME);
    then();
  });
}

export const authorization = (key = storedKey()) => (key ? { Authorization: `Bearer ${key}` } : {});
