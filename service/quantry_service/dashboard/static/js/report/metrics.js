// The metrics of an output, as the service's capabilities describe them.

import { capital, fixed, general, NONE } from "../format.js";
import { session } from "../session.js";

// A stored value times `per` is in the unit. Two percentages differ by points.
const UNITS = {
  dB: { per: 1, suffix: " dB", word: "dB" },
  "%": { per: 100, suffix: "%", word: "%", gap: " pt" },
  pt: { per: 100, suffix: " pt", word: "points" },
  "": { per: 1, suffix: "" },
};
// From a few more than any metric shows, to the 17 that tell any two floats apart.
const [FEWEST_DIGITS, MOST_DIGITS] = [6, 17];

/** Every metric, in the order in which reports show them. */
export const allMetrics = () => session.capabilities.metrics.map(withFormats);

/** One metric. A name that the service does not describe gets plain numbers. */
export const metricNamed = (name) =>
  withFormats(
    session.capabilities.metrics.find((row) => row.name === name) ?? { name, label: capital(name) },
  );

function withFormats(row) {
  const { per, suffix, word, gap = suffix } = UNITS[row.unit ?? ""];
  const digits = (value) =>
    row.decimals == null ? general(value * per, 3) : fixed(value * per, row.decimals);
  const format = (value) => (value == null ? NONE : digits(value) + suffix);
  // A limit is shown as it was given, since rounding would turn 99.95% into 100.0%.
  const exact = (limit) => general(limit * per, 12) + suffix;

  /** A value with enough digits to show on which side of its limit it lies. */
  function beside(value, limit) {
    if (value == null || limit == null || format(value) !== format(limit)) return format(value);
    for (let count = FEWEST_DIGITS; count <= MOST_DIGITS; count++) {
      const [ours, theirs] = [value, limit].map((one) => general(one * per, count));
      if (ours !== theirs) return ours + suffix;
    }
    return exact(value);
  }

  const better = row.bound === "ceiling" ? -1 : 1;
  const difference = (value) => digits(value) + gap;
  const limitInWords = (limit) => `${better > 0 ? "at least" : "at most"} ${exact(limit)}`;
  return { ...row, per, word, better, format, exact, beside, difference, limitInWords };
}

/** What makes an output miss any budget, by the word that a check has in place of a metric. */
export const BREAKAGES = { finite: "Has NaN or infinity", shape: "Has another shape" };

/** An output's name, with the channels if a group of them was judged apart. */
export const partName = (output, channels) =>
  channels == null ? output : `${output}, channels ${channels}`;

/** The limit on this metric, if the budget states just one. */
export function statedLimit(checks, name) {
  const stated = checks.filter(({ metric, implied }) => metric === name && !implied);
  const limits = new Set(stated.map(({ limit }) => limit));
  return limits.size === 1 ? [...limits][0] : undefined;
}

/** The metric that the budget's most decisive stated limit is on. */
export const budgetMetric = ({ checks }) =>
  checks.find(({ implied, limit }) => !implied && limit != null)?.metric;
