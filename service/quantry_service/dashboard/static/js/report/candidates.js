// What the search tried. Any candidate can be built as a job of its own.

import { fill, h } from "../dom.js";
import { bytes, capital, milliseconds, plural, times } from "../format.js";
import { buildCandidate } from "../jobs/actions.js";
import { legend } from "../plots/frame.js";
import { frontierPlot, numberOf } from "../plots/frontier.js";
import { card, disclosure, facts } from "../ui/blocks.js";
import { writeButton } from "../ui/buttons.js";
import { segments } from "../ui/fields.js";
import { hiddenLabel, table } from "../ui/table.js";
import { formChips } from "./forms.js";
import { budgeted, measured } from "./limits.js";
import { budgetMetric, metricNamed, statedLimit } from "./metrics.js";

/** The budget's own metric. A report from before candidates had `figures` has only the SQNR. */
function yardstick(report) {
  const own = budgetMetric(report);
  const name = report.search.candidates.some(({ figures }) => figures?.[own] != null)
    ? own
    : "sqnr_db";
  const figure = (one) => one.figures?.[name] ?? (name === "sqnr_db" ? one.sqnr_db : null);
  const [metric, budget] = [metricNamed(name), statedLimit(report.checks, name)];
  return { metric, budget, figure, written: (one) => metric.beside(figure(one), budget) };
}

export function candidatesCard(job, report) {
  const { search, samples, recipe } = report;
  const { candidates } = search;
  const measure = yardstick(report);
  const detail = h("div.inspector");
  const plot = frontierPlot({ candidates, ...measure, onChoose: choose });

  function choose(candidate) {
    plot.choose(candidate);
    fill(detail, describe(job, candidate, measure));
  }

  const timed = candidates.some(({ speedup }) => speedup != null);
  const axis = timed && recipe.goal === "latency" ? "speed" : "size";
  plot.setAxis(axis);
  choose(candidates.find(({ chosen }) => chosen) ?? candidates[0]);

  const keys = legend([
    ["delivered", "Chosen"],
    ["within", "Within budget"],
    ["outside", "Outside budget"],
    ["frontier", "Frontier"],
  ]);
  const about = [
    `The search built ${plural(candidates.length, "model")} and measured them on ${plural(samples.search, "sample")}.`,
    search.timed_out && " It stopped at its time limit.",
  ];
  const actions =
    timed &&
    segments(
      "Plot against",
      [
        ["speed", "Speed"],
        ["size", "Size"],
      ],
      axis,
      plot.setAxis,
    );
  return card(
    { title: "Candidates", about, actions },
    h("div.explorer", h("div.chart", plot.element, keys), detail),
    disclosure("All candidates as a table", () => table(columns(job, measure), candidates)),
  );
}

function standing({ chosen, within_budget }) {
  const [tone, label] = within_budget ? ["good", "Within budget"] : ["bad", "Outside budget"];
  return h("span.chips", chosen && h("span.badge.info", "Chosen"), h(`span.badge.${tone}`, label));
}

function whyLost({ chosen, within_budget, lost, deciding }) {
  if (chosen) return null;
  if (within_budget || !deciding) return lost && capital(lost);
  const { label } = metricNamed(deciding.metric);
  return `${label} is ${measured(deciding)}, and the budget is ${budgeted(deciding)}`;
}

const describe = (job, candidate, { metric, written }) => [
  h("div.spread", h("h3", `Candidate ${numberOf(candidate)}`), standing(candidate)),
  facts([
    [metric.label, written(candidate)],
    ["Size", bytes(candidate.bytes)],
    ["Speed-up", times(candidate.speedup)],
    ["Latency", milliseconds(candidate.ms)],
  ]),
  facts([
    ["Why it lost", whyLost(candidate)],
    ["Layers by form", formChips(candidate.forms)],
  ]),
  writeButton("Build this candidate", () => buildCandidate(job, candidate), {
    style: candidate.chosen ? "" : "primary",
  }),
];

const columns = (job, { metric, written }) => [
  { label: "No.", cell: numberOf },
  { label: "Standing", cell: (one) => [standing(one), h("div.sub", whyLost(one))] },
  { label: "Layers by form", style: "wide", cell: ({ forms }) => formChips(forms) },
  { label: metric.label, style: "number", cell: written },
  { label: "Speed-up", style: "number", cell: ({ speedup }) => times(speedup) },
  { label: "Size", style: "number", cell: (candidate) => bytes(candidate.bytes) },
  {
    label: hiddenLabel("Actions"),
    style: "number",
    cell: (one) =>
      writeButton("Build", () => buildCandidate(job, one), {
        style: "small",
        name: `Build ${one.name}`,
      }),
  },
];
