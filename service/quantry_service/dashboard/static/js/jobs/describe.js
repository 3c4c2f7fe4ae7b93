// A job in words.

import { duration } from "../format.js";
import { session } from "../session.js";

export const KINDS = {
  quantize: "Quantize",
  compare: "Compare",
  profile: "Profile",
  partition: "Partition",
  conformance: "Conformance",
};

export const hasEnded = (job) => !["queued", "running"].includes(job.status);
export const takesRecipe = (kind) => ["quantize", "compare", "profile"].includes(kind);

export const hasModelReport = (job) =>
  job.status === "succeeded" && ["quantize", "compare"].includes(job.kind);

export const titleOf = (job) =>
  job.name || job.upload_names.candidate || job.upload_names.model || job.id;

export const tagsOf = ({ tags }) =>
  Array.isArray(tags) ? tags : Object.entries(tags).map(([key, value]) => `${key}=${value}`);

/** A recipe that names its layers' forms, as a built candidate's does, is no plain scheme. */
export const pinsForms = ({ rules }) => Boolean(rules?.some(({ form }) => form));

/** What was asked for, in a few words. */
export function requestOf(job) {
  const { scheme = "auto", target = "cpu", goal } = job.recipe;
  const { model, candidate } = job.upload_names;
  const method = pinsForms(job.recipe) && scheme !== "auto" ? "forms by layer" : scheme;
  const detail = {
    quantize: `${method} for ${target}${scheme === "auto" && goal === "size" ? ", smallest" : ""}`,
    compare: job.name && candidate,
    partition: job.ops?.join(", "),
    conformance: job.devices.join(", "),
  }[job.kind];
  return [(job.name || candidate) && model, KINDS[job.kind], detail].filter(Boolean).join(" · ");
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
  const request = Object.fromEntries(given.map((field) => [field, job[field]]));
  // A job names its device even if nobody asked for one, which must not pin another target to it.
  const target = session.capabilities.targets.find(({ name }) => name === job.recipe.target);
  const isDefault =
    job.kind !== "conformance" && ["cpu", target?.device].includes(job.devices.join());
  return isDefault ? { ...request, devices: [] } : request;
}
