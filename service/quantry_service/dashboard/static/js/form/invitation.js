// The ways to fill an empty slot.

import { h } from "../dom.js";
import { ago, bytes } from "../format.js";
import { button } from "../ui/buttons.js";
import { select } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { pickedFiles } from "./dropped.js";

export function invitation({ label, hint, earlier, takesFolders, onFiles, onName, onUpload }) {
  const chooser = (attributes) =>
    h("input.unseen", {
      type: "file",
      onchange: (event) => onFiles(pickedFiles(event.target)),
      ...attributes,
    });
  const choices = earlier.map(({ id, name, size, created_at }) => [
    id,
    `${name} · ${bytes(size)} · ${ago(created_at)}`,
  ]);
  const reuse = select([["", "Use an earlier upload"], ...choices], "", {
    "aria-label": `${label}: an earlier upload`,
    onchange: () => onUpload(earlier.find(({ id }) => id === reuse.value)),
  });
  return [
    h(
      "label",
      chooser({ multiple: true, "data-key": "slot" }),
      icon("upload"),
      h("span", "Drop here, or ", h("span.link", "browse")),
      h("span.hint", hint),
    ),
    takesFolders &&
      h("label.folder", chooser({ webkitdirectory: true }), h("span.link", "Choose a folder")),
    onName && hubField(label, onName),
    earlier.length > 0 && reuse,
  ];
}

function hubField(label, onName) {
  const fetch = () => input.value.trim() && onName(input.value.trim());
  const input = h("input", {
    placeholder: "Or ORG/NAME on Hugging Face",
    "aria-label": `${label}: its name on the hub`,
    onkeydown(event) {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or it would start the job
      fetch();
    },
  });
  return h("div.hub", input, button("Fetch", fetch));
}
