// Two reports next to each other.

import { go, href } from "../address.js";
import { get, getPage } from "../api/client.js";
import { h } from "../dom.js";
import { ago } from "../format.js";
import { hasModelReport, requestOf, titleOf } from "../jobs/describe.js";
import { differences } from "../report/differences.js";
import { badge } from "../ui/badges.js";
import { empty, pageHead, prose } from "../ui/blocks.js";
import { select } from "../ui/fields.js";

const RECENT_JOBS = 100;

export async function sideBySideView({ query, signal }) {
  const [recent, a, b] = await Promise.all([
    getPage("jobs", { size: RECENT_JOBS, query: { status: "succeeded" }, signal }),
    load(query.a, signal),
    load(query.b, signal),
  ]);
  const offered = recent.items.filter(hasModelReport);
  const content = h(
    "div.stack",
    pageHead({ title: "Side by side" }),
    h("div.pair", side("a", a, offered, query), side("b", b, offered, query)),
    a && b
      ? differences(a.report, b.report)
      : h(
          "div.card",
          empty(
            "columns",
            "Choose two jobs",
            "Any quantize or compare job that has a report will do.",
          ),
        ),
  );
  return { title: "Side by side", content };
}

async function load(id, signal) {
  if (!id) return null;
  const path = `jobs/${encodeURIComponent(id)}`;
  const job = await get(path, { signal });
  return hasModelReport(job) ? { job, report: await get(`${path}/report`, { signal }) } : null;
}

function side(letter, chosen, offered, query) {
  const job = chosen?.job;
  const jobs = !job || offered.some(({ id }) => id === job.id) ? offered : [job, ...offered];
  const choices = jobs.map((one) => [
    one.id,
    `${titleOf(one)} · ${requestOf(one)} · ${ago(one.created_at)}`,
  ]);
  const picker = select([["", "Choose a job"], ...choices], job?.id, {
    "aria-label": `Job ${letter.toUpperCase()}`,
    "data-key": `job-${letter}`,
    onchange: () => go(href("side-by-side", { ...query, [letter]: picker.value })),
  });
  return h(
    "div.card.side",
    h("div.side-choice", h(`span.letter.${letter}`, letter.toUpperCase()), picker),
    job && [
      h("p", prose(job.summary)),
      h(
        "div.spread",
        badge(job.verdict),
        h("a", { href: href(`jobs/${job.id}`) }, "Open the report"),
      ),
    ],
  );
}
