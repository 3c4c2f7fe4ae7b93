// A live page of jobs, of which two can be ticked to see side by side.

import { href } from "../address.js";
import { getPage } from "../api/client.js";
import { inOurWords } from "../api/errors.js";
import { poll } from "../api/poll.js";
import { h, redrawing } from "../dom.js";
import { capital, percent } from "../format.js";
import { badge, stateOf } from "../ui/badges.js";
import { chips, progressBar, prose } from "../ui/blocks.js";
import { PAGE_SIZE, pageQuery, pager } from "../ui/pager.js";
import { hiddenLabel, table } from "../ui/table.js";
import { timeAgo } from "../ui/times.js";
import { hasModelReport, requestOf, tagsOf, timeTaken, titleOf } from "./describe.js";
import { picker } from "./picks.js";

/** `path` and `query` are the view's own address; `filter` narrows the list further. */
export async function jobList({ path, query, filter, whenEmpty, signal }) {
  const load = () =>
    getPage("jobs", { size: PAGE_SIZE, query: { ...pageQuery(query), ...filter }, signal });
  const picks = picker();
  const list = h("div");
  const draw = redrawing(list, ({ items, next }) => [
    items.length
      ? h("div.card.jobs", table(columns(picks), items, { stacks: false }))
      : whenEmpty(),
    pager(path, query, next),
  ]);
  draw(await load());
  poll(async () => draw(await load()), signal);
  return h("div", list, picks.bar);
}

const columns = (picks) => [
  {
    label: hiddenLabel("Pick"),
    style: "pick",
    cell: (job) => hasModelReport(job) && picks.box(job),
  },
  { label: "Job", style: "subject", cell: subject },
  { label: "Status", style: "state", cell: (job) => badge(stateOf(job)) },
  { label: "Result", style: "result", cell: result },
  { label: "Created", style: "number wide", cell: timing },
];

const subject = (job) => [
  h("a.row-link", { href: href(`jobs/${job.id}`), "data-key": job.id }, titleOf(job)),
  h("div.sub", requestOf(job), chips(tagsOf(job))),
];

const timing = (job) => [
  timeAgo(job.created_at),
  h("div.sub", job.reused_from ? "reused" : timeTaken(job) && `took ${timeTaken(job)}`),
];

function result(job) {
  if (job.status === "running") {
    const stage = `${capital(job.stage ?? "start")}, ${percent(job.progress, 0)}`;
    return [progressBar(job.progress, "Progress"), h("div.sub", stage)];
  }
  const waiting = job.waiting_for && `Needs ${job.waiting_for}`;
  return h("p.clamped", prose(job.summary ?? inOurWords(job.error?.message ?? waiting ?? "")));
}
