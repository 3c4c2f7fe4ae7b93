// The form that starts a job of any kind.

import { go, href, keep, kept } from "../address.js";
import { get, getPage, post } from "../api/client.js";
import { inOurWords, withFix } from "../api/errors.js";
import { fill, h } from "../dom.js";
import { checkPart } from "../form/check-part.js";
import { filesPart } from "../form/files-part.js";
import { conformancePart, extrasPart, partitionPart, profilePart } from "../form/other-parts.js";
import { recipePart } from "../form/recipe-part.js";
import { KINDS, requestFor, titleOf } from "../jobs/describe.js";
import { canWrite } from "../session.js";
import { empty, note, pageHead, prose } from "../ui/blocks.js";
import { button, whileBusy } from "../ui/buttons.js";
import { segments } from "../ui/fields.js";
import { toast } from "../ui/toasts.js";

const SEARCHED_PROFILE_JOBS = 200;
// Browsers refuse a page that writes to its history too often.
const TYPING_PAUSE_MS = 400;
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
  const draft = kept().draft ?? (await firstDraft(query, signal));
  const [files, extras] = await Promise.all([filesPart(draft, signal), extrasPart(draft, signal)]);
  const recipe = recipePart(draft);
  const checker = checkPart(recipe);
  const profile = profilePart(draft, checker.sampleCount);
  // A part is `{ element, show(kind), read(kind) }`. It reads its own fields of the request. One
  // whose `read` can wait or fail also has `peek(kind)`, which gives what it has so far.
  const parts = [
    files,
    checker,
    recipe,
    profile,
    partitionPart(draft),
    conformancePart(draft),
    extras,
  ];
  const purpose = h("p.about");
  const problem = h("div.problem");
  const submit = h("button.button.primary.large", "Start job");
  let kind;
  let typing;

  const peek = () =>
    Object.assign({ kind }, ...parts.map((part) => (part.peek ?? part.read)(kind)));
  const keepDraft = () => signal.aborted || keep({ draft: peek() });

  function choose(chosen) {
    kind = chosen;
    fill(purpose, PURPOSES[kind]);
    fill(problem);
    for (const part of parts) part.show(kind);
  }

  /** It goes on if the user leaves the form meanwhile, as during a long upload. */
  async function start({ checked }) {
    const chosen = kind;
    const read = async () =>
      Object.assign(
        { kind: chosen },
        ...(await Promise.all(parts.map((part) => part.read(chosen)))),
      );
    fill(problem);
    try {
      const asked = await read();
      const mismatch = checked && (await checker.check(asked))?.problem;
      const request = await read();
      // The form may just have added a guess of its own, which the user has yet to see.
      if (mismatch || JSON.stringify(request.recipe) !== JSON.stringify(asked.recipe))
        return holdBack(mismatch);
      profile.amend(request);
      const job = await post("jobs", request);
      keepDraft();
      if (signal.aborted) toast(`The job “${titleOf(job)}” has started.`);
      else go(href(`jobs/${job.id}`));
    } catch (error) {
      tell(error.message);
    }
  }

  function holdBack(mismatch) {
    if (!mismatch)
      return tell("Check how the samples are prepared, under Recipe, and start again.");
    const anyway = button("Start anyway", () => start({ checked: false }), { style: "small" });
    tell(`This job would fail. ${inOurWords(mismatch.message)}`, anyway);
  }

  function tell(message, ...actions) {
    if (signal.aborted) return toast(`The job was not started. ${message}`, "bad");
    fill(problem, note("bad", prose(message), actions));
    problem.scrollIntoView({ block: "nearest" });
  }

  const events = {
    onsubmit(event) {
      event.preventDefault();
      keepDraft();
      whileBusy(submit, () => start({ checked: true }));
    },
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(keepDraft, TYPING_PAUSE_MS);
    },
    onchange() {
      keepDraft();
      checker.check(peek());
    },
  };
  choose(draft.kind);
  const content = h(
    "form.job-form.stack",
    events,
    pageHead({ title }),
    h("div.kinds", segments("Kind of job", Object.entries(KINDS), kind, choose), purpose),
    parts.map(({ element }) => element),
    problem,
    h("div.actions", submit),
  );
  checker.check(peek());
  return { title, content };
}

/** What the address asks for: an earlier job, with its error's fix or not, or some uploads. */
async function firstDraft({ from, fixed, kind, model, dataset, profile }, signal) {
  if (from) {
    const job = await get(`jobs/${encodeURIComponent(from)}`, { signal });
    const fix = fixed && job.error?.fix;
    return { ...requestFor(job), ...(fix && { recipe: withFix(job.recipe, fix) }) };
  }
  const draft = { kind: Object.hasOwn(KINDS, kind) ? kind : "quantize", model, dataset, profile };
  return profile && !model ? { ...draft, ...(await originOf(profile, signal)) } : draft;
}

/** A profile goes with the model, the samples and the preparation that it was made from. */
async function originOf(profile, signal) {
  const query = { kind: "profile", status: "succeeded" };
  const { items } = await getPage("jobs", { size: SEARCHED_PROFILE_JOBS, query, signal });
  const job = items.find((one) => one.profile === profile);
  const recipe = Object.entries(job?.recipe ?? {}).filter(([key]) => key !== "samples");
  return job && { model: job.model, dataset: job.dataset, recipe: Object.fromEntries(recipe) };
}
