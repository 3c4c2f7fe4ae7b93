// Numbers and times in words. What does not apply is a dash.

export const NONE = "–";

const optional = (format) => (value) => (value == null ? NONE : format(value));

// Making a formatter takes far longer than using one.
const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const significant = formatter({ maximumSignificantDigits: 3 });
const withDigits = [];

export function fixed(value, digits) {
  withDigits[digits] ??= formatter({
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
  return withDigits[digits](value);
}

export const count = optional((value) => fixed(value, 0));
export const decibels = optional((value) => `${fixed(value, 1)} dB`);
export const times = optional((value) => `${fixed(value, 2)}×`);
export const percent = (value, digits = 1) =>
  value == null ? NONE : `${fixed(value * 100, digits)}%`;

/** Three significant digits. */
export const number = optional((value) =>
  value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e7)
    ? value.toExponential(1)
    : significant(value),
);

export const milliseconds = optional((value) => `${number(value)} ms`);

export const bytes = optional((value) => {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const rounded = Number(value.toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), units.length - 1);
  return `${number(rounded / 1000 ** power)} ${units[power]}`;
});

/** Without the stray digits that binary arithmetic leaves. */
export const tidy = (value) => Number(value.toPrecision(12));

export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(start, end) {
  const seconds = Math.max(0, Math.round((new Date(end) - new Date(start)) / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}
