// Error layer by layer: a plot, a list and one layer in detail, which all follow one choice.

import { fill, h } from "../dom.js";
import { count, decibels, plural } from "../format.js";
import { legend } from "../plots/frame.js";
import { layerErrorPlot } from "../plots/layer-errors.js";
import { card, chips } from "../ui/blocks.js";
import { button } from "../ui/buttons.js";
import { select } from "../ui/fields.js";
import { longList } from "../ui/long-list.js";
import { table } from "../ui/table.js";
import { countForms, formChip } from "./forms.js";
import { layerDetail } from "./layer-detail.js";

const ORDERS = {
  graph: { label: "Graph order", compare: () => 0 },
  error: { label: "Most error first", compare: (a, b) => (a.sqnr_db ?? 1e9) - (b.sqnr_db ?? 1e9) },
  clipped: {
    label: "Most clipped first",
    compare: (a, b) => (b.clipped ?? -1) - (a.clipped ?? -1),
  },
};

export const measuredLayers = (layers) =>
  layers.filter((layer) => (layer.sqnr_db ?? layer.accumulated_sqnr_db) != null);

export function layerCards({ layers, search }) {
  const measured = measuredLayers(layers);
  // In a small model the search names every layer, which would mark none out.
  const blamed = new Set(search?.blame.slice(0, Math.ceil(measured.length / 4)));
  const detail = h("div.inspector", { role: "region", tabindex: 0, "aria-label": "Chosen layer" });
  const list = longList({ label: "Layers", row: (layer) => row(layer, blamed), onChoose: choose });
  const series = [
    { layers: measured, field: "accumulated_sqnr_db", style: "a" },
    { layers: measured, field: "sqnr_db", style: "b", dots: true },
  ];
  const plot = measured.length > 0 && layerErrorPlot(series, choose);
  const filter = layerFilter(layers, list.show);

  function choose(layer) {
    if (plot) plot.choose(layer);
    list.choose(layer);
    fill(detail, layerDetail(layer, blamed.has(layer.name)));
  }

  function showReason(reason) {
    choose(filter.search(reason)[0]);
    element.scrollIntoView();
    list.element.focus({ preventScroll: true });
  }

  choose(measured.toSorted(ORDERS.error.compare)[0] ?? layers[0]);
  const keys = legend([
    ["a line", "Accumulated up to the layer"],
    ["b", "The layer's own"],
  ]);
  const heads = h(
    "div.layer-heads",
    { "aria-hidden": "true" },
    ["Layer", "Form", "Own", "Accum."].map((label) => h("span", label)),
  );
  const about = [
    plot && "Where the line drops, a layer costs accuracy. ",
    blamed.size > 0 && [
      "Names ",
      h("span.blamed", "in amber"),
      " are those that the search found costliest.",
    ],
  ];
  const element = card(
    { title: "Layers", about },
    plot && h("div.chart", plot.element, keys),
    filter.element,
    h("div.explorer.divided", h("div.layer-list", heads, list.element), detail),
  );
  return [element, reasonsCard(layers, showReason)];
}

const row = (layer, blamed) => [
  // Names differ at their ends, so a long one is cut at its start.
  h(
    "span.layer-name",
    { title: layer.name, class: blamed.has(layer.name) && "blamed" },
    h("bdi", layer.name),
  ),
  h("span", formChip(layer.form)),
  h("span", decibels(layer.sqnr_db)),
  h("span", decibels(layer.accumulated_sqnr_db)),
];

function layerFilter(layers, onChange) {
  const text = h("input", {
    type: "search",
    placeholder: "Find by name, operator or reason",
    "aria-label": "Find a layer",
  });
  const forms = Object.entries(countForms(layers)).map(([form, amount]) => [
    form,
    `${form} (${count(amount)})`,
  ]);
  const form = select([["", "Any form"], ...forms], "", { "aria-label": "Form" });
  const order = select(
    Object.entries(ORDERS).map(([name, { label }]) => [name, label]),
    "graph",
    { "aria-label": "Order" },
  );
  const tally = h("span.sub", { role: "status" });

  function apply() {
    const wanted = text.value.trim().toLowerCase();
    const found = layers
      .filter((layer) => !form.value || layer.form === form.value)
      .filter(({ name, op, reason }) =>
        [name, op, reason].some((words) => words?.toLowerCase().includes(wanted)),
      )
      .sort(ORDERS[order.value].compare);
    fill(
      tally,
      found.length < layers.length && `${count(found.length)} of `,
      plural(layers.length, "layer"),
    );
    onChange(found);
    return found;
  }

  apply();
  return {
    element: h("div.filters", { oninput: apply }, text, form, order, tally),
    search(words) {
      [text.value, form.value] = [words, ""];
      return apply();
    },
  };
}

function reasonsCard(layers, onShow) {
  const groups = [
    ...Map.groupBy(
      layers.filter(({ reason }) => reason),
      ({ reason }) => reason,
    ),
  ];
  groups.sort(([, a], [, b]) => b.length - a.length);
  const columns = [
    { label: "Reason", style: "name", cell: ([reason]) => reason },
    {
      label: "Operators",
      style: "wide",
      cell: ([, group]) => chips([...new Set(group.map(({ op }) => op))]),
    },
    {
      label: "Layers",
      style: "number",
      cell: ([reason, group]) =>
        button(`Show ${count(group.length)}`, () => onShow(reason), { style: "small" }),
    },
  ];
  const about =
    "These layers compute in floating point, though their weights may be stored in fewer bits.";
  return (
    groups.length > 0 &&
    card({ title: "Why layers stayed in float", about }, table(columns, groups, { first: 8 }))
  );
}
