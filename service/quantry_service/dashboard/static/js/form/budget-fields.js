// The budget: a field for each metric that can be limited, with those that suit the model first.

import { fill, h } from "../dom.js";
import { tidy } from "../format.js";
import { allMetrics } from "../report/metrics.js";
import { session } from "../session.js";
import { disclosure, prose } from "../ui/blocks.js";
import { checkbox, field } from "../ui/fields.js";

const ANY_MODEL = { budget_keys: ["sqnr_db", "agreement"] };

export function budgetFields(budget, isStrict) {
  const limits = allMetrics()
    .filter(({ in_budget }) => in_budget)
    .map((metric) => limitField(metric, budget[metric.name]));
  const [usual, others] = [h("div.fields"), h("div.fields")];
  const more = disclosure("More limits", () => others);
  const strict = checkbox("Strict: pass only if each whole 95% interval is within the budget", {
    checked: isStrict,
  });
  let layout;

  return {
    element: h("fieldset.budget", h("legend", "Accuracy budget"), usual, strict, more),
    /** Offers the limits that an inspection found to apply, or else those of any model. */
    suggest(found, scheme) {
      const { budget_keys: keys, default_budget } = found?.budget_keys.length ? found : ANY_MODEL;
      const { schemes, tasks } = session.capabilities;
      const task = tasks.find(({ name }) => name === found?.task);
      const usualDb = schemes.find(({ name }) => name === scheme).default_sqnr_db;
      for (const limit of limits)
        limit.explain(task, (default_budget ?? { sqnr_db: usualDb })[limit.name]);
      if (layout === (layout = String([task?.name, keys]))) return;
      const judgesOutputs = !task || task.output_metrics.length > 0;
      const rest = limits
        .filter(({ name }) => !keys.includes(name))
        .filter((one) => one.isFilled() || (one.family === "task" ? !task : judgesOutputs));
      arrange(
        usual,
        keys.map((key) => limits.find(({ name }) => name === key).element),
      );
      arrange(
        others,
        rest.map(({ element }) => element),
      );
      more.hidden = !others.children.length;
      more.open ||= rest.some((one) => one.isFilled());
    },
    isStrict: () => strict.control.checked,
    read: () =>
      Object.fromEntries(
        limits.filter((one) => one.isFilled()).map((one) => [one.name, one.read()]),
      ),
  };
}

/** The field that is being typed in stays where it is, since moving it would drop the next keys. */
function arrange(parent, fields) {
  const isTypedIn = (one) => one.contains(document.activeElement);
  for (const one of [...parent.children]) if (!isTypedIn(one)) one.remove();
  const at = fields.findIndex(isTypedIn);
  parent.prepend(...fields.slice(0, Math.max(at, 0)));
  parent.append(...fields.slice(at + 1));
}

/** A limit is typed in the metric's unit, so a share is typed as a percentage. */
function limitField({ name, family, label, description, better, word, per, least, most }, limit) {
  const [min, max, value] = [least, most, limit].map((one) => one != null && tidy(one * per));
  const input = h("input", { type: "number", step: "any", min, max, value, oninput: question });
  const [hint, doubt] = [h("span"), h("strong.doubt")];

  // Recipes and commands take 0.99 for 99%, and here that would let nearly anything pass.
  function question() {
    const typed = input.valueAsNumber;
    const isShare = word === "%" && better > 0 && typed > 0 && typed <= 1;
    const meant = tidy(typed * per);
    input.setCustomValidity(isShare ? `That is ${typed}%. For ${meant}%, type ${meant}.` : "");
    fill(doubt, isShare && `${input.validationMessage} `);
  }

  const title = `${label} ${better > 0 ? "at least" : "at most"}${word ? ` (${word})` : ""}`;
  question();
  return {
    name,
    family,
    element: field(title, input, [doubt, hint]),
    isFilled: () => input.value !== "",
    read: () => tidy(input.valueAsNumber / per),
    explain(task, usual) {
      fill(
        hint,
        name === "agreement" && task?.agreement ? `This is ${task.agreement}.` : prose(description),
      );
      input.placeholder = usual == null ? "" : `${tidy(usual * per)} if no limit is set`;
    },
  };
}
