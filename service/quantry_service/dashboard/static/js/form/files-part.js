// The files that each kind of job takes.

import { get } from "../api/client.js";
import { h } from "../dom.js";
import { session } from "../session.js";
import { card } from "../ui/blocks.js";
import { withoutSamples } from "./dropped.js";
import { fileSlot } from "./file-slot.js";

const RECENT_UPLOADS = 200;

const SLOTS = {
  model: {
    kind: "model",
    label: "Model",
    hint: "A model's folder, a float .onnx with its external data files, or a zip",
  },
  candidate: {
    kind: "model",
    label: "Model to judge",
    hint: "The same model, quantized by any tool",
  },
  dataset: {
    kind: "dataset",
    label: "Samples",
    hint: "Pictures, recordings, text, a table or arrays, as a file or a folder",
  },
  evaluation: {
    kind: "dataset",
    label: "Evaluation set",
    hint: "Without one, part of the samples is held out",
  },
  profile: {
    kind: "profile",
    label: "Profile",
    hint: "A saved calibration, used instead of a new one",
  },
};
const NEEDS = {
  // Some schemes need no samples, and the service says so when one does.
  quantize: { model: "required", dataset: "usual", evaluation: "optional", profile: "optional" },
  compare: { model: "required", candidate: "required", dataset: "required" },
  profile: { model: "required", dataset: "required" },
  partition: { model: "required" },
  conformance: {},
};

export async function filesPart(draft, signal) {
  const list = async (kind) => [
    kind,
    (await get(`${kind}s`, { query: { limit: RECENT_UPLOADS }, signal })).items,
  ];
  const earlier = Object.fromEntries(await Promise.all(["model", "dataset", "profile"].map(list)));

  function sift(members) {
    const [model, samples] = withoutSamples(members, session.capabilities.data_formats);
    if (samples.length) new Map(slots).get("dataset").take(samples);
    return model;
  }

  async function slotFor([field, slot]) {
    const chosen =
      draft[field] && (await find(slot.kind, draft[field], earlier[slot.kind], signal));
    const state = { earlier: earlier[slot.kind], chosen, isLost: draft[field] && !chosen };
    return [field, fileSlot({ ...slot, ...state, sift: field === "model" ? sift : null, signal })];
  }

  const slots = await Promise.all(Object.entries(SLOTS).map(slotFor));
  const used = (kind) => slots.filter(([field]) => NEEDS[kind][field]);
  const element = card(
    { title: "Files" },
    h(
      "div.slots",
      slots.map(([, slot]) => slot.element),
    ),
  );
  return {
    element,
    show(kind) {
      element.hidden = kind === "conformance";
      for (const [field, slot] of slots) slot.show(NEEDS[kind][field]);
    },
    peek: (kind) => Object.fromEntries(used(kind).map(([field, slot]) => [field, slot.id()])),
    async read(kind) {
      const ids = used(kind).map(async ([field, slot]) => [
        field,
        await slot.read(NEEDS[kind][field]),
      ]);
      return Object.fromEntries(await Promise.all(ids));
    },
  };
}

/** An upload that has since been deleted leaves its slot empty. */
const find = (kind, id, recent, signal) =>
  recent.find((upload) => upload.id === id) ??
  get(`${kind}s/${encodeURIComponent(id)}`, { signal }).catch(() => null);
