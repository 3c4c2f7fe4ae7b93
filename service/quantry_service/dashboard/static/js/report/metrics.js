// The metrics of an output, and how they stand against its budget.

import { decibels, number, percent, points, similarity, tidy } from "../format.js";

// `better` is 1 where more is better, so that a limit is a floor, and -1 where it is a ceiling.
// A limit is shown `exact`, as rounding would turn one of 99.95% into 100.0%.
export const METRICS = {
  sqnr_db: { label: "SQNR", format: decibels, exact: (limit) => `${limit} dB`, better: 1 },
  cosine: { label: "Cosine", format: similarity, exact: String, better: 1 },
  agreement: {
    label: "Agreement",
    format: percent,
    exact: (limit) => `${tidy(limit * 100)}%`,
    difference: points,
    better: 1,
  },
  accuracy_drop: {
    label: "Accuracy drop",
    format: points,
    exact: (limit) => `${tidy(limit * 100)} pt`,
    better: -1,
  },
  kl: { label: "KL divergence", format: number, exact: String, better: -1 },
  worst_channel_sqnr_db: { label: "Worst channel", format: decibels, better: 1 },
  max_error: { label: "Largest error", format: number, better: -1 },
};

export const limitInWords = (metric, limit) =>
  `${METRICS[metric].better > 0 ? "≥" : "≤"} ${METRICS[metric].exact(limit)}`;

/** The measurement to lead with: one that missed, else one with a limit; and of those the worst. */
export function leadingMeasurement(outputs) {
  const all = Object.keys(METRICS).flatMap((metric) =>
    outputs
      .filter((output) => output[metric] != null)
      .map((output) => ({
        output,
        metric,
        value: output[metric],
        limit: output.budget[metric],
        missed: output.missed.includes(metric),
      })),
  );
  const pool = [
    all.filter(({ missed }) => missed),
    all.filter(({ limit }) => limit != null),
    all,
  ].find(({ length }) => length);
  if (!pool) return null;
  const slack = ({ metric, value, limit }) => METRICS[metric].better * (value - (limit ?? 0));
  return pool
    .filter(({ metric }) => metric === pool[0].metric)
    .reduce((a, b) => (slack(b) < slack(a) ? b : a));
}

/** The SQNR that every output must reach, if they share one. */
export function sharedFloor(outputs) {
  const floors = new Set(
    outputs.filter(({ sqnr_db }) => sqnr_db != null).map(({ budget }) => budget.sqnr_db),
  );
  return floors.size === 1 ? [...floors][0] : undefined;
}
