// One file of a job: dropped, picked, named on the hub, or uploaded earlier. An upload starts at
// once, and the slot sends a `change` event whenever its file does.

import { fetchFromHub } from "../api/hub.js";
import { upload } from "../api/upload.js";
import { zip } from "../api/zip.js";
import { fill, h } from "../dom.js";
import { bytes } from "../format.js";
import { session } from "../session.js";
import { note, progressBar, prose } from "../ui/blocks.js";
import { button } from "../ui/buttons.js";
import { icon } from "../ui/icons.js";
import { bundleName, droppedFiles } from "./dropped.js";
import { invitation } from "./invitation.js";

/** `sift` takes the files that were given, and returns those that are for this slot. */
export function fileSlot({ kind, label, hint, earlier, chosen, isLost, sift, signal }) {
  const mark = h("span.optional", "optional");
  const zone = h("div.drop-zone");
  const problem = h("div.problem");
  const element = h("fieldset.slot", h("legend", label, mark), zone, problem);
  let record;
  let transfer; // `{ controller, done }` while a file is on its way
  let isAwaited = false; // a job starts when the file has arrived, even if the form is left

  function hold(upload) {
    transfer?.controller.abort();
    [record, transfer] = [upload, null];
    fill(problem);
    if (record) showFile("check", record.name, h("span.sub", bytes(record.size)));
    else {
      zone.classList.remove("filled");
      const onName = kind === "model" && takeFromHub;
      fill(
        zone,
        invitation({
          label,
          hint,
          earlier,
          takesFolders: kind !== "profile",
          onFiles: take,
          onName,
          onUpload: hold,
        }),
      );
    }
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  function showFile(symbol, name, status) {
    const remove = button(null, () => hold(null), {
      symbol: "cross",
      name: `Remove ${name}`,
      style: "quiet",
      key: "slot",
    });
    zone.classList.add("filled");
    fill(
      zone,
      h("span.empty-icon", icon(symbol)),
      h("div.file", h("strong", name), status),
      remove,
    );
  }

  function begin(work) {
    hold(null);
    const controller = new AbortController();
    const warn = (event) => event.preventDefault();
    addEventListener("beforeunload", warn, { signal: controller.signal });
    const done = work(controller.signal).then(hold, (error) => {
      if (controller.signal.aborted) return;
      hold(null);
      fill(problem, note("bad", prose(error.message)));
    });
    transfer = { controller, done };
  }

  /** Shows that a file is under way, and gives a function that says how far it has come. */
  function showProgress(name) {
    const bar = progressBar(0, `Upload of ${name}`);
    const words = h("span.sub", "Starting");
    showFile("spinner", name, [bar, words]);
    return (text, share) => ([words.textContent, bar.value] = [text, share]);
  }

  const take = (members) => begin((signal) => send(sift?.(members) ?? members, signal));

  const takeFromHub = (given) =>
    begin(async (signal) => {
      const tell = showProgress(given);
      const onFile = (path, share) => tell(`Fetching ${path}`, share);
      const { name, members } = await fetchFromHub(given, { onFile, signal });
      return send(members, signal, name);
    });

  async function send(members, signal, name) {
    if (!members.length) throw new Error("That holds no file. Drop a file, or a folder of them.");
    const total = members.reduce((sum, { file }) => sum + file.size, 0);
    const limit = session.capabilities.limits.upload_bytes;
    if (total > limit)
      throw new Error(`That is ${bytes(total)}, and this service takes at most ${bytes(limit)}.`);

    const isOne = members.length === 1;
    name ??= isOne ? members[0].file.name : bundleName(members);
    const tell = showProgress(name);
    const telling = (verb) => (done) =>
      tell(
        done < total ? `${verb} ${bytes(done)} of ${bytes(total)}` : "Checking the file",
        done / (total || 1),
      );
    const blob = isOne
      ? members[0].file
      : await zip(members, { onProgress: telling("Packing"), signal });
    return upload(kind, name, blob, { onProgress: telling("Uploading"), signal });
  }

  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", async (event) => {
    zone.classList.remove("over");
    if (event.dataTransfer.types.includes("Files")) take(await droppedFiles(event.dataTransfer));
  });
  signal.addEventListener("abort", () => transfer && !isAwaited && hold(null));
  hold(chosen);
  if (isLost)
    fill(problem, note("warn", "The file that was here has been deleted. Give it again."));

  return {
    element,
    take,
    id: () => record?.id,
    /** `need` is `required`, `optional`, or undefined to hide the slot. */
    show(need) {
      element.hidden = !need;
      mark.hidden = need !== "optional";
    },
    /** The upload's id, once it has arrived. */
    async read(need) {
      const wasSending = Boolean(transfer);
      isAwaited = true;
      while (transfer) await transfer.done;
      isAwaited = false;
      if (!record && wasSending)
        throw new Error(`${label}: the file did not arrive. Give it again.`);
      if (!record && need === "required")
        throw new Error(`${label}: drop a file, or choose an earlier upload.`);
      return record?.id;
    },
  };
}
