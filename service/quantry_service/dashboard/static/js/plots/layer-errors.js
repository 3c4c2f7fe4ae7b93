// Error along the graph. A series is one SVG path, however many layers there are.

import { svg } from "../dom.js";
import { count, decibels } from "../format.js";
import { step } from "../ui/stepping.js";
import { metricNamed } from "../report/metrics.js";
import { extent, line, metricAxis, plot, polyline, scale, xAxis, yAxis } from "./frame.js";

const MANY_LAYERS = 300;
const HEADROOM_DB = 20;

/** Layers with next to no error would flatten the others, so they are drawn at a ceiling. */
function ceilingOf(values) {
  const lossy = values.filter((value) => value < 100).sort((a, b) => a - b);
  return Math.round(lossy[lossy.length >> 1] ?? Infinity) + HEADROOM_DB;
}

/** A series is `{ field, style, dots }` with its own `layers`. `onChoose` makes the first one interactive. */
export function layerErrorPlot(series, onChoose) {
  const [{ layers }] = series;
  const length = Math.max(...series.map((one) => one.layers.length));
  const measured = series.map(({ layers, field }) =>
    layers.map((layer, index) => [index + 1, layer[field]]).filter(([, value]) => value != null),
  );
  const values = measured.flat().map(([, value]) => value);
  const ceiling = ceilingOf(values);
  const capped = (value) => Math.min(value, ceiling);
  const range = extent(values.map(capped), 1);
  const isCut = values.some((value) => value > ceiling);
  const cursor = svg("g");
  let x;
  let y;
  let chosen;

  function draw(area) {
    x = scale([0.5, length + 0.5], [area.left, area.right]);
    y = scale(range, [area.bottom, area.top]);
    const paths = series.map(({ style, dots }, index) => {
      const points = measured[index].map(([place, value]) => [
        x(place).toFixed(1),
        y(capped(value)).toFixed(1),
      ]);
      const classes = `series ${style} ${length > MANY_LAYERS ? "dense" : ""}`;
      // A stroke of no length, with round caps, is a dot.
      const marks = svg("path", {
        class: `${classes} dots`,
        d: points.map((point) => `M${point}h0`).join(""),
      });
      return dots || points.length === 1 ? marks : polyline(classes, points);
    });
    drawCursor();
    const title = "Layers with weights, in the graph's order";
    return [
      yAxis(area, y, metricAxis(metricNamed("sqnr_db"), isCut && ceiling)),
      xAxis(area, x, { title, format: count, leastStep: 1 }),
      paths,
      cursor,
    ];
  }

  function drawCursor() {
    const place = layers.indexOf(chosen) + 1;
    if (!x || !place) return cursor.replaceChildren();
    const rings = series
      .filter(({ field }) => chosen[field] != null)
      .map(({ field, style }) =>
        svg(`circle.ring.${style}`, { cx: x(place), cy: y(capped(chosen[field])), r: 5 }),
      );
    cursor.replaceChildren(line("cursor", x(place), y(range[0]), x(place), y(range[1])), ...rings);
  }

  function point(event) {
    if (event.buttons !== 1) return;
    const left = event.clientX - element.getBoundingClientRect().left;
    const index = Math.round((left - x(1)) / (x(2) - x(1)));
    onChoose(layers[Math.min(Math.max(index, 0), layers.length - 1)]);
  }

  const interactive = {
    role: "slider",
    tabindex: 0,
    "aria-valuemin": 1,
    "aria-valuemax": layers.length,
    onpointerdown: point,
    onpointermove: point,
    onkeydown: (event) => step(event, layers, chosen, onChoose),
  };
  const attributes = {
    "aria-label": "Plot of the error by layer",
    ...(onChoose ? interactive : { role: "img" }),
  };
  const { element } = plot({ height: 250, draw, attributes });
  return {
    element,
    choose(layer) {
      chosen = layer;
      if (layers.includes(layer)) {
        element.ariaValueNow = layers.indexOf(layer) + 1;
        element.ariaValueText = `${layer.name}, ${decibels(layer.sqnr_db)}`;
      }
      drawCursor();
    },
  };
}
