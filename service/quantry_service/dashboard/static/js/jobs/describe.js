// A job in words.

import { duration } from "../format.js";

export const KINDS = {
  quantize: "Quantize",
  compare: "Compare",
  profile: "Profile",
  partition: "Partition",
  conformance: "Conformance",
};

export const hasEnded = (job) => !["queued", "running"].includes(job.status);
export const hasModelReport = (job) =>
  job.status === "succeeded" && ["quantize", "compare"].includes(job.kind);

export const titleOf = (job) => job.name || job.upload_names.model || "Test of devices";

export const tagsOf = ({ tags }) =>
  Array.isArray(tags) ? tags : Object.entries(tags).map(([key, value]) => `${key}=${value}`);

/** What was asked for, in a few words. */
export function requestOf(job) {
  const { scheme = "auto", target = "cpu", goal } = job.recipe;
  const detail = {
    quantize: `${scheme} for ${target}${scheme === "auto" && goal === "size" ? ", smallest" : ""}`,
    compare: job.upload_names.candidate,
    partition: job.ops?.join(", "),
    conformance: job.devices.join(", "),
  }[job.kind];
  return [job.name && job.upload_names.model, KINDS[job.kind], detail].filter(Boolean).join(" · ");
}

export const timeTaken = (job) =>
  job.started_at && job.finished_at && duration(job.started_at, job.finished_at);

/** The fields of a request that would run this job again. */
export function requestFor(job) {
  const own = {
    quantize: ["model", "dataset", "evaluation", "profile", "recipe"],
    compare: ["model", "candidate", "dataset", "recipe"],
    profile: ["model", "dataset", "recipe"],
    partition: ["model", "ops", "ends", "runnable"],
    conformance: ["seeds", "dump_all"],
  }[job.kind];
  const given = ["kind", "name", "tags", "devices", ...own].filter((field) => job[field] != null);
  return Object.fromEntries(given.map((field) => [field, job[field]]));
}
