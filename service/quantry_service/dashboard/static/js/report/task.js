// The model's task: what was recognised, its figures, and its parts.

import { h } from "../dom.js";
import { bytes, capital, general, milliseconds, NONE, percent, times } from "../format.js";
import { card, facts, prose } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { measurement } from "./accuracy.js";
import { metricNamed } from "./metrics.js";

export function taskCard({ name, recognised, metrics, scores, latencies, parts }) {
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
    { title: "Task", about: prose(recognised.join(" ")) },
    h("div.outputs", table([{ label: "Task", cell: () => h("strong", name) }, ...figures], [row])),
    facts([...Object.entries(scores).map(score), ...Object.entries(latencies).map(step)]),
    parts.length > 1 && partsTable(parts),
  );
}

const spoken = (name) => capital(metricNamed(name).label.toLowerCase().replaceAll("_", " "));

function score([name, { float_value, value }]) {
  const format = /accuracy|wer/.test(name) ? percent : (one) => general(one, 4);
  return [`${spoken(name)}, by itself`, `${format(float_value)} → ${format(value)}`];
}

const step = ([name, { float_ms, ms, speedup }]) => [
  spoken(name),
  `${milliseconds(float_ms)} → ${milliseconds(ms)} (${times(speedup)})`,
];

export const partsTable = (parts) =>
  table(
    [
      { label: "Part", style: "name", cell: ({ name, fate }) => [name, h("div.sub", fate)] },
      { label: "Role", cell: ({ role }) => role ?? NONE },
      { label: "Float", style: "number", cell: ({ float_bytes }) => bytes(float_bytes) },
      parts.some((part) => part.bytes != null) && {
        label: "Quantized",
        style: "number",
        cell: (part) => bytes(part.bytes),
      },
    ],
    parts,
    { first: 6 },
  );
