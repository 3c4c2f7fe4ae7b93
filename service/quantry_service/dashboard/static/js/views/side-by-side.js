// Two reports next to each other.

import { go, href } from "../address.js";
import { get, getPage } from "../api/client.js";
import { fill, h } from "../dom.js";
import { ago } from "../format.js";
import { hasModelReport, requestOf, titleOf } from "../jobs/describe.js";
import { differences } from "../report/differences.js";
import { badge } from "../ui/badges.js";
import { empty, pageHead, prose } from "../ui/blocks.js";
import { options, select } from "../ui/fields.js";

const OFFERED_JOBS = 100;

export async function sideBySideView({ query, signal }) {
  async function find(name) {
    const wanted = { status: "succeeded", name };
    const { items } = await getPage("jobs", { size: OFFERED_JOBS, query: wanted, signal });
    return items.filter(hasModelReport);
  }

  const [offered, a, b] = await Promise.all([find(), load(query.a, signal), load(query.b, signal)]);
  const content = h(
    "div.stack",
    pageHead({ title: "Side by side" }),
    h("div.pair", side("a", a, offered, query, find), side("b", b, offered, query, find)),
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

function side(letter, chosen, offered, query, find) {
  const job = chosen?.job;
  const choices = (found) => [
    ["", found.length ? "Choose a job" : "No job matches"],
    ...(!job || found.some(({ id }) => id === job.id) ? found : [job, ...found]).map((one) => [
      one.id,
      `${titleOf(one)} · ${requestOf(one)} · ${ago(one.created_at)}`,
    ]),
  ];
  const search = h("input", {
    type: "search",
    maxlength: 255,
    placeholder: "Find an older job by name or id",
    "aria-label": `Find job ${letter.toUpperCase()}`,
    async oninput() {
      const words = search.value.trim();
      const found = await find(words).catch(() => offered);
      if (words === search.value.trim()) fill(picker, options(choices(found), job?.id));
    },
  });
  const picker = select(choices(offered), job?.id, {
    "aria-label": `Job ${letter.toUpperCase()}`,
    "data-key": `job-${letter}`,
    onchange: () => go(href("side-by-side", { ...query, [letter]: picker.value })),
  });
  return h(
    "div.card.side",
    h("div.side-choice", h(`span.letter.${letter}`, letter.toUpperCase()), picker),
    search,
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
