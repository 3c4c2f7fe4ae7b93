// Every output's metrics, each with its interval and its limit.

import { h } from "../dom.js";
import { count, NONE, percent } from "../format.js";
import { card } from "../ui/blocks.js";
import { icon } from "../ui/icons.js";
import { table } from "../ui/table.js";
import { limitInWords, METRICS } from "./metrics.js";

const FAULTS = { finite: "Has NaN or infinity", shape: "Has another shape" };

export function accuracyCard({ outputs, samples }) {
  const used = Object.entries({
    calibrate: samples.calibration,
    search: samples.search,
    judge: samples.verdict,
  })
    .filter(([, amount]) => amount)
    .map(([purpose, amount]) => `${count(amount)} to ${purpose}`);
  const about = `Against the float model, with 95% intervals. Samples: ${used.join(", ") || "none"}.`;
  return card({ title: "Outputs", about }, outputsTable(outputs));
}

export function outputsTable(outputs) {
  const rows = outputs.flatMap((output) => [
    output,
    ...output.groups.map((group) => ({
      ...group,
      name: `${output.name}, channels ${group.channels}`,
      budget: output.budget,
    })),
  ]);
  const column = ([metric, { label }]) =>
    rows.some((row) => row[metric] != null) && {
      label,
      style: "number",
      cell: (row) => measurement(row, metric),
    };
  const columns = [
    { label: "Output", style: "name", cell: subject },
    ...Object.entries(METRICS).map(column),
  ];
  // In a model with many outputs, those that missed must not hide below the fold.
  const missedFirst = rows.toSorted((a, b) => Boolean(b.missed.length) - Boolean(a.missed.length));
  return h("div.outputs", table(columns, missedFirst, { first: 8 }));
}

const subject = ({ name, missed, mask, float_accuracy }) => [
  h("strong", name),
  mask && h("div.sub", `masked by ${mask}`),
  float_accuracy != null && h("div.sub", `float accuracy ${percent(float_accuracy)}`),
  missed
    .filter((fault) => fault in FAULTS)
    .map((fault) => h("div", h("span.badge.bad", icon("cross"), FAULTS[fault]))),
];

function measurement(row, metric) {
  if (row[metric] == null) return NONE;
  const { format } = METRICS[metric];
  const limit = row.budget[metric];
  const [tone, symbol, word] = row.missed.includes(metric)
    ? ["bad", "cross", "Missed"]
    : ["good", "check", "Met"];
  return [
    h("strong", format(row[metric])),
    h("div.sub", row.intervals[metric]?.map((bound) => format(bound)).join(" to ")),
    limit != null &&
      h(`span.badge.${tone}`, icon(symbol), `${word} ${limitInWords(metric, limit)}`),
  ];
}
