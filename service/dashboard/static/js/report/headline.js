// Latency, size and accuracy at a glance.

import { h } from "../dom.js";
import { bytes, milliseconds, NONE, plural, times } from "../format.js";
import { tile } from "../ui/blocks.js";
import { leadingMeasurement, METRICS } from "./metrics.js";

export const headline = (report) => h("div.tiles", latencyTile(report), sizeTile(report.size), accuracyTile(report));

/** Two values as bars on one scale: what to hold it against, and the result. */
function bars([againstLabel, against], [label, value], format, tone = "info") {
  const longest = Math.max(against, value) || 1;
  const bar = (name, amount, style) => [
    h("span", name),
    h("div.track", h(`div.${style}`, { style: { width: `${(100 * Math.max(amount, 0)) / longest}%` } })),
    h("span.amount", format(amount)),
  ];
  return h("div.bars", bar(againstLabel, against, "plain"), bar(label, value, tone));
}

const figure = (value, words) => [value, h("small", words)];

function latencyTile({ latency, target, device }) {
  if (!latency) {
    const reason = target.simulated ? `Target ${target.name} was simulated, so it was not timed.` : "It was not timed.";
    return tile("Latency", NONE, h("p.sub", reason));
  }
  const { speedup, float_ms, ms, threads, interval } = latency;
  return tile(
    "Latency",
    figure(times(speedup), "as fast"),
    bars(["Float", float_ms], ["Quantized", ms], milliseconds),
    h("p.sub", `On ${device.name}, ${plural(threads, "thread")}`, interval && `; ${interval.map(times).join(" to ")} at 95%`),
  );
}

const sizeTile = ({ ratio, float_bytes, bytes: size }) =>
  tile(
    "Size",
    ratio >= 1 ? figure(times(ratio), "smaller") : figure(times(1 / ratio), "larger"),
    bars(["Float", float_bytes], ["Quantized", size], bytes),
    h("p.sub", `${bytes(Math.abs(float_bytes - size))} ${ratio >= 1 ? "less" : "more"} on disk`),
  );

function accuracyTile({ outputs, samples }) {
  const leading = leadingMeasurement(outputs);
  if (!leading) return tile("Accuracy", NONE, h("p.sub", "It was not measured. That takes samples that the job has not seen."));
  const { output, metric, value, limit, missed } = leading;
  const { label, format } = METRICS[metric];
  const where = outputs.length > 1 && `, in the worst output, ${output.name}`;
  return tile(
    "Accuracy",
    figure(format(value), label),
    limit != null && bars(["Budget", limit], ["Measured", value], format, missed ? "bad" : "good"),
    h("p.sub", `On ${plural(samples.verdict, "sample")} that it never saw`, where),
  );
}
