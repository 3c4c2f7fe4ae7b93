// Giving, changing and forgetting the API key.

import { currentAddress, go, href, refresh } from "../address.js";
import { get } from "../api/client.js";
import { forgetKey, storedKey, storeKey } from "../api/key.js";
import { fill, h } from "../dom.js";
import { closeSession, session } from "../session.js";
import { note, prose } from "../ui/blocks.js";
import { button, whileBusy } from "../ui/buttons.js";
import { checkbox, field } from "../ui/fields.js";
import { icon } from "../ui/icons.js";

export function keyView() {
  const input = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
  });
  const lasting = checkbox("Remember it on this device");
  const submit = h("button.button.primary", "Use this key");
  const problem = h("div.problem");

  async function tryKey() {
    const key = input.value.trim();
    try {
      if (!/^[ -~]+$/.test(key))
        throw new Error("A key has only ASCII letters, digits and signs. Copy it again.");
      await get("access", { key });
      if (session.access && !storedKey() && (await isOpen()))
        throw new Error("This service has no keys yet, so it needs none and ignores any.");
    } catch (error) {
      fill(problem, note("bad", prose(error.message)));
      return input.select();
    }
    storeKey(key, { lasting: lasting.control.checked });
    startOver();
  }

  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(submit, tryKey);
  };
  const forget = () => {
    forgetKey();
    startOver();
  };
  const title = session.access ? "Project and key" : "This service needs a key";
  const content = h(
    "form.card.key-form",
    { onsubmit },
    h("span.empty-icon", icon("key")),
    h("h1", title),
    h("p.about", standing()),
    field(
      "API key",
      input,
      prose("Whoever runs the service makes one with `quantry keys create`."),
    ),
    lasting,
    problem,
    h("div.actions", submit, storedKey() && button("Forget my key", forget)),
  );
  return { title, content };
}

const isOpen = () => get("access").then(Boolean, () => false);

function standing() {
  const { access } = session;
  if (!access)
    return storedKey()
      ? "The key that you gave is no longer accepted."
      : "A key opens one project.";
  const rights = access.read_only ? "a key that can only read" : "a key that can read and write";
  return [
    "You are in project ",
    h("strong", access.project),
    `, with ${storedKey() ? rights : "no key"}.`,
  ];
}

/** Someone who was asked for a key on the way to a page goes on to that page. */
function startOver() {
  closeSession();
  if (currentAddress().section === "key") go(href("jobs"));
  else refresh();
}
