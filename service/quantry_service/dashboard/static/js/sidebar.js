import { href } from "./address.js";
import { fill, h } from "./dom.js";
import { canWrite, session } from "./session.js";
import { icon } from "./ui/icons.js";

const SECTIONS = [
  ["jobs", "Jobs", "list"],
  ["models", "Models", "box"],
  ["datasets", "Datasets", "database"],
  ["profiles", "Profiles", "bars"],
  ["workers", "Workers", "chip"],
];
const THEME = "quantry.theme";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "system";

export function drawSidebar(current) {
  const link = (section, ...content) =>
    h(
      "a.side-link",
      { href: href(section), "data-key": section, "aria-current": section === current && "page" },
      content,
    );
  const { access } = session;
  fill(
    document.getElementById("sidebar"),
    h(
      "a.brand",
      { href: href("jobs") },
      h("img", { src: "dashboard/logo.svg", alt: "" }),
      "Quantry",
    ),
    canWrite() && h("a.button.primary.new-job", { href: href("new") }, icon("plus"), "New job"),
    h(
      "nav",
      { "aria-label": "Sections" },
      access && SECTIONS.map(([section, label, symbol]) => link(section, icon(symbol), label)),
    ),
    h(
      "div.side-foot",
      h("a.side-link", { href: "docs" }, icon("code"), h("span.label", "API reference")),
      h(
        "button.side-link",
        { onclick: switchTheme },
        icon("contrast"),
        h("span.label", "Switch theme"),
      ),
      access &&
        link(
          "key",
          icon("key"),
          h(
            "span.label.project",
            h("small", access.read_only ? "Project, read-only" : "Project"),
            access.project,
          ),
        ),
    ),
  );
}

/** Going back to the system's own theme means following it again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === other ? "system" : other;
  localStorage.setItem(THEME, root.dataset.theme);
}
