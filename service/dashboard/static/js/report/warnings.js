import { h } from "../dom.js";
import { card, prose } from "../ui/blocks.js";
import { icon } from "../ui/icons.js";

const warning = ({ code, message }) => h("li", icon("alert"), h("p", prose(message), " ", h("code.sub", code)));

export const warningsCard = (warnings) =>
  warnings.length > 0 && card({ title: "Warnings" }, h("ul.warnings", warnings.map(warning)));
