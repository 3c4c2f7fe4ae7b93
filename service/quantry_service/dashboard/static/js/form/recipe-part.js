// The recipe: a control for each common field, and JSON for the rest.

import { withFix } from "../api/errors.js";
import { fill, h } from "../dom.js";
import { pinsForms, takesRecipe } from "../jobs/describe.js";
import { session } from "../session.js";
import { card, disclosure, note } from "../ui/blocks.js";
import { field, select } from "../ui/fields.js";
import { budgetFields } from "./budget-fields.js";
import { METHOD_FIELDS, methodFields } from "./method-fields.js";
import { isPreparation, preparationFields } from "./preparation-fields.js";

const EXAMPLE = '{"rules": [{"name": "/head/*", "scheme": "float"}]}';

export function recipePart(draft) {
  const element = h("div");
  let fields;
  let kind;
  let found;

  function draw(recipe, unparsed) {
    fields = recipeFields(recipe, unparsed, () => change(withoutPreparation));
    fill(element, fields.element);
    if (kind) fields.show(kind, found);
  }

  function change(edit) {
    const { recipe, unparsed } = fields.peek("quantize");
    draw(edit(recipe), unparsed);
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  draw(draft.recipe ?? {}, draft.unparsed);
  element.addEventListener("change", () => fields.show(kind, found));
  return {
    element,
    change,
    applyFix: (fix) => change((recipe) => withFix(recipe, fix)),
    /** Fits the fields to what an inspection found. */
    learn: (inspection) => fields.show(kind, (found = inspection)),
    show(chosen) {
      element.hidden = !takesRecipe((kind = chosen));
      fields.show(kind, found);
    },
    peek: (kind) => (element.hidden ? {} : fields.peek(kind)),
    read: (kind) => (element.hidden ? {} : { recipe: fields.read(kind) }),
  };
}

/** The last rule for pictures or sound has fields of its own. */
const preparationOf = ({ inputs }) => [inputs ?? []].flat().findLast(isPreparation);

export function withoutPreparation({ inputs = [], ...recipe }) {
  const others = [inputs].flat().filter((rule) => rule !== preparationOf({ inputs }));
  return others.length ? { ...recipe, inputs: others } : recipe;
}

function recipeFields(recipe, unparsed, onRemovePreparation) {
  const own = [...METHOD_FIELDS, "task", "budget", "strict"];
  const rest = Object.entries(withoutPreparation(recipe)).filter(([key]) => !own.includes(key));
  const json = h("textarea", { rows: 7, spellcheck: "false", placeholder: EXAMPLE });
  json.value = unparsed ?? (rest.length ? JSON.stringify(Object.fromEntries(rest), null, 2) : "");
  const advanced = disclosure("Advanced recipe", () =>
    field(
      "Recipe as JSON",
      json,
      "Rules, outputs and any other field. It overrides the choices above.",
    ),
  );
  advanced.open = Boolean(json.value);

  const remark = h("div.problem");
  const rule = preparationOf(recipe);
  const preparation = rule && preparationFields(rule, onRemovePreparation);
  const tasks = session.capabilities.tasks.map(({ name }) => [name, name]);
  const task = select([["", "As recognised"], ...tasks], recipe.task);
  const limits = budgetFields(recipe.budget ?? {}, recipe.strict);
  const method = methodFields(recipe, unpinForms);
  const element = h(
    "fieldset",
    card(
      { title: "Recipe" },
      h("div.fields", field("Task", task, "What the model does, and so how it is judged")),
      preparation?.element,
      method.element,
      remark,
      limits.element,
      advanced,
    ),
  );

  /** A built candidate names each layer's form, and those would win over any other scheme. */
  function unpinForms() {
    const typed = attempt(() => parseRecipe(json.value));
    if (!Array.isArray(typed?.rules) || !pinsForms(typed)) return;
    json.value = JSON.stringify(
      { ...typed, rules: typed.rules.filter(({ form }) => !form) },
      null,
      2,
    );
    fill(
      remark,
      note("info", "The rules that fixed each layer's form are gone, so that this scheme applies."),
    );
  }

  function combined(kind, typed) {
    const budget = { ...(kind !== "profile" && limits.read()), ...typed.budget };
    return {
      ...(kind === "quantize" && method.read()),
      ...(task.value && { task: task.value }),
      ...(kind !== "profile" && limits.isStrict() && { strict: true }),
      ...typed,
      ...(Object.keys(budget).length > 0 && { budget }),
      ...(preparation && { inputs: [...[typed.inputs ?? []].flat(), preparation.read()] }),
    };
  }

  return {
    element,
    show(kind, found) {
      // What is hidden must not hold the form back with a value out of range.
      element.disabled = !takesRecipe(kind);
      limits.element.hidden = limits.element.disabled = kind === "profile";
      method.element.hidden = kind !== "quantize";
      // A compare job names no scheme, so it gets the default budget of `auto`.
      limits.suggest(found, kind === "quantize" ? method.read().scheme : "auto");
    },
    read: (kind) => combined(kind, parseRecipe(json.value)),
    /** Like `read`, but JSON that is still being typed is kept apart. */
    peek(kind) {
      const typed = attempt(() => parseRecipe(json.value));
      return { recipe: combined(kind, typed ?? {}), unparsed: typed ? undefined : json.value };
    },
  };
}

function attempt(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

function parseRecipe(text) {
  let recipe;
  try {
    recipe = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The advanced recipe is not valid JSON: ${error.message}`, { cause: error });
  }
  if (recipe?.constructor !== Object)
    throw new Error(`The advanced recipe must be an object, such as \`${EXAMPLE}\`.`);
  return recipe;
}
