// The parts of the form that hold a few plain fields.

import { get } from "../api/client.js";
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

/** A profile that has seen every sample leaves none for the verdict of a job that uses it. */
export function profilePart(draft, sampleCount) {
  const half = checkbox("Keep half of the samples unseen, to verify later jobs on", {
    checked: !draft.recipe?.samples,
  });
  return {
    ...partFor("profile", "Profile", half, () => ({})),
    amend(request) {
      if (request.kind === "profile" && half.control.checked && sampleCount() > 1)
        request.recipe.samples = { calibration: Math.ceil(sampleCount() / 2) };
    },
  };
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

export async function extrasPart(draft, signal) {
  const name = h("input", { value: draft.name, maxlength: 255 });
  const tags = listInput(draft.tags && tagsOf(draft), { placeholder: "nightly, or branch=main" });
  const devices = await deviceBoxes(draft.devices ?? [], signal);
  const content = [
    h(
      "div.fields",
      field("Name", name, "By default, the model's"),
      field("Tags", tags, "With commas between"),
    ),
    h(
      "fieldset.devices",
      h("legend", "Devices"),
      h("p.hint", "The result is verified on each. With none, it is verified on the target's own."),
      h("div", devices),
    ),
  ];
  return {
    element: card({ title: "Options" }, content),
    show() {},
    read: () => ({
      name: name.value.trim() || undefined,
      tags: parseTags(listIn(tags)),
      devices: devices.filter(({ control }) => control.checked).map(({ control }) => control.value),
    }),
  };
}

async function deviceBoxes(chosen, signal) {
  const [workers, agents] = await Promise.all(
    ["workers", "agents"].map((path) => get(path, { signal })),
  );
  const online = agents.items.filter((agent) => agent.online).map(({ device }) => device);
  const live = new Set([
    ...workers.items.flatMap(({ hardware }) => hardware.map(({ name }) => name)),
    ...online,
  ]);
  const names = [
    ...chosen,
    ...session.capabilities.devices,
    ...agents.items.map(({ device }) => device),
  ];
  return [...new Set(names)].map((name) =>
    checkbox([name, !live.has(name) && h("span.sub", "offline")], {
      value: name,
      checked: chosen.includes(name),
    }),
  );
}

/** The API takes labels, or keys with values, but not a mix. */
function parseTags(labels) {
  const pairs = labels.map((label) => label.match(/^([^=]+)=(.*)$/)?.slice(1));
  return labels.length && pairs.every(Boolean) ? Object.fromEntries(pairs) : labels;
}
