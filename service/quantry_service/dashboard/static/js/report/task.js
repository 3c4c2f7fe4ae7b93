// The model's task: what was recognised, its figures, and the samples that changed most.

import { h } from "../dom.js";
import { card } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { measurement } from "./accuracy.js";
import { metricNamed } from "./metrics.js";

export function taskCard({ name, recognised, metrics, examples }) {
  const entries = Object.entries(metrics);
  const row = {
    ...Object.fromEntries(entries.map(([key, { value }]) => [key, value])),
    intervals: Object.fromEntries(entries.map(([key, { interval }]) => [key, interval])),
    checks: entries
      .filter(([, { limit }]) => limit != null)
      .map(([metric, { limit, held }]) => ({ metric, limit, held })),
  };
  const figures = entries
    .map(([key]) => metricNamed(key))
    .map((metric) => ({
      label: metric.label,
      style: "number",
      cell: () => measurement(row, metric),
    }));
  return card(
    { title: "Task", about: recognised.join(" ") },
    h("div.outputs", table([{ label: "Task", cell: () => h("strong", name) }, ...figures], [row])),
    examples.length > 0 && table(EXAMPLE_COLUMNS, examples),
  );
}

const EXAMPLE_COLUMNS = [
  { label: "Changed most", cell: ({ sample, label }) => [sample, label && h("div.sub", label)] },
  { label: "Float", cell: ({ float_answer }) => float_answer },
  { label: "Quantized", cell: ({ answer }) => answer },
];
