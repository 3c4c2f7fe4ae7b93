// All jobs, with filters that are kept in the address.

import { href, remember } from "../address.js";
import { fill, h } from "../dom.js";
import { runExample } from "../jobs/actions.js";
import { KINDS } from "../jobs/describe.js";
import { jobList } from "../jobs/list.js";
import { canWrite } from "../session.js";
import { empty, note, pageHead, prose } from "../ui/blocks.js";
import { button, linkButton, writeButton } from "../ui/buttons.js";
import { select } from "../ui/fields.js";

const TYPING_PAUSE_MS = 250;
const CHOICES = {
  status: {
    queued: "Queued",
    running: "Running",
    succeeded: "Done",
    failed: "Error",
    canceled: "Canceled",
  },
  verdict: { passed: "Passed", failed: "Failed", unverified: "Unverified" },
  kind: KINDS,
};

export async function jobsView({ query, signal }) {
  const results = h("div");
  const form = filters(query);
  let search;
  let typing;

  async function show(query) {
    search?.abort();
    search = new AbortController();
    const whenEmpty = Object.values(query).some(Boolean) ? () => noMatch(clear) : welcome;
    fill(results, await jobList({ path: "jobs", query, whenEmpty, signal: search.signal }));
  }

  function apply() {
    if (signal.aborted) return;
    const query = Object.fromEntries(
      [...new FormData(form)].map(([name, value]) => [name, value.trim()]),
    );
    remember(href("jobs", query));
    show(query).catch(
      (error) => error.name === "AbortError" || fill(results, note("bad", prose(error.message))),
    );
  }

  function clear() {
    for (const control of form.elements) control.value = "";
    apply();
  }

  form.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(apply, TYPING_PAUSE_MS);
  });
  signal.addEventListener("abort", () => search.abort());
  await show(query);
  return {
    title: "Jobs",
    content: h("div.job-search.stack", pageHead({ title: "Jobs" }), form, results),
  };
}

function filters(query) {
  const text = (name, label) =>
    h("input", {
      type: "search",
      name,
      value: query[name],
      placeholder: label,
      "aria-label": label,
      maxlength: 255,
    });
  const choice = ([name, choices]) =>
    select([["", `Any ${name}`], ...Object.entries(choices)], query[name], {
      name,
      "aria-label": `Filter by ${name}`,
    });
  return h(
    "form.filters",
    { role: "search" },
    text("name", "Search by job, model or id"),
    Object.entries(CHOICES).map(choice),
    text("tag", "Tag or key=value"),
  );
}

const noMatch = (clear) =>
  h(
    "div.card",
    empty(
      "search",
      "No job matches",
      "Loosen a filter, or clear them all.",
      button("Clear filters", clear),
    ),
  );

const welcome = () =>
  h(
    "div.card.welcome",
    empty(
      "box",
      "Make a model faster, and prove it",
      "Give Quantry an ONNX model, some samples and an accuracy budget. It returns the fastest or smallest " +
        "model that meets the budget, or a plain reason why there is none.",
      writeButton("Try the example", runExample, { style: "primary" }),
      canWrite() && linkButton("Use your own model", href("new")),
    ),
    h(
      "ol.steps",
      h(
        "li",
        h("strong", "Upload"),
        "An ONNX model, and a few hundred samples like those it will meet.",
      ),
      h(
        "li",
        h("strong", "Set a budget"),
        "Say where it will run, and how much accuracy you can spare.",
      ),
      h(
        "li",
        h("strong", "Read the verdict"),
        "Speed, size and error, measured on samples that it never saw.",
      ),
    ),
  );
