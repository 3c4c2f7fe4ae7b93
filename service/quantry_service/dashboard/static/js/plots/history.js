// One figure of a model's jobs, from the oldest job to the newest.

import { href } from "../address.js";
import { h, svg } from "../dom.js";
import { titleOf } from "../jobs/describe.js";
import { extent, line, plot, polyline, scale, text, yAxis } from "./frame.js";

const MARGIN = { top: 26, right: 12, bottom: 24, left: 56 };
const STYLES = { passed: "within", failed: "outside" };

const when = ({ created_at }) =>
  new Date(created_at).toLocaleString(undefined, { dateStyle: "short", timeStyle: "short" });

/** `points` are `{ job, value }`, and `written` puts a value into words. */
export function historyPlot(points, axis, written) {
  const values = points.map(({ value }) => value);

  function draw(area) {
    const x = scale([-0.5, points.length - 0.5], [area.left, area.right]);
    const y = scale(extent(values, Math.abs(values[0]) * 0.05 || 0.01), [area.bottom, area.top]);
    const dot = ({ job, value }, index) =>
      svg(
        `g.candidate.${STYLES[job.verdict] ?? "delivered"}`,
        { onclick: () => (location.hash = href(`jobs/${job.id}`)) },
        svg("title", `${titleOf(job)}, ${when(job)}: ${written(value)}`),
        svg("circle.mark", { cx: x(index), cy: y(value), r: 5 }),
      );
    return [
      yAxis(area, y, axis),
      line("axis", area.left, area.bottom, area.right, area.bottom),
      text("", area.left, area.bottom + 18, when(points[0].job)),
      points.length > 1 && text("end", area.right, area.bottom + 18, when(points.at(-1).job)),
      polyline(
        "frontier",
        values.map((value, index) => [x(index), y(value)]),
      ),
      points.map(dot),
    ];
  }

  const label = `${axis.title}. From the oldest job on: ${values.map(written).join(", ")}`;
  const attributes = { role: "img", "aria-label": label };
  return h("div.chart", plot({ height: 190, margin: MARGIN, draw, attributes }).element);
}
