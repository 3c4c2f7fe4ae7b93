// The recipe: a control for each common field, and JSON for the rest.

import { fill, h } from "../dom.js";
import { session } from "../session.js";
import { card, disclosure } from "../ui/blocks.js";
import { field, options, select } from "../ui/fields.js";
import { budgetFields } from "./budget-fields.js";

const EXAMPLE = '{"rules": [{"name": "/head/*", "scheme": "float"}]}';
// A compare job names no scheme, so it gets this one's default budget.
const DEFAULT_SCHEME = "auto";

export function recipePart({ recipe = {} }) {
  const { target = "cpu", scheme = DEFAULT_SCHEME, goal = "latency", budget, strict, ...rest } = recipe;
  const limits = budgetFields(budget ?? {}, strict);
  const method = methodFields({ target, scheme, goal }, limits.suggest);
  const json = h("textarea", { rows: 7, spellcheck: "false", placeholder: EXAMPLE });
  if (Object.keys(rest).length) json.value = JSON.stringify(rest, null, 2);
  const advanced = disclosure("Advanced recipe", () =>
    field(
      "Recipe as JSON",
      json,
      "Rules, outputs, image preparation and any other field. It overrides the choices above.",
    ),
  );
  advanced.open = Boolean(json.value);
  const element = card({ title: "Recipe" }, method.element, limits.element, advanced);

  return {
    element,
    show(kind) {
      element.hidden = !["quantize", "compare", "profile"].includes(kind);
      method.element.hidden = kind !== "quantize";
      limits.element.hidden = kind === "profile";
      // What is hidden must not hold the form back with a value out of range.
      limits.element.disabled = element.hidden || limits.element.hidden;
      limits.suggest(kind === "quantize" ? method.read().scheme : DEFAULT_SCHEME);
    },
    read(kind) {
      if (element.hidden) return {};
      const typed = parseRecipe(json.value);
      const recipe = {
        ...(kind === "quantize" && method.read()),
        ...(kind !== "profile" && limits.isStrict() && { strict: true }),
        ...typed,
      };
      const budget = kind === "profile" ? {} : limits.read();
      if (Object.keys(budget).length) recipe.budget = { ...budget, ...typed.budget };
      return { recipe };
    },
  };
}

function parseRecipe(text) {
  let recipe;
  try {
    recipe = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The advanced recipe is not valid JSON: ${error.message}`);
  }
  if (recipe?.constructor !== Object)
    throw new Error(`The advanced recipe must be an object, such as \`${EXAMPLE}\`.`);
  return recipe;
}

function methodFields(chosen, onScheme) {
  const { targets, schemes } = session.capabilities;
  const named = (items, name) => items.find((item) => item.name === name);
  const target = select(
    targets.map(({ name }) => [name, name]),
    chosen.target,
  );
  const scheme = select([[chosen.scheme, chosen.scheme]]);
  const goal = select(
    [
      ["latency", "Fastest"],
      ["size", "Smallest"],
    ],
    chosen.goal,
  );
  const [aboutTarget, aboutScheme] = [h("span"), h("span")];

  function update() {
    const { description, simulated, schemes: possible } = named(targets, target.value);
    fill(
      scheme,
      options(
        possible.map((name) => [name, name]),
        scheme.value,
      ),
    );
    fill(aboutTarget, description, simulated && ". Simulated, so with no latency.");
    const about = named(schemes, scheme.value);
    fill(aboutScheme, about.description, !about.needs_data && ". Needs no samples.");
    goal.disabled = scheme.value !== "auto";
    onScheme(scheme.value);
  }

  update();
  const element = h(
    "div.fields",
    { onchange: update },
    field("Target", target, aboutTarget),
    field("Scheme", scheme, aboutScheme),
    field("Goal", goal, "What auto looks for, within the budget"),
  );
  const read = () => ({
    target: target.value,
    scheme: scheme.value,
    ...(!goal.disabled && { goal: goal.value }),
  });
  return { element, read };
}
