import { h } from "../dom.js";
import { canWrite } from "../session.js";
import { icon } from "./icons.js";
import { toast } from "./toasts.js";

/** Runs `action` once at a time, marks the control meanwhile, and tells of a failure. */
export async function whileBusy(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    toast(error.message, "bad");
  } finally {
    control.ariaBusy = null;
  }
}

/** With `name` and no label, the icon stands alone. */
export function button(label, action, { style, symbol, name, key } = {}) {
  const onclick = (event) => whileBusy(event.currentTarget, action);
  const attributes = {
    type: "button",
    class: style,
    "aria-label": name,
    title: name,
    "data-key": key,
    onclick,
  };
  return h("button.button", attributes, symbol && icon(symbol), label);
}

/** A button that changes something, which a read-only key does not see. */
export const writeButton = (...options) => canWrite() && button(...options);

export const linkButton = (label, href, { style, symbol } = {}) =>
  h("a.button", { href, class: style }, symbol && icon(symbol), label);

/** A button that opens a list of links, which closes on Escape or when the focus leaves it. */
export function menu(label, links) {
  const summary = h("summary.button", label, icon("chevron"));
  const details = h("details.menu", summary, h("div.menu-items", links));
  details.addEventListener("focusout", (event) => {
    if (!details.contains(event.relatedTarget)) details.open = false;
  });
  details.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    summary.focus();
    details.open = false;
  });
  return details;
}
