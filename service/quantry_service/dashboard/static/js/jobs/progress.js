// A job that has not ended, as it goes. When it ends, the page is drawn again.

import { refresh } from "../address.js";
import { get } from "../api/client.js";
import { followJob } from "../api/events.js";
import { poll } from "../api/poll.js";
import { fill, h, redrawing } from "../dom.js";
import { capital, percent } from "../format.js";
import { banner, stateOf } from "../ui/badges.js";
import { progressBar, prose } from "../ui/blocks.js";
import { icon } from "../ui/icons.js";
import { hasEnded, titleOf } from "./describe.js";

export function liveProgress(job, signal) {
  const stages = [];
  const element = h("div");
  const announcement = h("p.unseen", { role: "status" });
  const draw = redrawing(element, panel);

  function update(news) {
    job = { ...job, ...news };
    if (signal.aborted) return;
    if (hasEnded(job)) return refresh();
    const share = job.status === "running" ? `${percent(job.progress, 0)} ` : "";
    document.title = `${share}${titleOf(job)} · Quantry`;
    draw({ job, stages });
  }

  function onEvent(event) {
    if (event.status === "queued") stages.length = 0; // it was interrupted, and starts over
    if (event.stage && !stages.includes(stageOf(event))) {
      stages.push(stageOf(event));
      fill(announcement, capital(stageOf(event)));
    }
    update(event);
  }

  draw({ job, stages });
  followJob(job.id, onEvent, signal);
  // Events do not tell of workers that come and go, and a proxy may hold them back.
  poll(async () => update(await get(`jobs/${job.id}`, { signal })), signal);
  return [element, announcement];
}

/** Without the block that a large model is at. */
const stageOf = ({ stage }) => stage?.split(",")[0];

function panel({ job, stages }) {
  const state = stateOf(job);
  const again =
    job.attempt > (state === "running" ? 1 : 0) &&
    h("p.about", "It was interrupted, and goes on by itself from the work that it had saved.");
  if (state === "waiting")
    return banner(state, h("p.lead", prose(`It needs ${job.waiting_for}.`)), again);
  if (state === "queued")
    return banner(state, h("p.lead", "It starts as soon as a worker is free."), again);
  const stage = (name) =>
    h(
      "li",
      { "aria-current": name === stageOf(job) && "step" },
      icon(name === stageOf(job) ? "spinner" : "check"),
      capital(name),
    );
  return banner(
    state,
    h(
      "p.lead.spread",
      h("span", capital(job.stage ?? "start")),
      h("span", percent(job.progress, 0)),
    ),
    progressBar(job.progress, "Progress"),
    h("ol.stages", { "aria-label": "Stages" }, stages.map(stage)),
    again,
  );
}
