// How the error is spread over the samples, which a total can hide.

import { h } from "../dom.js";
import { decibels, percent } from "../format.js";
import { bars, card } from "../ui/blocks.js";
import { metricNamed } from "./metrics.js";

const LEVELS = ["sqnr_db", "median_sample_sqnr_db", "p5_sample_sqnr_db", "p1_sample_sqnr_db"];
const MOST_OUTPUTS = 3;

export function spreadCard({ outputs, task, checks }) {
  const shown = outputs
    .filter((one) => one.median_sample_sqnr_db != null || one.worst_samples?.length)
    .toSorted((a, b) => b.missed.length - a.missed.length)
    .slice(0, MOST_OUTPUTS);
  const content = shown.length ? shown.map((one) => ofOutput(one, checks)) : ofTask(task);
  const about = shown.length
    ? "The SQNR of all samples together, and of single ones."
    : "Other samples of the same kind would most likely give a figure between these ends.";
  return (
    content.length > 0 && card({ title: "Spread over samples", about }, h("div.spreads", content))
  );
}

function ofOutput(output, checks) {
  const missed = (name) =>
    checks.some(
      (one) => one.output === output.name && !one.channels && one.metric === name && !one.held,
    );
  const rows = LEVELS.filter((name) => output[name] != null).map((name) => [
    metricNamed(name).label,
    output[name],
    decibels,
    missed(name) ? "bad" : "info",
  ]);
  const worst = output.worst_samples.map(
    ({ position, sqnr_db, agreement }) =>
      `${position} (${sqnr_db == null ? percent(agreement) : decibels(sqnr_db)})`,
  );
  return h(
    "div",
    h("h3", output.name),
    bars(...rows),
    worst.length > 0 && h("p.sub", `The worst, by position from 0: ${worst.join(", ")}`),
  );
}

const ofTask = (task) =>
  Object.entries(task?.metrics ?? {})
    .filter(([, { interval }]) => interval)
    .map(([name, { value, interval }]) => {
      const { label, format } = metricNamed(name);
      const rows = [
        ["Low end", interval[0], format, "plain"],
        ["Measured", value, format, "info"],
        ["High end", interval[1], format, "plain"],
      ];
      return h("div", h("h3", label), bars(...rows));
    });
