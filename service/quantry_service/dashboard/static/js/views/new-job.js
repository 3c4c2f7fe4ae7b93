// The form that starts a job of any kind.

import { get } from "../api/client.js";
import { filesPart } from "../form/files-part.js";
import { conformancePart, extrasPart, partitionPart } from "../form/other-parts.js";
import { recipePart } from "../form/recipe-part.js";
import { fill, h } from "../dom.js";
import { startJob } from "../jobs/actions.js";
import { KINDS, requestFor } from "../jobs/describe.js";
import { canWrite } from "../session.js";
import { empty, note, pageHead, prose } from "../ui/blocks.js";
import { whileBusy } from "../ui/buttons.js";
import { segments } from "../ui/fields.js";

const PURPOSES = {
  quantize: "Make a model faster or smaller within an accuracy budget, and verify the result.",
  compare: "Judge a model made by any tool against the float one.",
  profile: "Record a model's ranges once, so that later jobs need not calibrate.",
  partition: "Find the connected groups of nodes that an accelerator can run.",
  conformance: "Test devices on graphs whose right results are known.",
};

export async function newJobView({ query, signal }) {
  const title = "New job";
  if (!canWrite()) {
    const reason = "Starting a job needs a key that can write. Change it under the project's name.";
    return { title, content: h("div.card", empty("key", "This key can only read", reason)) };
  }
  const { from, kind: asked, model, dataset, profile } = query;
  const draft = from
    ? requestFor(await get(`jobs/${encodeURIComponent(from)}`, { signal }))
    : { kind: Object.hasOwn(KINDS, asked) ? asked : "quantize", model, dataset, profile };

  // A part is `{ element, show(kind), read(kind) }`. It reads its own fields of the request.
  const parts = [
    await filesPart(draft, signal),
    recipePart(draft),
    partitionPart(draft),
    conformancePart(draft),
    extrasPart(draft),
  ];
  const purpose = h("p.about");
  const problem = h("div.problem");
  const submit = h("button.button.primary.large", "Start job");
  let kind;

  function choose(chosen) {
    kind = chosen;
    fill(purpose, PURPOSES[kind]);
    fill(problem);
    for (const part of parts) part.show(kind);
  }

  async function start() {
    const request = { kind };
    fill(problem);
    try {
      for (const part of parts) Object.assign(request, await part.read(request.kind));
      if (!signal.aborted) await startJob(request);
    } catch (error) {
      fill(problem, note("bad", prose(error.message)));
      problem.scrollIntoView({ block: "nearest" });
    }
  }

  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(submit, start);
  };
  choose(draft.kind);
  const content = h(
    "form.job-form.stack",
    { onsubmit },
    pageHead({ title }),
    h("div.kinds", segments("Kind of job", Object.entries(KINDS), kind, choose), purpose),
    parts.map(({ element }) => element),
    problem,
    h("div.actions", submit),
  );
  return { title, content };
}
