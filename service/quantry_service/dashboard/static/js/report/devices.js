// Whether each device computes what the quantized graph says.

import { h } from "../dom.js";
import { count, milliseconds, plural, times } from "../format.js";
import { badge } from "../ui/badges.js";
import { card, chips, disclosure, facts, note, prose } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { outputsTable } from "./accuracy.js";

export const runtimeOf = (device) => [device.runtime, device.version].filter(Boolean).join(" ");

function finding({ verdict, layer, reason, judged }) {
  const opening = {
    passed: `The device computes what the graph says, in ${plural(judged, "layer")} judged.`,
    failed: ["The device departs from the graph", layer && [" at ", h("code", layer)], "."],
    unverified: "No layer could be judged.",
  }[verdict];
  return [opening, reason && [" ", prose(reason)]];
}

export function kernelsCard({ kernels, device, target, regions }) {
  const inFloat = kernels.not_integer;
  const names = () => table([{ label: "Layer", style: "name", cell: (name) => name }], inFloat);
  return card(
    { title: "Kernels", about: finding(kernels), actions: badge(kernels.verdict) },
    target.violations.map((violation) => note("bad", `Target ${target.name}: `, prose(violation))),
    facts([
      ["Target", `${target.name}${target.simulated ? ", simulated" : ""}`],
      ["Device", device.name],
      ["Runtime", runtimeOf(device)],
      ["Processor", device.processor],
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
