// The files that each kind of job takes.

import { get } from "../api/client.js";
import { h } from "../dom.js";
import { session } from "../session.js";
import { card } from "../ui/blocks.js";
import { fileSlot } from "./file-slot.js";

const RECENT_UPLOADS = 200;

const SLOTS = {
  model: {
    kind: "model",
    label: "Model",
    hint: "A float .onnx, with its external data files if it has any, or a zip",
  },
  candidate: {
    kind: "model",
    label: "Model to judge",
    hint: "The same model, quantized by any tool",
  },
  dataset: {
    kind: "dataset",
    label: "Samples",
    get hint() {
      const extensions = session.capabilities.data_formats.flatMap((format) => format.extensions);
      return `A file (${[...new Set(extensions)].sort().join(", ")}), or a folder such as one of images`;
    },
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

  async function slotFor([field, slot]) {
    const chosen =
      draft[field] && (await find(slot.kind, draft[field], earlier[slot.kind], signal));
    return [field, fileSlot({ ...slot, earlier: earlier[slot.kind], chosen, signal })];
  }

  const slots = await Promise.all(Object.entries(SLOTS).map(slotFor));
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
    async read(kind) {
      const ids = {};
      for (const [field, slot] of slots) {
        if (NEEDS[kind][field]) ids[field] = await slot.read(NEEDS[kind][field]);
      }
      return ids;
    },
  };
}

/** An upload that has since been deleted leaves its slot empty. */
const find = (kind, id, recent, signal) =>
  recent.find((upload) => upload.id === id) ??
  get(`${kind}s/${encodeURIComponent(id)}`, { signal }).catch(() => null);
