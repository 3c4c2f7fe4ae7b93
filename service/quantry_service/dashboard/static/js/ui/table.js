import { h } from "../dom.js";
import { count } from "../format.js";
import { button } from "./buttons.js";

const MORE_ROWS = 200;

/**
 * A column is `{ label, cell(item), style }`; the style `number` aligns it right, and `wide` hides
 * it on a narrow screen. Rows past the `first` are drawn when they are asked for. On a phone each
 * row becomes a block, unless `stacks` is false.
 */
export function table(columns, items, { first = 50, stacks = true } = {}) {
  columns = columns.filter(Boolean);
  const labels = columns.map(({ label }) =>
    label.matches?.(".unseen") ? "" : (label.textContent ?? label),
  );
  const row = (item, index) =>
    h(
      "tr",
      columns.map(({ cell, style }, at) =>
        h("td", { class: style, "data-label": labels[at] }, cell(item, index)),
      ),
    );
  const body = h("tbody");
  const more = button("", () => draw(MORE_ROWS), { style: "quiet more" });

  function draw(amount) {
    const start = body.rows.length;
    body.append(...items.slice(start, start + amount).map((item, at) => row(item, start + at)));
    more.textContent = `Show more (${count(items.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === items.length;
  }

  draw(first);
  const heads = columns.map(({ label, style }) => h("th", { scope: "col", class: style }, label));
  return h(
    "div.table",
    h(
      "div.scrolls",
      { tabindex: 0 },
      h("table", { class: stacks && "stacked" }, h("thead", h("tr", heads)), body),
    ),
    more,
  );
}

export const hiddenLabel = (label) => h("span.unseen", label);
