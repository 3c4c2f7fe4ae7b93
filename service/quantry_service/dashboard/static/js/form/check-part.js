// What the service makes of the files and the recipe, before any job is queued.

import { post } from "../api/client.js";
import { inOurWords } from "../api/errors.js";
import { fill, h } from "../dom.js";
import { count, plural } from "../format.js";
import { takesRecipe } from "../jobs/describe.js";
import { modelFacts, previews } from "../report/inspection.js";
import { card, note, prose } from "../ui/blocks.js";
import { button } from "../ui/buttons.js";
import { icon } from "../ui/icons.js";
import { withoutPreparation } from "./recipe-part.js";

const USUAL_SAMPLE_RATE = 16_000;

/** `recipePart` is told what was found, and gets the fixes. */
export function checkPart(recipePart) {
  const content = h("div");
  const status = h("span.sub.status", { role: "status" });
  const element = card({ title: "What was recognised", actions: status }, content);
  let latest; // `{ question, controller, answer }`
  let found;
  let guess; // `{ files, task }` of a preparation that the form proposed

  /** Gives the inspection of this request, or null if there can be none. */
  function check({ kind, model, dataset, evaluation, profile, recipe }) {
    const files = String([model, dataset]);
    if (guess && guess.files !== files) {
      const { task } = guess;
      guess = null;
      recipePart.change((old) => ({
        ...withoutPreparation(old),
        ...(task && { task: undefined }),
      }));
      return latest.answer;
    }
    const isWanted = Boolean(model) && takesRecipe(kind);
    const request = { model, dataset, evaluation, profile, recipe };
    const question = isWanted && JSON.stringify(request);
    element.hidden = !isWanted;
    if (question === latest?.question) return latest.answer;
    latest?.controller.abort();
    const controller = new AbortController();
    latest = {
      question,
      controller,
      answer: isWanted ? ask(request, files, controller.signal) : null,
    };
    if (!isWanted) show(null, null);
    return latest.answer;
  }

  async function ask(request, files, signal) {
    fill(status, icon("spinner"), "Checking");
    try {
      const inspection = await post("inspections", request, { signal });
      if (!propose(inspection, request.recipe, files))
        show(inspection, findings(inspection, recipePart.applyFix));
    } catch (error) {
      if (!signal.aborted) show(null, note("warn", prose(error.message)));
    }
    return signal.aborted ? latest.answer : found;
  }

  function show(inspection, ...shown) {
    recipePart.learn((found = inspection));
    fill(status);
    fill(content, shown);
  }

  /** Where the model does not say how to prepare raw data, the form asks, with a first guess. */
  function propose({ problem, warnings, task, inputs, outputs }, recipe, files) {
    let fix = problem?.code === "missing_image_rule" && problem.fix;
    if (warnings.some(({ code }) => code === "audio_assumed") && !recipe.inputs && inputs.length)
      fix = { inputs: [{ name: inputs[0].name, audio: { sample_rate: USUAL_SAMPLE_RATE } }] };
    if (!fix || guess) return false;
    const classifies = !task && fix === problem?.fix && outputs[0]?.shape?.length === 2;
    guess = { files, task: classifies };
    recipePart.applyFix({ ...fix, ...(classifies && { task: "classification" }) });
    return true;
  }

  return { element, check, sampleCount: () => found?.sample_count, show() {}, read: () => ({}) };
}

function findings(inspection, applyFix) {
  const { problem, warnings, sample_count, samples } = inspection;
  const uses = {
    calibrate: samples?.calibration,
    search: samples?.search,
    judge: samples?.verdict,
  };
  const split = Object.entries(uses)
    .filter(([, amount]) => amount)
    .map(([purpose, amount]) => `${count(amount)} to ${purpose}`);
  return [
    modelFacts(inspection),
    inspection.previews.length > 0 && [
      h(
        "p.about",
        `The first of ${plural(sample_count, "sample")}, as the model will get them.`,
        split.length > 0 && ` Quantizing would use ${split.join(", ")}.`,
      ),
      previews(inspection.previews),
    ],
    warnings.map(({ message }) => note("warn", prose(message))),
    problem &&
      note(
        "bad",
        prose(inOurWords(problem.message)),
        problem.fix &&
          button("Apply this fix", () => applyFix(problem.fix), { style: "small primary" }),
      ),
  ];
}
