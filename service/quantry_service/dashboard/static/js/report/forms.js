// The forms that layers take.

import { h } from "../dom.js";
import { count } from "../format.js";

export const formChip = (form, amount) =>
  h(
    form === "float" ? "span.chip" : "span.chip.quantized",
    form,
    amount != null && h("b", count(amount)),
  );

/** `counts` has a number of layers for each form. */
export const formChips = (counts) =>
  h(
    "span.chips",
    Object.entries(counts)
      .sort(([, a], [, b]) => b - a)
      .map((entry) => formChip(...entry)),
  );

export const countForms = (layers) =>
  Object.fromEntries(
    [...Map.groupBy(layers, ({ form }) => form)].map(([form, group]) => [form, group.length]),
  );
