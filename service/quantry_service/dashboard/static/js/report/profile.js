// The report of a profile job.

import { href } from "../address.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { canWrite } from "../session.js";
import { tile } from "../ui/blocks.js";
import { linkButton } from "../ui/buttons.js";
import { warningsCard } from "./warnings.js";

export function profileReport({ profile }, report) {
  const use =
    canWrite() && linkButton("Quantize with it", href("new", { profile }), { style: "primary" });
  return [
    h(
      "div.tiles",
      tile("Tensors", count(report.tensors), h("p.sub", "Each with its range and histogram")),
      tile(
        "Samples",
        count(report.samples.calibration),
        h("p.sub", "A later verdict never uses these"),
      ),
      tile("Next", use, h("p.sub", "A job with this profile does not calibrate again")),
    ),
    warningsCard(report.warnings),
  ];
}
