// The two jobs that are ticked to be seen side by side. They last through pages and searches.

import { href } from "../address.js";
import { fill, h } from "../dom.js";
import { session } from "../session.js";
import { button, linkButton } from "../ui/buttons.js";
import { titleOf } from "./describe.js";

const byProject = new Map();

/** The title of each ticked job, by its id. */
export function picked() {
  const { project } = session.access;
  return byProject.get(project) ?? byProject.set(project, new Map()).get(project);
}

export function picker() {
  const bar = h("div.pick-bar", { role: "status" });

  function draw() {
    const [a, b] = picked().keys();
    const { size } = picked();
    const both = linkButton("See side by side", href("side-by-side", { a, b }), {
      style: "primary",
      symbol: "columns",
    });
    const advice = size > 2 ? "Tick only two jobs" : "Tick one more job to see both side by side";
    const titles = h("span.sub", [...picked().values()].join(", "));
    const none = button("Untick all", clear, { style: "quiet" });
    fill(bar, size > 0 && h("div.card", size === 2 ? both : h("span", advice), titles, none));
  }

  function clear() {
    picked().clear();
    for (const box of document.querySelectorAll(".pick input")) box.checked = false;
    draw();
  }

  function toggle(job) {
    if (!picked().delete(job.id)) picked().set(job.id, titleOf(job));
    draw();
  }

  const box = (job) =>
    h("input", {
      type: "checkbox",
      checked: picked().has(job.id),
      "aria-label": `Pick ${titleOf(job)}`,
      "data-key": `pick-${job.id}`,
      onchange: () => toggle(job),
    });
  draw();
  return { bar, box };
}
