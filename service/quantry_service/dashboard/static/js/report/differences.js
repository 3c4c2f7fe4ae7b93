// How two reports differ: in their figures, their recipes and their layers.

import { h } from "../dom.js";
import { bytes, count, decibels, milliseconds, NONE, number, plural, times } from "../format.js";
import { legend } from "../plots/frame.js";
import { layerErrorPlot } from "../plots/layer-errors.js";
import { heldBadge } from "../ui/badges.js";
import { card, note } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { runtimeOf } from "./devices.js";
import { countForms, formChip, formChips } from "./forms.js";
import { measuredLayers } from "./layers.js";
import { budgeted, measured } from "./limits.js";
import { allMetrics, metricNamed, partName } from "./metrics.js";

export function differences(a, b) {
  const isFair = a.verdict_fingerprint && a.verdict_fingerprint === b.verdict_fingerprint;
  const unfair = "The two were not judged on the same samples, so their accuracy is not compared.";
  return [
    !isFair && note("warn", unfair),
    figuresCard(a, b, isFair),
    setUpCard(a, b),
    layersCard(a, b),
  ];
}

/** The figures of the task, of each output and of each group of channels, by their names. */
function partsOf({ task, outputs }) {
  const figures = Object.entries(task?.metrics ?? {}).map(([name, { value }]) => [name, value]);
  const ofOutputs = outputs.flatMap((output) =>
    [output, ...output.groups].map((part) => [partName(output.name, part.channels), part]),
  );
  return new Map([...(task ? [[task.name, Object.fromEntries(figures)]] : []), ...ofOutputs]);
}

function figuresCard(a, b, isFair) {
  const parts = new Map([a, b].map((report) => [report, partsOf(report)]));
  const names = new Set([...parts.values()].flatMap((own) => [...own.keys()]));
  const checkIn = ({ checks }, { detail, name }) =>
    checks.find((one) => one.metric === name && partName(one.output, one.channels) === detail);
  const decides = (row) =>
    [a, b].some((one) => one.checks[0] && checkIn(one, row) === one.checks[0]);
  const accuracy = [...names].flatMap((detail) =>
    allMetrics().map((metric) => ({
      ...metric,
      detail,
      read: (report) => parts.get(report).get(detail)?.[metric.name],
    })),
  );
  function figure(row, report) {
    const check = checkIn(report, row);
    if (!check) return row.format(row.read(report));
    return [measured(check), h("div", heldBadge(check.held, `: ${budgeted(check)}`))];
  }
  const rows = [
    ...accuracy.filter(decides),
    {
      label: "Speed-up",
      format: times,
      difference: number,
      better: 1,
      read: ({ latency }) => latency?.speedup,
    },
    { label: "Latency", format: milliseconds, better: -1, read: ({ latency }) => latency?.ms },
    { label: "Size", format: bytes, better: -1, read: ({ size }) => size.bytes },
    ...accuracy.filter((row) => !decides(row)),
  ].filter(({ read }) => (read(a) ?? read(b)) != null);
  const columns = [
    {
      label: "Figure",
      style: "name",
      cell: ({ label, detail }) => [label, " ", h("span.sub", detail)],
    },
    { label: "A", style: "number", cell: (row) => figure(row, a) },
    { label: "B", style: "number", cell: (row) => figure(row, b) },
    {
      label: "B against A",
      style: "number",
      cell: (row) =>
        row.detail && !isFair
          ? h("span.sub", "Other samples")
          : change(row, row.read(a), row.read(b)),
    },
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
  const inWords = (limits) =>
    Object.entries(limits ?? {})
      .filter(([, limit]) => limit != null)
      .map(([name, limit]) => `${metricNamed(name).label} ${metricNamed(name).limitInWords(limit)}`)
      .join(", ");
  const budget = ({ recipe }) => [
    inWords(recipe.budget) || NONE,
    recipe.outputs
      .filter((rule) => rule.budget)
      .map((rule) => h("div.sub", `For ${rule.name}: ${inWords(rule.budget)}`)),
  ];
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
  const withErrors = shared.filter((pair) => measuredLayers(pair).length === 2);
  const changed = shared.filter(([ours, other]) => ours.form !== other.form);
  const series = ["a", "b"].map((style, side) => ({
    style,
    field: "accumulated_sqnr_db",
    layers: withErrors.map((pair) => pair[side]),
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
    withErrors.length > 0 && h("div.chart", layerErrorPlot(series).element, keys),
    changed.length > 0 && table(columns, changed, { first: 10 }),
  );
}
