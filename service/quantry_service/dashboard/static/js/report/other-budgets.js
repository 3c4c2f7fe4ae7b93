// From a verdict to the same job with half the error, or with twice as much.

import { h } from "../dom.js";
import { tidy } from "../format.js";
import { runWith } from "../jobs/actions.js";
import { pinsForms } from "../jobs/describe.js";
import { writeButton } from "../ui/buttons.js";
import { budgetMetric, metricNamed, statedLimit } from "./metrics.js";

const DOUBLING_DB = 3;
// A limit that allows nothing cannot be doubled.
const FIRST_ALLOWANCE = 0.01;

export function otherBudgets(job, report) {
  const name = budgetMetric(report);
  // Fixed forms give the same model whatever the budget.
  if (!name || !report.recipe.budget || (job.kind === "quantize" && pinsForms(job.recipe)))
    return null;
  const { label, limitInWords } = metricNamed(name);
  const limit = statedLimit(report.checks, name);

  function offer(word, factor) {
    const moved = limit == null ? null : scaled(name, limit, factor);
    const figure = limit == null ? "" : `: ${label} ${limitInWords(moved)}`;
    const recipe = { ...job.recipe, budget: allowing(report.recipe.budget, factor) };
    if (recipe.outputs)
      recipe.outputs = recipe.outputs.map((rule) =>
        rule.budget ? { ...rule, budget: allowing(rule.budget, factor) } : rule,
      );
    return (
      moved !== limit &&
      writeButton(`Try a ${word} budget${figure}`, () => runWith(job, recipe), {
        style: "small wraps",
      })
    );
  }

  return h("div.actions", offer("looser", 2), offer("tighter", 0.5));
}

const allowing = (budget, factor) =>
  Object.fromEntries(
    Object.entries(budget)
      .filter(([, limit]) => limit != null)
      .map(([name, limit]) => [name, scaled(name, limit, factor)]),
  );

/** The limit that allows `factor` times as much error. */
function scaled(name, limit, factor) {
  const { perfect, better, least, most } = metricNamed(name);
  if (perfect == null) return tidy(limit - DOUBLING_DB * Math.log2(factor));
  const allowed = better * (perfect - limit);
  const now = allowed > 0 ? allowed * factor : factor > 1 ? FIRST_ALLOWANCE : allowed;
  return tidy(Math.min(Math.max(perfect - better * now, least ?? -Infinity), most ?? Infinity));
}
