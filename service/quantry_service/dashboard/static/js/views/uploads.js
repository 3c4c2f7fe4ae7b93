// The lists of models, datasets and profiles.

import { backToList, href } from "../address.js";
import { apiUrl, getPage, remove } from "../api/client.js";
import { h } from "../dom.js";
import { bytes, capital } from "../format.js";
import { canWrite } from "../session.js";
import { empty, pageHead } from "../ui/blocks.js";
import { linkButton, writeButton } from "../ui/buttons.js";
import { confirmed } from "../ui/confirm.js";
import { downloadLink } from "../ui/download.js";
import { icon } from "../ui/icons.js";
import { PAGE_SIZE, pageQuery, pager } from "../ui/pager.js";
import { hiddenLabel, table } from "../ui/table.js";
import { timeAgo } from "../ui/times.js";
import { toast } from "../ui/toasts.js";

const KINDS = {
  model: {
    symbol: "box",
    about: "Open one to see its history of jobs.",
    origin: "Each model that you give a job is kept here.",
  },
  dataset: {
    symbol: "database",
    about: "Samples to calibrate and to judge on.",
    origin: "The samples that you give a job are kept here.",
  },
  profile: {
    symbol: "bars",
    about: "Saved calibrations, which a job can use instead of calibrating again.",
    origin: "A profile job makes one.",
    query: { kind: "profile" },
  },
};

export const uploadsView =
  (kind) =>
  async ({ query, signal }) => {
    const path = `${kind}s`;
    const title = capital(path);
    const { symbol, about, origin, query: newJob } = KINDS[kind];
    const { items, next } = await getPage(path, {
      size: PAGE_SIZE,
      query: pageQuery(query),
      signal,
    });
    const start =
      canWrite() && linkButton("Start a job", href("new", newJob), { style: "primary" });
    const list = items.length
      ? table(COLUMNS, items)
      : empty(symbol, `No ${path} yet`, origin, start);
    return {
      title,
      content: [pageHead({ title, about }), h("div.card", list), pager(path, query, next)],
    };
  };

const nameOf = ({ kind, id, name }) =>
  kind === "model" ? h("a.row-link", { href: href(`models/${id}`) }, name) : h("strong", name);

const COLUMNS = [
  { label: "Name", style: "name", cell: nameOf },
  {
    label: "SHA-256",
    style: "wide",
    cell: ({ sha256 }) => h("code.sub", { title: sha256 }, sha256.slice(0, 12)),
  },
  { label: "Size", style: "number", cell: ({ size }) => bytes(size) },
  { label: "Uploaded", style: "number wide", cell: ({ created_at }) => timeAgo(created_at) },
  {
    label: hiddenLabel("Actions"),
    style: "number",
    cell: (upload) => h("div.actions", uploadActions(upload, "small")),
  },
];

export function uploadActions(upload, size = "") {
  const { kind, id, name } = upload;
  const style = `quiet ${size}`;
  const download = {
    class: `button ${style}`,
    "aria-label": `Download ${name}`,
    title: `Download ${name}`,
  };
  return [
    writeButton(null, () => deleteUpload(upload), {
      symbol: "trash",
      name: `Delete ${name}`,
      style,
    }),
    downloadLink(apiUrl(`${kind}s/${id}/content`), name, icon("download"), download),
    canWrite() &&
      linkButton("Use in a job", href("new", { [kind]: id }), { style: size || "primary" }),
  ];
}

async function deleteUpload({ kind, id, name }) {
  const consequence = "Jobs that used it keep their results, but cannot be run again.";
  if (!(await confirmed(`Delete the ${kind} “${name}”?`, consequence, "Delete"))) return;
  await remove(`${kind}s/${id}`);
  toast(`The ${kind} is deleted.`);
  backToList(`${kind}s`);
}
