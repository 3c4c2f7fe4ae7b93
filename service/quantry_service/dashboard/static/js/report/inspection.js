// What an inspection found: the model's task, parts and ends, and its first samples.

import { h } from "../dom.js";
import { count, shape } from "../format.js";
import { session } from "../session.js";
import { chips, facts, prose } from "../ui/blocks.js";
import { picture, sound } from "../ui/media.js";
import { partsTable } from "./task.js";

const MOST_TENSORS = 4;

const tensors = (all) =>
  all.length > 0 && [
    all
      .slice(0, MOST_TENSORS)
      .map((one) =>
        h("div", h("code", one.name), " ", h("span.sub", `${one.type} ${shape(one.shape)}`)),
      ),
    all.length > MOST_TENSORS && h("div.sub", `and ${count(all.length - MOST_TENSORS)} more`),
  ];

export function modelFacts({ task, recognised, parts, inputs, outputs, data }) {
  const row = session.capabilities.tasks.find(({ name }) => name === task);
  return [
    h(
      "div.model-facts",
      facts([
        [
          "Task",
          row && [h("strong", task), h("p.sub", row.description, " ", prose(recognised.join(" ")))],
        ],
        ["Data to bring", data.length > 0 && h("p", prose(data.join(" ")))],
        ["Inputs", tensors(inputs)],
        ["Outputs", tensors(outputs)],
      ]),
    ),
    parts.length > 1 && partsTable(parts),
  ];
}

export const previews = (all) =>
  h("ul.previews", { "aria-label": "First samples" }, all.map(preview));

const preview = (one) =>
  h(
    "li",
    one.picture && picture(one.picture, ""),
    one.sound && sound(one.sound, `Play ${one.sample}`),
    h("p.clamped", one.sample),
    one.label && h("p.sub.clamped", `Label: ${one.label}`),
    chips(one.tokens),
    !(one.picture || one.sound || one.tokens.length) && h("p.sub", `${one.values.join(", ")}, …`),
    tensors(one.tensors),
  );
