// Draws the view that the address names.
//
// A view is `async ({ id, query, signal }) => ({ title, content })`. Its signal is aborted when
// the user leaves, which ends its requests, streams and timers.

import { currentAddress, href, keepPlace, kept } from "./address.js";
import { whenForgottenElsewhere } from "./api/key.js";
import { fill, h } from "./dom.js";
import { closeSession, openSession, session } from "./session.js";
import { drawSidebar } from "./sidebar.js";
import { empty, skeleton } from "./ui/blocks.js";
import { button, linkButton } from "./ui/buttons.js";
import { keepTimesCurrent } from "./ui/times.js";
import { showOutage } from "./ui/toasts.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { keyView } from "./views/key.js";
import { modelView } from "./views/model.js";
import { newJobView } from "./views/new-job.js";
import { sideBySideView } from "./views/side-by-side.js";
import { uploadsView } from "./views/uploads.js";
import { workersView } from "./views/workers.js";

const VIEWS = new Map([
  ["jobs", jobsView],
  ["jobs/ID", jobView],
  ["new", newJobView],
  ["side-by-side", sideBySideView],
  ["models", uploadsView("model")],
  ["models/ID", modelView],
  ["datasets", uploadsView("dataset")],
  ["profiles", uploadsView("profile")],
  ["workers", workersView],
  ["key", keyView],
]);
const SKELETON_AFTER_MS = 200;

const main = document.getElementById("main");
let visit;

async function show() {
  const isFirst = !visit;
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  const address = currentAddress();
  const { scroll = 0 } = kept();
  drawSidebar(address.section);
  showOutage(null);
  document.title = "Quantry";
  // A question must not outlive the page that it is about.
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();

  const slow = setTimeout(() => signal.aborted || fill(main, skeleton()), SKELETON_AFTER_MS);
  const { title, content } = await load(address, signal);
  clearTimeout(slow);
  if (signal.aborted) return;

  document.title = `${title} · Quantry`;
  drawSidebar(address.section);
  fill(main, content);
  scrollTo(0, scroll);
  for (const type of ["scrollend", "click", "keydown", "pagehide"])
    addEventListener(type, keepPlace, { signal, capture: true });
  // The focus stays where it is on arrival, before the skip link, and on a control that was kept.
  const fallback = isFirst || main.contains(document.activeElement) ? null : main;
  (main.querySelector("[autofocus]") ?? fallback)?.focus({ preventScroll: true });
}

async function load({ section, id, query }, signal) {
  const view = VIEWS.get(id ? `${section}/ID` : section);
  if (!view) return failure({ status: 404, message: "The dashboard has no such page." });
  try {
    await openSession(signal);
    return await view({ id, query, signal });
  } catch (error) {
    return error.status === 401 ? keyView() : failure(error);
  }
}

function failure({ status, message }) {
  const title = status === 404 ? "Not found" : "This page could not be loaded";
  const wayOut =
    status === 404
      ? linkButton("See all jobs", href("jobs"), { style: "primary" })
      : button("Try again", show, { style: "primary" });
  return {
    title,
    content: h("div.card", { role: "alert" }, empty("alert", title, message, wayOut)),
  };
}

// The browser would restore the position before the view has been drawn.
history.scrollRestoration = "manual";
addEventListener("hashchange", show);
addEventListener("refresh", show);
addEventListener("unauthorized", () => {
  if (!session.access) return;
  closeSession();
  show();
});
whenForgottenElsewhere(() => {
  closeSession();
  show();
});
// A file that misses its drop zone would make the browser leave the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(
    type,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
document.getElementById("skip").addEventListener("click", (event) => {
  event.preventDefault();
  main.focus();
});

keepTimesCurrent();
show();
