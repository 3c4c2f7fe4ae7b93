// Keeping a view up to date.

import { showOutage } from "../ui/toasts.js";

const EVERY_MS = 3000;

/** Ends early when the signal is aborted. */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal.addEventListener("abort", end);
  });
}

/** Calls `update` while the tab is visible, less often when the service is slow or asks for that. */
export async function poll(update, signal) {
  let wait = EVERY_MS;
  while (!signal.aborted) {
    await pause(wait, signal);
    if (signal.aborted || document.hidden) continue;
    const start = performance.now();
    try {
      await update();
      showOutage(null);
      wait = Math.min(Math.max(EVERY_MS, 10 * (performance.now() - start)), 10 * EVERY_MS);
    } catch (error) {
      if (!signal.aborted) showOutage(error.message);
      wait = Math.max(EVERY_MS, 1000 * (error.retryAfterSeconds ?? 0));
    }
  }
}
