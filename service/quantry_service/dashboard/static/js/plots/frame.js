// What the plots share: scales, axes, and drawing at the width that the page gives them.

import { fill, h, svg } from "../dom.js";
import { general, tidy } from "../format.js";

const MARGIN = { top: 26, right: 18, bottom: 42, left: 52 };

/** A function from values to pixels, which also knows round values to mark. */
export function scale([low, high], [start, end]) {
  const span = high - low || 1;
  const position = (value) => start + ((value - low) / span) * (end - start);
  position.ticks = (apartPx, leastStep = 0) => {
    const rough = Math.max((span * apartPx) / Math.abs(end - start), leastStep);
    const unit = 10 ** Math.floor(Math.log10(rough));
    const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough);
    const first = Math.ceil(low / step);
    return Array.from(
      { length: Math.floor(high / step) - first + 1 },
      (_, at) => (first + at) * step,
    );
  };
  return position;
}

/** From the least to the greatest value, with some room on both sides. */
export function extent(values, leastRoom) {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const room = Math.max((high - low) * 0.1, leastRoom);
  return [low - room, high + room];
}

/** Calls `draw(area)` for the SVG's children whenever the width changes, and on `redraw()`. */
export function plot({ height, draw, margin = MARGIN, attributes }) {
  const canvas = svg("svg", { height, width: "100%", "aria-hidden": "true" });
  const element = h("div.plot", attributes, canvas);
  function redraw() {
    const right = element.clientWidth - margin.right;
    if (right > margin.left)
      fill(
        canvas,
        draw({ left: margin.left, right, top: margin.top, bottom: height - margin.bottom }),
      );
  }
  new ResizeObserver(redraw).observe(element);
  return { element, redraw };
}

export const line = (style, x1, y1, x2, y2) => svg("line", { class: style, x1, y1, x2, y2 });
export const text = (style, x, y, words) => svg("text", { class: style, x, y }, words);
export const polyline = (style, points) =>
  svg("path", { class: style, d: points.length > 0 && `M${points.join("L")}` });

export const xAxis = (area, x, { title, format, leastStep }) => [
  line("axis", area.left, area.bottom, area.right, area.bottom),
  x
    .ticks(64, leastStep)
    .map((value) => [
      line("axis", x(value), area.bottom, x(value), area.bottom + 4),
      text("middle", x(value), area.bottom + 18, format(value)),
    ]),
  title && text("middle title", (area.left + area.right) / 2, area.bottom + 37, title),
];

export const yAxis = (area, y, { title, format, leastStep }) => [
  y
    .ticks(24, leastStep)
    .map((value) => [
      line("grid", area.left, y(value), area.right, y(value)),
      text("end", area.left - 8, y(value) + 4, format(value)),
    ]),
  text("title", area.left - 24, area.top - 12, title),
];

/** The axis of a metric from the capabilities. `ceiling` is where greater values are drawn. */
export const metricAxis = ({ label, word, better, per }, ceiling = false) => ({
  title: `${label}${word ? ` in ${word}` : ""}, ${better > 0 ? "higher" : "lower"} is better${ceiling === false ? "" : `, cut at ${ceiling}`}`,
  format: (value) => general(tidy(value * per), 6),
});

/** `entries` are `[style, label]`. */
export const legend = (entries) =>
  h(
    "ul.legend",
    entries
      .filter(Boolean)
      .map(([style, label]) => h("li", h("span", { class: `swatch ${style}` }), label)),
  );
