// What the user dropped or picked, as a list of `{ path, file }`.

const isHidden = (name) => name.startsWith(".");

export const pickedFiles = (input) => [...input.files].map((file) => ({ path: file.name, file }));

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
  const { path } = members.find((member) => /\.onnx$/i.test(member.path)) ?? members[0];
  return `${path.includes("/") ? path.split("/")[0] : path.replace(/\.[^.]*$/, "")}.zip`;
}
