import { h } from "../dom.js";
import { ago } from "../format.js";

export const timeAgo = (time) =>
  h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(time));

export function keepTimesCurrent() {
  setInterval(() => {
    for (const time of document.querySelectorAll("time")) time.textContent = ago(time.dateTime);
  }, 20_000);
}
