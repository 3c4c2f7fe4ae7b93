// Accuracy, latency and size at a glance.

import { h } from "../dom.js";
import { bytes, capital, fixed, milliseconds, NONE, plural, times } from "../format.js";
import { bars, tile } from "../ui/blocks.js";
import { BREAKAGES, metricNamed, partName } from "./metrics.js";

export const headline = (report) =>
  h("div.tiles", accuracyTile(report), latencyTile(report), sizeTile(report.size));

const figure = (value, words) => [value, h("small", words)];

function latencyTile({ latency, times_ms = {}, target, device }) {
  const alone = Object.entries(times_ms).map(([name, ms]) => [
    capital(name.replace("_", " ")),
    ms,
    milliseconds,
    "info",
  ]);
  if (!latency && alone.length)
    return tile(
      "Latency",
      NONE,
      bars(...alone),
      h("p.sub", "The float model was too large to time."),
    );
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
    bars(["Float", float_ms, milliseconds, "plain"], ["Quantized", ms, milliseconds, "info"]),
    h(
      "p.sub",
      `On ${device.name}, ${plural(threads, "thread")}`,
      interval && `; ${interval.map(times).join(" to ")} at 95%`,
    ),
  );
}

const sizeTile = ({ ratio, float_bytes, bytes: size, bits_per_weight, loaded_bytes }) =>
  tile(
    "Size",
    ratio >= 1 ? figure(times(ratio), "smaller") : figure(times(1 / ratio), "larger"),
    bars(["Float", float_bytes, bytes, "plain"], ["Quantized", size, bytes, "info"]),
    h(
      "p.sub",
      `${bytes(Math.abs(float_bytes - size))} ${ratio >= 1 ? "less" : "more"} on disk`,
      bits_per_weight && `, ${fixed(bits_per_weight, 2)} bits a weight`,
      loaded_bytes && `; ${bytes(loaded_bytes)} once loaded`,
    ),
  );

/** It leads with the limit that the report says decided the verdict. */
function accuracyTile({ deciding, outputs, samples, recipe, task }) {
  if (!deciding) {
    const reason = samples.verdict
      ? "No limit applied to any output."
      : "It was not measured. That takes samples that the job has not seen.";
    return tile("Accuracy", NONE, h("p.sub", reason));
  }
  const { output, channels, metric, value, interval, limit, held } = deciding;
  const isOneOfMany = output !== task?.name && (outputs.length !== 1 || channels != null);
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
    bars(
      ["Budget", limit, exact, "plain"],
      ["Measured", value, () => measured, held ? "good" : "bad"],
    ),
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
