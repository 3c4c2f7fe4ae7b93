// One file of a job: dropped, picked, or uploaded earlier. An upload starts at once.

import { upload } from "../api/upload.js";
import { zip } from "../api/zip.js";
import { fill, h } from "../dom.js";
import { ago, bytes } from "../format.js";
import { session } from "../session.js";
import { note, progressBar, prose } from "../ui/blocks.js";
import { button } from "../ui/buttons.js";
import { select } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { bundleName, droppedFiles, pickedFiles } from "./dropped.js";

export function fileSlot({ kind, label, hint, earlier, chosen, signal }) {
  const mark = h("span.optional", "optional");
  const zone = h("div.drop-zone");
  const problem = h("div.problem");
  const element = h("fieldset.slot", h("legend", label, mark), zone, problem);
  let record;
  let transfer; // `{ controller, done }` while a file is on its way

  function hold(upload) {
    transfer?.controller.abort();
    [record, transfer] = [upload, null];
    fill(problem);
    if (record) showFile("check", record.name, h("span.sub", bytes(record.size)));
    else showInvitation();
  }

  function showInvitation() {
    const input = h("input.unseen", {
      type: "file",
      multiple: true,
      "data-key": "slot",
      onchange: () => take(pickedFiles(input)),
    });
    const choices = earlier.map(({ id, name, size, created_at }) => [
      id,
      `${name} · ${bytes(size)} · ${ago(created_at)}`,
    ]);
    const reuse = select([["", "Use an earlier upload"], ...choices], "", {
      "aria-label": `${label}: an earlier upload`,
      onchange: () => hold(earlier.find(({ id }) => id === reuse.value)),
    });
    const invitation = h("span", "Drop here, or ", h("span.link", "browse"));
    zone.classList.remove("filled");
    fill(
      zone,
      h("label", input, icon("upload"), invitation, h("span.hint", hint)),
      earlier.length > 0 && reuse,
    );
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

  function take(members) {
    hold(null);
    const controller = new AbortController();
    const done = send(members, controller.signal).then(hold, (error) => {
      if (controller.signal.aborted) return;
      hold(null);
      fill(problem, note("bad", prose(error.message)));
    });
    transfer = { controller, done };
  }

  async function send(members, signal) {
    if (!members.length) throw new Error("That holds no file. Drop a file, or a folder of them.");
    const total = members.reduce((sum, { file }) => sum + file.size, 0);
    const limit = session.capabilities.limits.upload_bytes;
    if (total > limit)
      throw new Error(`That is ${bytes(total)}, and this service takes at most ${bytes(limit)}.`);

    const isOne = members.length === 1;
    const name = isOne ? members[0].file.name : bundleName(members);
    const bar = progressBar(0, `Upload of ${name}`);
    const words = h("span.sub", "Starting");
    const telling = (verb) => (done) => {
      bar.value = done / (total || 1);
      words.textContent =
        done < total ? `${verb} ${bytes(done)} of ${bytes(total)}` : "Checking the file";
    };
    showFile("spinner", name, [bar, words]);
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
  addEventListener("beforeunload", (event) => transfer && event.preventDefault(), { signal });
  signal.addEventListener("abort", () => transfer?.controller.abort());
  hold(chosen);

  return {
    element,
    /** `need` is `required`, `optional`, or undefined to hide the slot. */
    show(need) {
      element.hidden = !need;
      mark.hidden = need !== "optional";
    },
    /** The upload's id, once it has arrived. */
    async read(need) {
      const wasSending = Boolean(transfer);
      while (transfer) await transfer.done;
      if (!record && wasSending)
        throw new Error(`${label}: the file did not arrive. Give it again.`);
      if (!record && need === "required")
        throw new Error(`${label}: drop a file, or choose an earlier upload.`);
      return record?.id;
    },
  };
}
