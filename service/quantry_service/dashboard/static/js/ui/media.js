// A sample's picture or sound. The service encodes them anew, and their types are fixed here.

import { h } from "../dom.js";
import { percent } from "../format.js";

export const picture = (jpeg, description, boxes = []) =>
  h(
    "div.picture",
    h("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: description }),
    boxes.map(box),
  );

function box({ label, score, corners: [left, top, right, bottom] }) {
  const place = { left, top, width: right - left, height: bottom - top };
  const style = Object.fromEntries(
    Object.entries(place).map(([side, share]) => [side, percent(share, 2)]),
  );
  return h("div.box", { style }, h("span", `${label} ${percent(score, 0)}`));
}

export const sound = (mp3, description) =>
  h("audio", { controls: true, src: `data:audio/mpeg;base64,${mp3}`, "aria-label": description });
