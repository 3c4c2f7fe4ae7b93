// The report of a partition job.

import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { artifactLink } from "../jobs/details.js";
import { card, disclosure } from "../ui/blocks.js";
import { table } from "../ui/table.js";

const FEW = 2;

/** A few names in full, or else their number, which opens to show them. */
function names(all, noun) {
  const list = () => h("p.names", all.join("\n"));
  return all.length > FEW ? disclosure(plural(all.length, noun), list) : list();
}

const ends = [
  { label: "Inputs", style: "name", cell: ({ inputs }) => names(inputs, "tensor") },
  { label: "Outputs", style: "name", cell: ({ outputs }) => names(outputs, "tensor") },
];

export function partitionReport(job, { partitions, parts }) {
  const partitionColumns = [
    { label: "No.", cell: (_, index) => count(index) },
    { label: "Nodes", style: "name", cell: ({ nodes }) => names(nodes, "node") },
    ...ends,
  ];
  const partColumns = [
    { label: "File", style: "whole", cell: ({ file }) => artifactLink(job, file) },
    {
      label: "Holds",
      style: "whole",
      cell: ({ partition }) => (partition == null ? "Nodes in between" : `Partition ${partition}`),
    },
    ...ends,
  ];
  const order = "Run in this order, they compute what the whole model does.";
  return [
    partitions.length > 0 &&
      card(
        { title: "Partitions", about: `Connected groups of ${job.ops.join(", ")}.` },
        table(partitionColumns, partitions, { first: 20 }),
      ),
    parts.length > 0 &&
      card({ title: "Parts", about: order }, table(partColumns, parts, { first: 8 })),
  ];
}
