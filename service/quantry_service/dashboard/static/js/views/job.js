// One job: its progress until it ends, and then its report or why there is none.

import { href } from "../address.js";
import { apiUrl, get } from "../api/client.js";
import { inOurWords } from "../api/errors.js";
import { h } from "../dom.js";
import { cancelJob, deleteJob, runAgain, runWithFix } from "../jobs/actions.js";
import { hasEnded, hasModelReport, requestOf, titleOf } from "../jobs/describe.js";
import { detailsCard, filesCard } from "../jobs/details.js";
import { liveProgress } from "../jobs/progress.js";
import { otherBudgets } from "../report/other-budgets.js";
import { conformanceReport } from "../report/conformance.js";
import { modelReport } from "../report/model.js";
import { partitionReport } from "../report/partition.js";
import { profileReport } from "../report/profile.js";
import { canWrite } from "../session.js";
import { banner, stateOf } from "../ui/badges.js";
import { note, pageHead, prose } from "../ui/blocks.js";
import { linkButton, menu, writeButton } from "../ui/buttons.js";
import { downloadLink } from "../ui/download.js";
import { icon } from "../ui/icons.js";
import { timeAgo } from "../ui/times.js";

const LONGEST_HEADLINE = 70;
const REPORTS = {
  quantize: modelReport,
  compare: modelReport,
  profile: profileReport,
  partition: partitionReport,
  conformance: conformanceReport,
};
const FORMATS = [
  ["json", "JSON", "json"],
  ["html", "HTML, in one file", "html"],
  ["markdown", "Markdown", "md"],
  ["junit", "JUnit XML", "xml"],
];

export async function jobView({ id, signal }) {
  const job = await get(`jobs/${id}`, { signal });
  const report = job.status === "succeeded" ? await get(`jobs/${id}/report`, { signal }) : null;
  const title = titleOf(job);
  const about = [requestOf(job), " · ", timeAgo(job.created_at)];
  const content = h(
    "div.stack",
    pageHead({ title, about, actions: actions(job) }),
    hasEnded(job) ? outcome(job, report) : liveProgress(job, signal),
    job.reused_from && reuseNote(job),
    report && REPORTS[job.kind](job, report),
    filesCard(job),
    detailsCard(job, report),
  );
  return { title, content };
}

function actions(job) {
  if (!hasEnded(job)) return writeButton("Cancel", () => cancelJob(job), { symbol: "stop" });
  const model = job.artifacts.find(({ name }) => /^model(-folder)?\.(onnx|zip)$/.test(name));
  const label = [icon("download"), "Download model"];
  return [
    writeButton(null, () => deleteJob(job), {
      symbol: "trash",
      name: "Delete job",
      style: "quiet",
    }),
    canWrite() && linkButton("Edit and run", href("new", { from: job.id })),
    hasModelReport(job) && linkButton("Side by side", href("side-by-side", { a: job.id })),
    job.status === "succeeded" && menu("Export", exportLinks(job)),
    model &&
      downloadLink(apiUrl(`jobs/${job.id}/model`), model.name, label, { class: "button primary" }),
  ];
}

const exportLinks = (job) =>
  FORMATS.slice(0, hasModelReport(job) ? FORMATS.length : 1).map(([format, label, extension]) =>
    downloadLink(apiUrl(`jobs/${job.id}/report`, { format }), `report.${extension}`, label),
  );

function outcome(job, report) {
  const state = stateOf(job);
  const again = h(
    "div.actions",
    writeButton("Run again", () => runAgain(job), { symbol: "repeat" }),
  );
  if (state === "canceled")
    return banner(state, h("p.lead", "It was stopped before it made anything."), again);
  if (state === "error") {
    const { code, message, fault, fix } = job.error;
    const advice =
      fault === "input"
        ? "The same request would fail again, so change its files or its recipe."
        : "The fault lies with the service, so another run may succeed.";
    return banner(
      state,
      h("p.message", prose(inOurWords(message))),
      h("p.about", advice, " ", h("code", code)),
      fault !== "input" && again,
      fix &&
        h(
          "div.actions",
          writeButton("Run with this fix", () => runWithFix(job), { style: "primary" }),
          canWrite() && linkButton("Review the fix first", href("new", { from: job.id, fixed: 1 })),
        ),
    );
  }
  const isShort = job.summary.length <= LONGEST_HEADLINE;
  const [first, ...rest] = isShort ? [job.summary] : job.summary.split(/(?<=\.) (?=[A-Z\d])/);
  return banner(
    state,
    h("p.lead", prose(first)),
    rest.length > 0 && h("p.about", prose(rest.join(" "))),
    hasModelReport(job) && otherBudgets(job, report),
  );
}

const reuseNote = (job) =>
  note(
    "info",
    "An ",
    h("a", { href: href(`jobs/${job.reused_from}`) }, "earlier job"),
    " asked for the same, so this is its result. ",
    writeButton("Run afresh", () => runAgain(job), { style: "small" }),
  );
