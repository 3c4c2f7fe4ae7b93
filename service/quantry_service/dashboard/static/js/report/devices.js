// Where the model ran, what it needs, and whether each device computes what its graph says.

import { h } from "../dom.js";
import { count, milliseconds, NONE, plural, shape, times } from "../format.js";
import { badge } from "../ui/badges.js";
import { card, chips, disclosure, facts, note, prose } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { outputsTable } from "./accuracy.js";
import { measured } from "./limits.js";
import { metricNamed } from "./metrics.js";

export const runtimeOf = (device) => [device.runtime, device.version].filter(Boolean).join(" ");

function finding({ verdict, layer, reason, judged }) {
  const opening = {
    passed: `The device computes what the graph says, in ${plural(judged, "layer")} judged.`,
    failed: ["The device departs from the graph", layer && [" at ", h("code", layer)], "."],
    unverified: "No layer could be judged.",
  }[verdict];
  return [opening, reason && [" ", prose(reason)]];
}

export function runtimeCard(report) {
  const { requires, target, offload, verifications } = report;
  // The report's verdict is that of all devices, so the first one's own follows from its findings.
  const failed = report.kernels.verdict === "failed" || report.checks.some(({ held }) => !held);
  const own =
    !failed && verifications.some(hasFailed) && report.checks.length ? "passed" : report.verdict;
  const columns = [
    {
      label: "Device",
      style: "name",
      cell: ({ device }) => [h("strong", device.name), h("div.sub", device.processor)],
    },
    { label: "Runtime", style: "wide", cell: ({ device }) => runtimeOf(device) },
    {
      label: "Deciding figure",
      style: "number",
      cell: ({ checks: [first] }) =>
        first ? [measured(first), h("div.sub", metricNamed(first.metric).label)] : NONE,
    },
    { label: "Speed-up", style: "number wide", cell: ({ latency }) => times(latency?.speedup) },
    { label: "Verdict", cell: ({ verdict }) => badge(verdict) },
  ];
  const shapes = Object.entries(target.shapes ?? {}).map(
    ([name, sizes]) => `${name} ${shape(sizes)}`,
  );
  return card(
    { title: "Where it runs" },
    facts([
      [
        "Requires",
        requires && [
          `ONNX Runtime ${requires.onnxruntime} or later`,
          requires.reason && `, for ${requires.reason}`,
        ],
      ],
      ["Target", `${target.name}${target.simulated ? ", simulated" : ""}`],
      ["Built by", target.built_by],
      ["Fixed shapes", shapes.join(", ")],
      ["On the device", offload && `${count(offload.taken)} of ${plural(offload.nodes, "node")}`],
    ]),
    table(columns, [{ ...report, verdict: own }, ...verifications]),
  );
}

const hasFailed = ({ verdict }) => verdict === "failed";

export function kernelsCard({ kernels, device, target, regions }) {
  const inFloat = kernels.not_integer;
  const names = () => table([{ label: "Layer", style: "name", cell: (name) => name }], inFloat);
  return card(
    { title: "Kernels", about: finding(kernels), actions: badge(kernels.verdict) },
    target.violations.map((violation) => note("bad", `Target ${target.name}: `, prose(violation))),
    facts([
      ["Device", device.name],
      ["Instruction sets", chips(device.flags)],
      ["8-bit sums", device.saturates && "Can saturate"],
      [
        "Integer regions",
        regions &&
          `${count(regions.regions.length)}, with ${plural(regions.conversions.length, "conversion")}`,
      ],
    ]),
    inFloat.length > 0 &&
      disclosure(`${plural(inFloat.length, "quantized layer")} with a float kernel`, names),
  );
}

export const devicesCard = ({ verifications }) =>
  card(
    { title: "Further devices", about: "The same file, verified again on each." },
    verifications.map(verification),
  );

const verification = ({ device, verdict, faults, outputs, checks, latency, kernels }) =>
  h(
    "div.verification",
    h(
      "div.card-head",
      h("div", h("h3", device.name), h("p.about", finding(kernels))),
      badge(verdict),
    ),
    faults.map((fault) => note("bad", prose(fault))),
    facts([
      ["Runtime", runtimeOf(device)],
      ["Processor", device.processor],
      ["Latency", latency && `${milliseconds(latency.ms)}, ${times(latency.speedup)} as fast`],
    ]),
    outputs.length > 0 && outputsTable(outputs, checks),
  );
