// What the user dropped or picked, as a list of `{ path, file }`.

const isHidden = (name) => name.startsWith(".");

export const pickedFiles = (input) =>
  [...input.files]
    .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
    .filter(({ path }) => !path.split("/").slice(1).some(isHidden));

/** Call it during the drop event: the browser empties `transfer` afterwards. */
export async function droppedFiles(transfer) {
  const items = [...transfer.items].filter(({ kind }) => kind === "file");
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) return filesUnder(entry);
    const file = item.getAsFile();
    return { path: file.name, file };
  });
  return (await Promise.all(found)).flat();
}

async function filesUnder(entry) {
  if (entry.isFile)
    return [{ path: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) }];
  const reader = entry.createReader();
  const batches = [];
  // A folder comes a hundred entries at a time.
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length;) {
    batches.push(
      ...(await Promise.all(batch.filter(({ name }) => !isHidden(name)).map(filesUnder))),
    );
  }
  return batches.flat();
}

/** Several files are named after their folder, or else after the model among them. */
export function bundleName(members) {
  const { path } = members.find(isModel) ?? members[0];
  return `${path.includes("/") ? path.split("/")[0] : path.replace(/\.[^.]*$/, "")}.zip`;
}

const isModel = ({ path }) => /\.onnx$/i.test(path);
// A model's own files have these endings too.
const AMBIGUOUS = [".json", ".txt", ".pb", ".safetensors"];

/** Tells the samples from the model, where both were dropped at once. Gives `[model, samples]`. */
export function withoutSamples(members, dataFormats) {
  const endings = dataFormats
    .flatMap((format) => format.extensions)
    .filter((one) => !AMBIGUOUS.includes(one));
  const isSample = ({ path }) => endings.some((ending) => path.toLowerCase().endsWith(ending));
  const dropped = [...Map.groupBy(members, ({ path }) => path.split("/")[0]).values()];
  const areSamples = (files) =>
    members.some(isModel) && !files.some(isModel) && files.some(isSample);
  return [dropped.filter((files) => !areSamples(files)).flat(), dropped.filter(areSamples).flat()];
}
