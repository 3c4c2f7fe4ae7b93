// What the model is made for, and how.

import { fill, h } from "../dom.js";
import { session } from "../session.js";
import { field, options, select } from "../ui/fields.js";

export const METHOD_FIELDS = ["target", "scheme", "goal", "runtime_version", "max_size"];
const GOALS = [
  ["latency", "Fastest"],
  ["size", "Smallest"],
];

const named = (items, name) => items.find((item) => item.name === name);
const plain = (names) => names.map((name) => [name, name]);

/** `onScheme` is called when the scheme has changed, by the user's choice or with the target. */
export function methodFields(recipe, onScheme) {
  const { targets, schemes } = session.capabilities;
  const target = select(plain(targets.map(({ name }) => name)), recipe.target ?? "cpu");
  let chosen = recipe.scheme ?? "auto";
  const scheme = select(plain([chosen]));
  const goal = select(GOALS, recipe.goal);
  const runtime = h("input", { value: recipe.runtime_version, placeholder: "Any" });
  const size = h("input", { value: recipe.max_size, placeholder: "None" });
  const [aboutTarget, aboutScheme, changed] = [
    h("span"),
    h("span"),
    h("strong.doubt", { role: "status" }),
  ];

  function update() {
    const { description, simulated, schemes: possible } = named(targets, target.value);
    const wanted = scheme.value;
    fill(scheme, options(plain(possible), wanted));
    const lost = `Target ${target.value} cannot run ${wanted}, so the scheme is now ${scheme.value}. `;
    fill(changed, scheme.value !== wanted && lost);
    fill(aboutTarget, description, simulated && ". Simulated, so with no latency.");
    const about = named(schemes, scheme.value);
    fill(aboutScheme, about.description, !about.needs_data && ". Needs no samples.");
    goal.disabled = scheme.value !== "auto";
    if (chosen !== (chosen = scheme.value)) onScheme();
  }

  update();
  const element = h(
    "div.fields",
    { onchange: update },
    field("Target", target, aboutTarget),
    field("Scheme", scheme, [changed, aboutScheme]),
    field("Goal", goal, "What auto looks for, within the budget"),
    field("Oldest ONNX Runtime", runtime, "The release that must load the result, such as 1.18"),
    field(
      "Largest size",
      size,
      "Such as 100MB. Then auto looks for the most accurate model that fits.",
    ),
  );
  const read = () => ({
    target: target.value,
    scheme: scheme.value,
    ...(!goal.disabled && { goal: goal.value }),
    ...(runtime.value.trim() && { runtime_version: runtime.value.trim() }),
    ...(size.value.trim() && { max_size: size.value.trim() }),
  });
  return { element, read };
}
