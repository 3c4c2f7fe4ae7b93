// Messages in the corner of the window.

import { h } from "../dom.js";
import { prose } from "./blocks.js";
import { icon } from "./icons.js";

const GOOD_NEWS_MS = 4000;

const corner = document.getElementById("toasts");

/** Bad news stays until it is dismissed, or other news takes its place. */
export function toast(message, tone = "good") {
  const dismiss = () => element.remove();
  const element = h(
    `div.toast.news.${tone}`,
    icon(tone === "good" ? "check" : "alert"),
    h("p", prose(message)),
    h("button.button.quiet.small", { "aria-label": "Dismiss", onclick: dismiss }, icon("cross")),
  );
  corner.querySelector(".news")?.remove();
  corner.append(element);
  if (tone === "good") setTimeout(dismiss, GOOD_NEWS_MS);
}

/** Says why the page is out of date, until it is called with null. */
export function showOutage(message) {
  const shown = corner.querySelector(".outage");
  if (shown?.dataset.message === message) return;
  shown?.remove();
  if (!message) return;
  const text = h("p", h("strong", "Reconnecting. "), prose(message));
  corner.append(h("div.toast.outage.warn", { "data-message": message }, icon("spinner"), text));
}
