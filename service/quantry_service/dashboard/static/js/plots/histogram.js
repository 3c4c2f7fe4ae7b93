// A layer's input, with the range that its integers cover.

import { svg } from "../dom.js";
import { count, number } from "../format.js";
import { extent, line, plot, scale, xAxis } from "./frame.js";

const MARGIN = { top: 6, right: 8, bottom: 24, left: 8 };

export function histogramPlot({ low, high, counts }, range) {
  const [from, to] = range ?? [low, high];
  const edge = (bin) => low + ((high - low) * bin) / counts.length;

  function draw(area) {
    const x = scale(extent([low, high, from, to], 1e-9), [area.left, area.right]);
    // On a linear scale the rare values, which are the ones that get clipped, would not show.
    const y = scale([0, Math.log1p(Math.max(...counts))], [area.bottom, area.top + 6]);
    const bar = (amount, bin) => {
      const middle = edge(bin + 0.5);
      const top = y(Math.log1p(amount));
      const width = Math.max(x(edge(bin + 1)) - x(edge(bin)) - 1, 1);
      return svg(
        middle < from || middle > to ? "rect.bin.clipped" : "rect.bin",
        { x: x(edge(bin)) + 0.5, y: top, width, height: area.bottom - top, rx: 1.5 },
        svg("title", `${count(amount)} from ${number(edge(bin))} to ${number(edge(bin + 1))}`),
      );
    };
    return [
      svg("rect.kept", {
        x: x(from),
        y: area.top,
        width: x(to) - x(from),
        height: area.bottom - area.top,
      }),
      counts.map(bar),
      [from, to].map((value) => line("range", x(value), area.top, x(value), area.bottom)),
      xAxis(area, x, { format: number }),
    ];
  }

  const label = `Histogram of inputs from ${number(low)} to ${number(high)}, kept from ${number(from)} to ${number(to)}`;
  return plot({
    height: 132,
    margin: MARGIN,
    draw,
    attributes: { role: "img", "aria-label": label },
  }).element;
}
