// How a verdict or a job's state looks. An icon and a word go with every colour.

import { h } from "../dom.js";
import { icon } from "./icons.js";

const STATES = {
  passed: { label: "Passed", tone: "good", symbol: "check" },
  failed: { label: "Failed", tone: "bad", symbol: "cross" },
  unverified: { label: "Unverified", tone: "warn", symbol: "question" },
  queued: { label: "Queued", tone: "plain", symbol: "clock" },
  waiting: { label: "Waiting", tone: "warn", symbol: "clock" },
  running: { label: "Running", tone: "info", symbol: "spinner" },
  succeeded: { label: "Done", tone: "good", symbol: "check" },
  error: { label: "Error", tone: "bad", symbol: "alert" },
  canceled: { label: "Canceled", tone: "plain", symbol: "stop" },
};

/** A job that broke is an "Error", so that "Failed" always means a verdict. */
export function stateOf(job) {
  if (job.status === "failed") return "error";
  if (job.status === "queued" && job.waiting_for) return "waiting";
  return job.verdict ?? job.status;
}

export function badge(state) {
  const { label, tone, symbol } = STATES[state];
  return h(`span.badge.${tone}`, icon(symbol), label);
}

/** Whether a limit held. */
export const heldBadge = (held, ...more) =>
  h(
    held ? "span.badge.good" : "span.badge.bad",
    icon(held ? "check" : "cross"),
    held ? "Held" : "Missed",
    more,
  );

/** What a job's page opens with. */
export function banner(state, ...content) {
  const { label, tone, symbol } = STATES[state];
  return h(
    `section.banner.${tone}`,
    { "aria-label": "Outcome" },
    h("span.banner-icon", icon(symbol)),
    h("div.banner-text", h("h2", label), content),
  );
}
