// A list box that draws only the rows in view, so its cost does not grow with its length.

import { fill, h, newId } from "../dom.js";
import { step } from "./stepping.js";

const ROW_PX = 36;
const VISIBLE_ROWS = 14;
const SPARE_ROWS = 6;

export function longList({ label, row, onChoose }) {
  let items = [];
  let chosen;
  const chosenId = newId();
  const content = h("div");
  const element = h(
    "div.long-list",
    {
      role: "listbox",
      tabindex: 0,
      "aria-label": label,
      style: { maxHeight: `${VISIBLE_ROWS * ROW_PX}px` },
      onscroll: draw,
      onkeydown: (event) => step(event, items, chosen, onChoose),
    },
    content,
  );

  const option = (item, index) =>
    h(
      "div",
      {
        role: "option",
        id: item === chosen && chosenId,
        "aria-selected": String(item === chosen),
        "aria-posinset": index + 1,
        "aria-setsize": items.length,
        style: { top: `${index * ROW_PX}px`, height: `${ROW_PX}px` },
        onclick: () => onChoose(item),
      },
      row(item),
    );

  function draw() {
    const first = Math.max(0, Math.floor(element.scrollTop / ROW_PX) - SPARE_ROWS);
    const shown = items.slice(first, first + VISIBLE_ROWS + 2 * SPARE_ROWS);
    fill(
      content,
      shown.map((item, at) => option(item, first + at)),
    );
    if (shown.includes(chosen)) element.setAttribute("aria-activedescendant", chosenId);
    else element.removeAttribute("aria-activedescendant");
  }

  function reveal() {
    const top = items.indexOf(chosen) * ROW_PX;
    const least = top - (VISIBLE_ROWS - 1) * ROW_PX;
    if (top >= 0) element.scrollTop = Math.min(Math.max(element.scrollTop, least), top);
    draw();
  }

  // It cannot scroll before it is on the page.
  new ResizeObserver(reveal).observe(element);
  return {
    element,
    show(newItems) {
      items = newItems;
      content.style.height = `${items.length * ROW_PX}px`;
      element.scrollTop = 0;
      draw();
    },
    choose(item) {
      chosen = item;
      reveal();
    },
  };
}
