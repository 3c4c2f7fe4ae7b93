// The budget: a field for each metric that the service says a budget can limit.

import { h } from "../dom.js";
import { tidy } from "../format.js";
import { allMetrics } from "../report/metrics.js";
import { session } from "../session.js";
import { disclosure, prose } from "../ui/blocks.js";
import { checkbox, field } from "../ui/fields.js";

export function budgetFields(budget, isStrict) {
  const limits = allMetrics()
    .filter(({ in_budget }) => in_budget)
    .map((metric) => ({ ...metric, input: inputFor(metric, budget[metric.name]) }));
  // The first metric of each family of outputs is the usual one. The others wait under a disclosure.
  const ofOutputs = limits.filter(({ family }) => family !== "task");
  const usual = [...Map.groupBy(ofOutputs, ({ family }) => family).values()].map(([one]) => one);
  const others = limits.filter((limit) => !usual.includes(limit));
  const more = disclosure("More limits", () => h("div.fields", others.map(labelled)));
  more.open = others.some(({ input }) => input.value !== "");
  const strict = checkbox("Strict: pass only if each whole 95% interval is within the budget", {
    checked: isStrict,
  });
  const element = h(
    "fieldset.budget",
    h("legend", "Accuracy budget"),
    h("div.fields", usual.map(labelled)),
    strict,
    more,
  );
  return {
    element,
    /** Shows the limit that a scheme has by default. */
    suggest(scheme) {
      const { default_sqnr_db } = session.capabilities.schemes.find(({ name }) => name === scheme);
      const { input } = limits.find(({ name }) => name === "sqnr_db");
      input.placeholder = `${default_sqnr_db} if no limit is set`;
    },
    isStrict: () => strict.control.checked,
    read() {
      const filled = limits.filter(({ input }) => input.value !== "");
      return Object.fromEntries(
        filled.map(({ name, input, per }) => [name, tidy(input.valueAsNumber / per)]),
      );
    },
  };
}

/** A limit is typed in the metric's unit, so a share is typed as a percentage. */
function inputFor({ per, least, most }, limit) {
  const [min, max, value] = [least, most, limit].map((one) => one != null && tidy(one * per));
  return h("input", { type: "number", step: "any", min, max, value });
}

function labelled({ label, better, word, description, input }) {
  const title = `${label} ${better > 0 ? "at least" : "at most"}${word ? ` (${word})` : ""}`;
  return field(title, input, prose(description));
}
