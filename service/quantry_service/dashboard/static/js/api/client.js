// Calls to /v1. Every URL is relative, so that the dashboard works behind a path prefix.

import { queryString } from "../address.js";
import { inOurWords } from "./errors.js";
import { authorization, storedKey } from "./key.js";

export class ApiError extends Error {
  constructor(status, message, retryAfterSeconds = 0) {
    super(message);
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

export const unreachable = () =>
  new ApiError(0, "The service does not answer. Check that it is running, and your connection.");

/** The service explains itself in `detail`; a proxy in front of it does not. */
export function refusal(status, problem, retryAfter) {
  const advice = status === 413 ? "Raise its limit on a request's size." : "Try again shortly.";
  const message = problem?.detail
    ? inOurWords(problem.detail)
    : `A server in front of Quantry answered ${status}. ${advice}`;
  return new ApiError(status, message, Number(retryAfter) || 0);
}

export const apiUrl = (path, query = {}) => `v1/${path}${queryString(query)}`;

export async function send(url, { key = storedKey(), headers, ...options } = {}) {
  const response = await fetch(url, {
    ...options,
    cache: "no-store",
    headers: { ...authorization(key), ...headers },
  }).catch((error) => {
    throw options.signal?.aborted ? error : unreachable();
  });
  if (response.ok) return response;
  if (response.status === 401 && key === storedKey()) dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => null);
  throw refusal(response.status, problem, response.headers.get("Retry-After"));
}

export async function get(path, { query, ...options } = {}) {
  return (await send(apiUrl(path, query), options)).json();
}

export async function post(path, fields, options = {}) {
  const [headers, body] = [{ "Content-Type": "application/json" }, JSON.stringify(fields)];
  return (await send(apiUrl(path), { ...options, method: "POST", headers, body })).json();
}

export const remove = (path) => send(apiUrl(path), { method: "DELETE" });

/** Up to `size` items. A filtered page may come short or empty, so this reads on until it is full. */
export async function getPage(path, { size, query = {}, signal }) {
  const items = [];
  let { cursor } = query;
  do {
    const page = await get(path, {
      query: { ...query, cursor, limit: size - items.length },
      signal,
    });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && items.length < size);
  return { items, next: cursor };
}
