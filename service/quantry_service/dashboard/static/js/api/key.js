// The API key, kept until the tab closes or, if the user asks, on this device.

// Services behind different prefixes of one host share the browser's storage.
const NAME = `quantry.key:${location.pathname}`;

export const storedKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export function storeKey(key, { lasting }) {
  forgetKey();
  (lasting ? localStorage : sessionStorage).setItem(NAME, key);
}

export function forgetKey() {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
}

export const authorization = (key = storedKey()) => (key ? { Authorization: `Bearer ${key}` } : {});
