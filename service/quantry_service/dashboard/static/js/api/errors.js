// The service's errors, as they apply here: in the dashboard's words, and with their fixes.

// Advice for a command line or an HTTP client, and what to do on these pages instead.
const ADVICE = [
  [/Give a dataset( \(--data\))?/, "Drop some under Samples"],
  [/`\w+`: there is no (\w+) '[^]*/, "That $1 has been deleted. Edit the job, and give it again."],
  [/Make it again with `python -m zipfile[^`]*`/, "Drop its folder or its files instead"],
  [/Send one zip of .* `python -m zipfile[^`]*`/, "Drop the model together with those files"],
  [/ Wait for it with GET .*/, ""],
  [/`recipe\.([^`]+)`:/g, "In the recipe, `$1`:"],
];

export const inOurWords = (message) =>
  ADVICE.reduce((words, [theirs, ours]) => words.replace(theirs, ours), message);

const isObject = (value) => value?.constructor === Object;
const withoutNulls = (fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));

/** A recipe after an error's `fix`: lists get longer, objects are merged, and null removes a key. */
export function withFix(recipe, fix) {
  function merged(old, added) {
    if (isObject(old) && isObject(added)) return withoutNulls({ ...old, ...added });
    if (!Array.isArray(old) || !Array.isArray(added)) return added;
    const texts = new Set(added.map((one) => JSON.stringify(one)));
    return [...old.filter((one) => !texts.has(JSON.stringify(one))), ...added];
  }
  const changes = Object.entries(fix).map(([key, value]) => [key, merged(recipe[key], value)]);
  return withoutNulls({ ...recipe, ...Object.fromEntries(changes) });
}
