// The report of a conformance job.

import { h } from "../dom.js";
import { count } from "../format.js";
import { artifactLink } from "../jobs/details.js";
import { card, chips, disclosure, prose } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { runtimeOf } from "./devices.js";

const OUTCOMES = [
  ["passed", "Passed", "good"],
  ["failed", "Failed", "bad"],
  ["known", "Known faults", "warn"],
  ["skipped", "Skipped", "plain"],
];

export function conformanceReport(job, { devices, splits }) {
  const results = [...devices, ...splits];
  const share = (result) =>
    h(
      "div.track.shares",
      OUTCOMES.map(([outcome, , tone]) =>
        h(`div.${tone}`, { style: { flexGrow: result[outcome] } }),
      ),
    );
  const subject = ({ name, device }) => [
    h("strong", name),
    h("div.sub", device ? runtimeOf(device) : "Divided among devices"),
  ];
  const columns = [
    { label: "Device", style: "name", cell: subject },
    { label: "Graphs", style: "wide half", cell: share },
    ...OUTCOMES.map(([outcome, label]) => ({
      label,
      style: "number",
      cell: (result) => count(result[outcome]),
    })),
  ];
  return [
    card({ title: "Devices", about: "Each graph counts once for each." }, table(columns, results)),
    results
      .filter(({ failed, known, skipped }) => failed + known + skipped)
      .map((result) => findings(job, result)),
  ];
}

function findings(job, { name, failures, known_faults, skip_reasons }) {
  const failureColumns = [
    {
      label: "Graph",
      style: "name",
      cell: (failure) => (failure.bundle ? artifactLink(job, failure.bundle) : failure.case),
    },
    { label: "Operators", style: "wide", cell: ({ operators }) => chips(operators) },
    { label: "What went wrong", style: "name", cell: ({ message }) => prose(message) },
  ];
  const skipColumns = [
    { label: "Reason for skipping", style: "name", cell: ([reason]) => reason },
    { label: "Graphs", style: "number", cell: ([, amount]) => count(amount) },
  ];
  const known = (fault) =>
    disclosure(`Known fault: ${fault.name}`, () =>
      h("div", h("p.about", fault.description), table(failureColumns, fault.failures)),
    );
  const skips = Object.entries(skip_reasons);
  return card(
    { title: `Findings on ${name}` },
    failures.length > 0 && table(failureColumns, failures, { first: 10 }),
    skips.length > 0 && table(skipColumns, skips, { first: 10 }),
    known_faults.map(known),
  );
}
