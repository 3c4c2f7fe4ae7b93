import { h, newId } from "../dom.js";

/** Asks before something that cannot be undone, and gives whether to go ahead. */
export function confirmed(question, consequence, verb) {
  const id = newId();
  const dialog = h(
    "dialog.card",
    { "aria-labelledby": id },
    h("h2", { id }, question),
    h("p", consequence),
    h(
      "div.actions",
      h("button.button", { autofocus: true, onclick: () => dialog.close() }, "Keep it"),
      h("button.button.danger", { onclick: () => dialog.close("yes") }, verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
