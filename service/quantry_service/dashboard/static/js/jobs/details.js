// What a job was given, and the files that it made.

import { href } from "../address.js";
import { apiUrl } from "../api/client.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { card, chips, disclosure, facts } from "../ui/blocks.js";
import { downloadLink } from "../ui/download.js";
import { table } from "../ui/table.js";
import { tagsOf, timeTaken } from "./describe.js";

export const artifactLink = (job, name) =>
  downloadLink(apiUrl(`jobs/${job.id}/artifacts/${encodeURIComponent(name)}`), name, name);

export function filesCard(job) {
  const columns = [
    { label: "File", style: "name", cell: ({ name }) => artifactLink(job, name) },
    { label: "SHA-256", style: "wide", cell: ({ sha256 }) => h("code.sub", sha256) },
    { label: "Size", style: "number", cell: ({ size }) => bytes(size) },
  ];
  return (
    job.artifacts.length > 0 &&
    card({ title: "Files" }, table(columns, job.artifacts, { first: 8 }))
  );
}

export function detailsCard(job, report) {
  const upload = (field) => job[field] && (job.upload_names[field] ?? job[field]);
  const model = (field) =>
    job[field] && h("a", { href: href(`models/${job[field]}`) }, upload(field));
  const json = (label, value) =>
    value &&
    Object.keys(value).length > 0 &&
    disclosure(label, () => h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2)));
  return card(
    { title: "Job" },
    facts([
      ["Model", model("model")],
      ["Compared with", model("candidate")],
      ["Samples", upload("dataset")],
      ["Evaluation set", upload("evaluation")],
      ["Profile", upload("profile")],
      ["Devices", chips(job.devices)],
      ["Tags", chips(tagsOf(job))],
      ["Created", new Date(job.created_at).toLocaleString()],
      ["Took", timeTaken(job)],
      ["Worker", job.worker],
      ["Attempts", job.attempt > 1 && job.attempt],
      ["Webhook", job.delivery && [job.delivery.status, h("div.sub", job.delivery.error)]],
      ["Id", h("code", job.id)],
    ]),
    json("Recipe as submitted", job.recipe),
    json("Recipe as resolved", report?.recipe),
  );
}
