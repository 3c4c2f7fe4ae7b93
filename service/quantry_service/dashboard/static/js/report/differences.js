// How two reports differ: in their figures, their recipes and their layers.

import { h } from "../dom.js";
import { bytes, count, decibels, milliseconds, NONE, number, plural, times } from "../format.js";
import { legend } from "../plots/frame.js";
import { layerErrorPlot } from "../plots/layer-errors.js";
import { card } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { runtimeOf } from "./devices.js";
import { countForms, formChip, formChips } from "./forms.js";
import { measuredLayers } from "./layers.js";
import { allMetrics, metricNamed } from "./metrics.js";

export const differences = (a, b) => [figuresCard(a, b), setUpCard(a, b), layersCard(a, b)];

function figuresCard(a, b) {
  const names = new Set([...a.outputs, ...b.outputs].map(({ name }) => name));
  const ofOutput = (name) =>
    allMetrics().map((metric) => ({
      ...metric,
      detail: name,
      read: ({ outputs }) => outputs.find((output) => output.name === name)?.[metric.name],
    }));
  const rows = [
    {
      label: "Speed-up",
      format: times,
      difference: number,
      better: 1,
      read: ({ latency }) => latency?.speedup,
    },
    { label: "Latency", format: milliseconds, better: -1, read: ({ latency }) => latency?.ms },
    { label: "Size", format: bytes, better: -1, read: ({ size }) => size.bytes },
    ...[...names].flatMap(ofOutput),
  ].filter(({ read }) => (read(a) ?? read(b)) != null);
  const columns = [
    {
      label: "Figure",
      style: "name",
      cell: ({ label, detail }) => [label, " ", h("span.sub", detail)],
    },
    { label: "A", style: "number", cell: ({ format, read }) => format(read(a)) },
    { label: "B", style: "number", cell: ({ format, read }) => format(read(b)) },
    { label: "B against A", style: "number", cell: (row) => change(row, row.read(a), row.read(b)) },
  ];
  return card({ title: "Figures" }, table(columns, rows));
}

function change({ format, difference = format, better }, from, to) {
  if (from == null || to == null) return NONE;
  if (format(from) === format(to)) return h("span.sub", "The same");
  const [tone, word] = (to - from) * better > 0 ? ["good", "Better"] : ["bad", "Worse"];
  return h(`span.badge.${tone}`, `${word} by ${difference(Math.abs(to - from))}`);
}

function setUpCard(a, b) {
  const budget = ({ recipe }) =>
    Object.entries(recipe.budget ?? {})
      .filter(([, limit]) => limit != null)
      .map(([name, limit]) => `${metricNamed(name).label} ${metricNamed(name).limitInWords(limit)}`)
      .join(", ");
  const rows = [
    ["Target", ({ target }) => target.name],
    ["Budget", budget],
    ["Strict", ({ recipe }) => (recipe.strict ? "Yes" : "No")],
    ["Calibration", ({ recipe, layers }) => layers.length > 0 && recipe.calibration],
    ["Layers by form", ({ layers }) => layers.length > 0 && formChips(countForms(layers))],
    ["Verdict samples", ({ samples }) => count(samples.verdict)],
    ["Kernels", ({ kernels }) => kernels.verdict],
    [
      "Device",
      ({ device }) => [`${device.name}, ${runtimeOf(device)}`, h("div.sub", device.processor)],
    ],
  ];
  const columns = [
    { label: "Setting", cell: ([label]) => label },
    { label: "A", style: "half", cell: ([, read]) => read(a) || NONE },
    { label: "B", style: "half", cell: ([, read]) => read(b) || NONE },
  ];
  return card({ title: "Set-up" }, table(columns, rows));
}

function layersCard(a, b) {
  const theirs = new Map(b.layers.map((layer) => [layer.name, layer]));
  const shared = a.layers
    .filter(({ name }) => theirs.has(name))
    .map((layer) => [layer, theirs.get(layer.name)]);
  if (!shared.length) return null;
  const measured = shared.filter((pair) => measuredLayers(pair).length === 2);
  const changed = shared.filter(([ours, other]) => ours.form !== other.form);
  const series = ["a", "b"].map((style, side) => ({
    style,
    field: "accumulated_sqnr_db",
    layers: measured.map((pair) => pair[side]),
  }));
  const columns = [
    { label: "Layer", style: "name", cell: ([{ name }]) => name },
    ...["A", "B"].flatMap((letter, side) => [
      { label: `Form in ${letter}`, cell: (pair) => formChip(pair[side].form) },
      {
        label: `Own SQNR in ${letter}`,
        style: "number wide",
        cell: (pair) => decibels(pair[side].sqnr_db),
      },
    ]),
  ];
  const about = `They share ${plural(shared.length, "layer")}, and differ in the form of ${changed.length ? count(changed.length) : "none"}.`;
  const keys = legend([
    ["a line", "Accumulated in A"],
    ["b line", "Accumulated in B"],
  ]);
  return card(
    { title: "Layers", about },
    measured.length > 0 && h("div.chart", layerErrorPlot(series).element, keys),
    changed.length > 0 && table(columns, changed, { first: 10 }),
  );
}
