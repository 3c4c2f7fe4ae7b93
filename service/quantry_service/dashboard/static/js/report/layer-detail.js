// All that a report says of one layer.

import { h } from "../dom.js";
import { capital, decibels, number } from "../format.js";
import { histogramPlot } from "../plots/histogram.js";
import { chips, facts, note } from "../ui/blocks.js";
import { formChip } from "./forms.js";

const parameter = ([name, value]) => [
  capital(name.replaceAll("_", " ")),
  typeof value === "number" && !Number.isInteger(value) ? number(value) : value,
];

export const layerDetail = (layer, isBlamed) => [
  h("h3", layer.name),
  h(
    "span.chips",
    h("span.chip", layer.op),
    formChip(layer.form),
    isBlamed && h("span.badge.warn", "Among the costliest"),
  ),
  layer.reason && note("info", layer.reason),
  layer.histogram &&
    h(
      "figure",
      histogramPlot(layer.histogram, layer.range),
      h(
        "figcaption.sub",
        "Its input, with counts on a log scale. The band is the range that is kept.",
      ),
    ),
  facts([
    ["Own SQNR", layer.sqnr_db != null && decibels(layer.sqnr_db)],
    ["Accumulated", layer.accumulated_sqnr_db != null && decibels(layer.accumulated_sqnr_db)],
    ["Range", layer.range?.map(number).join(" to ")],
    ["Clipped", layer.clipped != null && `${number(layer.clipped * 100)}%`],
    ...Object.entries(layer.parameters).map(parameter),
  ]),
  facts([
    ["Kernel", layer.kernel],
    ["Refinements", chips(layer.steps)],
  ]),
];
