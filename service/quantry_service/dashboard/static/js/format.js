// Numbers and times in words. What does not apply is a dash.

export const NONE = "–";

const optional = (format) => (value) => (value == null ? NONE : format(value));

// Making a formatter takes far longer than using one.
const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const significant = formatter({ maximumSignificantDigits: 3 });

/** Rounds as the exports do: an exact tie goes to the even digit. */
export function fixed(value, digits) {
  const exact = value.toFixed(100);
  const kept = exact.indexOf(".") + 1 + digits;
  const down = exact.slice(0, digits ? kept : kept - 1);
  return /^50*$/.test(exact.slice(kept)) && down.at(-1) % 2 === 0 ? down : value.toFixed(digits);
}

/** So many significant digits with no zeros at the end, as the exports write them. */
export function general(value, digits) {
  const [mantissa, power] = value.toExponential(digits - 1).split("e");
  const trimmed = (text) => (text.includes(".") ? text.replace(/\.?0+$/, "") : text);
  if (power >= -4 && power < digits) return trimmed(fixed(value, digits - 1 - power));
  return `${trimmed(mantissa)}e${power[0]}${power.slice(1).padStart(2, "0")}`;
}

export const count = optional(formatter({ maximumFractionDigits: 0 }));
export const decibels = optional((value) => `${fixed(value, 1)} dB`);
export const times = optional((value) => `${fixed(value, 2)}x`);
export const percent = (value, digits = 1) =>
  value == null ? NONE : `${fixed(value * 100, digits)}%`;

/** Three significant digits. */
export const number = optional((value) =>
  value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e7)
    ? value.toExponential(1)
    : significant(value),
);

export const milliseconds = optional(
  (value) => `${value >= 10 ? fixed(value, 1) : general(value, 3)} ms`,
);

export const bytes = optional((value) => {
  if (value >= 1e9) return `${fixed(value / 1e9, 2)} GB`;
  return value >= 1e6 ? `${fixed(value / 1e6, 1)} MB` : `${fixed(value / 1e3, 1)} kB`;
});

export const shape = (sizes) =>
  sizes ? `[${sizes.map((size) => size ?? "?").join(", ")}]` : "any shape";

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
