// What the search tried. Any candidate can be built as a job of its own.

import { fill, h } from "../dom.js";
import { bytes, decibels, milliseconds, plural, times } from "../format.js";
import { buildCandidate } from "../jobs/actions.js";
import { legend } from "../plots/frame.js";
import { frontierPlot, numberOf } from "../plots/frontier.js";
import { card, disclosure, facts } from "../ui/blocks.js";
import { writeButton } from "../ui/buttons.js";
import { segments } from "../ui/fields.js";
import { hiddenLabel, table } from "../ui/table.js";
import { formChips } from "./forms.js";
import { sharedFloor } from "./metrics.js";

export function candidatesCard(job, { search, outputs, samples, recipe }) {
  const { candidates } = search;
  const detail = h("div.inspector");
  const plot = frontierPlot({ candidates, budget: sharedFloor(outputs), onChoose: choose });

  function choose(candidate) {
    plot.choose(candidate);
    fill(detail, describe(job, candidate));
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
    disclosure("All candidates as a table", () => table(columns(job), candidates)),
  );
}

function standing({ chosen, within_budget }) {
  const [tone, label] = within_budget ? ["good", "Within budget"] : ["bad", "Outside budget"];
  return h("span.chips", chosen && h("span.badge.info", "Chosen"), h(`span.badge.${tone}`, label));
}

const describe = (job, candidate) => [
  h("div.spread", h("h3", `Candidate ${numberOf(candidate)}`), standing(candidate)),
  facts([
    ["SQNR", decibels(candidate.sqnr_db)],
    ["Size", bytes(candidate.bytes)],
    ["Speed-up", times(candidate.speedup)],
    ["Latency", milliseconds(candidate.ms)],
  ]),
  facts([["Layers by form", formChips(candidate.forms)]]),
  writeButton("Build this candidate", () => buildCandidate(job, candidate), {
    style: candidate.chosen ? "" : "primary",
  }),
];

const columns = (job) => [
  { label: "No.", cell: numberOf },
  { label: "Standing", cell: standing },
  { label: "Layers by form", style: "wide", cell: ({ forms }) => formChips(forms) },
  { label: "SQNR", style: "number", cell: ({ sqnr_db }) => decibels(sqnr_db) },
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
