import { h, newId } from "../dom.js";

/** A control under its label. `hint` may be an element, to change it later. */
export function field(label, control, hint) {
  control.id = newId();
  const hintId = newId();
  if (hint) control.setAttribute("aria-describedby", hintId);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("p.hint", { id: hintId }, hint),
  );
}

/** `choices` are `[value, label]`. */
export const options = (choices, chosen) =>
  choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label));

export const select = (choices, chosen, attributes = {}) =>
  h("select", attributes, options(choices, chosen));

export const checkbox = (label, attributes) =>
  h("label.check", h("input", { type: "checkbox", ...attributes }), label);

/** Radio buttons in one strip. */
export function segments(label, choices, chosen, onChange) {
  const name = newId();
  const segment = ([value, text]) =>
    h(
      "label",
      h("input", {
        type: "radio",
        name,
        checked: value === chosen,
        onchange: () => onChange(value),
      }),
      text,
    );
  return h("div.segments", { role: "radiogroup", "aria-label": label }, choices.map(segment));
}
