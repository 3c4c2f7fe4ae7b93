// A model, and its history of jobs.

import { href } from "../address.js";
import { get } from "../api/client.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { jobList } from "../jobs/list.js";
import { empty, facts, pageHead } from "../ui/blocks.js";
import { timeAgo } from "../ui/times.js";
import { uploadActions } from "./uploads.js";

export async function modelView({ id, query, signal }) {
  const path = `models/${id}`;
  const model = await get(path, { signal });
  const whenEmpty = () =>
    h("div.card", empty("list", "No jobs yet", "Every job on this model will be listed here."));
  const history = await jobList({ path, query, filter: { model: id }, whenEmpty, signal });
  const about = facts([
    ["Size", bytes(model.size)],
    ["Uploaded", timeAgo(model.created_at)],
    ["Id", h("code", model.id)],
    ["SHA-256", h("code", model.sha256)],
  ]);
  const content = h(
    "div.stack",
    pageHead({
      title: model.name,
      back: { label: "Models", href: href("models") },
      actions: uploadActions(model),
    }),
    h("div.card", about),
    h("h2", "History"),
    history,
  );
  return { title: model.name, content };
}
