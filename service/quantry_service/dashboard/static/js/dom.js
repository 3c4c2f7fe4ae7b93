// Building elements. A string always becomes a text node, so no name can turn into markup.

/** `h("a.button.primary", { href, onclick }, "Text", child, [more])`. The attributes are optional. */
export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

const isAbsent = (value) => value == null || value === false;
const nodesOf = (children) => children.flat(Infinity).filter((child) => !isAbsent(child));

function builder(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    if (children[0]?.constructor === Object) setAttributes(element, children.shift());
    if (classes.length) element.classList.add(...classes);
    element.append(...nodesOf(children));
    return element;
  };
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy forbids a style attribute, but not setting properties.
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

/** Replaces an element's children. The focus stays on the one with the same `data-key`. */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...nodesOf(children));
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return parent;
}

/** Gives a function that redraws `parent` from some data, unless the data is as it was. */
export function redrawing(parent, draw) {
  let drawn;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) fill(parent, draw(data));
    drawn = text;
  };
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;
