// A model's folder from the Hugging Face Hub. The browser fetches it, and never the service.

import { session } from "../session.js";
import { post } from "./client.js";

const NAME = /^([\w.-]+\/[\w.-]+)(?:@([^/]+)|\/(?:tree|blob)\/([^/]+))?(\/.*)?$/;

/** Takes `ORG/NAME`, `hf://ORG/NAME` or a page's address, and gives `{ name, members }`. */
export async function fetchFromHub(given, { onFile, signal }) {
  const hub = session.capabilities.hub_url;
  const plain = given
    .trim()
    .replace(`${hub}/`, "")
    .replace(/^hf:\/\//, "")
    .replace(/\/+$/, "");
  const [, repository, pinned, shown, path = ""] = plain.match(NAME) ?? [];
  if (!repository) throw new Error("A model on the hub is named as `ORG/NAME`.");

  async function ask(address) {
    const response = await fetch(`${hub}/${address}`, { signal, credentials: "omit" }).catch(() => {
      throw new Error(
        "This browser cannot reach the hub. Download the model, and drop its folder.",
      );
    });
    if (response.ok) return response;
    throw new Error(
      [401, 403, 404].includes(response.status)
        ? `The hub has no model \`${plain}\`, or it is private. Check the name, or drop its folder.`
        : `The hub answered ${response.status}. Try again shortly.`,
    );
  }

  const revision = encodeURIComponent(pinned ?? shown ?? "main");
  const listing = await (await ask(`api/models/${repository}/revision/${revision}`)).json();
  const files = listing.siblings.map(({ rfilename }) => rfilename);
  const choice = await post("hub-folders", { name: repository + path, files }, { signal });
  const members = Object.entries(choice.write).map(([path, text]) => ({
    path,
    file: new Blob([text]),
  }));
  const wanted = Object.entries(choice.fetch);
  for (const [index, [path, source]] of wanted.entries()) {
    onFile(path, index / wanted.length);
    const address = `${repository}/resolve/${revision}/${source.split("/").map(encodeURIComponent).join("/")}`;
    members.push({ path, file: await (await ask(address)).blob() });
  }
  return { name: `${repository.split("/")[1]}.zip`, members };
}
