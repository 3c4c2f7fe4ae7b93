// The forms that layers take.

import { h } from "../dom.js";
import { count } from "../format.js";
import { session } from "../session.js";

const FLOAT_BITS = 32;

/** A form's name, which is coloured if it stores weights in fewer bits, and described on hover. */
export function formChip(form, amount) {
  const row = session.capabilities.forms.find(({ name }) => name === form);
  return h(
    row?.weights.bits === FLOAT_BITS ? "span.chip" : "span.chip.quantized",
    { title: row?.description.replaceAll("`", "") },
    form,
    amount != null && h("b", count(amount)),
  );
}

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
