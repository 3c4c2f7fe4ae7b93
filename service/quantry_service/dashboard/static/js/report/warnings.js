import { h } from "../dom.js";
import { prose } from "../ui/blocks.js";
import { icon } from "../ui/icons.js";

const warning = ({ code, message }) =>
  h("li", icon("alert"), h("p", prose(message), " ", h("code.sub", code)));

export const warningsCard = (warnings) =>
  warnings.length > 0 &&
  h("section.card", { "aria-label": "Warnings" }, h("ul.warnings", warnings.map(warning)));
