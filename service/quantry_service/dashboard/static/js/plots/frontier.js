// The search's candidates: accuracy against speed or size.

import { svg } from "../dom.js";
import { bytes, number } from "../format.js";
import { step } from "../ui/stepping.js";
import { extent, line, metricAxis, plot, polyline, scale, text, xAxis, yAxis } from "./frame.js";

// `gain` grows as a candidate gets better. The float model is at `reference`.
const AXES = {
  speed: {
    title: "Speed-up over float, higher is better",
    value: ({ speedup }) => speedup,
    gain: ({ speedup }) => speedup,
    format: (value) => `${number(value)}x`,
    reference: 1,
  },
  size: {
    title: "Size, lower is better",
    value: (one) => one.bytes,
    gain: (one) => -one.bytes,
    format: bytes,
  },
};
// An unquantized candidate has 200 dB, which would squeeze the others into a line.
const CEILING_DB = 80;

export const numberOf = (candidate) => candidate.name.replace("candidate-", "");

/** `figure` gives a candidate's value of `metric`, on which `budget` is the limit. */
export function frontierPlot({ candidates, metric, figure, budget, onChoose }) {
  const ceiling = metric.perfect == null ? CEILING_DB : Infinity;
  const quality = (candidate) => Math.min(figure(candidate), ceiling);
  let axis;
  let chosen;
  const plotted = () =>
    candidates
      .filter((one) => figure(one) != null && axis.value(one) != null)
      .sort((a, b) => axis.value(a) - axis.value(b));

  function draw(area) {
    const shown = plotted();
    if (!shown.length) return [];
    const values = [...shown.map(axis.value), axis.reference].filter((value) => value != null);
    const [low, high] = extent(values, values[0] * 0.03);
    const x = scale([Math.max(low, 0), high], [area.left, area.right]);
    const y = scale(
      extent(
        [...shown.map(quality), budget].filter((value) => value != null),
        metric.perfect == null ? 1 : 1e-4,
      ),
      [area.bottom, area.top],
    );
    const at = (one) => [x(axis.value(one)), y(quality(one))];
    const unbeaten = shown.filter(
      (one) =>
        !shown.some(
          (other) =>
            axis.gain(other) > axis.gain(one) &&
            metric.better * (quality(other) - quality(one)) >= 0,
        ),
    );
    const rank = (one) => 2 * (one === chosen) + one.chosen;
    return [
      budget != null && budgetBand(area, y(budget), metric, budget),
      yAxis(area, y, metricAxis(metric, shown.some((one) => figure(one) > ceiling) && ceiling)),
      xAxis(area, x, axis),
      axis.reference && [
        line("reference", x(axis.reference), area.top, x(axis.reference), area.bottom),
        text("", x(axis.reference) + 6, area.top + 10, "float"),
      ],
      polyline("frontier", unbeaten.map(at)),
      shown.toSorted((a, b) => rank(a) - rank(b)).map((one) => dot(one, at(one))),
    ];
  }

  function dot(one, position) {
    const style = one.chosen ? "delivered" : one.within_budget ? "within" : "outside";
    return svg(
      `g.candidate.${style}`,
      { transform: `translate(${position})`, onclick: () => onChoose(one) },
      svg("title", `${one.name}: ${metric.format(figure(one))}, ${axis.format(axis.value(one))}`),
      one === chosen && svg("circle.halo", { r: 15 }),
      svg("circle.mark", { r: 10 }),
      text("middle", 0, 4, numberOf(one)),
    );
  }

  const attributes = {
    role: "slider",
    tabindex: 0,
    "aria-label": "Plot of the candidates",
    "aria-valuemin": 1,
    "aria-valuemax": candidates.length,
    onkeydown: (event) => step(event, plotted(), chosen, onChoose),
  };
  const { element, redraw } = plot({ height: 300, draw, attributes });
  return {
    element,
    setAxis(name) {
      axis = AXES[name];
      redraw();
    },
    choose(candidate) {
      chosen = candidate;
      element.ariaValueNow = candidates.indexOf(chosen) + 1;
      element.ariaValueText = `${chosen.name}, ${metric.format(figure(chosen))}, ${bytes(chosen.bytes)}`;
      redraw();
    },
  };
}

function budgetBand(area, level, { better, exact }, budget) {
  const [top, bottom] = better > 0 ? [level, area.bottom] : [area.top, level];
  const width = area.right - area.left;
  return [
    svg("rect.forbidden", { x: area.left, y: top, width, height: bottom - top }),
    line("limit", area.left, level, area.right, level),
    text(
      "end limit-label",
      area.right - 4,
      level + (better > 0 ? 15 : -6),
      `budget ${exact(budget)}`,
    ),
  ];
}
