// The parts of the form that hold a few plain fields.

import { h } from "../dom.js";
import { tagsOf } from "../jobs/describe.js";
import { session } from "../session.js";
import { card } from "../ui/blocks.js";
import { checkbox, field } from "../ui/fields.js";

const listIn = (input) =>
  input.value
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
const listInput = (items = [], attributes = {}) =>
  h("input", { value: items.join(", "), ...attributes });

/** A part that only one kind of job has. While it is disabled, the browser does not validate it. */
function partFor(own, title, content, read) {
  const element = h("fieldset", card({ title }, h("div.fields", content)));
  return {
    element,
    show: (kind) => (element.hidden = element.disabled = kind !== own),
    read: (kind) => (kind === own ? read() : {}),
  };
}

export function partitionPart(draft) {
  const ops = listInput(draft.ops, { required: true, placeholder: "Conv, Relu, Add" });
  const ends = listInput(draft.ends);
  const runnable = checkbox("Save each part as a model", { checked: draft.runnable });
  const content = [
    field("Operators", ops, "The allowed types, with commas between"),
    field("Ends", ends, "Tensors that must be outputs too"),
    runnable,
  ];
  const read = () => ({ ops: listIn(ops), ends: listIn(ends), runnable: runnable.control.checked });
  return partFor("partition", "Partitions", content, read);
}

export function conformancePart(draft) {
  const max = session.capabilities.limits.seeds;
  const seeds = h("input", {
    type: "number",
    required: true,
    min: 1,
    max,
    value: draft.seeds ?? 50,
  });
  const dumpAll = checkbox("Keep a bundle of every graph", { checked: draft.dump_all });
  const content = [field("Seeds", seeds, "How many random graphs to make"), dumpAll];
  const read = () => ({ seeds: seeds.valueAsNumber, dump_all: dumpAll.control.checked });
  return partFor("conformance", "Graphs", content, read);
}

export function extrasPart(draft) {
  const name = h("input", { value: draft.name, maxlength: 255 });
  const tags = listInput(draft.tags && tagsOf(draft), { placeholder: "nightly, or branch=main" });
  // A job names `cpu` even if nobody asked for it, which must not pin another target to it.
  const devices = listInput(draft.devices?.join() === "cpu" ? [] : draft.devices, {
    placeholder: "The target's own",
  });
  const content = h(
    "div.fields",
    field("Name", name, "By default, the model's"),
    field("Tags", tags, "With commas between"),
    field("Devices", devices, ["Any of ", session.capabilities.device_details.map(deviceName)]),
  );
  return {
    element: card({ title: "Options" }, content),
    show() {},
    read: () => ({
      name: name.value.trim() || undefined,
      tags: parseTags(listIn(tags)),
      devices: listIn(devices),
    }),
  };
}

const deviceName = ({ name, description }, index) => [
  index > 0 && ", ",
  h("span", { title: description }, name),
];

/** The API takes labels, or keys with values, but not a mix. */
function parseTags(labels) {
  const pairs = labels.map((label) => label.match(/^([^=]+)=(.*)$/)?.slice(1));
  return labels.length && pairs.every(Boolean) ? Object.fromEntries(pairs) : labels;
}
