// What can be done to jobs.

import { backToList, go, href, refresh } from "../address.js";
import { post, remove } from "../api/client.js";
import { withFix } from "../api/errors.js";
import { confirmed } from "../ui/confirm.js";
import { toast } from "../ui/toasts.js";
import { requestFor, titleOf } from "./describe.js";
import { picked } from "./picks.js";

const LONGEST_NAME = 255;

export async function startJob(request) {
  const job = await post("jobs", request);
  go(href(`jobs/${job.id}`));
}

export async function runExample() {
  const { model, dataset } = await post("example");
  await startJob({ name: "Example classifier", model: model.id, dataset: dataset.id });
}

export const runAgain = (job) => startJob({ ...requestFor(job), reuse: false });

export const runWith = (job, recipe) => startJob({ ...requestFor(job), recipe });

export const runWithFix = (job) => runWith(job, withFix(job.recipe, job.error.fix));

export function buildCandidate(job, { name, recipe }) {
  const title = [...titleOf(job)].slice(0, LONGEST_NAME - name.length - 2).join("");
  return startJob({ ...requestFor(job), name: `${title}, ${name}`, recipe });
}

export async function cancelJob(job) {
  const question = `Cancel the job “${titleOf(job)}”?`;
  if (!(await confirmed(question, "The work done so far is lost.", "Cancel job"))) return;
  await post(`jobs/${job.id}/cancel`);
  refresh();
}

export async function deleteJob(job) {
  const consequence = "Its report and the files that it made are deleted too. Its uploads stay.";
  if (!(await confirmed(`Delete the job “${titleOf(job)}”?`, consequence, "Delete"))) return;
  await remove(`jobs/${job.id}`);
  toast("The job is deleted.");
  picked().delete(job.id);
  backToList("jobs");
}
