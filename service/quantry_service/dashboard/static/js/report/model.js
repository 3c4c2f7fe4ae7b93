// The report of a quantize or compare job, below its verdict.

import { accuracyCard } from "./accuracy.js";
import { candidatesCard } from "./candidates.js";
import { devicesCard, kernelsCard, runtimeCard } from "./devices.js";
import { examplesCard } from "./examples.js";
import { headline } from "./headline.js";
import { layerCards } from "./layers.js";
import { limitsCard } from "./limits.js";
import { spreadCard } from "./spread.js";
import { taskCard } from "./task.js";
import { warningsCard } from "./warnings.js";

export const modelReport = (job, report) => [
  headline(report),
  warningsCard(report.warnings),
  report.task?.examples.length > 0 && examplesCard(report.task.examples),
  spreadCard(report),
  runtimeCard(report),
  report.checks.length > 0 && limitsCard(report.checks),
  report.task && taskCard(report.task),
  report.search?.candidates.length > 0 && candidatesCard(job, report),
  report.outputs.length > 0 && accuracyCard(report),
  report.layers.length > 0 && layerCards(report),
  kernelsCard(report),
  report.verifications.length > 0 && devicesCard(report),
];
