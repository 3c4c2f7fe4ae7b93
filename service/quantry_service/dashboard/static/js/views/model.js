// A model, and its history of jobs.

import { href } from "../address.js";
import { get } from "../api/client.js";
import { fill, h } from "../dom.js";
import { bytes } from "../format.js";
import { jobList } from "../jobs/list.js";
import { modelFacts } from "../report/inspection.js";
import { trendsCard } from "../report/trends.js";
import { card, empty, facts, note, pageHead, prose } from "../ui/blocks.js";
import { timeAgo } from "../ui/times.js";
import { uploadActions } from "./uploads.js";

/** A part that takes a while. The rest of the page does not wait for it, or fail with it. */
function later(content) {
  const place = h("div.later");
  content.then(
    (found) => fill(place, found),
    (error) => fill(place, note("warn", prose(error.message))),
  );
  return place;
}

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
    later(trendsCard(id, signal)),
    later(
      get(`${path}/inspection`, { signal }).then((found) =>
        card({ title: "What it is" }, modelFacts(found)),
      ),
    ),
    h("h2", "History"),
    history,
  );
  return { title: model.name, content };
}
