// Latency, size and accuracy at a glance.

import { h } from "../dom.js";
import { bytes, milliseconds, NONE, plural, times } from "../format.js";
import { tile } from "../ui/blocks.js";
import { BREAKAGES, metricNamed, partName } from "./metrics.js";

export const headline = (report) =>
  h("div.tiles", latencyTile(report), sizeTile(report.size), accuracyTile(report));

/** What the result is held against, and the result, on one scale. Each is `[name, amount, format]`. */
function bars(against, result, tone = "info") {
  const longest = Math.max(against[1], result[1]) || 1;
  const bar = ([name, amount, format], style) => [
    h("span", name),
    h(
      "div.track",
      h(`div.${style}`, { style: { width: `${(100 * Math.max(amount, 0)) / longest}%` } }),
    ),
    h("span.amount", format(amount)),
  ];
  return h("div.bars", bar(against, "plain"), bar(result, tone));
}

const figure = (value, words) => [value, h("small", words)];

function latencyTile({ latency, target, device }) {
  if (!latency) {
    const reason = target.simulated
      ? `Target ${target.name} was simulated, so it was not timed.`
      : "It was not timed.";
    return tile("Latency", NONE, h("p.sub", reason));
  }
  const { speedup, float_ms, ms, threads, interval } = latency;
  return tile(
    "Latency",
    figure(times(speedup), "as fast"),
    bars(["Float", float_ms, milliseconds], ["Quantized", ms, milliseconds]),
    h(
      "p.sub",
      `On ${device.name}, ${plural(threads, "thread")}`,
      interval && `; ${interval.map(times).join(" to ")} at 95%`,
    ),
  );
}

const sizeTile = ({ ratio, float_bytes, bytes: size }) =>
  tile(
    "Size",
    ratio >= 1 ? figure(times(ratio), "smaller") : figure(times(1 / ratio), "larger"),
    bars(["Float", float_bytes, bytes], ["Quantized", size, bytes]),
    h("p.sub", `${bytes(Math.abs(float_bytes - size))} ${ratio >= 1 ? "less" : "more"} on disk`),
  );

/** It leads with the limit that the report says decided the verdict. */
function accuracyTile({ deciding, outputs, samples, recipe }) {
  if (!deciding) {
    const reason = samples.verdict
      ? "No limit applied to any output."
      : "It was not measured. That takes samples that the job has not seen.";
    return tile("Accuracy", NONE, h("p.sub", reason));
  }
  const { output, channels, metric, value, interval, limit, held } = deciding;
  const isOneOfMany = outputs.length > 1 || channels != null;
  const where = h(
    "p.sub",
    `On ${plural(samples.verdict, "sample")} that it never saw`,
    isOneOfMany && `, in output ${partName(output, channels)}`,
  );
  if (metric in BREAKAGES) return tile("Accuracy", figure("Broken", BREAKAGES[metric]), where);
  const { label, exact, beside } = metricNamed(metric);
  const measured = beside(value, limit);
  return tile(
    "Accuracy",
    figure(measured, label),
    bars(["Budget", limit, exact], ["Measured", value, () => measured], held ? "good" : "bad"),
    recipe.strict &&
      interval &&
      h(
        "p.sub",
        "Strict, so its whole 95% interval counts: ",
        interval.map((end) => beside(end, limit)).join(" to "),
      ),
    where,
  );
}
