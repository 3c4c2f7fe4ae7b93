// The pieces that pages are laid out with.

import { h } from "../dom.js";
import { icon } from "./icons.js";

export const pageHead = ({ title, about, back, actions }) =>
  h(
    "div.page-head",
    h(
      "div.page-title",
      back && h("a.back", { href: back.href }, back.label),
      h("h1", title),
      about && h("p.about", about),
    ),
    h("div.actions", actions),
  );

export const card = ({ title, about, actions }, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    h("div.card-head", h("div", h("h2", title), about && h("p.about", about)), actions),
    content,
  );

/** The service's messages mark names and commands with backticks. */
export const prose = (message) =>
  message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const empty = (symbol, title, message, ...actions) =>
  h(
    "div.empty",
    h("span.empty-icon", icon(symbol)),
    h("h2", title),
    h("p", prose(message)),
    h("div.actions", actions),
  );

/** `tone` is `info`, `warn` or `bad`. */
export const note = (tone, ...content) =>
  h(
    `div.note.${tone}`,
    { role: tone === "bad" && "alert" },
    icon(tone === "info" ? "info" : "alert"),
    h("div", content),
  );

/** Labels with their values. A pair with no value is left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );

export const chips = (labels) =>
  labels.length > 0 &&
  h(
    "span.chips",
    labels.map((label) => h("span.chip", label)),
  );

export const tile = (label, value, ...content) =>
  h("section.card.tile", { "aria-label": label }, h("h2", label), h("div.figure", value), content);

/** Amounts on one scale. Each row is `[name, amount, format, tone]`. */
export function bars(...rows) {
  const longest = Math.max(...rows.map(([, amount]) => amount)) || 1;
  const bar = ([name, amount, format, tone]) => [
    h("span", name),
    h(
      "div.track",
      h(`div.${tone}`, { style: { width: `${(100 * Math.max(amount, 0)) / longest}%` } }),
    ),
    h("span.amount", format(amount)),
  ];
  return h("div.bars", rows.map(bar));
}

export const progressBar = (share, label) => h("progress", { value: share, "aria-label": label });

/** A section that is drawn when it is first opened. */
export function disclosure(summary, draw) {
  const details = h("details.disclosure", h("summary", icon("chevron"), summary));
  details.addEventListener("toggle", () => details.append(draw()), { once: true });
  return details;
}

export const skeleton = () =>
  h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("div"), h("div"), h("div"));
