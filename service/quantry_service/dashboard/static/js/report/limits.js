// Every limit that the verdict rests on, in the order and the words of the exports.

import { h } from "../dom.js";
import { NONE } from "../format.js";
import { heldBadge } from "../ui/badges.js";
import { card } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { metricNamed, partName } from "./metrics.js";

const beside = ({ metric, limit }, value) => metricNamed(metric).beside(value, limit);

export const measured = (check) => (check.limit == null ? "differs" : beside(check, check.value));
export const budgeted = ({ metric, limit }) =>
  limit == null ? "as in float" : metricNamed(metric).limitInWords(limit);

const COLUMNS = [
  { label: "Standing", cell: ({ held }) => heldBadge(held) },
  { label: "Output", style: "name", cell: ({ output, channels }) => partName(output, channels) },
  { label: "Metric", cell: ({ metric }) => metricNamed(metric).label },
  { label: "Measured", style: "number", cell: (check) => h("strong", measured(check)) },
  {
    label: "95% interval",
    style: "number",
    cell: (check) => check.interval?.map((end) => beside(check, end)).join(" to ") ?? NONE,
  },
  {
    label: "Budget",
    style: "number",
    cell: (check) => [budgeted(check), check.implied && h("div.sub", "implied")],
  },
];

export const limitsCard = (checks) =>
  card(
    { title: "Against the budget", about: "The limit that decided the verdict comes first." },
    table(COLUMNS, checks, { first: 6 }),
  );
