// Every output's metrics, each with its interval and its limit.

import { h } from "../dom.js";
import { count, NONE, percent } from "../format.js";
import { heldBadge } from "../ui/badges.js";
import { card } from "../ui/blocks.js";
import { icon } from "../ui/icons.js";
import { table } from "../ui/table.js";
import { allMetrics, BREAKAGES, partName } from "./metrics.js";

export function accuracyCard({ outputs, checks, samples }) {
  const used = Object.entries({
    calibrate: samples.calibration,
    search: samples.search,
    judge: samples.verdict,
  })
    .filter(([, amount]) => amount)
    .map(([purpose, amount]) => `${count(amount)} to ${purpose}`);
  const about = `Against the float model, with 95% intervals. Samples: ${used.join(", ") || "none"}.`;
  return card({ title: "Outputs", about }, outputsTable(outputs, checks));
}

/** The report's `checks` say which limits there were, and which of them held. */
export function outputsTable(outputs, checks) {
  const checksOf = Map.groupBy(checks, ({ output, channels }) => partName(output, channels));
  const rows = outputs.flatMap((output) =>
    [output, ...output.groups].map((part) => {
      const name = partName(output.name, part.channels);
      return { ...part, name, checks: checksOf.get(name) ?? [] };
    }),
  );
  const column = (metric) =>
    rows.some((row) => row[metric.name] != null) && {
      label: h("span", { title: metric.description }, metric.label),
      style: "number",
      cell: (row) => measurement(row, metric),
    };
  const columns = [{ label: "Output", style: "name", cell: subject }, ...allMetrics().map(column)];
  // In a model with many outputs, those that missed must not hide below the fold.
  const hasMissed = (row) => row.checks.some(({ held }) => !held);
  const missedFirst = rows.toSorted((a, b) => hasMissed(b) - hasMissed(a));
  return h("div.outputs", table(columns, missedFirst, { first: 8 }));
}

const subject = ({ name, checks, mask, float_accuracy }) => [
  h("strong", name),
  mask && h("div.sub", `masked by ${mask}`),
  float_accuracy != null && h("div.sub", `float accuracy ${percent(float_accuracy)}`),
  checks
    .filter(({ metric }) => metric in BREAKAGES)
    .map(({ metric }) => h("div", h("span.badge.bad", icon("cross"), BREAKAGES[metric]))),
];

export function measurement(row, { name, beside, limitInWords }) {
  if (row[name] == null) return NONE;
  const check = row.checks.find(({ metric }) => metric === name);
  return [
    h("strong", beside(row[name], check?.limit)),
    h("div.sub", row.intervals[name]?.map((end) => beside(end, check?.limit)).join(" to ")),
    check && heldBadge(check.held, `: ${limitInWords(check.limit)}`),
  ];
}
